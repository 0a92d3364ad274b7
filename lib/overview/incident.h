/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>

#include "base/field.h"

/*
 * One episode of one fault, as an `incident` record. Each change is a new record with the same
 * `id`, and the newest stands for them all. Times are cluster time.
 */
struct incident {
	const char *node; /* the reference that wrote this record, */
	uint64_t run_id;  /* its run, */
	int64_t serial;   /* and the record's number in that run, from 1 */
	uint64_t id;
	int64_t revision;
	bool open;
	int64_t first_ns, last_ns;
	int64_t wall_offset_ns; /* cluster time less the writer's wall clock */
	uint64_t fault_id;
	const char *kind;
	const char *hosts; /* a hostlist; NULL for a fault that may concern any host */
	json_t *drops;     /* a link's struct flap_history, or NULL */
	json_t *fault;     /* as in the reply to `diagnose` */
};

/* All that an index needs comes before this, so the rest need not be parsed. */
#define INCIDENT_FAULT_KEY ",\"fault\":{"

json_t *incident_to_json(const struct incident *incident);

/* It borrows from the record. */
int incident_from_json(const json_t *record, struct incident *incident, struct error *err);

/* Every node decides alike, even between the records of two references. */
bool incident_is_newer(const struct incident *a, const struct incident *b);

/* Whether such a hostlist has any of the names. */
bool hosts_meet(const char *hosts, GHashTable *names);
