/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "host/port_spec.h"

/*
 * The facts about this host's NICs that check_judge() weighs: every physical or RDMA port, and any
 * other interface under one of `ports`. A NIC is `expected` if it is under a port or, when there
 * are no ports, if it was evidently meant to work.
 */
struct survey;

#define SURVEY_WATCH_MS 1000
#define SURVEY_WATCH_MAX_MS 60000

/* Reads the error counters. `root` and `ports` must outlive the survey. */
int survey_begin(const char *root, const struct port_spec *ports, size_t port_count,
		 struct survey **begun, struct error *err);

/* Call a while later, so that it can tell which counters rise. Both calls may wait for firmware. */
json_t *survey_report(struct survey *survey);

void survey_destroy(struct survey *survey);
