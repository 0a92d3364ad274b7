/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/local_clock.h"
#include "diagnose/health/flap_history.h"
#include "diagnose/symptom.h"
#include "estimate/fit_settings.h"
#include "fleet/member_source.h"
#include "fleet/plan.h"
#include "host/port_spec.h"
#include "journal/journal.h"
#include "recording/recorder.h"
#include "sonded/services/scheduler/scheduler_settings.h"

enum poll_mode {
	POLL_BY_TRANSPORT = -1,
	POLL_SPIN,
	POLL_SLEEP,
};

enum metrics_set {
	METRICS_BRIEF,
	METRICS_FULL,
};

struct config {
	json_t *given; /* owns the texts and lists below */
	const char *file, *name;
	char host_name[NODE_NAME_SIZE]; /* as the host has it, if `name` comes from that; else "" */
	struct plan_settings plan;
	const char *discover;
	struct member_source source; /* from `discover` */
	json_t *key_files;           /* NULL if there is none */

	json_t *ports;
	struct port_options port;
	const char *eal_arguments;
	const char *cores;
	unsigned int cpu_count; /* from `cores`, as far as there can be ports */
	int cpus[PORTS_MAX];
	int poll; /* enum poll_mode */
	int64_t fifo_priority;

	int64_t cadence_ns; /* or OPTION_AUTO */
	int64_t probe_budget_per_s, gap_ns, probe_bytes, large_probe_bytes, paths;
	int64_t trace_rate_per_s;
	bool allow_bandwidth;
	const char *fabric_file;
	struct fit_settings fit;
	int64_t holdover_ns;
	struct health_limits health;
	struct flap_limits flaps;

	const char *user;
	uid_t uid; /* from `user`, or else the present ones */
	gid_t gid;
	const char *dir, *run_dir, *state_dir;
	const char *socket_mode, *socket_group;
	gid_t socket_gid; /* from socket_group, or -1 */
	struct journal_settings journal;
	int64_t incidents_size_bytes;
	struct scheduler_settings scheduler;
	struct endpoint zmq; /* from scheduler.zmq_address; its host is NULL without that */
	const char *metrics_file, *feature_file, *chrony_socket;
	struct recorder_settings record;
	int64_t metrics_interval_ns;
	enum metrics_set metrics_set;
	int64_t duration_ns;
	const char *simulated_clock;
	struct local_clock clock; /* from simulated_clock */
};

extern const struct field config_options[];

/* Flags win over this node's overrides, and those over the rest of the file that a flag names. */
int config_load(json_t *flags, struct config *config, struct error *err);
/* The same, but without looking up the user and the group, for which a server may be slow. */
int config_read(json_t *flags, struct config *config, struct error *err);
void config_free(struct config *config);

static inline const char *
config_host_name(const struct config *config)
{
	return config->host_name[0] != '\0' ? config->host_name : NULL;
}

/* The settings in force, as a config file. */
json_t *config_to_json(const struct config *config);
