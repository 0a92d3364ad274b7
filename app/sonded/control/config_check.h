/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "base/errors.h"

/*
 * Reads the settings and the files that they name, and prints those in force as a config file.
 * It opens no port, asks no server and makes no file, so it may run beside a daemon, or for another
 * host.
 */
int config_check(json_t *flags, struct error *err);
