/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/reload.h"

#include <glib.h>
#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "sonded/control/loop_worker.h"

#define READINGS_MAX 8
#define PATIENCE_NS (2 * NS_PER_S)

struct reading {
	struct reload *reload; /* not for the worker's thread */
	unsigned int serial;
	json_t *flags;
	char name[NODE_NAME_SIZE];
	bool has_key;
	struct plan plan;
	int rc;
	struct error err;
};

struct reload {
	struct setup *setup;
	struct node *node;
	const struct services *services;
	struct loop_worker readings;
	sd_event_source *signal_source;
	unsigned int serial; /* of the latest reading, which alone counts */
	bool wanted;
	int64_t overdue_ns;
};

static void
read_config(void *context)
{
	struct reading *reading = context;
	struct config config;

	reading->rc = config_load(reading->flags, &config, &reading->err);
	if (reading->rc < 0)
		return;
	config.name = reading->name;
	reading->rc = setup_read_plan(&config, reading->has_key, &reading->plan, &reading->err);
	config_free(&config);
}

static void
free_reading(void *context)
{
	struct reading *reading = context;

	if (reading->rc == 0)
		plan_free(&reading->plan);
	json_decref(reading->flags);
	g_free(reading);
}

static int
adopt(struct reload *reload, struct plan *plan, struct error *err)
{
	if (!endpoints_equal(&plan->address, &reload->setup->plan.address))
		return error_set(err, EINVAL,
				 "this node's own address has changed, which needs a restart");
	node_replan(reload->node, plan);
	log_info("reloaded the member list: %u nodes", plan->members.count);
	return 0;
}

static void start_reading(struct reload *reload);

static void
on_read(void *context)
{
	struct reading *reading = context;
	struct reload *reload = reading->reload;

	if (reading->serial == reload->serial) {
		reload->overdue_ns = TIME_NEVER;
		if (reading->rc < 0 || adopt(reload, &reading->plan, &reading->err) < 0)
			log_error("%s; keeping the old member list", reading->err.text);
	}
	free_reading(reading);
	start_reading(reload);
}

static void
start_reading(struct reload *reload)
{
	struct reading *reading;

	if (!reload->wanted || worker_pending(reload->readings.worker) >= READINGS_MAX)
		return;
	reading = g_new(struct reading, 1);
	reload->wanted = false;
	*reading = (struct reading){.reload = reload,
				    .serial = ++reload->serial,
				    .flags = json_deep_copy(reload->setup->flags),
				    .has_key = !reload->setup->keys.keyless};
	snprintf(reading->name, sizeof(reading->name), "%s", reload->setup->config.name);
	/* These need a restart anyway, and looking them up may wait for a directory server. */
	json_object_set_new(reading->flags, "user", json_null());
	json_object_set_new(reading->flags, "socket_group", json_null());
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
}

static void
stop(void *state)
{
	struct reload *reload = state;

	sd_event_source_disable_unref(reload->signal_source);
	loop_worker_stop(&reload->readings);
	g_free(reload);
}

int
reload_start(struct services *services, struct setup *setup, struct node *node, struct error *err)
{
	struct reload *reload = g_new(struct reload, 1);

	*reload = (struct reload){setup, node, services, .overdue_ns = TIME_NEVER};
	services_add(services, &(struct service){reload, stop, tick});
	if (sd_event_add_signal(setup->loop, &reload->signal_source, SIGHUP, on_hang_up, reload) <
	    0)
		return error_set(err, EMFILE,
				 "cannot wait for SIGHUP: raise the limit on open files");
	return loop_worker_start(&reload->readings, setup->loop, "sonde-reload", free_reading, err);
}
