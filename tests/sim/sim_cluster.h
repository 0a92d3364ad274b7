/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/queue.h>

#include "base/nanotime.h"
#include "client/publisher.h"
#include "diagnose/health/monitor.h"
#include "node/node.h"
#include "overview/snapshot.h"
#include "sim_host.h"
#include "sim_link.h"
#include "sim_network.h"

/*
 * Whole nodes in simulated time: the real state machine, reducer, fit, solver, publisher and
 * libsonde, with made-up stamps and a control network that can fail. Every record and reading is
 * held against the truth, and a miss fails the test. It needs a scratch folder.
 *
 * Given a network, the nodes are whole daemons: their probes are packets between real engines,
 * and each has a health monitor. That takes several times as long.
 */

#define SIM_STEP_NS (20 * NS_PER_MS)

struct sim_cluster_settings {
	unsigned int count, ports;
	int shape, degree, voters; /* as in struct plan_settings */
	int64_t cadence_ns;        /* a whole number of steps */
	int64_t holdover_ns;
	struct fit_settings fit;
	bool random_hosts; /* from random_host(), or else with exact stamps and mild wander */
	bool uses_dns;     /* nodes know the addresses of their lists, and not the names */
	bool lies;         /* see struct sim_liar */
	bool feeds_chrony;
	/* For whole daemons: */
	struct sim_network *network; /* port i is on rail i */
	unsigned int queue_packets;  /* that a port can hold unread; a power of two */
	int64_t probe_budget_per_s;  /* if not 0, it slows the cadence down */
	struct health_limits limits;
};

/* What befalls a control message between two nodes that can reach each other. */
struct sim_post {
	double loss_chance, duplicate_chance;
	double late_chance, late_mean_ns;
	bool queues; /* a message to another side waits until the two are joined */
};

/* A host from one reboot to the next. Its oscillator goes on after that, and so does the truth. */
struct sim_boot {
	uint64_t id;
	struct sim_host host;
	SLIST_ENTRY(sim_boot) entry;
};

struct sim_node {
	struct sim_cluster *cluster;
	char name[8];
	struct sim_boot *boot;
	struct sim_wall wall;
	int side;          /* nodes on different sides hear nothing of each other */
	uint64_t cut_from; /* a bit for each node with which it can exchange no control message */
	bool unplugged;    /* its probes fail, and its control traffic works */
	int64_t frozen_until_ns;    /* as by SIGSTOP */
	int64_t connected_until_ns; /* until then, its peers do not notice that it is down */
	int64_t solve_takes_ns;
	int64_t report_takes_ns, busy_until_ns; /* it reads nothing else meanwhile */
	unsigned int moves;                     /* how often its address has changed */
	unsigned int *list; /* a vector of the nodes that it expects; if empty, all in order */
	size_t list_count;
	int64_t started_ns;
	int64_t *heard_ns; /* by node: when its last message came, on a connection that we can use
			      too */
	struct plan plan;  /* while it runs */
	GBytes *stored_fleet, *storing_fleet;
	uint64_t storing_id;
	int64_t store_takes_ns, stored_ns;
	struct node *node; /* NULL while it is down */
	struct timescale stored;
	struct solver *solver;
	struct solve_job *job;
	int64_t solved_ns;           /* in true time */
	int64_t tick_ns, publish_ns; /* on its own clock */
	TAILQ_HEAD(, sim_letter) inbox;
	struct publisher *publisher;
	struct sonde *reader;
	const struct segment
		*segment; /* for the parts of libsonde that would read the real clock */
	/* Its last reading, less the truth on its timescale. */
	bool has_reading;
	bool has_recorded_step; /* since then */
	uint64_t timescale_id;
	int64_t earliest_ns, latest_ns;
	/* For whole daemons. The pointers are NULL while it is down. */
	int64_t core_frozen_until_ns; /* its poll core alone does not run */
	struct sim_poller *poller;
	struct health_monitor *monitor;
	struct core_meter meter;
	int64_t health_tick_ns, links_ns; /* on its own clock */
};

/* How many intervals of each kind have been held against the truth. */
struct sim_audit {
	uint64_t edge_records, clock_records, utc_records, joins;
	uint64_t live_edges, live_clocks; /* as `sonde status` shows them */
	uint64_t readings, holdover_readings, libsonde_readings;
	double squared_errors, half_widths_ns; /* of the readings, added up */
	uint64_t steps;     /* readings whose interval lay apart from the same node's last one */
	uint64_t overflows; /* packets that found a port's queue full */
};

struct sim_cluster {
	struct sim_cluster_settings settings;
	uint64_t seed;
	struct seeded *random;
	int64_t true_ns;
	unsigned int count;
	struct sim_node *nodes;
	struct sim_link **links; /* from, to; a path for each port */
	struct sim_post post;
	struct sim_calendar calendar;
	SLIST_HEAD(, sim_boot) boots;
	SLIST_HEAD(, sim_timescale) timescales;
	struct sim_session *sessions;
	/* While a clock's step cannot have been noticed yet. */
	int64_t unchecked_from_ns, unchecked_until_ns;
	double status_chance; /* that a node is asked for its status at a step */
	struct sim_audit audit;
};

/* Nodes are called n0, n1 and so on, and their ports sim0, sim1 and so on. */
static inline unsigned int
sim_node_number(const char *name)
{
	return strtoul(name + strlen("n"), NULL, 10);
}

static inline unsigned int
sim_port_number(const char *name)
{
	return strtoul(name + strlen("sim"), NULL, 10);
}

/* One port each, a probe at every step, and the default fit. */
struct sim_cluster_settings sim_cluster_plain(unsigned int count);

/* No node is running yet. Links are quiet, and each is lopsided by up to 100 ns. */
struct sim_cluster *sim_cluster_create(struct sim_cluster_settings settings, struct seeded *random);
void sim_cluster_destroy(struct sim_cluster *cluster);

void sim_node_start(struct sim_node *node);
void sim_node_kill(struct sim_node *node);

/* Unlike a daemon that ends, it closes no connection. */
void sim_node_switch_off(struct sim_node *node);

/* Gives a node that is down a new clock. */
void sim_node_reboot(struct sim_node *node);

/* As by SIGTERM. It is down once it has left. */
void sim_node_leave(struct sim_node *node);

/* As by SIGHUP or a new answer from its source, after its `list` or an address has changed. */
void sim_node_replan(struct sim_node *node);

void sim_node_set_port(struct sim_node *node, unsigned int port, bool open);

/* By the graph that the first, which must be running, goes by. */
bool sim_nodes_have_edge(const struct sim_node *node, const struct sim_node *other,
			 unsigned int rail);

void sim_cluster_run(struct sim_cluster *cluster, double seconds);

/* Whether all that run on the side are in sync on one timescale, with this reference if any. */
bool sim_cluster_agrees(const struct sim_cluster *cluster, int side, const char *reference);

/* Runs until they do, and fails the test after that long. */
void sim_cluster_await(struct sim_cluster *cluster, int side, const char *reference,
		       double seconds);

/* What a whole daemon knows of one of its ports. */
struct port_facts sim_node_port_facts(const struct sim_node *node, unsigned int port);

/* A `diagnose` query on its way. */
struct sim_inquiry {
	const struct sim_node *asker;
	struct snapshot snapshot;
	int64_t deadline_ns;
	unsigned int round; /* of asking the members; 0 while it waits for the reference */
	bool awaited[SIM_NODES_MAX];
	const struct fabric_map *map; /* the caller may set it before any poll */
};

void sim_inquiry_begin(struct sim_inquiry *inquiry, const struct sim_node *asker);

/* Call it after each step, until `asker` is NULL. It then returns the reply, unless that died. */
json_t *sim_inquiry_poll(struct sim_inquiry *inquiry);

/* The rest is for the simulator's own parts. */

static inline int64_t
sim_local_ns(const struct sim_node *node)
{
	return sim_clock_read(&node->boot->host.clock, node->cluster->true_ns, 0);
}

static inline bool
sim_node_awake(const struct sim_node *node)
{
	return node->node != NULL && node->cluster->true_ns >= node->frozen_until_ns;
}

/* sim_post.c: control messages. */
#define SIM_HOST_SIZE 16
/* The node's address after this many moves. */
void post_address(const struct sim_node *node, unsigned int moves, char host[SIM_HOST_SIZE]);
bool post_send(void *context, const char *to, json_t *message);
/* Hands the node what has come, and returns whether there was anything. */
bool post_deliver(struct sim_node *node);
void post_clear(struct sim_node *node);

/* sim_session.c: made-up exchanges. */
void *session_start(void *context, struct node_session *run, const struct edge_order *order,
		    struct error *err);
void session_stop(void *context, void *session);
void sessions_exchange(struct sim_cluster *cluster);
void sessions_reap(struct sim_cluster *cluster);

/* sim_poller.c: the packets of whole daemons. */
struct sim_poller *poller_create(struct sim_node *node);
void poller_destroy(struct sim_poller *poller);
void *poller_start_edge(void *context, struct node_session *owner, const struct edge_order *order,
			struct error *err);
void poller_stop_edge(void *context, void *handle);
void poller_set_cadence(void *context, void *handle, int64_t cadence_ns);
void poller_pass_question(void *context, void *handle, const struct question *question);
void poller_pass_receipt(void *context, void *handle, const struct receipt *receipt);
uint64_t poller_count_round_trips(void *context, void *handle);
/* As sessions_collect() and cores_review() in the daemon. */
void poller_collect(struct sim_poller *poller);
void poller_review(struct sim_poller *poller, int64_t grid_offset_ns, struct watched_core *core);
void pollers_run(struct sim_cluster *cluster, int64_t until_ns);

/* sim_health.c. The second returns whether the monitor had its turn. */
void health_start(struct sim_node *node);
bool health_step(struct sim_node *node);

/* sim_audit.c: the only part that compares with the truth. */
void audit_record(void *context, json_t *record, bool own);
void audit_timescale(struct sim_cluster *cluster, const struct timescale *timescale);
void audit_readings(struct sim_node *node);
void audit_clear(struct sim_cluster *cluster);
