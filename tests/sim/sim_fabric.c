/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_fabric.h"

#include <math.h>
#include <stdlib.h>

#include "base/vector.h"
#include "fleet/graph.h"

#define EXCHANGES_PER_PATH 400 /* 1.3 s at the default cadence */
#define BACKGROUND_LOSS_RATIO 2e-5
#define HOP_NS 700

static struct graph_edge *
edges_of(const struct fabric *fabric, uint32_t host, uint32_t rail, size_t *count)
{
	const struct graph graph = {.shape = GRAPH_SPARSE, .member_count = fabric->hosts};

	return graph_edges(&graph, host, rail, fabric->rails, count);
}

void
fabric_plant(struct fabric *fabric, struct seeded *random)
{
	struct planted *fault = &fabric->faults[fabric->fault_count++];
	struct graph_edge *edges, edge;
	unsigned int ways = 1 + seeded_below(random, 3);
	size_t count;

	do
		fault->host = seeded_below(random, fabric->hosts);
	while (fault != fabric->faults && fault->host == fabric->faults[0].host);
	fault->place = seeded_below(random, AT_HOST + 1);
	fault->effect = fault->place == AT_HOST ? STALLS + seeded_below(random, 2)
						: seeded_below(random, STALLS);
	fault->rail = seeded_below(random, fabric->rails);
	fault->spine = seeded_below(random, FABRIC_SPINES);
	fault->in = (ways & 1) != 0;
	fault->out = (ways & 2) != 0;
	fault->loss_ratio = exp(seeded_uniform(random, log(0.01), log(0.3)));
	fault->delay_ns = exp(seeded_uniform(random, log(50e3), log(5e6)));
	edges = edges_of(fabric, fault->host, fault->rail, &count);
	edge = edges[seeded_below(random, count)];
	fault->peer = edge.src == fault->host ? edge.dst : edge.src;
	free(edges);
}

static uint32_t
leaf_of(uint32_t host)
{
	return host / FABRIC_HOSTS_PER_LEAF;
}

bool
fabric_crosses(const struct fabric *fabric, const struct planted *fault, uint32_t rail,
	       uint32_t from, uint32_t to, unsigned int path)
{
	struct seeded hash = {fabric->hash_seed + ((uint64_t)from << 40) + ((uint64_t)to << 16) +
			      path};
	bool leaves = fault->out && from == fault->host, arrives = fault->in && to == fault->host;

	if (fault->place == AT_HOST)
		return to == fault->host;
	if (rail != fault->rail)
		return false;
	if (fault->place == AT_PORT)
		return leaves || arrives;
	if (fault->place == AT_PAIR)
		return (leaves && to == fault->peer) || (arrives && from == fault->peer);
	return leaf_of(from) != leaf_of(to) && seeded_below(&hash, FABRIC_SPINES) == fault->spine &&
	       ((fault->out && leaf_of(from) == leaf_of(fault->host)) ||
		(fault->in && leaf_of(to) == leaf_of(fault->host)));
}

struct passage_model {
	double loss_ratio, overflow_ratio, delay_ns;
	bool stalled;
};

static struct passage_model
model_passage(const struct fabric *fabric, struct seeded *random, uint32_t rail, uint32_t from,
	      uint32_t to, unsigned int path)
{
	/* Jobs leave queues of a microsecond or so, and now and then of several. */
	struct passage_model model = {.loss_ratio = BACKGROUND_LOSS_RATIO,
				      .delay_ns = HOP_NS * (leaf_of(from) == leaf_of(to) ? 2 : 4) +
						  seeded_exponential(random, 800)};

	FOR_EACH(fault, fabric->faults, fabric->fault_count) {
		if (!fabric_crosses(fabric, fault, rail, from, to, path))
			continue;
		if (fault->effect == KILLS || fault->effect == LOSES)
			model.loss_ratio =
				fault->effect == KILLS
					? 1
					: 1 - (1 - model.loss_ratio) * (1 - fault->loss_ratio);
		model.delay_ns += fault->effect == DELAYS ? fault->delay_ns : 0;
		model.overflow_ratio += fault->effect == OVERFLOWS ? fault->loss_ratio : 0;
		model.stalled |= fault->effect == STALLS;
	}
	return model;
}

/* Returns how many packets of a triplet arrive. */
static int
send_triplet(const struct passage_model *model, struct seeded *random, enum direction way,
	     struct edge_record *record, struct path_summary *path)
{
	int arrived = 0;

	for (int i = 0; i < 3; i++) {
		double luck = seeded_uniform(random, 0, 1);

		if (luck < model->loss_ratio) {
			record->lost[way]++;
			path->lost[way]++;
		} else if (luck < model->loss_ratio + model->overflow_ratio) {
			record->dropped[way]++;
			path->uncounted[way]++;
		} else {
			arrived++;
		}
	}
	return arrived;
}

static void
probe_path(const struct passage_model models[DIRECTIONS], struct seeded *random,
	   struct edge_record *record, struct path_summary *path)
{
	for (; path->sent < EXCHANGES_PER_PATH; path->sent++) {
		int there = models[FORWARD].stalled
				    ? 0
				    : send_triplet(&models[FORWARD], random, FORWARD, record, path);
		int back = there > 0
				   ? send_triplet(&models[BACKWARD], random, BACKWARD, record, path)
				   : 0;

		path->uncounted[BACKWARD] += there > 0 ? 0 : 3;
		path->completed += there + back == 6;
	}
	record->sent += path->sent;
	record->completed += path->completed;
	path->rtt.known = path->completed > 0;
	path->rtt.p50_ns = models[FORWARD].delay_ns + models[BACKWARD].delay_ns;
}

/* The edge's medians are those of its middle path. */
static void
summarise_delays(struct edge_record *record, struct passage_model models[FABRIC_PATHS][DIRECTIONS])
{
	for (unsigned int i = 0; i < FABRIC_PATHS; i++) {
		int timed = 0, quicker = 0;

		for (unsigned int j = 0; j < FABRIC_PATHS; j++) {
			timed += record->paths[j].rtt.known;
			quicker += record->paths[j].rtt.known &&
				   record->paths[j].rtt.p50_ns < record->paths[i].rtt.p50_ns;
		}
		if (!record->paths[i].rtt.known || quicker > timed / 2 ||
		    record->paths[i].rtt.p50_ns < record->rtt.p50_ns)
			continue;
		record->rtt = record->paths[i].rtt;
		for (int way = 0; way < DIRECTIONS; way++)
			record->one_way[way] = (struct delay_summary){
				.known = true, .p50_ns = models[i][way].delay_ns};
	}
}

static void
probe_edge(const struct fabric *fabric, struct seeded *random, uint32_t rail, uint32_t src,
	   uint32_t dst, struct evidence *evidence)
{
	struct edge_record record = {.path_count = FABRIC_PATHS};
	struct passage_model models[FABRIC_PATHS][DIRECTIONS];

	snprintf(record.src, sizeof(record.src), "%u", src);
	snprintf(record.dst, sizeof(record.dst), "%u", dst);
	snprintf(record.src_port, sizeof(record.src_port), "%u", rail);
	snprintf(record.dst_port, sizeof(record.dst_port), "%u", rail);
	for (unsigned int path = 0; path < FABRIC_PATHS; path++) {
		models[path][FORWARD] = model_passage(fabric, random, rail, src, dst, path);
		models[path][BACKWARD] = model_passage(fabric, random, rail, dst, src, path);
		probe_path(models[path], random, &record, &record.paths[path]);
	}
	if (models[0][BACKWARD].stalled) {
		evidence_add_silence(evidence, record.src, HOST_SILENT, "no answer");
		return;
	}
	if (models[0][FORWARD].stalled)
		evidence_add_silence(evidence, record.dst, HOST_SILENT, "no answer");
	summarise_delays(&record, models);
	evidence_add_record(evidence, &record, DELAY_UNKNOWN);
}

void
fabric_probe(const struct fabric *fabric, struct seeded *random, struct evidence *evidence)
{
	for (uint32_t rail = 0; rail < fabric->rails; rail++) {
		size_t count;
		struct graph_edge *edges = edges_of(fabric, GRAPH_ALL_MEMBERS, rail, &count);

		for (size_t i = 0; i < count; i++)
			probe_edge(fabric, random, rail, edges[i].src, edges[i].dst, evidence);
		free(edges);
	}
}
