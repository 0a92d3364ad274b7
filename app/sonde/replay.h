/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/fit_settings.h"
#include "record/record.h"

/* Runs recorded stamps through the daemon's fit and solver. */

struct replay_settings {
	const char *reference;
	int64_t cadence_ns;      /* 0: as recorded */
	struct fit_settings fit; /* only flags that the user gave override a file's */
};

extern const struct field replay_options[];

/* All windows come first, and then the clocks and verdicts. The last three may be NULL. */
struct replay_sink {
	void *context;
	void (*window)(void *context, const struct edge_record *record);
	void (*clock)(void *context, const struct clock_record *record);
	void (*verdict)(void *context, const struct verdict_record *record);
	/* The fit's settings, whenever they change. */
	void (*settings)(void *context, json_t *settings);
	/* If `watch` returns a handle for an edge, its exchanges come before their windows do. */
	void *(*watch)(void *context, const struct edge_record *identity);
	void (*exchange)(void *context, void *handle, const struct exchange *exchange);
};

/* `paths` ends with NULL. */
int replay_files(const char *const *paths, const struct replay_settings *settings,
		 const struct replay_sink *sink, struct error *err);
