/* SPDX-License-Identifier: BSD-3-Clause */
#include <glib.h>
#include <inttypes.h>

#include "base/phrase.h"
#include "base/vector.h"
#include "sched/alloc/grant_reply.h"
#include "sched/alloc/plural.h"

/* Below this, load moves no channel and is not worth a sentence. */
#define UTILIZATION_NOTED (0.5 / CHANNELS_PER_NIC_ADVISED)

#define SAY(sentences, ...) json_array_append_new(sentences, phrase(__VA_ARGS__))

static void
explain_nic(const struct grant *grant, size_t n, json_t *reasons)
{
	const struct nic_state *state = &grant->states[n];
	const char *name = grant->nics[n].name;
	int channels = grant->nics[n].channels;
	int64_t total = channels + state->leased_channels;

	if (state->use == USE_NEVER)
		return;
	if (state->fitness != NIC_HEALTHY && state->fitness != NIC_UNPROBED)
		SAY(reasons, "%s is %s (%s), %s", name,
		    state->fitness == NIC_UNKNOWN ? "of unknown health"
						  : nic_fitness_names[state->fitness],
		    state->evidence,
		    !grant_has_nic(grant, n) ? "so it is avoided"
		    : grant->demand.keep_degraded || state->use == USE_ALWAYS
			    ? "and is kept, so that the job's hosts have the same rails"
			    : "but no fit NIC in reach has room");
	if (state->utilization >= UTILIZATION_NOTED)
		SAY(reasons, "%s is %.0f%% busy; idle equals go first", name,
		    100 * state->utilization);
	if (state->leased_channels > 0)
		SAY(reasons, "%s has %" PRId64 " channel%s of other leases", name,
		    state->leased_channels, plural(state->leased_channels));
	if (channels > 0 && grant->demand.max_per_nic == 0 && total > CHANNELS_PER_NIC_ADVISED)
		SAY(reasons,
		    "%s would carry %" PRId64
		    " channels, where about %d is advised; max_per_nic sets a cap",
		    name, total, CHANNELS_PER_NIC_ADVISED);
}

json_t *
grant_reasons(const struct grant *grant)
{
	const struct topology *topology = grant->topology;
	bool is_nearest = grant->demand.policy == POLICY_NEAREST;
	json_t *reasons = json_array();
	const char *unprobed_evidence = NULL;
	int unprobed = 0;

	SAY(reasons, "%s within reach \"%s\"",
	    is_nearest ? "the nearest and fastest NICs" : "evenly over all NICs",
	    reach_names[grant->demand.reach]);
	if (topology->note != NULL)
		SAY(reasons, "%s", topology->note);
	for (size_t n = 0; n < topology->nic_count; n++) {
		explain_nic(grant, n, reasons);
		if (grant->states[n].fitness == NIC_UNPROBED && grant->nics[n].channels > 0) {
			unprobed_evidence = grant->states[n].evidence;
			unprobed++;
		}
	}
	if (unprobed > 0)
		SAY(reasons, "the health of %d chosen NIC%s is unknown (%s)", unprobed,
		    plural(unprobed), unprobed_evidence ?: "nothing is known");

	/* Why a GPU had to go beyond its nearest NICs. */
	for (size_t gpu = 0; is_nearest && gpu < topology->gpu_count; gpu++) {
		if (!demand_has_gpu(&grant->demand, gpu))
			continue;

		enum distance nearest = nearest_distance(topology, gpu);
		bool nearest_is_fit = false;
		int further = 0;

		for (size_t n = 0; n < topology->nic_count; n++) {
			if (topology_distance(topology->gpus[gpu], topology->nics[n]) > nearest)
				further += grant->channels[gpu][n];
			else if (nic_is_usable(&grant->states[n]) &&
				 nic_penalty(&grant->demand, &grant->states[n]) == 0)
				nearest_is_fit = true;
		}
		if (further > 0)
			SAY(reasons, "GPU %zu has %d channel%s beyond %s: its nearest NICs are %s",
			    gpu, further, plural(further), distance_names[nearest],
			    nearest_is_fit ? "at the cap" : "unfit");
	}
	return reasons;
}

json_t *
grant_left_out(const struct grant *grant)
{
	const struct topology *topology = grant->topology;
	json_t *all = json_array();

	for (size_t n = 0; n < topology->nic_count; n++) {
		const struct nic_state *state = &grant->states[n];
		bool is_missed = false;

		if (grant_has_nic(grant, n) ||
		    (nic_is_usable(state) && !nic_penalty(&grant->demand, state)))
			continue;
		for (size_t gpu = 0; gpu < topology->gpu_count; gpu++)
			is_missed |= demand_has_gpu(&grant->demand, gpu) &&
				     topology_distance(topology->gpus[gpu], topology->nics[n]) ==
					     nearest_distance(topology, gpu);
		if (is_missed)
			json_array_append_new(
				all,
				OBJECT({"nic", text_or_null(grant->nics[n].name)},
				       {"rail", json_null()},
				       {"reason", phrase("its health is %s (%s)",
							 nic_fitness_names[state->fitness],
							 state->evidence ?: "nothing is known")}));
	}
	return all;
}

static void
warn_of_left_out(const json_t *reply, json_t *sentences)
{
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(reply, "left_out"), i, entry) {
		const char *nic = text_of(entry, "nic"), *rail = text_of(entry, "rail");
		const char *reason = text_of(entry, "reason");

		if (nic[0] == '\0')
			SAY(sentences, "rail %s is left out: %s", rail, reason);
		else if (rail[0] == '\0' || strcmp(rail, nic) == 0)
			SAY(sentences, "%s is left out: %s", nic, reason);
		else
			SAY(sentences, "%s (rail %s) is left out: %s", nic, rail, reason);
	}
}

static struct nic_state
state_of(const char *name, const struct topology *topology, const struct nic_state *states)
{
	for (size_t n = 0; n < topology->nic_count; n++)
		if (topology_device_is_called(topology->nics[n], name))
			return states[n];
	return (struct nic_state){.evidence = "it is no longer among the fabric NICs"};
}

/* NICs with the same health and evidence share a warning. */
struct warning {
	const char *health, *evidence;
	GString *names;
};

json_t *
grant_add_health(json_t *reply, const struct granted_nic *nics, size_t count,
		 const struct topology *topology, const struct nic_state *states)
{
	struct warning warnings[TOPOLOGY_NICS_MAX], *end = warnings, *warning;
	json_t *healths = json_object(), *sentences = json_array();
	bool are_absent = false;

	FOR_EACH(nic, nics, count) {
		struct nic_state state = state_of(nic->name, topology, states);
		const char *health = nic_fitness_names[state.fitness];
		const char *evidence = state.evidence ?: "nothing is known";

		json_object_set_new(healths, nic->name, json_string(health));
		are_absent |= state.is_absent;
		if (state.fitness == NIC_HEALTHY)
			continue;
		for (warning = warnings; warning < end; warning++)
			if (strcmp(warning->health, health) == 0 &&
			    strcmp(warning->evidence, evidence) == 0)
				break;
		if (warning < end)
			g_string_append(g_string_append(warning->names, ", "), nic->name);
		else
			*end++ = (struct warning){health, evidence, g_string_new(nic->name)};
	}
	for (warning = warnings; warning < end; warning++) {
		SAY(sentences, "the health of %.700s is %s (%s)", warning->names->str,
		    warning->health, warning->evidence);
		g_string_free(warning->names, true);
	}
	warn_of_left_out(reply, sentences);
	json_object_set_new(reply, "health", healths);
	json_object_set_new(reply, "warnings", sentences);
	json_object_set_new(reply, "nics_absent", json_boolean(are_absent));

	/* Variables that name only missing NICs would stop the job at its start. */
	if (are_absent && topology->is_this_host)
		grant_drop_settings(
			reply, json_string("no variable is set: this host has none of these NICs"));
	return reply;
}
