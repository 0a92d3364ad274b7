/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/reload.h"

#include <glib.h>
#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "base/phrase.h"
#include "sonded/control/loop_worker.h"

#define READINGS_MAX 8
#define PATIENCE_NS (2 * NS_PER_S)

struct reading {
	struct reload *reload; /* not for the worker's thread */
	unsigned int serial;
	json_t *flags;
	struct listing_rules *rules; /* those in force, and then the new ones */
	char *answer;                /* the source's: a GRefString, or NULL */
	json_t *fixed;               /* the file's settings that need a restart */
	struct listing listing;
	int rc;
	struct error err;
};

struct reload {
	const struct setup *setup;
	const struct services *services;
	struct discovery *discovery;
	json_t *fixed; /* the settings in force that need a restart */
	struct loop_worker readings;
	sd_event_source *signal_source;
	unsigned int serial; /* of the latest reading, which alone counts */
	bool wanted;
	int64_t overdue_ns;
};

/* All but those that a reload applies. */
static json_t *
fixed_settings(const struct config *config)
{
	json_auto_t *applied = options_to_json(plan_options, &config->plan);
	json_auto_t *settings = config_to_json(config);
	const char *key;
	json_t *value;

	json_object_foreach(applied, key, value)
		json_object_del(settings, key);
	json_object_del(settings, "key_file");
	/* Its default is found only at the start. */
	json_object_set_new(settings, "user", field_of(config->given, "user"));
	return json_deep_copy(settings);
}

static void
read_config(void *context)
{
	struct reading *reading = context;
	struct listing_rules *before = reading->rules;
	struct config config;

	reading->rc = config_read(reading->flags, &config, &reading->err);
	if (reading->rc < 0)
		return;
	reading->fixed = fixed_settings(&config);
	reading->rules = listing_rules_renew(before, &config.plan);
	listing_rules_unref(before);
	config_free(&config);
	reading->rc =
		listing_create(reading->rules, reading->answer, &reading->listing, &reading->err);
}

static void
free_reading(void *context)
{
	struct reading *reading = context;

	listing_free(&reading->listing);
	listing_rules_unref(reading->rules);
	g_clear_pointer(&reading->answer, g_ref_string_release);
	json_decref(reading->fixed);
	json_decref(reading->flags);
	g_free(reading);
}

static void
name_ignored_changes(json_t *in_force, json_t *wanted)
{
	json_auto_t *either = json_copy(in_force);
	g_autoptr(GString) keys = g_string_new(NULL);
	const char *key;
	json_t *value;

	json_object_update(either, wanted);
	json_object_foreach(either, key, value)
		if (!json_equal(json_object_get(in_force, key), json_object_get(wanted, key)))
			g_string_append_printf(keys, "%s%s", keys->len > 0 ? ", " : "", key);
	if (keys->len > 0)
		log_warning("these settings have changed, but need a restart: %s", keys->str);
}

static void
adopt(struct reload *reload, struct reading *reading)
{
	reload->overdue_ns = TIME_NEVER;
	if (reading->fixed != NULL)
		name_ignored_changes(reload->fixed, reading->fixed);
	if (reading->rc < 0) {
		log_error("%s; keeping the old member list", reading->err.text);
	} else {
		discovery_adopt(reload->discovery, reading->rules, &reading->listing);
		log_info("reloaded the member list: %u nodes", reading->listing.expected_count);
	}
	discovery_look(reload->discovery);
}

static void start_reading(struct reload *reload);

static void
on_read(void *context)
{
	struct reading *reading = context;
	struct reload *reload = reading->reload;
	bool is_latest = reading->serial == reload->serial;

	/* The source may have changed its answer meanwhile. */
	if (is_latest && reading->answer != discovery_answer(reload->discovery))
		reload->wanted = true;
	else if (is_latest)
		adopt(reload, reading);
	free_reading(reading);
	start_reading(reload);
}

static void
start_reading(struct reload *reload)
{
	char *answer = discovery_answer(reload->discovery);
	struct reading *reading;

	if (!reload->wanted || worker_pending(reload->readings.worker) >= READINGS_MAX)
		return;
	reading = g_new(struct reading, 1);
	reload->wanted = false;
	*reading = (struct reading){.reload = reload,
				    .serial = ++reload->serial,
				    .flags = json_deep_copy(reload->setup->flags),
				    .rules = listing_rules_ref(discovery_rules(reload->discovery)),
				    .answer = answer != NULL ? g_ref_string_acquire(answer) : NULL};
	if (!worker_submit(reload->readings.worker,
			   &(struct task){read_config, on_read, reading})) {
		log_error("cannot start the thread sonde-reload; keeping the old member list");
		free_reading(reading);
	}
}

static int
on_hang_up(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *signal,
	   void *context)
{
	struct reload *reload = context;

	reload->wanted = true;
	reload->overdue_ns = local_now(reload->setup) + PATIENCE_NS;
	start_reading(reload);
	services_on_hang_up(reload->services);
	return 0;
}

static void
tick(void *state, int64_t now_ns)
{
	struct reload *reload = state;

	if (now_ns < reload->overdue_ns)
		return;
	reload->overdue_ns = TIME_NEVER;
	log_warning("reading the config file hangs; the old member list stands meanwhile");
	discovery_look(reload->discovery);
}

static void
stop(void *state)
{
	struct reload *reload = state;

	sd_event_source_disable_unref(reload->signal_source);
	loop_worker_stop(&reload->readings);
	json_decref(reload->fixed);
	g_free(reload);
}

int
reload_start(struct services *services, struct discovery *discovery, struct error *err)
{
	const struct setup *setup = services->setup;
	struct reload *reload = g_new(struct reload, 1);

	*reload = (struct reload){setup, services, discovery, fixed_settings(&setup->config),
				  .overdue_ns = TIME_NEVER};
	services_add(services, &(struct service){reload, stop, tick});
	if (sd_event_add_signal(setup->loop, &reload->signal_source, SIGHUP, on_hang_up, reload) <
	    0)
		return error_set(err, EMFILE,
				 "cannot wait for SIGHUP: raise the limit on open files");
	return loop_worker_start(&reload->readings, setup->loop, "sonde-reload", free_reading, err);
}
