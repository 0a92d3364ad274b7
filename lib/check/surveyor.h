/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "check/survey.h"

/* Surveys this host, with two readings of its error counters. Each may wait for firmware. */
struct surveyor;

/* `root` and `ports` must outlive the surveyor and its survey. */
int surveyor_start(const char *root, const struct port_spec *ports, size_t port_count,
		   struct surveyor **started, struct error *err);

/* Call a while later, so that it can tell which counters rise. */
struct survey surveyor_report(struct surveyor *surveyor);

void surveyor_destroy(struct surveyor *surveyor);
