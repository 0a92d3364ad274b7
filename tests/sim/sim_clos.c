/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_clos.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/compare.h"
#include "base/vector.h"
#include "fleet/graph.h"

#define BUDGET_PER_S 240.0
#define FLOWS_PER_EDGE ((size_t)MODEL_PATHS * DIRECTIONS)
#define HISTORY_S 210.0
#define LATEST_S 10.0
#define LARGE_PERIOD_S 8.0
#define LOST_LARGE_PERIOD_S 1.5
#define HOP_NS 700
#define HOSTS_NS 8000
#define FIRST_PORT_ADDRESS 0x100000

struct clos_host {
	double report_phase;
	double lag_s; /* a loss takes this long to be settled, and a report to arrive */
};

struct clos_edge {
	double period_s; /* between two exchanges on one path */
	double phase, span_excess;
	double busy_share; /* of its exchanges, those that a starved host misses */
};

/* An exchange that failed. */
struct clos_loss {
	float at_s;
	uint32_t edge;
	uint8_t path, lost[DIRECTIONS];
};

static const uint32_t *
ends_of(const struct clos *clos, size_t flow)
{
	return clos->evidence.edges[flow / FLOWS_PER_EDGE].senders;
}

static void
add_edges(struct clos *clos, unsigned int rail)
{
	const struct model *model = &clos->settings.model;
	const struct graph graph = {.shape = GRAPH_SPARSE, .member_count = model->hosts};
	struct evidence_edge edge = {.figures.path_count = MODEL_PATHS};
	size_t count;
	g_autofree struct graph_edge *edges =
		graph_edges(&graph, GRAPH_ALL_MEMBERS, rail, model->rails, &count);

	for (size_t i = 0; i < count; i++) {
		edge.senders[FORWARD] = edges[i].src * model->rails + rail;
		edge.senders[BACKWARD] = edges[i].dst * model->rails + rail;
		evidence_add_edge(&clos->evidence, &edge);
	}
}

static void
add_fleet(struct clos *clos, struct seeded *random)
{
	const struct model *model = &clos->settings.model;
	struct evidence *evidence = &clos->evidence;
	g_autofree unsigned int *degrees = g_new0(unsigned int, model->hosts);

	clos->hosts = g_new(struct clos_host, model->hosts);
	for (unsigned int host = 0; host < model->hosts; host++) {
		bool busy = seeded_chance(random, clos->settings.busy_ratio);
		char name[16];

		clos->hosts[host].report_phase = seeded_uniform(random, 0, 1);
		clos->hosts[host].lag_s = seeded_uniform(random, 0.5, 1.5) + busy;
		snprintf(name, sizeof(name), "n%u", host);
		evidence_add_answer(evidence, name, busy ? seeded_uniform(random, 0.5, 0.95) : 0);
		for (unsigned int rail = 0; rail < model->rails; rail++) {
			struct port_facts facts = {.link = PORT_LINK_UP};

			snprintf(facts.name, sizeof(facts.name), "eth%u", rail);
			snprintf(facts.rail, sizeof(facts.rail), "%u", rail);
			evidence_add_port(evidence, name, &facts);
		}
	}
	for (unsigned int rail = 0; rail < model->rails; rail++)
		add_edges(clos, rail);
	for (size_t i = 0; i < DIRECTIONS * evidence->edge_count; i++)
		degrees[evidence->ports[evidence->edges[i / DIRECTIONS].senders[i % DIRECTIONS]]
				.host]++;
	clos->edges = g_new0(struct clos_edge, evidence->edge_count);
	for (size_t i = 0; i < evidence->edge_count; i++) {
		uint32_t a = evidence->ports[evidence->edges[i].senders[FORWARD]].host;
		uint32_t b = evidence->ports[evidence->edges[i].senders[BACKWARD]].host;
		struct clos_edge *edge = &clos->edges[i];

		edge->busy_share =
			MAX(evidence->hosts[a].stalled_ratio, evidence->hosts[b].stalled_ratio);
		edge->period_s = MODEL_PATHS * MAX(degrees[a], degrees[b]) / BUDGET_PER_S /
				 (1 - edge->busy_share);
		edge->phase = seeded_uniform(random, 0, 1);
		edge->span_excess = seeded_uniform(random, 0, 1.0 / 8);
	}
}

static void
add_flows(struct clos *clos, struct seeded *random)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	clos->flow_count = FLOWS_PER_EDGE * clos->evidence.edge_count;
	clos->flows = g_new(struct clos_flow, clos->flow_count);
	for (size_t i = 0; i < clos->flow_count; i++) {
		const uint32_t *ends = ends_of(clos, i);
		struct clos_flow *flow = &clos->flows[i];

		flow->route = model_route(&clos->settings.model, ends[i % DIRECTIONS],
					  ends[!(i % DIRECTIONS)], i / DIRECTIONS % MODEL_PATHS);
		flow->rerouted_s = -INFINITY;
		flow->traced = clos->settings.routes == ROUTES_TRACED &&
			       !seeded_chance(random, clos->settings.unknown_ratio);
		for (unsigned int hop = 1; hop < flow->route.count; hop++)
			if (g_hash_table_add(seen, GUINT_TO_POINTER(flow->route.links[hop])))
				*APPEND(clos->links, clos->link_count) = flow->route.links[hop];
	}
	qsort(clos->links, clos->link_count, sizeof(*clos->links), compare_uint32s);
}

static uint16_t
number_of(const struct clos *clos, struct host_routes *routes, uint32_t address_number)
{
	struct ip_address address = model_address(&clos->settings.model, address_number);

	return host_routes_number(routes, &address);
}

/* The routes of one direction of an edge. One that is not known has only its first hop. */
static void
add_peer(const struct clos *clos, struct host_routes *routes, size_t first_flow, double now_s)
{
	const uint32_t *ends = ends_of(clos, first_flow);
	uint32_t sender = ends[first_flow % DIRECTIONS],
		 receiver = ends[!(first_flow % DIRECTIONS)];
	const struct evidence_port *far = &clos->evidence.ports[receiver];
	struct peer_routes *peer = APPEND(routes->peers, routes->peer_count);

	peer->port = sender % clos->settings.model.rails;
	g_strlcpy(peer->dst, clos->evidence.hosts[far->host].name, sizeof(peer->dst));
	g_strlcpy(peer->dst_port, far->name, sizeof(peer->dst_port));
	peer->dst_address = number_of(clos, routes, FIRST_PORT_ADDRESS + 2 * receiver + 1);
	peer->dst_udp_port = 7000;
	for (size_t path = 0; path < MODEL_PATHS; path++) {
		const struct clos_flow *flow = &clos->flows[first_flow + DIRECTIONS * path];
		struct traced_route *traced = APPEND(peer->paths, peer->path_count);

		*traced =
			(struct traced_route){.src_udp_port = 40000 + path,
					      .hop_count = flow->traced ? flow->route.count : 1,
					      .hops[0] = routes->ports[peer->port].first_hop,
					      .whole = flow->traced,
					      .rerouted = isfinite(flow->rerouted_s),
					      .steady_s = MIN(now_s - flow->rerouted_s, HISTORY_S)};
		for (unsigned int hop = 1; hop < traced->hop_count; hop++)
			traced->hops[hop] = number_of(clos, routes, flow->route.links[hop]);
	}
}

/* Each port has a gateway address of its own, so the builder has to work out the leaves. */
void
clos_remap(struct clos *clos, double now_s)
{
	const struct model *model = &clos->settings.model;
	g_autofree struct host_routes *hosts = g_new0(struct host_routes, model->hosts);
	struct map_builder *builder = map_builder_create();

	for (uint32_t number = 0; number < model->hosts * model->rails; number++) {
		struct host_routes *routes = &hosts[number / model->rails];
		struct route_port *port = APPEND(routes->ports, routes->port_count);
		uint32_t gateway = clos->settings.routes == ROUTES_TRACED
					   ? FIRST_PORT_ADDRESS + 2 * number
					   : 1 + model->leaf_of[number];

		g_strlcpy(routes->node, clos->evidence.hosts[number / model->rails].name,
			  sizeof(routes->node));
		g_strlcpy(port->name, clos->evidence.ports[number].name, sizeof(port->name));
		g_strlcpy(port->rail, clos->evidence.ports[number].rail, sizeof(port->rail));
		port->address = number_of(clos, routes, FIRST_PORT_ADDRESS + 2 * number + 1);
		port->first_hop = number_of(clos, routes, gateway);
	}
	for (size_t edge = 0; edge < clos->evidence.edge_count; edge++)
		for (int way = 0; way < DIRECTIONS; way++)
			add_peer(clos,
				 &hosts[clos->evidence.edges[edge].senders[way] / model->rails],
				 edge * FLOWS_PER_EDGE + way, now_s);
	for (unsigned int host = 0; host < model->hosts; host++) {
		map_builder_add(builder, &hosts[host]);
		host_routes_free(&hosts[host]);
	}
	map_unref(clos->map);
	clos->evidence.map = clos->map = map_build(builder, NULL, NULL);
}

struct clos *
clos_create(const struct clos_settings *settings, struct seeded *random)
{
	struct clos *clos = g_new0(struct clos, 1);

	clos->settings = *settings;
	clos->settings.model.seed = seeded_next(random);
	model_start(&clos->settings.model);
	add_fleet(clos, random);
	add_flows(clos, random);
	if (settings->routes != ROUTES_NONE)
		clos_remap(clos, 0);
	return clos;
}

void
clos_destroy(struct clos *clos)
{
	model_free(&clos->settings.model);
	evidence_free(&clos->evidence);
	map_unref(clos->map);
	g_free(clos->flows);
	g_free(clos->links);
	g_free(clos->hosts);
	g_free(clos->edges);
	g_free(clos->losses);
	g_free(clos);
}

bool
clos_crosses(const struct clos *clos, const struct clos_fault *fault, size_t flow)
{
	const struct model_route *route = &clos->flows[flow].route;

	if (fault->place == ON_PORT)
		return ends_of(clos, flow)[FORWARD] == fault->at ||
		       ends_of(clos, flow)[BACKWARD] == fault->at;
	for (unsigned int hop = 0; hop < route->count; hop++)
		if (fault->place == ON_LINK
			    ? route->links[hop] == fault->at
			    : route->switches[hop] == fault->at &&
				      (fault->place == ON_SWITCH || route->count > 1))
			return true;
	return false;
}

void
clos_withdraw(struct clos *clos, uint32_t link, double now_s)
{
	for (size_t i = 0; i < clos->flow_count; i++) {
		const uint32_t *ends = ends_of(clos, i);

		for (unsigned int path = MODEL_PATHS + i;
		     clos_crosses(clos, &(struct clos_fault){ON_LINK, link}, i); path++) {
			clos->flows[i].route =
				model_route(&clos->settings.model, ends[i % DIRECTIONS],
					    ends[!(i % DIRECTIONS)], path);
			clos->flows[i].rerouted_s = now_s;
		}
	}
	clos_remap(clos, now_s);
}

static double
loss_ratio_at(const struct clos *clos, size_t flow, double at_s)
{
	double passing = 1 - clos->settings.background_loss;

	FOR_EACH(fault, clos->faults, clos->fault_count)
		if (at_s >= fault->from_s && at_s < fault->until_s &&
		    (fault->period_s == 0 ||
		     fmod(at_s - fault->from_s, fault->period_s) < fault->on_s) &&
		    clos_crosses(clos, fault, flow))
			passing *= 1 - fault->loss_ratio;
	return 1 - passing;
}

/* A path's exchanges are at whole numbers of this. */
static double
turns_at(const struct clos_edge *edge, unsigned int path, double at_s)
{
	return at_s / edge->period_s - edge->phase - (double)path / MODEL_PATHS;
}

static double
time_of_turn(const struct clos_edge *edge, unsigned int path, double turn)
{
	return (turn + edge->phase + (double)path / MODEL_PATHS) * edge->period_s;
}

/* Every packet of a path that crosses a fault. */
static void
draw_path(struct clos *clos, size_t flow, double until_s, struct seeded *random)
{
	struct clos_loss loss = {.edge = flow / FLOWS_PER_EDGE,
				 .path = flow / DIRECTIONS % MODEL_PATHS};
	const struct clos_edge *edge = &clos->edges[loss.edge];

	for (long turn = lround(turns_at(edge, loss.path, -HISTORY_S));
	     (loss.at_s = (float)time_of_turn(edge, loss.path, (double)turn)) < until_s; turn++) {
		loss.lost[FORWARD] = loss.lost[BACKWARD] = 0;
		for (int way = 0; way < DIRECTIONS && loss.lost[FORWARD] < PACKETS_PER_TRIPLET;
		     way++) {
			double ratio = loss_ratio_at(clos, flow + way, loss.at_s);

			for (int i = 0; i < PACKETS_PER_TRIPLET; i++)
				loss.lost[way] += seeded_chance(random, ratio);
		}
		if (loss.lost[FORWARD] + loss.lost[BACKWARD] > 0)
			*APPEND(clos->losses, clos->loss_count) = loss;
	}
}

void
clos_run(struct clos *clos, double until_s, struct seeded *random)
{
	/* The sound paths' time is laid end to end, and the background's losses fall along it. */
	double packets_left =
		clos->settings.background_loss > 0
			? seeded_exponential(random, 1 / clos->settings.background_loss)
			: INFINITY;

	clos->loss_count = 0;
	for (size_t flow = 0; flow < clos->flow_count; flow += DIRECTIONS) {
		const struct clos_edge *edge = &clos->edges[flow / FLOWS_PER_EDGE];
		bool faulty = false;

		FOR_EACH(fault, clos->faults, clos->fault_count)
			faulty |= fault->loss_ratio > 0 && (clos_crosses(clos, fault, flow) ||
							    clos_crosses(clos, fault, flow + 1));
		if (faulty) {
			draw_path(clos, flow, until_s, random);
			continue;
		}
		packets_left -=
			DIRECTIONS * PACKETS_PER_TRIPLET * (HISTORY_S + until_s) / edge->period_s;
		while (packets_left < 0) {
			struct clos_loss *loss = APPEND(clos->losses, clos->loss_count);
			double at_s = seeded_uniform(random, -HISTORY_S, until_s);

			loss->edge = flow / FLOWS_PER_EDGE;
			loss->path = flow / DIRECTIONS % MODEL_PATHS;
			loss->at_s = (float)time_of_turn(edge, loss->path,
							 floor(turns_at(edge, loss->path, at_s)));
			loss->lost[seeded_below(random, DIRECTIONS)] = 1;
			packets_left +=
				seeded_exponential(random, 1 / clos->settings.background_loss);
		}
	}
}

static double
span_length_s(const struct clos_edge *edge, enum span span)
{
	return (double)span_lengths_ns[span] / 1e9 * (1 + edge->span_excess);
}

static uint32_t
exchanges_within(const struct clos_edge *edge, unsigned int path, double now_s, double length_s)
{
	return (uint32_t)(floor(turns_at(edge, path, now_s)) -
			  floor(turns_at(edge, path, now_s - length_s)));
}

static double
lasting_delay_ns(const struct clos_fault *fault, double now_s)
{
	return now_s > fault->from_s + 2 && now_s < fault->until_s ? fault->delay_ns : 0;
}

/* Jobs leave queues of a microsecond or two. A starved host adds milliseconds. */
static void
observe_flow(const struct clos *clos, size_t number, double now_s, struct flow_figures *flow,
	     double *rise_ns, struct seeded *random)
{
	const struct clos_edge *edge = &clos->edges[number / FLOWS_PER_EDGE];
	double delay_ns = HOSTS_NS + HOP_NS * clos->flows[number].route.count +
			  seeded_uniform(random, 0, 3000 + 5e6 * edge->busy_share);

	for (enum span span = 0; span < SPANS; span++) {
		double length_s = span_length_s(edge, span);

		flow->spans[span] = (struct flow_counts){
			PACKETS_PER_TRIPLET * exchanges_within(edge,
							       number / DIRECTIONS % MODEL_PATHS,
							       now_s, length_s),
			.large_sent = (uint16_t)(length_s / LARGE_PERIOD_S + edge->phase)};
	}
	FOR_EACH(fault, clos->faults, clos->fault_count) {
		if (fault->loss_ratio > 0 || !clos_crosses(clos, fault, number))
			continue;
		delay_ns += lasting_delay_ns(fault, now_s);
		*rise_ns += lasting_delay_ns(fault, now_s) -
			    lasting_delay_ns(fault, now_s - span_length_s(edge, SPAN_4S));
		for (enum span span = 0; fault->swallows_large && span < SPANS; span++) {
			double noticed_s = fault->from_s + edge->phase * LARGE_PERIOD_S;
			double length_s = span_length_s(edge, span);
			double bad_s =
				MIN(now_s, fault->until_s) - MAX(now_s - length_s, noticed_s);
			struct flow_counts *counts = &flow->spans[span];

			if (bad_s <= 0)
				continue;
			counts->large_lost = (uint16_t)ceil(bad_s / LOST_LARGE_PERIOD_S);
			counts->large_sent =
				counts->large_lost +
				(uint16_t)((length_s - bad_s) / LARGE_PERIOD_S + edge->phase);
		}
	}
	flow->delay_ns = (int32_t)delay_ns;
	flow->loss_age_ds = 0;
}

static void
observe_edge(const struct clos *clos, size_t number, double now_s, struct seeded *random)
{
	const struct clos_edge *edge = &clos->edges[number];
	struct edge_figures *figures = clos->evidence.edges[number].figures;

	memset(figures, 0, offsetof(struct edge_figures, path_count));
	for (unsigned int i = 0; i < MODEL_PATHS; i++) {
		struct path_figures *path = &figures->paths[i];
		double rise_ns = 0;

		for (int way = 0; way < DIRECTIONS; way++)
			observe_flow(clos, number * FLOWS_PER_EDGE + (size_t)DIRECTIONS * i + way,
				     now_s, &path->flows[way], &rise_ns, random);
		path->completed = exchanges_within(edge, i, now_s, LATEST_S);
		path->rtt_ns =
			(int64_t)path->flows[FORWARD].delay_ns + path->flows[BACKWARD].delay_ns;
		path->earlier_rtt_ns = path->rtt_ns - (int64_t)rise_ns;
		figures->sent += path->completed;
	}
	/* The median is that of a path with as many quicker ones as slower. */
	for (unsigned int i = 0; i < MODEL_PATHS; i++) {
		unsigned int quicker = 0;

		for (unsigned int j = 0; j < MODEL_PATHS; j++)
			quicker += figures->paths[j].rtt_ns < figures->paths[i].rtt_ns;
		if (quicker <= MODEL_PATHS / 2)
			figures->rtt_ns = MAX(figures->rtt_ns, figures->paths[i].rtt_ns);
	}
	figures->completed = figures->sent;
	figures->unconfirmed = (uint64_t)((double)figures->sent * edge->busy_share);
	figures->least_rtt_ns = figures->usual_rtt_ns = DIRECTIONS * (int64_t)HOSTS_NS;
	figures->one_way_ns[FORWARD] = figures->one_way_ns[BACKWARD] = DELAY_UNKNOWN;
	figures->stamps = STAMP_KERNEL;
}

static void
observe_loss(const struct clos *clos, const struct clos_loss *loss, double now_s)
{
	struct edge_figures *figures = clos->evidence.edges[loss->edge].figures;
	struct path_figures *path = &figures->paths[loss->path];
	double age_s = now_s - loss->at_s;

	for (int way = 0; way < DIRECTIONS && age_s >= 0; way++) {
		struct flow_figures *flow = &path->flows[way];

		if (loss->lost[way] > 0 &&
		    age_s < span_length_s(&clos->edges[loss->edge], SPANS - 1) &&
		    (flow->spans[SPANS - 1].lost == 0 || 10 * age_s < flow->loss_age_ds))
			flow->loss_age_ds = (uint16_t)(10 * age_s);
	}
	for (enum span span = 0; span < SPANS && age_s >= 0; span++) {
		struct flow_counts *back = &path->flows[BACKWARD].spans[span];

		if (age_s >= span_length_s(&clos->edges[loss->edge], span))
			continue;
		path->flows[FORWARD].spans[span].lost += loss->lost[FORWARD];
		back->lost += loss->lost[BACKWARD];
		if (loss->lost[FORWARD] == PACKETS_PER_TRIPLET)
			back->sent -= MIN(back->sent, PACKETS_PER_TRIPLET);
	}
	if (age_s >= 0 && age_s < LATEST_S && path->completed > 0) {
		path->completed--;
		figures->completed--;
		figures->lost[FORWARD] += loss->lost[FORWARD];
		figures->lost[BACKWARD] += loss->lost[BACKWARD];
	}
}

/* The end that probes reports an edge. */
static double
reported_until_s(const struct clos *clos, size_t edge, double now_s)
{
	const struct clos_host *host = &clos->hosts[clos->evidence.edges[edge].senders[FORWARD] /
						    clos->settings.model.rails];

	return floor(now_s - host->report_phase) + host->report_phase - host->lag_s;
}

void
clos_observe(struct clos *clos, double now_s, struct seeded *random)
{
	for (size_t edge = 0; edge < clos->evidence.edge_count; edge++)
		observe_edge(clos, edge, reported_until_s(clos, edge, now_s), random);
	for (size_t i = 0; i < clos->loss_count; i++)
		observe_loss(clos, &clos->losses[i],
			     reported_until_s(clos, clos->losses[i].edge, now_s));
}
