/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/nanotime.h"
#include "fabric/route.h"

/*
 * Decides which trace packets a host sends, and keeps the routes that they show. It does no I/O.
 *
 * The far end tells how many routers each path has, from the hop limit that probes arrive with.
 * So each packet asks one router that is known to be there, and none reaches the far end.
 *
 * Every TRACE_TICK_NS: set the ports, keep each peer that has an edge, pass on the answers, and
 * call tracer_tick().
 */
struct tracer;
struct trace_peer;

#define TRACE_TICK_NS (250 * NS_PER_MS)
#define TRACE_STATUS_BYTES_MAX (256 << 10)

struct trace_port {
	char name[PORT_NAME_SIZE], rail[PORT_NAME_SIZE];
	enum port_tracing tracing; /* if it is unavailable, the rest stays as it was */
	struct ip_address address;
	uint64_t guid;
	uint8_t traffic_class;
	bool must_not_arrive; /* so only the first hop is asked until the far end has told */
	unsigned int path_count;
	uint16_t udp_ports[PATHS_MAX]; /* 0: unknown, so only the first hop can be traced */
	uint32_t flow_labels[PATHS_MAX];
	struct port_cabling cabling;
};

struct trace_target {
	unsigned int port;
	const char *node, *node_port;
	struct ip_address address;
	uint16_t udp_port;
	void *handle; /* for `send`, until the next tracer_tick() returns */
};

struct trace_question {
	unsigned int port;
	void *handle;
	uint8_t path, hop_limit;
	uint64_t token;
};

/* An ICMP "time exceeded", and the packet that it quotes. */
struct trace_reply {
	unsigned int port;
	struct ip_address router, to;
	uint16_t to_udp_port;
	uint8_t path;
	uint64_t token; /* 0 if it is not quoted */
};

struct tracer_actions {
	void (*send)(void *context, const struct trace_question *question);
	/* Each takes over what it is given. */
	void (*journal)(void *context, json_t *record);
	void (*publish)(void *context, GBytes *packed_routes);
};

struct tracer_settings {
	const char *node; /* must outlive it */
	uint64_t boot_id;
	int64_t rate_per_s; /* 0: it only describes the ports */
};

struct tracer_counts {
	uint64_t sent, answered;
	uint64_t ignored; /* answers to nothing that was asked */
	uint64_t changes; /* of routes */
};

extern const struct field tracer_counts_fields[];

struct tracer *tracer_create(const struct tracer_settings *settings,
			     const struct tracer_actions *actions, void *context);
void tracer_destroy(struct tracer *tracer);

/* Numbers count up from 0. A port whose 5-tuples have changed loses its routes. */
void tracer_set_port(struct tracer *tracer, unsigned int number, const struct trace_port *port);

/*
 * Returns the peer, to be used at once, or NULL if the port does not trace. One that is no longer
 * kept is forgotten after a minute.
 */
struct trace_peer *tracer_keep_peer(struct tracer *tracer, const struct trace_target *target,
				    int64_t now_ns);

/* What the far end has seen of an edge's path. */
void tracer_take_length(struct trace_peer *peer, unsigned int path, unsigned int routers,
			int64_t now_ns);
void tracer_take_loss(struct trace_peer *peer, unsigned int path, int64_t now_ns);

/* Anything may come. */
void tracer_take_reply(struct tracer *tracer, const struct trace_reply *reply, int64_t now_ns);

void tracer_tick(struct tracer *tracer, int64_t now_ns);

/* Fills in an empty set, with the peers in order of port and name. */
void tracer_routes(const struct tracer *tracer, int64_t now_ns, struct host_routes *routes);

struct tracer_counts tracer_counts(const struct tracer *tracer);
