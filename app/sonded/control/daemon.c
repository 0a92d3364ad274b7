/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/daemon.h"

#include <glib.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/log.h"
#include "base/log_relay.h"
#include "sonded/control/events.h"
#include "sonded/control/privileges.h"
#include "sonded/control/state_file.h"
#include "sonded/control/stop_signals.h"
#include "sonded/control/wall_sampler.h"
#include "sonded/control/wiring.h"
#include "sonded/dataplane/cores.h"
#include "sonded/dataplane/ports.h"
#include "sonded/dataplane/sessions.h"

static void
note_fleet_stored(void *daemon, uint64_t electorate_id)
{
	node_fleet_stored(((struct daemon *)daemon)->node, electorate_id);
}

static int
create_node(struct daemon *daemon, struct error *err)
{
	const struct config *config = &daemon->setup.config;
	struct node_settings settings = {
		.boot_id = daemon->setup.boot_id,
		.simulated = config->simulated_clock != NULL,
		.cadence_ns = config->cadence_ns == OPTION_AUTO ? AUTO_CADENCE_MIN_NS
								: config->cadence_ns,
		.keeps_to_budgets = config->cadence_ns == OPTION_AUTO,
		.probe_budget_per_s = config->probe_budget_per_s,
		.gap_ns = config->gap_ns,
		.holdover_ns = config->holdover_ns,
		.probe_bytes = config->probe_bytes,
		.fit = config->fit,
		.feeds_chrony = config->chrony_socket != NULL,
	};
	g_autoptr(GBytes) timescale = NULL;
	g_autoptr(GBytes) fleet = NULL;
	int rc = sd_event_new(&daemon->setup.loop) < 0 ? error_no_memory(err) : 0;

	if (rc < 0 ||
	    (rc = state_file_open(&daemon->setup, &timescale_format, NULL, NULL,
				  &daemon->timescale_file, &timescale, err)) < 0 ||
	    (rc = state_file_open(&daemon->setup, &roster_format, note_fleet_stored, daemon,
				  &daemon->roster_file, &fleet, err)) < 0)
		return rc;
	if (timescale != NULL)
		fields_unpack(blob_of(timescale), timescale_definition_fields, &settings.stored);
	settings.stored_fleet = fleet;
	daemon->journal.node = daemon->plane.node = daemon->node = node_create(
		&settings, &daemon->setup.plan, &daemon_actions, daemon, local_now(&daemon->setup));
	daemon->solver = solver_create();
	if (daemon->node == NULL || daemon->solver == NULL)
		return error_no_memory(err);
	return loop_worker_start(&daemon->solver_worker, daemon->setup.loop, "sonde-solve", NULL,
				 err);
}

static int
open_files(struct daemon *daemon, struct error *err)
{
	const struct config *config = &daemon->setup.config;
	json_auto_t *fit = options_to_json(fit_options, &config->fit);
	json_auto_t *run =
		run_record_create(config->name, daemon->setup.boot_id,
				  config->simulated_clock != NULL, config_to_json(config));
	int rc = publisher_open(config->run_dir, &daemon->publisher, err);
	struct utsname system;

	/* It decides which clock a profiler reads. */
	if (uname(&system) == 0)
		json_object_set_new(run, "machine", json_string(system.machine));
	if (rc == 0 && config->record.path != NULL)
		rc = recorder_open(&config->record, daemon->plane.core_count, fit,
				   &daemon->plane.recorder, err);
	if (rc == 0)
		rc = journal_open(config->state_dir, &config->journal, run,
				  journal_clock_start(&daemon->journal), &daemon->journal.journal,
				  err);
	return rc;
}

static int
start(struct daemon *daemon, json_t *flags, struct error *err)
{
	struct setup *setup = &daemon->setup;
	const struct config *config = &setup->config;
	struct dataplane *plane = &daemon->plane;
	int rc;

	/* Threads inherit capabilities and CPUs, so none starts before both are settled. */
	if ((rc = setup_read(flags, setup, err)) < 0 || (rc = ports_find(plane, err)) < 0 ||
	    (rc = setup_folders(setup, err)) < 0 ||
	    (rc = privileges_drop(config, &setup->plan, ports_found(plane), &plane->nics, err)) <
		    0 ||
	    (rc = setup_lock(setup, err)) < 0 || (rc = stop_signals_defer(err)) < 0 ||
	    (rc = cores_start(plane, ports_found(plane), err)) < 0)
		return rc;
	if ((rc = log_relay_start(err)) < 0 || (rc = stop_signals_watch(err)) < 0 ||
	    (rc = channel_open(&setup->plan.members, config->name, &setup->keys, setup->run_dir_fd,
			       &daemon->channel, err)) < 0 ||
	    (rc = create_node(daemon, err)) < 0 || (rc = ports_open(plane, err)) < 0 ||
	    (rc = open_files(daemon, err)) < 0 || (rc = daemon_start_services(daemon, err)) < 0 ||
	    (rc = events_add(daemon, err)) < 0)
		return rc;
	log_info("node %s of %u is running, with %s%s on CPU %d%s", config->name,
		 setup->plan.members.count,
		 plane->port_count > 0 ? plane->ports[0].spec.name : "no port yet",
		 plane->port_count > 1 ? " and more" : "", plane->cores[0].settings.cpu,
		 config->simulated_clock != NULL ? "; its clocks are falsified" : "");
	return 0;
}

/* Undoes however much of start() was done. */
static void
release(struct daemon *daemon)
{
	cores_stop(&daemon->plane);
	sessions_collect(&daemon->plane, local_now(&daemon->setup));
	loop_worker_stop(&daemon->solver_worker);
	remote_abandon(daemon->remote);
	services_stop(&daemon->services);
	wall_sampler_free(daemon->wall_sampler);
	publisher_close(daemon->publisher);
	state_file_close(daemon->timescale_file);
	state_file_close(daemon->roster_file);
	recorder_close(daemon->plane.recorder);
	journal_close(daemon->journal.journal);
	node_destroy(daemon->node);
	solver_destroy(daemon->solver);
	channel_close(daemon->channel);
	ports_close(&daemon->plane);
	cores_free(&daemon->plane);
	sd_event_source_disable_unref(daemon->timer);
	sd_event_unref(daemon->setup.loop);
	setup_release(&daemon->setup);
}

enum exit_status
daemon_run(json_t *flags)
{
	g_autofree struct daemon *daemon = g_new0(struct daemon, 1);
	enum exit_status status;
	struct rlimit files;
	struct error err;
	int rc;

	stop_signals_obey();
	/* A question to all members calls each of them, and schedulers bring many clients. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	rc = log_relay_open(&err);
	if (rc < 0)
		return log_failure(rc, &err);
	daemon_wire(daemon);
	rc = start(daemon, flags, &err);
	if (rc < 0) {
		status = log_failure(rc, &err);
		log_relay_start(&err);
		stop_signals_note_stop();
	} else {
		status = sd_event_loop(daemon->setup.loop) == EXIT_FINE ? EXIT_FINE : EXIT_FAILED;
		stop_signals_note_stop();
		wall_sampler_stop(daemon->wall_sampler);
		node_stop(daemon->node, local_now(&daemon->setup));
		wall_sampler_read_once(daemon->wall_sampler);
	}
	release(daemon);
	return status;
}
