/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/pack.h"
#include "diagnose/health/drop_watch.h"
#include "diagnose/health/flap_history.h"
#include "diagnose/health/port_facts.h"

/*
 * The records of a host's ports that have dropped lately, by the ports' names. They outlast the
 * daemon, and a port's absence. Start from all zeroes.
 */

struct port_record {
	char port[PORT_NAME_SIZE];
	enum drop_sign sign; /* of its last drop */
	struct flap_history history;
};

struct port_flaps {
	struct port_record *records;
	size_t count;
	bool changed; /* since they were stored */
};

void port_flaps_free(struct port_flaps *flaps);

/* The first gives NULL if the port has none. Adding one moves the others. */
struct port_record *port_flaps_find(const struct port_flaps *flaps, const char *port);
struct port_record *port_flaps_add(struct port_flaps *flaps, const char *port);

/* "it keeps losing its link: 3 drops in 41 s; it is held until ..." */
void port_record_describe(const struct port_record *record, char text[FLAPPING_TEXT_SIZE]);

/* For flaps.json, whose times are by the wall clock. Spent records are left out. */
GBytes *port_flaps_pack(const struct port_flaps *flaps, int64_t now_ns, int64_t wall_ns);
void port_flaps_unpack(struct port_flaps *flaps, struct blob packed, int64_t now_ns,
		       int64_t wall_ns);
json_t *port_flaps_to_json(struct blob packed);
GBytes *port_flaps_from_json(const json_t *json); /* NULL if it is damaged */
