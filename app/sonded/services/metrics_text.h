/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdio.h>

#include "base/field.h"
#include "host/nic.h"

#define EDGE_COUNTERS 6

/* An edge's counts since it began, as edge_counter_fields names them. */
struct edge_total {
	char port[PORT_NAME_SIZE], peer[NODE_NAME_SIZE], peer_port[PORT_NAME_SIZE];
	int64_t counts[EDGE_COUNTERS];
	int64_t counted_ns; /* when its last window closed */
};

extern const struct field edge_counter_fields[];

struct resource_load {
	char name[NIC_NAME_SIZE];
	double utilization;
};

/* They share nothing with the daemon, so that another thread may print them. */
struct figures {
	const char *node;
	json_t *telemetry; /* with what metrics_summary.h adds */
	bool full;
	struct edge_total *edges;
	struct resource_load *loads;
	size_t edge_count, load_count;
};

/* In Prometheus's text format. */
void metrics_print(FILE *out, const struct figures *figures);
