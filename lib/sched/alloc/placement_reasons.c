/* SPDX-License-Identifier: BSD-3-Clause */
#include <inttypes.h>

#include "base/phrase.h"
#include "base/request.h"
#include "sched/alloc/placement.h"

/* Below this, load moves no channel and is not worth a sentence. */
#define UTILIZATION_NOTED (0.5 / CHANNELS_PER_NIC_ADVISED)

static const char *
plural(int64_t count)
{
	return count == 1 ? "" : "s";
}

static void
explain_nic(const struct placement *placement, size_t n, json_t *reasons)
{
	const struct nic_state *state = &placement->states[n];
	const char *name = placement->topology->nics[n]->name;
	int channels = placement->assignment.nics[n].channels;
	int64_t total = channels + state->leased_channels;

	if (state->fitness != NIC_HEALTHY && state->fitness != NIC_UNPROBED)
		json_array_append_new(
			reasons,
			phrase("%s is %s (%s), %s", name,
			       state->fitness == NIC_UNKNOWN ? "of unknown health"
							     : nic_fitness_names[state->fitness],
			       state->evidence,
			       channels == 0 ? "so it is avoided"
			       : placement->demand->keep_degraded
				       ? "and is kept, so that the job's hosts have the same rails"
				       : "but no fit NIC in reach has room"));
	if (state->utilization >= UTILIZATION_NOTED)
		json_array_append_new(reasons,
				      json_sprintf("%s is %.0f%% busy; idle equals go first", name,
						   100 * state->utilization));
	if (state->leased_channels > 0)
		json_array_append_new(reasons,
				      json_sprintf("%s has %" PRId64 " channel%s of other leases",
						   name, state->leased_channels,
						   plural(state->leased_channels)));
	if (channels > 0 && placement->demand->max_per_nic == 0 && total > CHANNELS_PER_NIC_ADVISED)
		json_array_append_new(reasons, json_sprintf("%s would carry %" PRId64
							    " channels, where about %d "
							    "is advised; max_per_nic sets a cap",
							    name, total, CHANNELS_PER_NIC_ADVISED));
}

static void
explain_gpu(const struct placement *placement, size_t row, json_t *reasons)
{
	const struct topology *topology = placement->topology;
	const struct topology_device *gpu = placement_gpu(placement, row);
	enum distance nearest = nearest_distance(topology, gpu);
	bool nearest_is_fit = false;
	int further = 0;

	for (size_t n = 0; n < topology->nic_count; n++) {
		if (topology_distance(gpu, topology->nics[n]) > nearest)
			further += placement_row(placement, row)[n].channels;
		else if (placement->states[n].fitness != NIC_DOWN &&
			 placement_uncertainty(placement, n) == 0)
			nearest_is_fit = true;
	}
	if (further > 0)
		json_array_append_new(
			reasons,
			json_sprintf("GPU %zu has %d channel%s beyond %s: its nearest NICs are %s",
				     placement->gpu_indexes[row], further, plural(further),
				     distance_names[nearest],
				     nearest_is_fit ? "at the cap" : "unfit"));
}

static void
explain_unprobed(const struct placement *placement, json_t *reasons)
{
	const char *evidence = NULL;
	int count = 0;

	for (size_t n = 0; n < placement->topology->nic_count; n++) {
		if (placement->states[n].fitness == NIC_UNPROBED &&
		    placement->assignment.nics[n].channels > 0) {
			evidence = placement->states[n].evidence;
			count++;
		}
	}
	if (count > 0)
		json_array_append_new(reasons,
				      phrase("the health of %d chosen NIC%s is unknown (%s)", count,
					     plural(count), evidence ?: "nothing is known"));
}

json_t *
placement_reasons(const struct placement *placement)
{
	const struct demand *demand = placement->demand;
	bool is_nearest = demand->policy == POLICY_NEAREST;
	json_t *reasons = json_pack("[o]", json_sprintf("%s within reach \"%s\"",
							is_nearest ? "the nearest and fastest NICs"
								   : "evenly over all NICs",
							reach_names[demand->reach]));

	if (placement->topology->note != NULL)
		json_array_append_new(reasons, json_string(placement->topology->note));
	for (size_t n = 0; n < placement->topology->nic_count; n++)
		explain_nic(placement, n, reasons);
	explain_unprobed(placement, reasons);
	for (size_t row = 0; is_nearest && row < placement->assignment.gpu_count; row++)
		explain_gpu(placement, row, reasons);
	return reasons;
}

/* Some GPUs, and what the NICs that they reach have to offer. */
struct shortage {
	int64_t gpus, nics, nics_down, leased, room;
	char gpu_list[4 * TOPOLOGY_GPUS_MAX];
};

static struct shortage
measure_shortage(const struct placement *placement, uint64_t rows)
{
	const struct topology *topology = placement->topology;
	bool reached[TOPOLOGY_NICS_MAX] = {0};
	struct shortage shortage = {0};
	char *end = shortage.gpu_list;

	for (size_t row = 0; row < placement->assignment.gpu_count; row++) {
		if (!(rows >> row & 1))
			continue;

		enum distance reach = placement_reach(placement, row);

		end += sprintf(end, "%s%zu", shortage.gpus++ > 0 ? "," : "",
			       placement->gpu_indexes[row]);
		for (size_t n = 0; n < topology->nic_count; n++)
			reached[n] |= topology_distance(placement_gpu(placement, row),
							topology->nics[n]) <= reach;
	}
	for (size_t n = 0; n < topology->nic_count; n++) {
		if (reached[n] && placement->states[n].fitness == NIC_DOWN) {
			shortage.nics_down++;
		} else if (reached[n]) {
			shortage.nics++;
			shortage.room += placement->assignment.nics[n].room;
		}
	}
	shortage.leased = shortage.nics * placement->demand->max_per_nic - shortage.room;
	return shortage;
}

json_t *
placement_refusal(const struct placement *placement)
{
	const struct demand *demand = placement->demand;
	struct shortage found = measure_shortage(placement, UINT64_MAX);
	const char *widen = demand->reach == REACH_ANY ? "" : "widen the reach, ";
	char leased[64] = "", down[64] = "";

	/* The sum over the whole job is the easiest to follow, where it shows the shortage. */
	if (found.room >= found.gpus * demand->channels)
		found = measure_shortage(placement, placement->assignment.short_gpus);
	if (found.nics_down > 0)
		snprintf(down, sizeof(down), " (%" PRId64 " down)", found.nics_down);
	if (found.nics == 0)
		return reply_error("no_capacity",
				   "GPU%s %s: no working NIC is within reach \"%s\"%s; %smend the "
				   "NICs or choose other GPUs",
				   plural(found.gpus), found.gpu_list, reach_names[demand->reach],
				   down, widen);
	if (found.leased > 0)
		snprintf(leased, sizeof(leased), " - %" PRId64 " leased", found.leased);
	return reply_error("no_capacity",
			   "%" PRId64 " GPU%s (%s) x %" PRId64 " channel%s = %" PRId64
			   " needed, but %" PRId64 " NIC%s in reach%s x a cap of %" PRId64
			   "%s = %" PRId64 " free; %sraise the cap or ask for fewer channels",
			   found.gpus, plural(found.gpus), found.gpu_list, demand->channels,
			   plural(demand->channels), found.gpus * demand->channels, found.nics,
			   plural(found.nics), down, demand->max_per_nic, leased, found.room,
			   widen);
}
