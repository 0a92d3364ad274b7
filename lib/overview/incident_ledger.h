/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "overview/link_flaps.h"
#include "overview/snapshot.h"

/*
 * Turns the reference's rounds of diagnosis into incidents. It does no I/O and reads no clock.
 * Times are cluster time.
 */
struct incident_ledger;

struct ledger_actions {
	/* The ledger leaves the writer's fields unset. `is_news` is false if only the times move.
	 */
	void (*write)(void *context, const struct incident *incident, bool is_news);
	enum attendance (*attendance_of)(void *context, const char *node);
};

struct incident_ledger *ledger_create(const struct flap_limits *limits,
				      const struct ledger_actions *actions, void *context,
				      int64_t now_ns);

/* First writes how long the open incidents have lasted, for the next reference. */
void ledger_destroy(struct incident_ledger *ledger);

/* Takes up an open incident that is stored, or a link's drops. One may come again and again. */
void ledger_recall(struct incident_ledger *ledger, const struct incident *stored, int64_t now_ns);

struct ledger_round {
	const json_t *faults, *outages; /* as from live_round() */
	bool is_partial;
	bool has_recalled_all; /* no incident opens until then, lest it double a stored one */
	int64_t span_ns;       /* of the outages */
	int64_t period_ns;     /* between rounds */
	int64_t now_ns;
};

void ledger_take_round(struct incident_ledger *ledger, const struct ledger_round *round);

/* As link_flaps_held(). */
json_t *ledger_held_links(const struct incident_ledger *ledger, int64_t now_ns);

/* Releases a link that is held, and ends its incident. False if it is not held. */
bool ledger_clear_link(struct incident_ledger *ledger, uint64_t fault_id, int64_t now_ns);
