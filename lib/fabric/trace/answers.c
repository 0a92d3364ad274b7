/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/trace/tracer.h"
#include "fabric/trace/tracer_state.h"

/* A path turns bad when it loses a packet after this long without. */
#define CLEAN_NS (30 * NS_PER_S)
/* A change at one flow brings into doubt what the others heard longer ago than this. */
#define SWEEP_AGE_NS (5 * NS_PER_S)

#define WAVERING_SPRAYED 3
#define WAVERING_MAX 8
#define AGREEMENT_WEIGHT 0.125
#define CHECKS_AFTER_WAVERING 6

static unsigned int
flow_count(const struct traced_port *port)
{
	return port->peers->len * port->told.path_count;
}

static struct flow *
flow_at(const struct traced_port *port, unsigned int index)
{
	struct trace_peer *peer = port->peers->pdata[index / port->told.path_count];

	return &peer->flows[index % port->told.path_count];
}

void
flow_doubt(struct flow *flow, enum doubt doubt, int64_t answered_before_ns)
{
	for (unsigned int depth = 0; depth < ROUTE_HOPS_MAX; depth++) {
		struct hop *hop = &flow->hops[depth];

		if (hop->answered_ns > answered_before_ns)
			continue;
		hop->doubt = MAX(hop->doubt, doubt);
		hop->misses = hop->fruitless = 0;
	}
}

static void
sweep(struct traced_port *port, int64_t now_ns)
{
	for (unsigned int i = 0; i < flow_count(port); i++)
		flow_doubt(flow_at(port, i), DOUBT_SWEEP, now_ns - SWEEP_AGE_NS);
}

/* Hops of the old route and of the new would make one that never was, so only `kept` stays. */
static void
change_route(struct flow *flow, const struct hop *kept, int64_t now_ns)
{
	flow_drop_question(flow);
	for (struct hop *hop = flow->hops; hop < flow->hops + ROUTE_HOPS_MAX; hop++)
		if (hop != kept)
			hop_forget(hop);
	flow->changed_ns = now_ns;
	flow->rerouted = true;
	flow->peer->port->tracer->changed_ns = now_ns;
	flow->peer->changed_paths |= UINT32_C(1) << flow_path(flow);
	flow->peer->port->tracer->counts.changes++;
	peer_note_news(flow->peer, now_ns);
}

void
tracer_take_length(struct trace_peer *peer, unsigned int path, unsigned int routers, int64_t now_ns)
{
	struct flow *flow = &peer->flows[path % peer->flow_count];

	if (flow->length == (int)routers)
		return;
	if (flow->length != LENGTH_UNKNOWN) {
		change_route(flow, NULL, now_ns);
		sweep(peer->port, now_ns);
	}
	flow->length = (int)routers;
	peer->longest = LENGTH_UNKNOWN;
	for (unsigned int i = 0; i < peer->flow_count; i++)
		peer->longest = MAX(peer->longest, peer->flows[i].length);
	/* A path that was dead may have been given up. */
	for (unsigned int depth = 0; depth < ROUTE_HOPS_MAX; depth++)
		flow_hop(flow, depth)->fruitless = 0;
	peer_note_news(peer, now_ns);
}

void
tracer_take_loss(struct trace_peer *peer, unsigned int path, int64_t now_ns)
{
	struct flow *flow = &peer->flows[path % peer->flow_count];

	if (now_ns - flow->lossy_ns >= CLEAN_NS)
		flow_doubt(flow, DOUBT_LOSS, now_ns);
	else
		flow->awaits_recovery = true;
	flow->lossy_ns = now_ns;
}

static void
note_port_news(struct traced_port *port, int64_t now_ns)
{
	for (unsigned int i = 0; i < port->peers->len; i++)
		peer_note_news(port->peers->pdata[i], now_ns);
}

static void
weigh_wavering(struct traced_port *port, double weight, int64_t now_ns)
{
	bool was_sprayed = port->sprayed;

	port->wavering = CLAMPED(port->wavering + weight, 0, WAVERING_MAX);
	port->sprayed = was_sprayed ? port->wavering > 0 : port->wavering >= WAVERING_SPRAYED;
	if (port->sprayed != was_sprayed)
		note_port_news(port, now_ns);
	if (was_sprayed && !port->sprayed)
		sweep(port, now_ns);
}

/* The rival has answered twice running. */
static void
take_rival(struct flow *flow, struct hop *hop, int64_t now_ns)
{
	struct traced_port *port = flow->peer->port;

	hop->address = hop->rival;
	hop->rival = (struct ip_address){0};
	if (hop == &port->first) {
		for (unsigned int i = 0; i < flow_count(port); i++)
			if (flow_reach(flow_at(port, i), now_ns) > 0)
				change_route(flow_at(port, i), NULL, now_ns);
		port->depths[0].checks = CHECKS_AFTER_WAVERING;
		return;
	}
	change_route(flow, hop, now_ns);
	if (!hop->rival_from_sweep)
		sweep(port, now_ns);
}

/* The rival was followed by yet another address, or by the old one. */
static void
waver(struct flow *flow, struct hop *hop, unsigned int depth, int64_t now_ns)
{
	struct traced_port *port = flow->peer->port;

	hop->rival = (struct ip_address){0};
	if (hop == &port->first) {
		/* Different flows asked, so this need be no more than a second gateway. */
		port->first_varies = true;
		note_port_news(port, now_ns);
		return;
	}
	port->depths[depth].checks = CHECKS_AFTER_WAVERING;
	weigh_wavering(port, 1, now_ns);
}

static void
fill_gap(struct flow *flow, struct hop *hop, unsigned int depth, bool was_sought, int64_t now_ns)
{
	struct traced_port *port = flow->peer->port;

	if (hop == &port->first)
		note_port_news(port, now_ns);
	else
		peer_note_news(flow->peer, now_ns);
	/* A router that was silent has spoken, so the others that were given up may too. */
	if (!was_sought)
		for (unsigned int i = 0; i < flow_count(port); i++)
			flow_at(port, i)->hops[depth].fruitless = 0;
}

static void
take_answer(struct flow *flow, const struct ip_address *router, int64_t now_ns)
{
	struct traced_port *port = flow->peer->port;
	unsigned int number = flow->asked_depth;
	struct depth *depth = &port->depths[number];
	struct hop *hop = flow->asked;
	bool was_sought = hop_is_sought(hop);
	enum doubt doubt = hop->doubt;

	flow_drop_question(flow);
	hop->doubt = DOUBT_NONE;
	hop->misses = hop->fruitless = 0;
	hop->answered_ns = now_ns;
	if (was_sought)
		depth->progress_ns = now_ns;
	if (!ip_is_set(&hop->address)) {
		hop->address = *router;
		fill_gap(flow, hop, number, was_sought, now_ns);
	} else if (port->sprayed && hop != &port->first) {
		weigh_wavering(port, ip_equal(router, &hop->address) ? -AGREEMENT_WEIGHT : 1,
			       now_ns);
		hop->address = *router;
		hop->rival = (struct ip_address){0};
	} else if (ip_equal(router, &hop->rival)) {
		take_rival(flow, hop, now_ns);
	} else if (ip_is_set(&hop->rival)) {
		waver(flow, hop, number, now_ns);
	} else if (ip_equal(router, &hop->address)) {
		if (hop != &port->first)
			weigh_wavering(port, -AGREEMENT_WEIGHT, now_ns);
	} else {
		hop->rival = *router;
		hop->rival_from_sweep = doubt == DOUBT_SWEEP;
		hop->doubt = DOUBT_CONFIRM;
	}
	if (hop->doubt == DOUBT_NONE && depth->checks > 0 && !port->sprayed) {
		depth->checks--;
		hop->doubt = DOUBT_CONFIRM;
	}
}

void
tracer_take_reply(struct tracer *tracer, const struct trace_reply *reply, int64_t now_ns)
{
	const struct traced_port *port =
		reply->port < tracer->ports->len ? tracer->ports->pdata[reply->port] : NULL;
	bool sound = port != NULL && reply->path < port->told.path_count &&
		     ip_is_set(&reply->router) && !ip_equal(&reply->router, &reply->to) &&
		     !ip_equal(&reply->router, &port->told.address);

	for (unsigned int i = 0; sound && i < port->peers->len; i++) {
		struct trace_peer *peer = port->peers->pdata[i];
		struct flow *flow = &peer->flows[reply->path];

		if (flow->asked == NULL || !ip_equal(&peer->address, &reply->to) ||
		    peer->udp_port != reply->to_udp_port ||
		    (reply->token != 0 ? reply->token != flow->token : !flow->awaited))
			continue;
		tracer->counts.answered++;
		take_answer(flow, &reply->router, now_ns);
		return;
	}
	tracer->counts.ignored++;
}
