/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/nanotime.h"

/* For a query that the daemon puts to every member. */
#define FLEET_TIMEOUT_NS (60 * NS_PER_S)

/*
 * Ends a command whose answer is yes or no: prints the reply as JSON or through `print`, or logs
 * its error, and releases it.
 */
enum exit_status verdict_give(json_t *reply, bool yes, bool as_json,
			      void (*print)(FILE *out, const json_t *reply));
