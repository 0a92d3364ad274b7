/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/load_journal.h"

#include "base/vector.h"

#define WINDOWS_PER_RECORD 5

/* A resource's utilisations since the record began. */
struct tally {
	char name[NIC_NAME_SIZE];
	double sum, peak;
	int count;
};

struct load_journal {
	const struct setup *setup;
	const struct load_watch *watch;
	struct journal_io *journal;
	int64_t start_ns;
	enum throttle_action action;
	struct tally *tallies; /* a vector */
	size_t count;
};

static void
write_record(struct load_journal *load, int64_t now_ns)
{
	json_t *means = json_object(), *peaks = json_object();

	for (size_t i = 0; i < load->count; i++) {
		const struct tally *tally = &load->tallies[i];

		json_object_set_new(means, tally->name,
				    json_real(utilization_rounded(tally->sum / tally->count)));
		json_object_set_new(peaks, tally->name,
				    json_real(utilization_rounded(tally->peak)));
	}
	journal_io_write(load->journal,
			 json_pack("{ss si ss so sI sI ss so so}", "type", "load", "v",
				   RECORD_VERSION, "node", load->setup->config.name, "boot_id",
				   id_to_json(load->setup->boot_id), "start_ns",
				   (json_int_t)load->start_ns, "end_ns", (json_int_t)now_ns,
				   "action", throttle_action_names[load->action], "utilization",
				   means, "peak_utilization", peaks));
}

static void
tick(void *state, int64_t now_ns)
{
	struct load_journal *load = state;
	struct advice advice = load_watch_advice(load->watch, WORST_RESOURCE);
	/* `sonde journal` waits only one window for records, and must not miss standing advice. */
	int windows = load->action != ACTION_NONE ? 1 : WINDOWS_PER_RECORD;

	if (advice.action != load->action ||
	    now_ns - load->start_ns >= windows * load->setup->config.fit.window_ns) {
		if (load->count > 0 || load->action != ACTION_NONE)
			write_record(load, now_ns);
		load->count = 0;
		load->start_ns = now_ns;
		load->action = advice.action;
	}

	for (int i = 0; (advice = load_watch_advice(load->watch, i)).resource != NULL; i++) {
		size_t at = 0;

		if (isnan(advice.utilization))
			continue;
		while (at < load->count && strcmp(load->tallies[at].name, advice.resource) != 0)
			at++;
		if (at == load->count)
			g_strlcpy(APPEND(load->tallies, load->count)->name, advice.resource,
				  NIC_NAME_SIZE);
		load->tallies[at].sum += advice.utilization;
		load->tallies[at].peak = fmax(load->tallies[at].peak, advice.utilization);
		load->tallies[at].count++;
	}
}

static void
stop(void *state)
{
	struct load_journal *load = state;

	if (load->action != ACTION_NONE)
		write_record(load, local_now(load->setup));
	g_free(load->tallies);
	g_free(load);
}

void
load_journal_start(struct services *services, const struct scheduler *scheduler,
		   struct journal_io *journal)
{
	struct load_journal *load = g_new(struct load_journal, 1);

	*load = (struct load_journal){services->setup, scheduler_load(scheduler), journal,
				      local_now(services->setup)};
	services_add(services, &(struct service){load, stop, tick});
}
