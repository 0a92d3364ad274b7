/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/edge_watch.h"
#include "diagnose/health/port_flaps.h"
#include "diagnose/symptom.h"
#include "estimate/edge_tracker.h"

/*
 * Judges the health of a node's ports and the pace of its poll cores, and journals every change.
 * Only the end that probes an edge has its figures, so it sends them to the other once a second.
 * Like struct node, it does no I/O and reads no clock, and no action may call back in.
 */
struct health_monitor;

/* As node_show_edges(), node_set_condition() and node_set_stalled(); see node/node_health.h. */
struct health_node_actions {
	void (*show_edges)(void *node, struct edge_watch *watch, int64_t now_ns);
	void (*set_condition)(void *node, unsigned int port, bool link_down, int reach_percent);
	void (*set_stalled)(void *node, double stalled_ratio);
};

/* The pointers must outlive the monitor. */
struct health_settings {
	const char *name;
	const struct health_limits *limits;
	const struct flap_limits *flap_limits;
	uint64_t boot_id;
	int64_t booted_ns; /* no drop counts before this, while the host sets up its links */
	const struct health_node_actions *node_actions;
	void *node;
};

/* Both take over the reference. */
struct health_actions {
	void (*send)(void *context, const char *to, json_t *message);
	void (*journal)(void *context, json_t *record);
};

struct watched_core {
	int cpu;
	struct core_meter *meter; /* the caller's, which the monitor keeps up to date */
	int64_t stalled_ns;       /* in all */
	bool is_stalled;          /* at this moment */
};

struct health_monitor *health_monitor_create(const struct health_settings *settings,
					     const struct health_actions *actions, void *context,
					     int64_t now_ns);
void health_monitor_destroy(struct health_monitor *monitor);

/* Each adds or updates one; numbers count up from 0. A port with a new name starts afresh. */
void health_monitor_set_port(struct health_monitor *monitor, unsigned int number,
			     const struct port_facts *facts, unsigned int core);
void health_monitor_set_core(struct health_monitor *monitor, unsigned int number,
			     const struct watched_core *core);

/* During a bandwidth test, cores and ports keep their state, unless a link goes down. */
void health_monitor_set_under_load(struct health_monitor *monitor, bool under_load);

/* A sample of DROP_WATCH_COUNTERS, at least every DROP_WATCH_SAMPLE_NS. */
void health_monitor_take_counters(struct health_monitor *monitor, unsigned int number,
				  const struct nic_sample *sample, int64_t now_ns);

/* For the caller to store, load and clear. A change shows once the second has been called. */
struct port_flaps *health_monitor_flaps(struct health_monitor *monitor);
void health_monitor_review_flaps(struct health_monitor *monitor, int64_t now_ns);

/* Four times a second, after the ports and cores have been updated. */
void health_monitor_tick(struct health_monitor *monitor, int64_t now_ns);

/* Takes a message of HEALTH_MESSAGE_TYPE. False if it is malformed. */
bool health_monitor_receive(struct health_monitor *monitor, const json_t *message, int64_t now_ns);

const struct port_health *health_monitor_port(const struct health_monitor *monitor,
					      unsigned int number);
/* What the telemetry tells of a port's health. */
json_t *health_monitor_describe_port(const struct health_monitor *monitor, unsigned int number,
				     int64_t now_ns);
int64_t health_monitor_judged_ns(const struct health_monitor *monitor);

/* Visits the edges that peers probe, with the main figures of their last second or two. */
void health_monitor_visit_edges(const struct health_monitor *monitor, int64_t now_ns,
				edge_record_sink *visit, void *context);

/* An array of port_facts_fields. */
json_t *health_monitor_list_ports(const struct health_monitor *monitor);

/* This node's evidence for a diagnosis: a packed struct link_status. */
GBytes *health_monitor_links(const struct health_monitor *monitor);
