/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/align_settings.h"
#include "align/trace_reader.h"
#include "diagnose/symptom.h"

struct fabric_file;

/* What kept a job waiting in its collectives: a rank, the network, or it cannot be told. */
struct stragglers;

struct straggler_settings {
	struct align_settings traces; /* without an output */
	struct health_limits limits;
	const struct fabric_file *fabric; /* or NULL */
};

/* `paths` is as for align_traces(). */
int stragglers_find(const struct straggler_settings *settings, char *const *paths,
		    struct progress *progress, struct stragglers **result, struct error *err);
void stragglers_free(struct stragglers *found);

/* The reply, in which `collectives` is missing. It lives as long as `found`. */
const json_t *stragglers_summary(const struct stragglers *found);

/* Those are too many to hold as JSON. A new reference to each in order of time, and then NULL. */
json_t *stragglers_collective(const struct stragglers *found, size_t index);
