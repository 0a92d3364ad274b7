/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/discovery.h"

/*
 * On SIGHUP, takes the config file's members and graph, names the changes that need a restart, and
 * has the source asked. A worker reads the file, for that may hang.
 */
int reload_start(struct services *services, struct discovery *discovery, struct error *err);
