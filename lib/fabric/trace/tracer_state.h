/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/trace/tracer_types.h"

/* The inside of a tracer. A "depth" counts hops from 0, so its hop limit is one more. */

#define LONG_AGO (INT64_MIN / 2)
#define LENGTH_UNKNOWN (-1)
#define ANSWER_TIMEOUT_NS (400 * NS_PER_MS)

/* Why a hop that has an address is to be asked again. */
enum doubt {
	DOUBT_NONE,
	DOUBT_SWEEP,   /* another of the port's routes has changed */
	DOUBT_LOSS,    /* its path has turned bad, or good again */
	DOUBT_CONFIRM, /* its last answer must be repeated to be believed */
};

struct hop {
	struct ip_address address;
	struct ip_address rival; /* another address that has answered once */
	bool rival_from_sweep;
	enum doubt doubt;
	bool awaited;
	uint8_t misses;    /* since its last answer */
	uint8_t fruitless; /* those of them while its whole depth was quiet */
	int64_t asked_ns, answered_ns;
};

/* One path to one peer. It has one question at a time, since a router may not quote the token. */
struct flow {
	struct trace_peer *peer;
	int length; /* in routers */
	struct hop hops[ROUTE_HOPS_MAX];
	struct hop *asked; /* by the last question, unless that is answered or void */
	unsigned int asked_depth;
	uint64_t token;
	int64_t asked_ns;
	bool awaited;
	int64_t changed_ns, lossy_ns;
	bool rerouted, awaits_recovery;
};

struct trace_peer {
	struct traced_port *port;
	char *node, *node_port;
	struct ip_address address;
	uint16_t udp_port;
	void *handle;
	int64_t added_ns, kept_ns;
	int longest;     /* of its flows' lengths */
	bool unsettled;  /* some hop is still sought */
	int64_t news_ns; /* since when it has had something to journal, or TIME_NEVER */
	int64_t recorded_ns;
	uint32_t changed_paths; /* since then */
	unsigned int flow_count;
	struct flow flows[];
};

/* What a port's hops at one depth have in common. */
struct depth {
	int64_t progress_ns; /* when one that was sought last answered */
	unsigned int checks; /* how many more answers are to be asked for twice */
};

struct traced_port {
	struct tracer *tracer;
	unsigned int number;
	struct trace_port told;
	GPtrArray *peers;
	GHashTable *peers_by_name;
	struct hop first;  /* which all flows share, */
	bool first_varies; /* unless the port has several gateways */
	struct depth depths[ROUTE_HOPS_MAX];
	double wavering; /* rises when one flow's answers differ, and falls when they agree */
	bool sprayed;    /* the packets of one flow take several ways */
	int64_t refreshed_ns;
	bool refreshed_gap; /* last time */
};

struct tracer {
	struct tracer_settings settings;
	const struct tracer_actions *actions;
	void *context;
	GPtrArray *ports;
	struct tracer_counts counts;
	double credit; /* packets */
	GRand *lots;
	int64_t ticked_ns;
	bool has_news; /* to publish */
	int64_t publish_ns, published_ns;
	int64_t changed_ns; /* of the latest route to change */
};

static inline bool
is_shared(const struct traced_port *port, unsigned int depth)
{
	return depth == 0 && !port->first_varies;
}

static inline struct hop *
flow_hop(struct flow *flow, unsigned int depth)
{
	return is_shared(flow->peer->port, depth) ? &flow->peer->port->first : &flow->hops[depth];
}

static inline unsigned int
flow_path(const struct flow *flow)
{
	return flow - flow->peer->flows;
}

static inline void
hop_forget(struct hop *hop)
{
	*hop = (struct hop){.asked_ns = LONG_AGO, .answered_ns = LONG_AGO};
}

/* questions.c: what to ask next. */
void questions_send(struct tracer *tracer, int64_t now_ns);
/* How many of its hops can be asked. */
unsigned int flow_reach(struct flow *flow, int64_t now_ns);
/* Whether the hop is asked until it answers, and not only now and then. */
bool hop_is_sought(const struct hop *hop);
void flow_drop_question(struct flow *flow);

/* answers.c: what follows from them. */
void flow_doubt(struct flow *flow, enum doubt doubt, int64_t answered_before_ns);

/* reports.c: the journal and the status. */
void reports_send(struct tracer *tracer, int64_t now_ns);
void peer_note_news(struct trace_peer *peer, int64_t now_ns);
