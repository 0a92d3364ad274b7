/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints, as JSON, what an exchange costs the poll core and what a live offset costs. */
#include <stdio.h>
#include <stdlib.h>

#include "base/nanotime.h"
#include "estimate/edge_tracker.h"
#include "estimate/reducer.h"
#include "fit_defaults.h"
#include "seeded.h"

#define PREPARED 4096
#define EXCHANGES 6000000
#define CADENCE_NS 1000
#define LIVE_READINGS 2000

static uint16_t delays_ns[PREPARED];

static void
ignore_record(UNUSED void *context, UNUSED const struct edge_record *record)
{
}

static void
stamp_exchange(struct exchange *exchange, int64_t number)
{
	int64_t t_ns = number * CADENCE_NS, offset_ns = t_ns / 32768;

	exchange->sent_ns = t_ns;
	for (int part = 0; part < 2; part++) {
		struct passage *forward = &exchange->passages[FORWARD][part];
		struct passage *backward = &exchange->passages[BACKWARD][part];

		forward->tx.ns = t_ns;
		forward->rx.ns = t_ns + offset_ns + delays_ns[(number + part) % PREPARED];
		backward->tx.ns = forward->rx.ns + 100;
		backward->rx.ns =
			backward->tx.ns - offset_ns + delays_ns[(number * 7 + part) % PREPARED];
	}
}

int
main(void)
{
	struct fit_settings settings = fit_settings_default();
	struct reducer *reducer = reducer_create(&settings);
	struct edge_tracker *tracker =
		edge_tracker_create(&settings, &(struct edge_record){0}, ignore_record, NULL);
	const struct passage passage = {{.source = STAMP_USER}, {.source = STAMP_USER}};
	struct exchange exchange = {.completed = true,
				    .passages = {{passage, passage}, {passage, passage}}};
	struct seeded random = {1};
	int64_t began_ns, reduced_ns;
	struct offset live;

	if (reducer == NULL || tracker == NULL)
		return EXIT_FAILURE;
	for (int i = 0; i < PREPARED; i++)
		delays_ns[i] = (uint16_t)(300 + seeded_exponential(&random, 200));

	began_ns = clock_ns(CLOCK_MONOTONIC);
	for (int64_t i = 0; i < EXCHANGES; i++) {
		const struct slice *slice;

		stamp_exchange(&exchange, i);
		slice = reducer_add(reducer, &exchange);
		if (slice != NULL)
			edge_tracker_add(tracker, slice);
	}
	reduced_ns = clock_ns(CLOCK_MONOTONIC);
	for (int i = 0; i < LIVE_READINGS; i++)
		if (edge_tracker_live(tracker, &live) != FIT_OK)
			return EXIT_FAILURE;
	printf("{\"exchange_ns\": %.1f, \"live_ns\": %.0f}\n",
	       (double)(reduced_ns - began_ns) / EXCHANGES,
	       (double)(clock_ns(CLOCK_MONOTONIC) - reduced_ns) / LIVE_READINGS);
	edge_tracker_destroy(tracker);
	reducer_destroy(reducer);
	return EXIT_SUCCESS;
}
