/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/dataplane/core_watch.h"

#include <math.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"

json_t *
core_describe_pace(const struct daemon_core *core, int64_t now_ns)
{
	const struct core_meter *meter = &core->meter;
	bool keeps_up = core_meter_keeps_up(meter) && !poller_is_stalled(core->poller, now_ns);

	return OBJECT({"cpu", json_integer(core->settings.cpu)},
		      {"keeping_up", json_boolean(keeps_up)},
		      {"overloaded", json_boolean(meter->overloaded)},
		      {"stalled_ratio", json_real(round(100 * meter->stalled_ratio) / 100)},
		      {"cadence_ns", integer_if(meter->cadence_ns > 0, meter->cadence_ns)},
		      {"achieved_cadence_ns",
		       integer_if(meter->cadence_ns > 0, meter->achieved_cadence_ns)});
}

static void
log_change(const struct daemon_core *core, const struct core_meter *before)
{
	const struct core_meter *meter = &core->meter;

	if (meter->overloaded && !before->overloaded)
		log_warning("the poll core on CPU %d is kept from running for %.0f%% of the time: "
			    "give the daemon more CPU, or other --cores",
			    core->settings.cpu, 100 * meter->stalled_ratio);
	else if (meter->misses_cadence && core_meter_keeps_up(before))
		log_warning("the poll core on CPU %d probes every %s, and not every %s as asked",
			    core->settings.cpu, duration_text(meter->achieved_cadence_ns).text,
			    duration_text(meter->cadence_ns).text);
	else if (core_meter_keeps_up(meter))
		log_info("the poll core on CPU %d keeps up again", core->settings.cpu);
}

static void
journal_pace(struct journal_io *journal, const struct daemon_core *core, int64_t now_ns)
{
	json_t *record = OBJECT({"type", json_string("core")}, {"v", json_integer(RECORD_VERSION)},
				{"node", json_string(journal->setup->config.name)},
				{"boot_id", id_to_json(journal->setup->boot_id)},
				{"t_ns", json_integer(now_ns)});

	json_object_update_new(record, core_describe_pace(core, now_ns));
	journal_io_write(journal, record);
}

double
cores_review(struct dataplane *plane, struct journal_io *journal, const struct edge_watch *edges,
	     int64_t now_ns)
{
	double worst_ratio = 0;

	for (unsigned int i = 0; i < plane->core_count; i++) {
		struct daemon_core *core = &plane->cores[i];
		const struct core_meter before = core->meter;
		struct pace pace = {0};

		poller_set_grid(core->poller, node_best_time_ns(plane->node, now_ns) - now_ns);
		for (unsigned int port = 0; port < plane->port_count; port++)
			if (plane->ports[port].core == i)
				edge_watch_add_pace(edges, plane->ports[port].spec.name, now_ns,
						    &pace);
		if (core_meter_add(&core->meter, poller_stalled_ns(core->poller, now_ns), &pace,
				   now_ns)) {
			log_change(core, &before);
			journal_pace(journal, core, now_ns);
		}
		if (core->meter.overloaded)
			worst_ratio = MAX(worst_ratio, core->meter.stalled_ratio);
	}
	return worst_ratio;
}
