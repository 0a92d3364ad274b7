/* SPDX-License-Identifier: BSD-3-Clause */
/* The query `measure`: this node's share of one round of another node's matrix. */
#include "sonded/services/matrix/matrix_prober.h"

#include <glib.h>
#include <stdlib.h>

#include "base/phrase.h"
#include "matrix/burst.h"
#include "matrix/matrix.h"

#define ROUNDS_MAX 8

struct probing {
	struct round *round;
	size_t place;
	struct burst *burst;
};

struct round {
	struct query *query; /* NULL while the slot is free */
	json_t *results;
	unsigned int awaited;
	struct probing probings[PORTS_MAX];
};

struct matrix_prober {
	const struct setup *setup;
	struct node *node;
	struct channel *channel;
	const struct dataplane *plane;
	struct round rounds[ROUNDS_MAX];
};

/* Cluster time minus the local clock, for the one-way delays. */
static json_t *
describe_clock(const struct matrix_prober *prober)
{
	const struct node_time *time = node_time(prober->node);

	if (time->state == TIME_NONE)
		return NULL;
	return OBJECT({"timescale_id", id_to_json(time->timescale.id)},
		      {"cluster", offset_to_json(&time->cluster)});
}

static void
count_down(struct round *round)
{
	struct query *query = round->query;

	if (--round->awaited > 0)
		return;
	round->query = NULL;
	query_finish(query, OBJECT({"status", json_string("success")}, {"results", round->results},
				   {"clock", describe_clock(query->state)}));
}

static void
take_exchange(void *context, const struct exchange *exchange)
{
	burst_add(((struct probing *)context)->burst, exchange);
}

static void
take_result(void *context, const char *failure)
{
	struct probing *probing = context;
	struct matrix_cell cell =
		failure == NULL ? burst_summarise(probing->burst) : (struct matrix_cell){0};

	json_array_set_new(probing->round->results, probing->place,
			   cell.figures[CELL_SENT] > 0
				   ? matrix_cell_pack(&cell)
				   : text_or_null(failure ?: "no exchange ended in time"));
	free(cell.paths);
	free(probing->burst);
	count_down(probing->round);
}

/* A pair is [port, peer, peer's port, whether the peer will make the control connection, hasty]. */
static void
start_probing(const struct matrix_prober *prober, const json_t *pair,
	      struct measurement measurement)
{
	const char *port = json_string_value(json_array_get(pair, 0)) ?: "";
	struct probing *probing = measurement.context;
	struct error err = {"out of memory"};

	probing->burst = burst_create(measurement.exchanges);
	measurement.peer = json_string_value(json_array_get(pair, 1)) ?: "";
	measurement.peer_port = json_string_value(json_array_get(pair, 2)) ?: "";
	measurement.hasty = json_is_true(json_array_get(pair, 4));
	if (json_is_true(json_array_get(pair, 3)))
		channel_expect_call(prober->channel, measurement.peer);
	while (measurement.port < prober->plane->port_count &&
	       strcmp(prober->plane->ports[measurement.port].spec.name, port) != 0)
		measurement.port++;
	if (probing->burst == NULL || node_measure(prober->node, &measurement, &err) < 0)
		take_result(probing, err.text);
}

static void
start_round(struct round *round, struct query *query, const json_t *pairs,
	    struct measurement measurement)
{
	*round = (struct round){query, json_array(), .awaited = json_array_size(pairs) + 1};
	for (size_t i = 0; i < json_array_size(pairs); i++) {
		round->probings[i] = (struct probing){round, i, NULL};
		json_array_append_new(round->results, json_null());
		measurement.context = &round->probings[i];
		start_probing(query->state, json_array_get(pairs, i), measurement);
	}
	count_down(round);
}

static void
cut_round(struct round *round)
{
	for (size_t i = 0; i < json_array_size(round->results); i++)
		node_cut_measurements(((struct matrix_prober *)round->query->state)->node,
				      &round->probings[i]);
}

/* A round ends any earlier one of its run, so an empty round cancels. */
static json_t *
answer_measure(void *state, struct query *query)
{
	const json_t *pairs = json_object_get(query->request, "pairs");
	struct measurement measurement = {.on_exchange = take_exchange, .done = take_result};
	struct matrix_prober *prober = state;
	struct round *vacant = NULL;
	int64_t exchanges;
	struct error err;

	if (!query->client->member || json_object_get(query->request, "node") != NULL)
		return reply_error("forbidden", "measure is for daemons; use matrix_start");
	if (matrix_pace_read(query->request, &exchanges, &measurement.cadence_ns, &err) < 0)
		return reply_bad_request(&err);
	if (!json_is_array(pairs) || json_array_size(pairs) > prober->plane->port_count)
		return reply_error("bad_request",
				   "\"pairs\" must be an array, of at most one for each port");
	for (struct round *round = prober->rounds; round < prober->rounds + ROUNDS_MAX; round++)
		if (round->query == NULL)
			vacant = round;
		else if (text_is(round->query->request, "run", text_of(query->request, "run")))
			cut_round(round);
	if (vacant == NULL)
		return reply_error("busy", "too many matrices are under way");
	measurement.exchanges = exchanges;
	measurement.deadline_ns =
		local_now(prober->setup) + exchanges * measurement.cadence_ns + MATRIX_GRACE_NS;
	start_round(vacant, query, pairs, measurement);
	return NULL;
}

static const struct query_type types[] = {
	{"measure", (const char *const[]){"run", "pairs", "exchanges", "cadence_ns", NULL}, true,
	 answer_measure},
	{0},
};

void
matrix_prober_start(struct services *services, struct node *node, struct channel *channel,
		    const struct dataplane *plane)
{
	struct matrix_prober *prober = g_new(struct matrix_prober, 1);

	*prober = (struct matrix_prober){services->setup, node, channel, plane};
	services_add(services, &(struct service){prober, g_free});
	query_register(&services->queries, types, prober, NULL);
}
