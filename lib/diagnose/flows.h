/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/inquiry.h"
#include "diagnose/likelihood.h"

/*
 * The flows of an inquiry's edges, and what each has shown. Flows are numbered edge by edge and
 * path by path, forward first. An edge whose paths are not told apart has one.
 */

/* What counts as a failure. Each is explained by a search of its own, in this order. */
enum measure {
	MEASURE_LOSS,
	MEASURE_DELAY,
	MEASURE_LARGE_LOSS,
};

/* Nearly all edges lose nothing. They are read once, and their flows sampled only if needed. */
struct edge_survey {
	float sent[SPANS][DIRECTIONS], large_sent[SPANS][DIRECTIONS];
	/* In the longest span: flows that lost anything, and more than one packet or triplet. */
	uint8_t losing_flows[DIRECTIONS], repeating_flows[DIRECTIONS];
	uint8_t failing; /* a bit for each measure in which a flow may have failed */
	bool marked;     /* a flow has a mark or a new route */
	bool sampled;
};

struct flows {
	struct inquiry *inquiry;
	size_t count;
	uint32_t *firsts; /* for each edge, and one past the last */
	uint32_t *edges;  /* for each flow */
	bool has_history; /* the spans differ, as they do not in a matrix or a record */
	struct edge_survey *surveys;
	uint8_t *void_spans; /* for each flow: so many of the longest reach back to an old route */

	/* flows_sample() fills these. */
	enum measure measure;
	enum span span;
	struct sample *samples; /* of the edges that are `sampled` */
	uint8_t *marks;
	uint32_t *idle; /* those without a sample that may yet have one in a longer span */
	size_t idle_count;
};

/* A forward flow's sample is of the whole round trip, since the direction cannot be told. */
#define FLOW_ROUND_TRIP 1U
/* A cause that has been dealt with lies on it, so it has no more to say in this measure. */
#define FLOW_SPENT 2U
/* A fault lies on it, so it has nothing to say in later measures. */
#define FLOW_AILING 4U
/* A cause that has rivals lies on it; and the same, once the next span has been sampled. */
#define FLOW_WITH_RIVALS 8U
#define FLOW_DISPUTED 16U
/* It belongs to a finding, and a passing cause that could be mistaken for that lies on it. */
#define FLOW_UNSETTLED 32U

/* 0 or -ENOMEM; flows_free() is due either way. */
int flows_start(struct flows *flows, struct inquiry *inquiry);
void flows_free(struct flows *flows);

/* Leaves out what the flow lost before it took its present route, so long ago. */
void flow_note_rerouting(struct flows *flows, uint32_t flow, int64_t steady_ns);

/* Whether a search is worth its while: some flow may have failed. */
bool flows_may_fail(const struct flows *flows, enum measure measure, enum span span);

/* Samples every edge that may have failed, and returns the background's rate. */
double flows_sample(struct flows *flows, enum measure measure, enum span span);

/* Any other edge must be given to this before its samples are read. */
void flows_sample_edge(struct flows *flows, size_t edge);

/* The sum of the samples that tell of an edge's flows in one direction, for any edge. */
struct sample flows_edge_total(const struct flows *flows, size_t edge, enum direction way);

/* A flow's packets, large packets or exchanges as they were counted, and those that failed. */
struct sample flow_count(const struct flows *flows, uint32_t flow, enum measure measure,
			 enum span span);

/* Tenths of a second since it last lost a packet, if it has lost any. */
unsigned int flow_loss_age_ds(const struct flows *flows, uint32_t flow);

static inline struct judged_edge *
flow_edge(const struct flows *flows, uint32_t flow)
{
	return &flows->inquiry->edges[flows->edges[flow]];
}

static inline enum direction
flow_way(uint32_t flow)
{
	return flow & 1 ? BACKWARD : FORWARD;
}

static inline uint32_t
flow_reverse(uint32_t flow)
{
	return flow ^ 1;
}

static inline unsigned int
flow_path(const struct flows *flows, uint32_t flow)
{
	return (flow - flows->firsts[flows->edges[flow]]) / DIRECTIONS;
}

static inline uint32_t
flow_sender(const struct flows *flows, uint32_t flow)
{
	return flow_edge(flows, flow)->senders[flow_way(flow)];
}

static inline uint32_t
flow_receiver(const struct flows *flows, uint32_t flow)
{
	return flow_sender(flows, flow_reverse(flow));
}

/* The flow whose sample tells of this one. */
static inline uint32_t
flow_witness(const struct flows *flows, uint32_t flow)
{
	return flows->marks[flow_reverse(flow)] & FLOW_ROUND_TRIP ? flow_reverse(flow) : flow;
}

static inline struct sample
flow_sample(const struct flows *flows, uint32_t flow)
{
	return flows->samples[flow_witness(flows, flow)];
}
