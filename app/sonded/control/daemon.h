/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <systemd/sd-event.h>

#include "channel/channel.h"
#include "diagnose/port_health.h"
#include "host/nic.h"
#include "node/node.h"
#include "sonded/control/config.h"
#include "sonded/dataplane/poller.h"

/* The I/O around lib/node. Everything here belongs to the control core, which never blocks. */

#define FEATURES_MAX 16

struct daemon_port {
	struct port_spec spec;
	unsigned int core;
	struct polled_port polled; /* polled.port is NULL while it is closed */
	bool closing;
	unsigned int session_count;
	struct port_status status;
	int failure; /* why it is closed or closing, and in words: */
	struct error trouble;
	int64_t retry_ns;
	uint64_t reopenings;
	struct port_health health;
	int64_t health_judged_ns;
};

struct daemon_core {
	struct poller_settings settings;
	struct poller *poller;
	struct core_meter meter;
};

struct daemon {
	json_t *flags;
	struct config config;
	struct plan plan;
	struct cluster_key key, client_key; /* the second is from --zmq-key-file */
	uint64_t boot_id;
	struct nic_list nics; /* as last found; each search replaces it */
	int run_dir_fd, state_dir_fd, run_lock_fd, state_lock_fd;

	sd_event *loop;
	sd_event_source *timer;
	int64_t timer_ns, stop_ns, upkeep_ns, tidy_ns, trim_ns;
	int64_t collected_ns, collect_ns; /* from the other threads: last, and next at the latest */
	struct node *node;
	struct channel *channel;
	struct journal *journal;
	int64_t wall_offset_ns; /* cluster time less the system clock, as last known */
	struct recorder *recorder;
	struct publisher *publisher;
	struct wall_sampler *wall_sampler;
	struct timescale_file *timescale_file;
	struct worker *solver_worker;
	struct solver *solver;
	struct solve_job *solve_job;

	unsigned int port_count, core_count;
	struct daemon_port ports[PORTS_MAX];
	struct daemon_core cores[PORTS_MAX];
	struct port_keeper *port_keeper; /* private to ports.c */
	int core_claims_fd;
	LIST_HEAD(, polled_session) sessions;

	struct query_table *queries;
	LIST_HEAD(, query) charged_queries; /* unanswered, and of users who are not trusted */
	size_t charged_bytes;
	struct remote *remote;
	struct port_watch *port_watch;
	unsigned int feature_count; /* that have started */
	void *feature_states[FEATURES_MAX];
};

/* The local clock. */
static inline int64_t
daemon_now(const struct daemon *daemon)
{
	return local_clock_now(&daemon->config.clock);
}

/* Takes over the record. Features see it too. */
void daemon_journal(struct daemon *daemon, json_t *record);

/* Runs until a signal or --duration ends it. */
enum exit_status daemon_run(json_t *flags);
