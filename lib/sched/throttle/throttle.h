/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <math.h>

#include "record/record.h"
#include "sched/throttle/resource.h"

/* Whether jobs should back off: samples, probe statistics and the time in, advice out. */
struct throttle;
struct tokens;

struct advice {
	enum throttle_action action;
	double utilization;   /* NAN: unknown */
	const char *resource; /* NULL if nothing is watched */
	int64_t sampled_ns;
};

/* Both arguments must outlive it. */
struct throttle *throttle_create(const struct throttle_settings *settings,
				 const struct resource_list *resources);
void throttle_destroy(struct throttle *throttle);

void throttle_add_sample(struct throttle *throttle, const struct load_sample *sample);

/*
 * Add the recent statistics of every edge, under the resource at this host's end, and then weigh
 * them. The evidence stands until the next weighing.
 */
void throttle_add_edge(struct throttle *throttle, size_t resource, const struct edge_record *edge,
		       int64_t now_ns);
void throttle_weigh_edges(struct throttle *throttle);

/* Brings the advice up to date. Call it after adding, and often enough to notice silence. */
void throttle_judge(struct throttle *throttle, int64_t now_ns);

#define WORST_RESOURCE (-1)

/* Resources count up from 0. Beyond the last, the advice names no resource. */
struct advice throttle_advice(const struct throttle *throttle, int resource);

/* Adds the fields of a reply to `throttle`, and returns the object. */
json_t *throttle_add_advice(json_t *object, const struct throttle *throttle, int resource);

/* The queries `throttle`, `get_bandwidth_stats` and `work_packet`, and their tables. */
extern const struct field throttle_query_fields[], work_packet_fields[];
json_t *throttle_answer(const struct throttle *throttle, const json_t *request);
json_t *throttle_answer_stats(const struct throttle *throttle, const struct tokens *tokens);
json_t *throttle_answer_work(const struct throttle *throttle, const struct tokens *tokens,
			     const json_t *request, uint64_t connection);

/* To a thousandth, as users see it. */
static inline double
utilization_rounded(double utilization)
{
	return round(utilization * 1e3) / 1e3;
}
