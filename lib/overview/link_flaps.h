/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/flap_history.h"
#include "overview/incident.h"

/*
 * Counts the drops of the fabric's links, and holds those that flap. One outage is seen in several
 * rounds. It is counted once, when it is over, unless the switch at an end was out too.
 */
struct link_flaps;

struct link_flaps *link_flaps_create(const struct flap_limits *limits);
void link_flaps_destroy(struct link_flaps *flaps);

/* A link that is held, or whose drop has just been counted. All is borrowed. */
struct link_news {
	const json_t *fault, *drops;
	int64_t first_ns, last_ns;
};

typedef void link_news_sink(void *context, const struct link_news *news);

/* Takes what link_outages() gave for a span of that length. */
void link_flaps_round(struct link_flaps *flaps, const json_t *outages, int64_t span_ns,
		      int64_t now_ns, link_news_sink *sink, void *context);

/* Takes up the incident's `drops`, unless later ones are known, or a switch's open outage. */
void link_flaps_restore(struct link_flaps *flaps, const struct incident *incident, int64_t now_ns);

/* Wipes a link's record, and gives the `drops` to store. NULL if the link is not held. */
json_t *link_flaps_clear(struct link_flaps *flaps, uint64_t fault_id, int64_t now_ns);

/* A new array, with a fault of the kind `flapping` for each link that is held. */
json_t *link_flaps_held(const struct link_flaps *flaps, int64_t now_ns);

/* A new array of both, with each place once. A link that is dead now is listed as that. */
json_t *faults_with_held_links(const json_t *faults, const json_t *held);
