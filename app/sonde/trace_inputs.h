/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/align_settings.h"
#include "align/trace_reader.h"
#include "base/field.h"

/* What the commands that read traces share. */

/* --journal, and the options that say where traces are from, for a struct align_settings. */
extern const struct field trace_input_options[];

/* Shows progress on a terminal. While it runs, SIGINT and SIGTERM end the work in good order. */
struct meter {
	struct progress progress;
	int64_t due_ns; /* TIME_NEVER unless on a terminal */
	bool shown;
};

void meter_start(struct meter *meter);
void meter_end(const struct meter *meter);
