/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/local_clock.h"

/* The daemons of `sonde demo`: real ones, on loopback, each with its clocks falsified. */

#define DEMO_NODES_MAX 64

enum demo_transport {
	DEMO_DPDK,
	DEMO_UDP,
};

struct demo_settings {
	int64_t nodes;
	int transport; /* enum demo_transport */
	int64_t cadence_ns, window_ns, duration_ns;
	const char *dir;
	bool json;
};

struct demo_node {
	char name[16];
	char *dir;
	struct local_clock clock;
	pid_t pid; /* 0 once it has ended */
	bool failed;
	long journal_read; /* bytes */
};

struct demo_fleet {
	char *temporary_dir;
	unsigned int count;
	int reserved_ports[DEMO_NODES_MAX]; /* sockets */
	struct demo_node nodes[DEMO_NODES_MAX];
};

/* Whether each node can have a CPU of its own. */
bool demo_can_spin(const struct demo_settings *settings);

/* Call demo_fleet_free() whatever the result. */
int demo_fleet_start(const struct demo_settings *settings, struct demo_fleet *fleet,
		     struct error *err);

/* False once a daemon has ended. */
bool demo_fleet_running(struct demo_fleet *fleet);

/* False if a daemon failed, whose log is then shown. */
bool demo_fleet_stop(struct demo_fleet *fleet);

/* Removes the folders, unless the user named them. */
void demo_fleet_free(struct demo_fleet *fleet);

/* Appends to `records` what the node has journalled since the last call. */
void demo_node_read(struct demo_node *node, json_t *records);
