/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/pack.h"
#include "diagnose/health/port_facts.h"

/* A host's evidence for a diagnosis of the fleet. It travels packed, as its STATUS_LINKS. */

/* An edge that the host probes. */
struct probed_edge {
	uint8_t port; /* a place in `ports` */
	const char *peer;
	const char *peer_port; /* NULL if it has the name of our own */
	struct blob figures;   /* from edge_figures_pack() */
};

struct link_status {
	double stalled_ratio;
	struct port_facts *ports;
	struct probed_edge *edges;
	size_t port_count, edge_count;
};

extern const struct field link_status_fields[];
