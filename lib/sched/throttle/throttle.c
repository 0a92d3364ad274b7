/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/throttle/throttle.h"

#include <glib.h>

#include "sched/throttle/throttle_state.h"

/* A counter keeps its effect until it falls to this share of its limit. */
#define EVIDENCE_HYSTERESIS 0.7

struct throttle *
throttle_create(const struct throttle_settings *settings, const struct resource_list *resources)
{
	struct throttle *throttle =
		g_malloc0(sizeof(*throttle) + resources->count * sizeof(throttle->loads[0]));

	throttle->settings = settings;
	throttle->resources = resources;
	for (size_t i = 0; i < resources->count; i++)
		load_meter_init(&throttle->loads[i].meter, resources->resources[i].gbps,
				settings->smoothing_ns);
	throttle_weigh_edges(throttle);
	throttle_judge(throttle, 0);
	return throttle;
}

void
throttle_destroy(struct throttle *throttle)
{
	g_free(throttle);
}

void
throttle_add_sample(struct throttle *throttle, const struct load_sample *sample)
{
	load_meter_add(&throttle->loads[sample->resource].meter, sample);
}

void
throttle_add_edge(struct throttle *throttle, size_t resource, const struct edge_record *edge,
		  int64_t now_ns)
{
	probe_tally_add(&throttle->loads[resource].tally, edge, now_ns);
}

void
throttle_weigh_edges(struct throttle *throttle)
{
	for (size_t i = 0; i < throttle->resources->count; i++) {
		struct load *load = &throttle->loads[i];

		load->probes =
			probe_tally_weigh(&load->tally, throttle->settings, load->probes.action);
	}
}

/*
 * Congestion control keeps a full link full with notices and short pauses, so their number says
 * nothing unless the operator knows what is usual. The time that the NIC could not send does.
 */
static int
find_congested_counter(const struct load *load, const struct throttle_settings *settings)
{
	for (int counter = NIC_RX_PAUSE_FRAMES; counter <= NIC_ALLOWANCE_EXCEEDED; counter++) {
		double excess = paused_share(load, counter) / settings->pause_limit;

		if (isnan(excess) && settings->congestion_limit_per_s > 0)
			excess = load->congestion_per_s[counter] / settings->congestion_limit_per_s;
		if (excess > (counter == load->congested_counter ? EVIDENCE_HYSTERESIS : 1))
			return counter;
	}
	return NO_COUNTER;
}

void
throttle_judge(struct throttle *throttle, int64_t now_ns)
{
	const struct throttle_settings *settings = throttle->settings;
	const struct load *worst = NULL;

	for (size_t i = 0; i < throttle->resources->count; i++) {
		struct load *load = &throttle->loads[i];
		const struct load_meter *meter = &load->meter;
		enum throttle_action by_load = ACTION_FALLBACK_CPU;

		for (int flow = 0; flow < FLOWS; flow++)
			load->bytes_per_s[flow] = load_meter_bytes_per_s(meter, flow, now_ns);
		for (int counter = NIC_RX_PAUSE_FRAMES; counter <= NIC_ALLOWANCE_EXCEEDED;
		     counter++)
			load->congestion_per_s[counter] =
				load_meter_congestion_per_s(meter, counter, now_ns);
		load->utilization =
			meter->gbps > 0 ? busier_direction(load) / gbps_to_bytes_per_s(meter->gbps)
					: NAN;
		load->congested_counter = find_congested_counter(load, settings);

		/* The highest threshold that is passed. An unknown utilisation passes none. */
		for (; by_load > ACTION_NONE; by_load--) {
			double hysteresis = load->by_load >= by_load ? settings->hysteresis : 0;

			if (load->utilization > settings->above[by_load] - hysteresis)
				break;
		}
		load->by_load = by_load;

		/* A healthy all-reduce fills its NIC, so only congestion calls for the CPU. */
		bool is_merely_full = throttle->resources->resources[i].kind == RESOURCE_NIC &&
				      load->congested_counter == NO_COUNTER &&
				      load->probes.action == ACTION_NONE;

		load->action = is_merely_full ? MIN(by_load, ACTION_DELAY_LAUNCH)
					      : MAX(by_load, load->probes.action);

		/* Of equal actions, the busier is worse, and an unknown load is the least busy. */
		if (worst == NULL || load->action > worst->action ||
		    (load->action == worst->action &&
		     fmax(load->utilization, -1) > fmax(worst->utilization, -1)))
			worst = load;
	}
	throttle->worst = worst != NULL ? (int)(worst - throttle->loads) : -1;
}

struct advice
throttle_advice(const struct throttle *throttle, int resource)
{
	resource = resource == WORST_RESOURCE ? throttle->worst : resource;
	if (resource < 0 || (size_t)resource >= throttle->resources->count)
		return (struct advice){ACTION_NONE, NAN, NULL, 0};
	return (struct advice){throttle->loads[resource].action,
			       throttle->loads[resource].utilization,
			       throttle->resources->resources[resource].name,
			       throttle->loads[resource].meter.sampled_ns};
}
