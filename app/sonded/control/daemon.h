/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "base/util.h"

/* Runs until a signal or --duration ends it. */
enum exit_status daemon_run(json_t *flags);
