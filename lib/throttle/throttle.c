/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <stdlib.h>

#include "throttle_state.h"

#define PROBE_EXCHANGES_MIN 20
#define LOST_PACKETS_MIN 3
#define PACKETS_PER_EXCHANGE 6
/* Evidence this many times over its limit calls for DELAY_LAUNCH, and not just REDUCE_BATCH. */
#define SEVERE_EXCESS 10
/* It keeps its effect until it falls to this share of the limit. */
#define EVIDENCE_HYSTERESIS 0.7
/* A delay that software stamped includes the wait for a CPU, so it must be this much longer. */
#define USER_STAMP_ALLOWANCE 10

const char *const throttle_action_names[] = {"NONE", "REDUCE_BATCH", "DELAY_LAUNCH",
					     "FALLBACK_CPU"};

struct throttle *
throttle_create(const struct throttle_settings *settings, const struct resource_list *resources)
{
	struct throttle *throttle =
		calloc(1, sizeof(*throttle) + resources->count * sizeof(throttle->loads[0]));

	if (throttle == NULL)
		return NULL;
	throttle->settings = settings;
	throttle->resources = resources;
	for (size_t i = 0; i < resources->count; i++) {
		throttle->loads[i].gbps = resources->resources[i].gbps;
		for (int counter = 0; counter < WATCHED_COUNTERS; counter++)
			throttle->loads[i].rates[counter].smoothing_ns = settings->smoothing_ns;
	}
	throttle_judge(throttle, 0);
	return throttle;
}

void
throttle_destroy(struct throttle *throttle)
{
	free(throttle);
}

static double
bytes_per_s(double gbps)
{
	return gbps * 1e9 / 8;
}

void
throttle_add_sample(struct throttle *throttle, const struct load_sample *sample)
{
	struct load *load = &throttle->loads[sample->resource];

	load->gbps = sample->gbps;
	load->sampled_ns = sample->t_ns;
	load->rates[NIC_RX_BYTES].most_per_s = bytes_per_s(sample->gbps);
	load->rates[NIC_TX_BYTES].most_per_s = bytes_per_s(sample->gbps);
	for (int counter = 0; counter < WATCHED_COUNTERS; counter++) {
		if (nic_sample_has(&sample->counts, counter))
			counter_rate_add(&load->rates[counter], sample->t_ns,
					 sample->counts.values[counter]);
		else
			counter_rate_miss(&load->rates[counter], sample->t_ns);
	}
}

static int
by_value(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* The lower of two middles: trouble on half the edges or fewer lies with those peers. */
static double
low_median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), by_value);
	return values[(count - 1) / 2];
}

static enum throttle_action
action_for_excess(double excess, enum throttle_action before)
{
	if (excess > SEVERE_EXCESS * (before >= ACTION_DELAY_LAUNCH ? EVIDENCE_HYSTERESIS : 1))
		return ACTION_DELAY_LAUNCH;
	if (excess > (before >= ACTION_REDUCE_BATCH ? EVIDENCE_HYSTERESIS : 1))
		return ACTION_REDUCE_BATCH;
	return ACTION_NONE;
}

void
throttle_add_edge(struct throttle *throttle, size_t resource, const struct edge_record *edge)
{
	struct edge_tally *tally = &throttle->loads[resource].tally;
	uint64_t lost = edge->lost[FORWARD] + edge->lost[BACKWARD];

	/* An edge that is dead is not congested. */
	if (edge->completed < PROBE_EXCHANGES_MIN || !edge->rtt.known ||
	    tally->count == TALLY_EDGES_MAX)
		return;
	tally->has_user_stamps |=
		edge->rx_source[FORWARD] == STAMP_USER || edge->rx_source[BACKWARD] == STAMP_USER;
	tally->queues_ns[tally->count] = (double)(edge->rtt.p50_ns - edge->rtt.min_ns);
	tally->losses[tally->count++] =
		lost < LOST_PACKETS_MIN
			? 0
			: (double)lost / (double)(PACKETS_PER_EXCHANGE * edge->sent);
}

static struct probe_evidence
weigh(struct edge_tally *tally, const struct throttle_settings *settings,
      enum throttle_action before)
{
	struct probe_evidence probes = {
		.is_known = true,
		.queue_ns = low_median(tally->queues_ns, tally->count),
		.loss_ratio = low_median(tally->losses, tally->count),
	};

	probes.queue_excess = probes.queue_ns / (double)settings->queue_limit_ns /
			      (tally->has_user_stamps ? USER_STAMP_ALLOWANCE : 1);
	probes.loss_excess = probes.loss_ratio / settings->loss_limit;
	probes.action = action_for_excess(MAX(probes.queue_excess, probes.loss_excess), before);
	return probes;
}

void
throttle_weigh_edges(struct throttle *throttle)
{
	for (size_t i = 0; i < throttle->resources->count; i++) {
		struct load *load = &throttle->loads[i];

		load->probes = load->tally.count > 0 ? weigh(&load->tally, throttle->settings,
							     load->probes.action)
						     : (struct probe_evidence){0};
		load->tally = (struct edge_tally){0};
	}
}

/* What a counter may rise by for each event that --congestion-limit allows. */
static double
units_per_event(int counter)
{
	if (counter == NIC_RX_PAUSE_US)
		return 100;
	return counter == NIC_TX_WAIT_TICKS ? 10000 : 1;
}

static int
find_congested_counter(const struct load *load, const struct throttle_settings *settings)
{
	for (int counter = NIC_RX_PAUSE_FRAMES; counter < WATCHED_COUNTERS; counter++) {
		double limit = settings->congestion_limit_per_s * units_per_event(counter);

		if (load->per_s[counter] >
		    limit * (counter == load->congested_counter ? EVIDENCE_HYSTERESIS : 1))
			return counter;
	}
	return NO_COUNTER;
}

static enum throttle_action
action_for_load(const struct load *load, const struct throttle_settings *settings)
{
	enum throttle_action action = ACTION_FALLBACK_CPU;

	/* Written so that an unknown utilisation passes no threshold. */
	while (action > ACTION_NONE &&
	       !(load->utilization >
		 settings->above[action] - (load->by_load >= action ? settings->hysteresis : 0)))
		action--;
	return action;
}

static void
judge_load(struct load *load, enum resource_kind kind, const struct throttle_settings *settings,
	   int64_t now_ns)
{
	for (int counter = 0; counter < WATCHED_COUNTERS; counter++)
		load->per_s[counter] = counter_rate_get(&load->rates[counter], now_ns);
	load->utilization = load->gbps > 0 ? busier_direction(load) / bytes_per_s(load->gbps) : NAN;
	load->congested_counter = find_congested_counter(load, settings);
	load->by_load = action_for_load(load, settings);

	/* A healthy all-reduce fills its NIC. */
	bool is_merely_full = kind == RESOURCE_NIC && load->congested_counter == NO_COUNTER &&
			      load->probes.action == ACTION_NONE;

	load->action = is_merely_full ? MIN(load->by_load, ACTION_DELAY_LAUNCH)
				      : MAX(load->by_load, load->probes.action);
}

static bool
is_worse(const struct load *load, const struct load *other)
{
	if (load->action != other->action)
		return load->action > other->action;
	return !isnan(load->utilization) && !(load->utilization <= other->utilization);
}

void
throttle_judge(struct throttle *throttle, int64_t now_ns)
{
	throttle->worst = -1;
	for (size_t i = 0; i < throttle->resources->count; i++) {
		struct load *load = &throttle->loads[i];

		judge_load(load, throttle->resources->resources[i].kind, throttle->settings,
			   now_ns);
		if (i == 0 || is_worse(load, &throttle->loads[throttle->worst]))
			throttle->worst = (int)i;
	}
}

struct advice
throttle_advice(const struct throttle *throttle, int resource)
{
	resource = resource == WORST_RESOURCE ? throttle->worst : resource;
	if (resource < 0)
		return (struct advice){ACTION_NONE, NAN, NULL, 0};
	return (struct advice){throttle->loads[resource].action,
			       throttle->loads[resource].utilization,
			       throttle->resources->resources[resource].name,
			       throttle->loads[resource].sampled_ns};
}
