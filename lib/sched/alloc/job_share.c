/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/job_share.h"

#include <glib.h>

#include "base/phrase.h"
#include "sched/alloc/grant_reply.h"

static bool
is_on(const struct job_share *job, const struct topology *topology, size_t nic,
      const struct job_rail *rail)
{
	bool has_port = false;

	for (size_t i = 0; i < job->port_count; i++) {
		if (job->ports[i].fabric_nic != (int)nic)
			continue;
		if (g_strcmp0(job->ports[i].rail, rail->name) == 0)
			return true;
		has_port = true;
	}
	return !has_port && g_strcmp0(topology->nics[nic]->name, rail->nic) == 0;
}

bool
job_share_mark(const struct job_share *job, const struct topology *topology,
	       struct nic_state *states)
{
	bool has_any = false;

	if (job->rails.obstacle != NULL)
		return true;
	for (size_t n = 0; n < topology->nic_count; n++) {
		bool is_used = false, is_left_out = false;

		/* A NIC with ports on several rails needs them all. */
		for (size_t i = 0; i < job->rails.count; i++) {
			if (is_on(job, topology, n, &job->rails.rails[i])) {
				is_used = true;
				is_left_out |= job->rails.rails[i].left_out != NULL;
			}
		}
		states[n].use = is_used && !is_left_out ? USE_ALWAYS : USE_NEVER;
		has_any |= states[n].use == USE_ALWAYS;
	}
	return has_any;
}

void
job_share_describe(const struct job_share *job, const struct topology *topology, json_t *reply)
{
	json_t *rails, *left_out;

	if (job->rails.obstacle != NULL) {
		grant_drop_settings(reply, phrase("no NIC variable is set, since the job's hosts "
						  "might get different rails: %s",
						  job->rails.obstacle));
		json_array_append(json_object_get(reply, "reasons"),
				  json_object_get(reply, "not_steered"));
		json_object_set_new(reply, "rails", json_null());
		return;
	}
	json_object_set_new(reply, "rails", rails = json_array());
	json_object_set_new(reply, "left_out", left_out = json_array());
	for (size_t i = 0; i < job->rails.count; i++) {
		const struct job_rail *rail = &job->rails.rails[i];
		const char *nic = NULL;

		for (size_t n = 0; n < topology->nic_count; n++)
			if (is_on(job, topology, n, rail))
				nic = topology->nics[n]->name;
		if (rail->left_out == NULL)
			json_array_append_new(rails, json_string(rail->name));
		else if (json_object_get(reply, "not_steered") == NULL)
			json_array_append_new(left_out,
					      OBJECT({"nic", text_or_null(nic)},
						     {"rail", json_string(rail->name)},
						     {"reason", json_string(rail->left_out)}));
	}
}
