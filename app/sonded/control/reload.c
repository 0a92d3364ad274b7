/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a new member list on SIGHUP. The config file is read on another thread, for that may hang.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/errand.h"
#include "base/log.h"
#include "sonded/control/feature.h"
#include "sonded/control/setup.h"

#define READINGS_MAX 8
#define PATIENCE_NS (2 * NS_PER_S)

struct reading {
	struct errand errand;
	unsigned int serial;
	json_t *flags;
	char name[NODE_NAME_SIZE];
	bool has_key;
	struct plan plan;
	int rc;
	struct error err;
};

struct reload {
	struct daemon *daemon;
	struct errands *readings;
	sd_event_source *signal_source, *reading_source;
	unsigned int serial; /* of the latest reading, which alone counts */
	bool wanted;
	int64_t overdue_ns;
};

static void
read_config(struct errand *errand)
{
	struct reading *reading = CONTAINER_OF(errand, struct reading, errand);
	struct config config;

	reading->rc = config_load(reading->flags, &config, &reading->err);
	if (reading->rc < 0)
		return;
	config.name = reading->name;
	reading->rc = setup_read_plan(&config, reading->has_key, &reading->plan, &reading->err);
	config_free(&config);
}

static void
free_reading(struct errand *errand)
{
	struct reading *reading = CONTAINER_OF(errand, struct reading, errand);

	if (reading->rc == 0)
		plan_free(&reading->plan);
	json_decref(reading->flags);
	free(reading);
}

static void
start_reading(struct reload *reload)
{
	const struct daemon *daemon = reload->daemon;
	struct reading *reading;
	struct error err;

	if (!reload->wanted || errands_count(reload->readings) >= READINGS_MAX ||
	    (reading = malloc(sizeof(*reading))) == NULL)
		return;
	reload->wanted = false;
	*reading = (struct reading){.errand = {read_config, free_reading},
				    .serial = ++reload->serial,
				    .flags = json_deep_copy(daemon->flags),
				    .has_key = daemon->config.key_file != NULL};
	snprintf(reading->name, sizeof(reading->name), "%s", daemon->config.name);
	/* These need a restart anyway, and looking them up may wait for a directory server. */
	json_object_set_new(reading->flags, "user", json_null());
	json_object_set_new(reading->flags, "socket_group", json_null());
	if (errands_start(reload->readings, "sonde-reload", &reading->errand, &err) < 0) {
		log_error("%s; keeping the old member list", err.text);
		free_reading(&reading->errand);
	}
}

static int
on_hang_up(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *signal,
	   void *context)
{
	struct reload *reload = context;

	reload->wanted = true;
	reload->overdue_ns = daemon_now(reload->daemon) + PATIENCE_NS;
	start_reading(reload);
	return 0;
}

/* Leaves the old plan in its place. */
static int
adopt(struct daemon *daemon, struct plan *plan, struct error *err)
{
	const struct member *self = &daemon->plan.members.list[daemon->plan.self];
	struct plan before = daemon->plan;

	if (plan->members.list[plan->self].port != self->port ||
	    strcmp(plan->members.list[plan->self].host, self->host) != 0)
		return error_set(err, EINVAL,
				 "this node's own address has changed, which needs a restart");
	daemon->plan = *plan;
	*plan = before;
	if (node_replan(daemon->node, plan) < 0) {
		log_error("out of memory");
		abort();
	}
	log_info("reloaded the member list: %u nodes", daemon->plan.members.count);
	return 0;
}

static int
on_read(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context)
{
	struct reload *reload = context;
	struct errand *errand;

	while ((errand = errands_collect(reload->readings)) != NULL) {
		struct reading *reading = CONTAINER_OF(errand, struct reading, errand);

		if (reading->serial == reload->serial) {
			reload->overdue_ns = TIME_NEVER;
			if (reading->rc < 0 ||
			    adopt(reload->daemon, &reading->plan, &reading->err) < 0)
				log_error("%s; keeping the old member list", reading->err.text);
		}
		free_reading(errand);
	}
	start_reading(reload);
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
	sd_event_source_disable_unref(reload->reading_source);
	errands_close(reload->readings);
	free(reload);
}

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	struct reload *reload = malloc(sizeof(*reload));

	if (reload == NULL)
		return error_no_memory(err);
	*reload = (struct reload){daemon, errands_open(), .overdue_ns = TIME_NEVER};
	if (reload->readings == NULL ||
	    sd_event_add_signal(daemon->loop, &reload->signal_source, SIGHUP, on_hang_up, reload) <
		    0 ||
	    sd_event_add_io(daemon->loop, &reload->reading_source, errands_fd(reload->readings),
			    EPOLLIN, on_read, reload) < 0) {
		stop(reload);
		return error_set(err, EMFILE,
				 "cannot wait for SIGHUP: raise the limit on open files");
	}
	*state = reload;
	return 0;
}

const struct feature reload_feature = {.start = start, .stop = stop, .tick = tick};
