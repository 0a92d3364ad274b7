/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/matrix/matrix_prober.h"

#include <glib.h>

#include "matrix/burst.h"
#include "matrix/order_log.h"
#include "sonded/services/matrix/matrix_wire.h"

#define ROUNDS_MAX 8

struct probing {
	struct round *round;
	struct burst *burst;
};

struct round {
	struct matrix_prober *prober;
	struct query *query; /* NULL while the slot is free */
	uint64_t run_id;
	struct matrix_report report;
	unsigned int awaited;
	struct probing probings[PORTS_MAX]; /* one for each of the report's outcomes */
};

struct matrix_prober {
	const struct setup *setup;
	struct node *node;
	struct channel *channel;
	const struct dataplane *plane;
	struct round rounds[ROUNDS_MAX];
	struct order_log orders;
};

static void
count_down(struct round *round)
{
	const struct node_time *time = node_time(round->prober->node);
	json_t *reply;

	if (--round->awaited > 0)
		return;
	round->report.has_clock = time->state != TIME_NONE;
	round->report.clock = (struct matrix_clock){time->timescale.id, time->cluster};
	reply = fields_write(reply_success(), matrix_report_fields, &round->report);
	matrix_report_free(&round->report);
	query_finish(g_steal_pointer(&round->query), reply);
}

static void
take_exchange(void *context, const struct exchange *exchange)
{
	burst_add(((struct probing *)context)->burst, exchange);
}

static void
take_outcome(void *context, const char *failure)
{
	struct probing *probing = context;
	struct round *round = probing->round;
	struct matrix_outcome *outcome = &round->report.outcomes[probing - round->probings];

	if (failure == NULL)
		outcome->cell = burst_summarise(probing->burst);
	if (outcome->cell.sent == 0)
		outcome->failure = g_strdup(failure ?: "no exchange ended in time");
	g_free(probing->burst);
	count_down(round);
}

static void
start_probing(struct probing *probing, const struct matrix_probe *probe,
	      const struct matrix_pace *pace)
{
	const struct matrix_prober *prober = probing->round->prober;
	struct measurement measurement = {
		.peer = probe->peer,
		.peer_port = probe->peer_port,
		.cadence_ns = pace->cadence_ns,
		.exchanges = pace->exchanges,
		.probe_bytes = pace->probe_bytes,
		.hasty = probe->hasty,
		.large_probes = true,
		.deadline_ns = local_now(prober->setup) + matrix_pace_limit_ns(pace),
		.on_exchange = take_exchange,
		.done = take_outcome,
		.context = probing,
	};
	struct error err;

	if (probe->peer_calls)
		channel_expect_call(prober->channel, probe->peer);
	while (measurement.port < prober->plane->port_count &&
	       strcmp(prober->plane->ports[measurement.port].spec.name, probe->port) != 0)
		measurement.port++;
	if (node_measure(prober->node, &measurement, &err) < 0)
		take_outcome(probing, err.text);
}

static json_t *
answer_measure(void *state, struct query *query)
{
	struct matrix_prober *prober = state;
	struct matrix_order order = {.pace = MATRIX_PACE_DEFAULT};
	g_autofree struct matrix_probe *probes = NULL;
	struct round *vacant = NULL;
	struct error err;
	size_t count;
	int rc;

	rc = fields_read(query->request, matrix_order_fields, &order, &err);
	probes = order.probes;
	count = order.probe_count;
	if (rc < 0 || matrix_pace_check(&order.pace, &err) < 0)
		return reply_bad_request(&err);
	if (count > prober->plane->port_count)
		return reply_error("bad_request", "\"pairs\" can have at most one for each port");
	if (!order_log_admit(&prober->orders, &order))
		return reply_error("busy", "a later order of that matrix has come already");

	/* An order ends the earlier one of its run. */
	for (struct round *round = prober->rounds; round < prober->rounds + ROUNDS_MAX; round++)
		if (round->query == NULL)
			vacant = round;
		else if (round->run_id == order.run_id)
			for (size_t i = 0; i < round->report.outcome_count; i++)
				node_cut_measurements(prober->node, &round->probings[i]);
	if (vacant == NULL)
		return reply_error("busy", "too many matrices are under way");

	/* One more is awaited, so that the round cannot end before all its probes have started. */
	*vacant = (struct round){prober, query, order.run_id, .awaited = count + 1,
				 .report = {.outcomes = g_new0(struct matrix_outcome, count),
					    .outcome_count = count}};
	for (size_t i = 0; i < count; i++) {
		vacant->probings[i] = (struct probing){vacant, burst_create(order.pace.exchanges)};
		start_probing(&vacant->probings[i], &probes[i], &order.pace);
	}
	count_down(vacant);
	return NULL;
}

static const struct query_type types[] = {
	{"measure", matrix_order_fields, true, answer_measure, .daemons_only = true},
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
