/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

/*
 * What this host can do, and the command that mends each lack. It sends and changes nothing.
 * `ready` in the reply is false if something keeps a port of `--port auto` from working.
 */
json_t *doctor_examine(const char *root);
