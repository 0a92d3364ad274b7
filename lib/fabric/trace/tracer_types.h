/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/nanotime.h"
#include "fabric/route.h"

/* What passes between a tracer and its user. tracer.h has the calls. */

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
