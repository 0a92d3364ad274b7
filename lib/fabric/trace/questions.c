/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Linux answers each host six times at once, and then once a second. A packet that it ignores costs
 * none of those answers, and nobody knows which router a flow will meet. So a hop that is sought is
 * asked again and again while others at its depth get answers, and the flows that need them most
 * ask first. When a depth has fallen quiet its routers are silent, and only the refresh goes on.
 */

#include <math.h>

#include "base/compare.h"
#include "base/map.h"
#include "base/vector.h"
#include "fabric/trace/tracer_state.h"

#define RETRY_NS (1500 * NS_PER_MS)
#define QUIET_NS (3 * NS_PER_S)
#define FRUITLESS_MAX 4
/* How long the far end has to tell a length, before the path is taken to be dead. */
#define BLIND_AFTER_NS (5 * NS_PER_S)
/* A port refreshes one hop each second, and none that was asked lately. */
#define REFRESH_NS NS_PER_S
#define REFRESH_AGE_NS (10 * NS_PER_S)
#define FIRST_HOP_AGE_NS (4 * NS_PER_S)
/* The map joins addresses by routes without gaps, so each peer gets a few of those early. */
#define SAMPLES_PER_PEER 2
#define RECOVERED_NS (5 * NS_PER_S)

enum urgency {
	URGENCY_FIRST_HOP,
	URGENCY_CONFIRM,
	URGENCY_LOSS,
	URGENCY_BLANK, /* nothing is known beyond its first hop, or its peer lacks samples */
	URGENCY_GAP,
	URGENCY_SWEEP,
	URGENCY_REFRESH,
};

struct wish {
	struct flow *flow;
	unsigned int depth;
	enum urgency urgency;
	uint64_t lot; /* so that no flow always comes last */
};

struct wishes {
	struct wish *all; /* a vector */
	size_t count;
};

unsigned int
flow_reach(struct flow *flow, int64_t now_ns)
{
	const struct trace_peer *peer = flow->peer;
	const struct trace_port *port = &peer->port->told;
	int reach = flow->length != LENGTH_UNKNOWN ? flow->length : peer->longest;

	/* No probe has arrived, so go on for as long as routers answer. */
	if (reach == LENGTH_UNKNOWN && now_ns - peer->added_ns >= BLIND_AFTER_NS)
		for (reach = 1; !port->must_not_arrive && reach < ROUTE_HOPS_MAX &&
				ip_is_set(&flow_hop(flow, reach - 1)->address);)
			reach++;
	return CLAMPED(reach, 0, port->udp_ports[flow_path(flow)] != 0 ? ROUTE_HOPS_MAX : 1);
}

bool
hop_is_sought(const struct hop *hop)
{
	return (hop->doubt != DOUBT_NONE || !ip_is_set(&hop->address)) &&
	       hop->fruitless < FRUITLESS_MAX;
}

void
flow_drop_question(struct flow *flow)
{
	if (flow->awaited)
		flow->asked->awaited = false;
	flow->awaited = false;
	flow->asked = NULL;
}

/* The question stays, since an answer that bears its token is good at any time. */
static void
note_miss(struct flow *flow, int64_t now_ns)
{
	const struct depth *depth = &flow->peer->port->depths[flow->asked_depth];
	struct hop *hop = flow->asked;

	flow->awaited = hop->awaited = false;
	hop->misses += hop->misses < UINT8_MAX;
	if (now_ns - depth->progress_ns >= QUIET_NS && hop->fruitless < FRUITLESS_MAX)
		hop->fruitless++;
}

static enum urgency
urgency_of(const struct flow *flow, const struct hop *hop, unsigned int depth, bool blank)
{
	if (is_shared(flow->peer->port, depth))
		return URGENCY_FIRST_HOP;
	if (hop->doubt == DOUBT_CONFIRM)
		return URGENCY_CONFIRM;
	if (hop->doubt == DOUBT_LOSS)
		return URGENCY_LOSS;
	if (ip_is_set(&hop->address))
		return URGENCY_SWEEP;
	return blank ? URGENCY_BLANK : URGENCY_GAP;
}

/* What one pass over a port's flows finds, beside their wishes. */
struct survey {
	/* The hops that were asked longest ago: one with an address, and a gap. */
	struct wish stalest[2];
	int64_t stalest_ns[2];
	bool lacks_samples; /* the peer whose flows it is at */
};

static void
survey_flow(struct flow *flow, struct survey *survey, struct wishes *wishes, int64_t now_ns)
{
	const struct traced_port *port = flow->peer->port;
	unsigned int reach = flow_reach(flow, now_ns), least_misses = UINT_MAX;
	struct wish best = {.urgency = URGENCY_REFRESH};
	bool blank = true;

	for (unsigned int depth = 1; depth < reach; depth++)
		blank &= !ip_is_set(&flow->hops[depth].address);
	for (unsigned int depth = 0; depth < reach; depth++) {
		const struct hop *hop = flow_hop(flow, depth);
		int64_t age_ns = now_ns - hop->asked_ns;
		enum urgency urgency = urgency_of(flow, hop, depth, blank || survey->lacks_samples);
		bool sought = hop_is_sought(hop);

		flow->peer->unsettled |= sought;
		if (flow->awaited || hop->awaited)
			continue;
		if (!sought && !is_shared(port, depth)) {
			bool gap = !ip_is_set(&hop->address);

			if (age_ns >= REFRESH_AGE_NS && hop->asked_ns < survey->stalest_ns[gap]) {
				survey->stalest[gap] = (struct wish){flow, depth, URGENCY_REFRESH};
				survey->stalest_ns[gap] = hop->asked_ns;
			}
			continue;
		}
		if (age_ns < (!sought ? FIRST_HOP_AGE_NS : hop->misses > 0 ? RETRY_NS : 0))
			continue;
		/* Any flow can ask the first hop, so it takes no flow's place. */
		if (is_shared(port, depth)) {
			*APPEND(wishes->all, wishes->count) =
				(struct wish){flow, depth, sought ? urgency : URGENCY_REFRESH};
		} else if (urgency < best.urgency ||
			   (urgency == best.urgency && hop->misses < least_misses)) {
			best = (struct wish){flow, depth, urgency};
			least_misses = hop->misses;
		}
	}
	if (best.flow != NULL)
		*APPEND(wishes->all, wishes->count) = best;
}

static bool
lacks_samples(struct trace_peer *peer)
{
	unsigned int samples = 0;

	FOR_EACH(flow, peer->flows, peer->flow_count) {
		int depth = 1;

		while (depth < MIN(flow->length, ROUTE_HOPS_MAX) &&
		       ip_is_set(&flow->hops[depth].address))
			depth++;
		samples += depth == flow->length;
	}
	return samples < SAMPLES_PER_PEER;
}

static void
survey_port(struct traced_port *port, struct wishes *wishes, int64_t now_ns)
{
	struct survey survey = {.stalest_ns = {TIME_NEVER, TIME_NEVER}};

	for (unsigned int i = 0; i < port->peers->len; i++) {
		struct trace_peer *peer = port->peers->pdata[i];

		peer->unsettled = false;
		survey.lacks_samples = lacks_samples(peer);
		FOR_EACH(flow, peer->flows, peer->flow_count) {
			if (flow->awaited && now_ns - flow->asked_ns >= ANSWER_TIMEOUT_NS)
				note_miss(flow, now_ns);
			/* Loss often ends because the routers have found another way. */
			if (flow->awaits_recovery && now_ns - flow->lossy_ns >= RECOVERED_NS) {
				flow->awaits_recovery = false;
				flow_doubt(flow, DOUBT_LOSS, now_ns);
			}
			peer->unsettled |= flow->length == LENGTH_UNKNOWN;
			if (peer->handle != NULL)
				survey_flow(flow, &survey, wishes, now_ns);
		}
	}

	/* Gaps have every other turn, however few they are. */
	const struct wish *refresh = &survey.stalest[!port->refreshed_gap];

	if (refresh->flow == NULL)
		refresh = &survey.stalest[port->refreshed_gap];
	if (refresh->flow != NULL && now_ns - port->refreshed_ns >= REFRESH_NS)
		*APPEND(wishes->all, wishes->count) = *refresh;
}

static int
compare_wishes(const void *left, const void *right)
{
	const struct wish *a = left, *b = right;

	return (int)a->urgency - (int)b->urgency ?: COMPARE(a->lot, b->lot);
}

static void
ask(struct tracer *tracer, const struct wish *wish, int64_t now_ns)
{
	struct flow *flow = wish->flow;
	struct traced_port *port = flow->peer->port;
	struct hop *hop = flow_hop(flow, wish->depth);

	if (flow->awaited || hop->awaited)
		return;
	tracer->credit--;
	tracer->counts.sent++;
	flow->asked = hop;
	flow->asked_depth = wish->depth;
	flow->token = keyed_digest(&tracer->counts.sent, sizeof(tracer->counts.sent)) | 1;
	flow->awaited = hop->awaited = true;
	flow->asked_ns = hop->asked_ns = now_ns;
	if (wish->urgency == URGENCY_REFRESH && hop != &port->first) {
		port->refreshed_ns = now_ns;
		port->refreshed_gap = !ip_is_set(&hop->address);
	}
	tracer->actions->send(tracer->context,
			      &(struct trace_question){port->number, flow->peer->handle,
						       flow_path(flow), wish->depth + 1,
						       flow->token});
}

void
questions_send(struct tracer *tracer, int64_t now_ns)
{
	int64_t passed_ns = CLAMPED(now_ns - tracer->ticked_ns, 0, TRACE_TICK_NS);
	struct wishes wishes = {0};

	/* Whole packets are not saved up, so no second has more than the rate. */
	tracer->credit = fmod(tracer->credit, 1) +
			 (double)tracer->settings.rate_per_s * (double)passed_ns / NS_PER_S;
	tracer->ticked_ns = now_ns;
	for (unsigned int number = 0; number < tracer->ports->len; number++)
		survey_port(tracer->ports->pdata[number], &wishes, now_ns);
	if (wishes.count == 0)
		return;
	for (size_t i = 0; i < wishes.count; i++)
		wishes.all[i].lot = g_rand_int(tracer->lots);
	qsort(wishes.all, wishes.count, sizeof(*wishes.all), compare_wishes);
	for (size_t i = 0; i < wishes.count && tracer->credit >= 1; i++)
		ask(tracer, &wishes.all[i], now_ns);
	g_free(wishes.all);
}
