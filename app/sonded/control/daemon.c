/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/log.h"
#include "base/log_relay.h"
#include "client/publisher.h"
#include "sonded/control/events.h"
#include "sonded/control/feature.h"
#include "sonded/control/journal_clock.h"
#include "sonded/control/privileges.h"
#include "sonded/control/remote.h"
#include "sonded/control/setup.h"
#include "sonded/control/stop_signals.h"
#include "sonded/control/timescale_file.h"
#include "sonded/control/wall_sampler.h"
#include "sonded/control/worker.h"
#include "sonded/dataplane/cores.h"
#include "sonded/dataplane/ports.h"
#include "sonded/dataplane/sessions.h"
#include "sonded/services/query.h"

/* A reference has a connection to every member, and schedulers bring many clients. */
static void
allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static int
create_node(struct daemon *daemon, struct error *err)
{
	const struct config *config = &daemon->config;
	struct node_settings settings = {
		.boot_id = daemon->boot_id,
		.simulated = config->simulated_clock != NULL,
		.cadence_ns = config->cadence_ns == OPTION_AUTO ? AUTO_CADENCE_MIN_NS
								: config->cadence_ns,
		.keeps_to_budgets = config->cadence_ns == OPTION_AUTO,
		.probe_budget_per_s = config->probe_budget_per_s,
		.gap_ns = config->gap_ns,
		.holdover_ns = config->holdover_ns,
		.probe_bytes = config->probe_bytes,
		.fit = config->fit,
		.key = &daemon->key,
	};
	int rc = sd_event_new(&daemon->loop) < 0
			 ? error_no_memory(err)
			 : timescale_file_open(daemon, &settings.stored, err);

	if (rc < 0)
		return rc;
	daemon->node =
		node_create(&settings, &daemon->plan, &daemon_actions, daemon, daemon_now(daemon));
	daemon->solver = solver_create();
	if (daemon->node == NULL || daemon->solver == NULL)
		return error_no_memory(err);
	return worker_start(daemon->loop, "sonde-solve", &daemon->solver_worker, err);
}

static int
open_files(struct daemon *daemon, struct error *err)
{
	const struct config *config = &daemon->config;
	json_t *fit = options_to_json(fit_options, &config->fit);
	json_t *run = run_record_create(config->name, daemon->boot_id,
					config->simulated_clock != NULL, config_to_json(config));
	int rc = publisher_open(config->run_dir, &daemon->publisher, err);
	struct utsname system;

	/* It decides which clock a profiler reads. */
	if (uname(&system) == 0)
		json_object_set_new(run, "machine", json_string(system.machine));
	if (rc == 0 && config->record_file != NULL)
		rc = recorder_open(config->record_file, daemon->core_count, fit, &daemon->recorder,
				   err);
	if (rc == 0)
		rc = journal_open(config->state_dir, &config->journal, run,
				  journal_clock_start(daemon), &daemon->journal, err);
	json_decref(fit);
	json_decref(run);
	return rc;
}

static int
open_channel(struct daemon *daemon, struct error *err)
{
	return channel_open(&daemon->plan.members, daemon->config.name, &daemon->key,
			    daemon->run_dir_fd, &daemon->channel, err);
}

static int
defer_signals(UNUSED struct daemon *daemon, struct error *err)
{
	return stop_signals_defer(err);
}

/* Threads inherit capabilities and CPUs, so these wait until both are settled. */
static int
start_guards(UNUSED struct daemon *daemon, struct error *err)
{
	int rc = log_relay_start(err);

	return rc < 0 ? rc : stop_signals_watch(err);
}

static int
start(struct daemon *daemon, struct error *err)
{
	static int (*const steps[])(struct daemon *, struct error *) = {
		setup_read,    ports_find,  setup_folders,  privileges_drop, setup_lock,
		defer_signals, cores_start, start_guards,   open_channel,    create_node,
		ports_open,    open_files,  features_start, events_add,
	};
	const struct config *config = &daemon->config;

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		int rc = steps[i](daemon, err);

		if (rc < 0)
			return rc;
	}
	log_info("node %s of %u is running, with %s%s on CPU %d%s", config->name,
		 daemon->plan.members.count,
		 daemon->port_count > 0 ? daemon->ports[0].spec.name : "no port yet",
		 daemon->port_count > 1 ? " and more" : "", daemon->cores[0].settings.cpu,
		 config->simulated_clock != NULL ? "; its clocks are falsified" : "");
	return 0;
}

/* Undoes however much of start() was done. */
static void
release(struct daemon *daemon)
{
	cores_stop(daemon);
	sessions_collect(daemon, daemon_now(daemon));
	worker_stop(daemon->solver_worker);
	remote_abandon(daemon);
	features_stop(daemon);
	query_table_free(daemon->queries);
	publisher_close(daemon->publisher);
	timescale_file_close(daemon->timescale_file);
	recorder_close(daemon->recorder);
	journal_close(daemon->journal);
	node_destroy(daemon->node);
	solver_destroy(daemon->solver);
	channel_close(daemon->channel);
	ports_close(daemon);
	cores_free(daemon);
	sd_event_source_disable_unref(daemon->timer);
	sd_event_unref(daemon->loop);
	setup_release(daemon);
}

enum exit_status
daemon_run(json_t *flags)
{
	struct daemon *daemon = calloc(1, sizeof(*daemon));
	enum exit_status status;
	struct error err;
	int rc;

	stop_signals_obey();
	allow_many_files();
	rc = daemon != NULL ? log_relay_open(&err) : error_no_memory(&err);
	if (daemon == NULL || rc < 0) {
		free(daemon);
		return log_failure(rc, &err);
	}
	daemon->flags = flags;
	daemon->core_claims_fd = -1;
	rc = start(daemon, &err);
	if (rc < 0) {
		status = log_failure(rc, &err);
		log_relay_start(&err);
		stop_signals_note_stop();
	} else {
		status = sd_event_loop(daemon->loop) == EXIT_FINE ? EXIT_FINE : EXIT_FAILED;
		stop_signals_note_stop();
		wall_sampler_stop(daemon);
		node_stop(daemon->node, daemon_now(daemon));
		wall_sampler_read_once(daemon);
	}
	release(daemon);
	free(daemon);
	return status;
}
