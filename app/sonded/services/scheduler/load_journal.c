/* SPDX-License-Identifier: BSD-3-Clause */
/* Journals how busy the watched resources were, and what the throttle advised. */
#include "sonded/services/scheduler/load_journal.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

#include "base/phrase.h"

#define WINDOWS_PER_RECORD 5

struct load_journal {
	const struct setup *setup;
	const struct scheduler *scheduler;
	struct journal_io *journal;
	int64_t start_ns;
	char action[32];
	json_t *samples; /* by resource, each an array of utilisations since start_ns */
};

static void
add_samples(struct load_journal *load, const json_t *resources)
{
	const json_t *resource;
	size_t i;

	json_array_foreach(resources, i, resource) {
		json_t *utilization = json_object_get(resource, "utilization");
		const char *name = text_of(resource, "name");

		if (!json_is_number(utilization))
			continue;
		if (json_object_get(load->samples, name) == NULL)
			json_object_set_new(load->samples, name, json_array());
		json_array_append(json_object_get(load->samples, name), utilization);
	}
}

static void
write_record(struct load_journal *load, int64_t now_ns)
{
	json_t *means = json_object(), *peaks = json_object(), *samples, *sample;
	const char *name;
	size_t i;

	json_object_foreach(load->samples, name, samples) {
		double sum = 0, peak = 0;

		json_array_foreach(samples, i, sample) {
			sum += json_number_value(sample);
			peak = fmax(peak, json_number_value(sample));
		}
		json_object_set_new(means, name,
				    json_real(round(1e3 * sum / json_array_size(samples)) / 1e3));
		json_object_set_new(peaks, name, json_real(peak));
	}
	journal_io_write(load->journal,
			 json_pack("{ss si ss so sI sI ss so so}", "type", "load", "v",
				   RECORD_VERSION, "node", load->setup->config.name, "boot_id",
				   id_to_json(load->setup->boot_id), "start_ns",
				   (json_int_t)load->start_ns, "end_ns", (json_int_t)now_ns,
				   "action", load->action, "utilization", means, "peak_utilization",
				   peaks));
}

static bool
is_advising(const struct load_journal *load)
{
	return strcmp(load->action, "NONE") != 0;
}

static void
tick(void *state, int64_t now_ns)
{
	struct load_journal *load = state;
	json_t *stats = scheduler_bandwidth_stats(load->scheduler);
	/* `sonde journal` waits one window, and must not miss advice that stands at its span's end.
	 */
	int windows = is_advising(load) ? 1 : WINDOWS_PER_RECORD;

	if (!text_is(stats, "action", load->action) ||
	    now_ns - load->start_ns >= windows * load->setup->config.fit.window_ns) {
		if (json_object_size(load->samples) > 0 || is_advising(load))
			write_record(load, now_ns);
		json_object_clear(load->samples);
		load->start_ns = now_ns;
		snprintf(load->action, sizeof(load->action), "%s", text_of(stats, "action"));
	}
	add_samples(load, json_object_get(stats, "resources"));
	json_decref(stats);
}

static void
stop(void *state)
{
	struct load_journal *load = state;

	if (is_advising(load))
		write_record(load, local_now(load->setup));
	json_decref(load->samples);
	g_free(load);
}

void
load_journal_start(struct services *services, const struct scheduler *scheduler,
		   struct journal_io *journal)
{
	struct load_journal *load = g_new(struct load_journal, 1);

	*load = (struct load_journal){services->setup, scheduler,
				      journal,         local_now(services->setup),
				      "NONE",          json_object()};
	services_add(services, &(struct service){load, stop, tick});
}
