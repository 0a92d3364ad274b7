/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "diagnose/health/port_health.h"
#include "host/port_spec.h"

enum port_link {
	PORT_LINK_CLOSED, /* the daemon could not open it */
	PORT_LINK_DOWN,
	PORT_LINK_UP,
};

#define FLAPPING_TEXT_SIZE 160

/* What a daemon knows of one of its ports, and tells other members. */
struct port_facts {
	char name[PORT_NAME_SIZE], rail[sizeof(MEMBER(struct port_spec, rail))];
	enum port_link link;
	bool kernel_has_address, drops_own_packets; /* as in struct port_status */
	struct error trouble;                       /* why it is closed */
	bool lost_link; /* it is down, or closed because its link or device went away */
	enum port_state health;
	char flapping[FLAPPING_TEXT_SIZE]; /* its record, if that is the worst of it; else empty */
	bool flaps_by_probes;              /* and neither its link nor its counters showed it */
	unsigned int probe_bytes_max;      /* that a matrix may ask of it; 0 if unknown */
};

extern const struct field port_facts_fields[];
