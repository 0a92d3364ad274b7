/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "node.h"
#include "sim_clock.h"

/*
 * Whole nodes in simulated time: the real state machine, reducer, fit and solver, with made-up
 * stamps and a control network that can be split. After every step, each node's interval is held
 * against the truth of the timescale that it names, and a miss fails the test.
 */

#define SIM_NODES_MAX 64

struct sim_node {
	struct sim_cluster *cluster;
	struct sim_clock clock;
	uint64_t boot_id;
	int side;       /* nodes on different sides hear nothing of each other */
	bool unplugged; /* its probes fail, and its control traffic works */
	struct plan plan;
	struct node *node; /* NULL while it is down */
	struct timescale stored;
	struct solver *solver;
	struct solve_job *job;
	int64_t tick_ns;
	json_t *inbox;
	/* Its last reading, as cluster time minus true time. */
	bool has_reading;
	int64_t earliest_ns, latest_ns;
};

struct sim_cluster {
	struct seeded random;
	int64_t true_ns;
	unsigned int count;
	struct cluster_key key;
	struct sim_node nodes[SIM_NODES_MAX];
	struct sim_circuit *circuits;
	int64_t unchecked_until_ns; /* while a clock's step cannot have been noticed yet */
	uint64_t readings;
	uint64_t steps; /* readings whose interval lay apart from the same node's last one */
};

/* No node is running yet. */
struct sim_cluster *sim_cluster_create(const char *name, unsigned int count);
void sim_cluster_destroy(struct sim_cluster *cluster);

void sim_node_start(struct sim_node *node);
void sim_node_kill(struct sim_node *node);

/* Gives a node that is down a new clock. */
void sim_node_reboot(struct sim_node *node);

void sim_cluster_run(struct sim_cluster *cluster, double seconds);

/* Whether all running nodes on the side are in sync on one timescale, with this reference if any.
 */
bool sim_cluster_agrees(const struct sim_cluster *cluster, int side, const char *reference);

/* Runs until they do, and fails the test after that long. */
void sim_cluster_await(struct sim_cluster *cluster, int side, const char *reference,
		       double seconds);
