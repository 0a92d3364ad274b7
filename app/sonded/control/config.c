/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/config.h"

#include <glib.h>
#include <grp.h>
#include <math.h>
#include <pwd.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/hostlist.h"
#include "base/input.h"
#include "base/node_name.h"
#include "fleet/member_list.h"
#include "probe/engine.h"
#include "sonded/control/key_files.h"

#define FILE_BYTES_MAX (4 << 20)
#define GAP_DEFAULT_NS (2 * NS_PER_US)
#define USER_DEFAULT "sonde"
#define SOCKET_PATH_BYTES_MAX (sizeof((struct sockaddr_un){0}.sun_path) - 1)
/* Well inside the drift that the fit tells from a step. */
#define SIMULATED_PPM_MAX 500

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct config, field)

static const char *const poll_modes[] = {"spin", "sleep", NULL};

const struct field config_options[] = {
	{FIELD("config", TEXT, file), "FILE", "JSON with these options as keys, _ for -"},
	{FIELD("name", TEXT, name), "NAME", "this node [the short host name]"},
	{TABLE_OF(plan_options, struct config, plan)},
	{FIELD("discover", TEXT, discover), "SOURCE",
	 "follow the nodes in dns:NAME, file:PATH or slurm[:PARTITION]"},
	{FIELD("key-file", LIST, key_files), "FILE",
	 "the cluster's secret, from `sonde keygen`; twice: use the first, accept both"},
	{FIELD("port", LIST, ports), "SPEC",
	 "dpdk:DEVICE, verbs:DEVICE:PORT or udp:INTERFACE; repeatable [auto]"},
	{TABLE_OF(port_option_table, struct config, port)},
	{FIELD("eal-args", TEXT, eal_arguments), "WORDS", "further arguments for DPDK's EAL"},
	{FIELD("cores", NAMES, cores), "LIST", "CPUs that poll, as 2,4-5 [one near the NICs]"},
	{FIELD("poll", CHOICE, poll), NULL, "between probes [spin for dpdk, else sleep]",
	 .choices = poll_modes},
	{FIELD("fifo-priority", INTEGER, fifo_priority), "N", "poll under SCHED_FIFO; 0: do not",
	 "0", 0, 99},
	{FIELD("cadence", DURATION, cadence_ns), "D",
	 "between an edge's triplets; 0: only reflect; auto: 800us, or what the budget allows",
	 "auto", 0, 10 * NS_PER_S, .may_be_auto = true},
	{FIELD("probe-budget", INTEGER, probe_budget_per_s), "N",
	 "exchanges a second that ports which sleep send and reflect", "240", 1, 10000000},
	{FIELD("gap", DURATION, gap_ns), "D",
	 "between Pt1 and Pt2 [2us, or a quarter of the cadence]", .most = GAP_MAX_NS},
	{FIELD("probe-size", INTEGER, probe_bytes), "N", "bytes of payload", "144", PROBE_BYTES_MIN,
	 PROBE_BYTES_MAX},
	{FIELD("large-probe-size", INTEGER, large_probe_bytes), "N",
	 "most bytes of payload in the probes that test the MTU; 0: send none", "9216", 0,
	 LARGE_BYTES_MAX},
	{FIELD("paths", INTEGER, paths), "N", "ECMP paths that each edge covers", "8", 1,
	 PATHS_MAX},
	{FIELD("trace-rate", INTEGER, trace_rate_per_s), "N",
	 "the most trace packets a second; 0: trace no routes", "100", 0, 2000},
	{FIELD("allow-bandwidth", FLAG, allow_bandwidth), NULL,
	 "take part in bandwidth tests, which fill this host's links"},
	{FIELD("fabric", TEXT, fabric_file), "FILE",
	 "switches' names and addresses, a saved map, or ibnetdiscover's output"},
	{TABLE_OF(fit_options, struct config, fit)},
	{TABLE_OF(health_options, struct config, health)},
	{TABLE_OF(flap_options, struct config, flaps)},
	{FIELD("holdover", DURATION, holdover_ns), "D", "how long time outlasts its reference",
	 "30s", 0, 3600 * NS_PER_S},
	{FIELD("user", TEXT, user), "USER",
	 "whom root becomes [" USER_DEFAULT ", if it exists and no folder is named]"},
	{FIELD("dir", TEXT, dir), "DIR", "sets both folders [$SONDE_DIR]"},
	{FIELD("run-dir", TEXT, run_dir), "DIR",
	 "for sonde.sock and clock.shm [" RUN_DIR_DEFAULT "]"},
	{FIELD("state-dir", TEXT, state_dir), "DIR", "for the journal [" STATE_DIR_DEFAULT "]"},
	{FIELD("socket-mode", NAMES, socket_mode), "OCTAL", "who may query sonde.sock", "666"},
	{FIELD("socket-group", TEXT, socket_group), "GROUP", "the group that owns sonde.sock"},
	{TABLE_OF(journal_options, struct config, journal)},
	{FIELD("incidents-size", BYTES, incidents_size_bytes), "BYTES",
	 "most space for the fleet's incidents, on the hosts that keep them", "256M",
	 .least = 64 << 10, .most = 1 << 30},
	{TABLE_OF(scheduler_options, struct config, scheduler)},
	{FIELD("feature-file", TEXT, feature_file), "FILE",
	 "write node labels for Node Feature Discovery here"},
	{TABLE_OF(recorder_options, struct config, record)},
	{FIELD("metrics-file", TEXT, metrics_file), "FILE", "write metrics for node_exporter here"},
	{FIELD("metrics-set", CHOICE, metrics_set), NULL,
	 "full adds series for each edge, peer and counter", "brief",
	 .choices = (const char *const[]){"brief", "full", NULL}},
	{FIELD("metrics-interval", DURATION, metrics_interval_ns), "D",
	 "how often that and DPDK's telemetry are renewed", "5s", 100 * NS_PER_MS, 3600 * NS_PER_S},
	{FIELD("chrony-socket", TEXT, chrony_socket), "PATH",
	 "feed the reference's wall clock to this SOCK refclock"},
	{FIELD("duration", DURATION, duration_ns), "D", "stop after this long; 0: on a signal", "0",
	 0, NS_PER_S * 3600 * 24 * 3650},
	{FIELD("simulate-clock", NAMES, simulated_clock), "OFFSET,PPM",
	 "falsify this node's clocks, as 1.5s,-20"},
	{0},
};

static void
reset(struct config *config)
{
	*config = (struct config){.given = config->given,
				  .plan.shape = PLAN_SHAPE_UNSET,
				  .port = PORT_OPTIONS_UNSET,
				  .poll = POLL_BY_TRANSPORT,
				  .gap_ns = -1};
}

static int
read_file(const char *path, json_t **file, struct error *err)
{
	g_autofree char *text = g_malloc(FILE_BYTES_MAX + 1);
	json_error_t failure;
	struct input *input;
	ssize_t bytes;

	if (input_open(path, &input, err) < 0)
		return error_set(err, EINVAL, "--config: %s", err->text);
	bytes = input_read(input, text, FILE_BYTES_MAX + 1, err);
	input_close(input);
	if (bytes < 0)
		return (int)bytes;
	if (bytes > FILE_BYTES_MAX)
		return error_set(err, EINVAL, "%s is larger than %d MiB: is it the right file?",
				 path, FILE_BYTES_MAX >> 20);
	*file = json_loadb(text, bytes, JSON_REJECT_DUPLICATES, &failure);
	if (*file == NULL)
		return error_set(
			err, EINVAL,
			"%s, line %d: %s; write JSON in UTF-8, with straight double quotes and "
			"without comments or trailing commas",
			path, failure.line, failure.text);
	if (!json_is_object(*file))
		return error_set(err, EINVAL,
				 "%s must hold one object, as in {\"cadence\": \"1ms\"}", path);
	return 0;
}

/* Checks one layer of settings by itself, so that an error can name where it stands. */
static int
check_layer(json_t *layer, const char *place, struct error *err)
{
	json_auto_t *any_port = json_string("auto");
	struct config scratch = {0};
	struct port_spec spec;
	int rc;

	reset(&scratch);
	rc = options_apply(config_options, layer, place, &scratch, err);
	if (rc < 0)
		return rc;
	if (place != NULL && scratch.file != NULL)
		return error_set(err, EINVAL, "%s: a file cannot name another in \"config\"",
				 place);
	/* The options for all ports are checked even where no port stands beside them. */
	for (size_t i = 0; rc == 0 && i < MAX(json_array_size(scratch.ports), 1); i++)
		rc = port_spec_parse(json_array_get(scratch.ports, i) ?: any_port, &scratch.port,
				     &spec, err);
	return rc < 0 && place != NULL ? error_set(err, -rc, "%s: %s", place, err->text) : rc;
}

/* `dir` in a stronger layer also wins over the single folders of a weaker one. */
static void
merge_layer(json_t *merged, json_t *layer)
{
	if (json_object_get(layer, "dir") != NULL) {
		json_object_del(merged, "run_dir");
		json_object_del(merged, "state_dir");
	}
	json_object_update(merged, layer);
}

static void
settle_name(struct config *config, const json_t *flags)
{
	const char *name = getenv("SLURMD_NODENAME");

	if (json_object_get(flags, "name") != NULL)
		json_object_set(config->given, "name", json_object_get(flags, "name"));
	if (json_is_string(json_object_get(config->given, "name")))
		return;
	if (name == NULL)
		gethostname(config->host_name, sizeof(config->host_name) - 1);
	json_object_set_new(config->given, "name",
			    name != NULL ? json_string_nocheck(name)
					 : json_stringn_nocheck(config->host_name,
								strcspn(config->host_name, ".")));
}

/* Whom an override may mean. */
struct override_target {
	const char *name, *host_name;
	struct members listed; /* by --nodes */
};

static int
means_this_node(const char *entry, void *context, UNUSED struct error *err)
{
	const struct override_target *self = context;

	if (strcmp(entry, self->name) == 0)
		return true;
	/* Neither another member of exactly that name, nor a namesake in another domain. */
	return node_names_match(entry, self->name) &&
	       members_find_id(&self->listed, member_id_of(entry)) == MEMBER_NONE &&
	       (self->host_name == NULL || node_names_match(entry, self->host_name));
}

/* Every override is checked on every host, so that a slip shows wherever the file is tried. */
static int
merge_overrides(json_t *merged, json_t *overrides, const char *path, struct override_target *self,
		struct error *err)
{
	const char *hosts;
	json_t *layer;

	json_object_foreach(overrides, hosts, layer) {
		int applies = hostlist_expand(hosts, means_this_node, self, err);
		char place[256];

		snprintf(place, sizeof(place), "%.150s, overrides for %.60s", path, hosts);
		if (applies < 0)
			return error_set(err, EINVAL, "%s: %s", place, err->text);
		if (!json_is_object(layer) || json_object_get(layer, "name") != NULL)
			return error_set(err, EINVAL,
					 "%s: give an object of settings, without \"name\"", place);
		if (check_layer(layer, place, err) < 0)
			return -EINVAL;
		if (applies)
			merge_layer(merged, layer);
	}
	return 0;
}

static int
merge_file(struct config *config, const char *path, const json_t *flags, struct error *err)
{
	json_auto_t *file = NULL, *overrides = NULL;
	struct override_target self = {0};
	const char *nodes;
	int rc = read_file(path, &file, err);

	overrides = json_incref(json_object_get(file, "overrides"));
	json_object_del(file, "overrides");
	if (rc < 0 || (rc = check_layer(file, path, err)) < 0)
		return rc;
	merge_layer(config->given, file);
	settle_name(config, flags);
	if (overrides == NULL)
		return 0;
	if (!json_is_object(overrides))
		return error_set(err, EINVAL,
				 "%s: \"overrides\" must be an object keyed by hostlist", path);

	self.name = json_string_value(json_object_get(config->given, "name"));
	self.host_name = config_host_name(config);
	nodes = json_string_value(json_object_get(flags, "nodes")
					  ?: json_object_get(file, "nodes"));
	/* A wrong list is refused later, if no override replaces it. */
	if (nodes != NULL)
		members_parse(nodes, CONTROL_PORT_DEFAULT, &self.listed, err);
	rc = merge_overrides(config->given, overrides, path, &self, err);
	members_free(&self.listed);
	return rc;
}

static int
parse_simulated_clock(const char *text, struct local_clock *clock, struct error *err)
{
	char offset[64], rest;
	double ppm = 0;

	if (sscanf(text, "%63[^,],%lf %c", offset, &ppm, &rest) != 2 ||
	    !(fabs(ppm) <= SIMULATED_PPM_MAX))
		return error_set(
			err, EINVAL,
			"--simulate-clock: write OFFSET,PPM with at most %d ppm, as in 1.5s,-20",
			SIMULATED_PPM_MAX);
	clock->rate_error = ppm / 1e6;
	if (duration_parse(offset, &clock->offset_ns, err) < 0)
		return error_set(err, EINVAL, "--simulate-clock: %s", err->text);
	return 0;
}

static int
parse_cpus(struct config *config, struct error *err)
{
	for (const char *at = config->cores; *at != '\0'; at += strspn(at, ", ")) {
		char *end;
		long first = strtol(at, &end, 10), last = first;
		bool numbered = end != at;

		if (*end == '-' && g_ascii_isdigit(end[1]))
			last = strtol(end + 1, &end, 10);
		if (!numbered || first < 0 || last < first || last >= CPU_SETSIZE)
			return error_set(err, EINVAL,
					 "--cores: \"%.60s\" is not a list of CPUs like 2,4-5",
					 config->cores);
		for (long cpu = first; cpu <= last && config->cpu_count < PORTS_MAX; cpu++)
			config->cpus[config->cpu_count++] = cpu;
		at = end;
	}
	return 0;
}

/* The address is written as a node's is, or as ZeroMQ's own programs write it. */
static int
parse_zmq_address(struct config *config, struct error *err)
{
	const char *address = config->scheduler.zmq_address;
	const char *rest =
		g_str_has_prefix(address, "tcp://") ? address + strlen("tcp://") : address;
	bool is_anywhere = rest[0] == '*';
	g_autofree char *entry =
		g_strconcat("zmq=", is_anywhere ? "0.0.0.0" : "", rest + is_anywhere, NULL);
	struct members parsed = {0};

	if (members_parse(entry, 0, &parsed, err) == 0 && parsed.count == 1)
		endpoint_set(&config->zmq, parsed.list[0].address.host,
			     parsed.list[0].address.port);
	members_free(&parsed);
	if (config->zmq.port == 0)
		return error_set(err, EINVAL,
				 "--zmq \"%.80s\": write ADDRESS:PORT, as in 127.0.0.1:5555",
				 address);
	if (config->scheduler.zmq_key_file == NULL && !endpoint_on_loopback(&config->zmq))
		return error_set(
			err, EINVAL,
			"--zmq: %s is beyond loopback, so clients must have a key: make one with "
			"sonde keygen and give it as --zmq-key-file",
			config->zmq.host);
	return 0;
}

static int
check_paths(const struct config *config, struct error *err)
{
	if (config->metrics_file != NULL && !g_str_has_suffix(config->metrics_file, ".prom"))
		return error_set(err, EINVAL,
				 "--metrics-file: node_exporter reads only names that end with "
				 ".prom, such as sonde.prom in its textfile folder");
	if (config->chrony_socket != NULL && strlen(config->chrony_socket) > SOCKET_PATH_BYTES_MAX)
		return error_set(err, EINVAL, "--chrony-socket: give a path of 1 to %zu bytes",
				 SOCKET_PATH_BYTES_MAX);
	return 0;
}

static int
find_user_and_group(struct config *config, struct error *err)
{
	const struct group *group = config->socket_group ? getgrnam(config->socket_group) : NULL;
	const struct passwd *entry;

	if (config->socket_group != NULL && group == NULL)
		return error_set(err, EINVAL, "--socket-group: there is no group %s",
				 config->socket_group);
	config->socket_gid = group != NULL ? group->gr_gid : (gid_t)-1;

	if (config->user == NULL && geteuid() == 0 &&
	    strcmp(config->run_dir, RUN_DIR_DEFAULT) == 0 &&
	    strcmp(config->state_dir, STATE_DIR_DEFAULT) == 0 && getpwnam(USER_DEFAULT) != NULL)
		config->user = USER_DEFAULT;
	entry = config->user != NULL ? getpwnam(config->user) : NULL;
	if (config->user != NULL && entry == NULL)
		return error_set(err, EINVAL, "--user: there is no user %s", config->user);
	config->uid = entry != NULL ? entry->pw_uid : geteuid();
	config->gid = entry != NULL ? entry->pw_gid : getegid();
	return 0;
}

static int
complete(struct config *config, struct error *err)
{
	const char *mode = config->socket_mode;

	if (source_parse(config->discover, &config->source, err) < 0)
		return -EINVAL;
	if (config->plan.nodes == NULL && config->discover == NULL)
		config->plan.nodes = getenv("SLURM_STEP_NODELIST") ?: getenv("SLURM_JOB_NODELIST");
	if (config->plan.nodes == NULL && config->discover == NULL)
		return error_set(
			err, EINVAL,
			"no nodes are listed: give --nodes, as in a=10.0.0.1,b=10.0.0.2, or "
			"--discover, or a --config file, or run inside a Slurm job");
	if (config->discover != NULL && !is_node_name(config->name))
		return error_set(err, EINVAL,
				 "--name: \"%.80s\" is no node name: use up to %d letters, digits, "
				 "dots, dashes and underscores",
				 config->name, NODE_NAME_SIZE - 1);
	if (json_array_size(config->ports) == 0)
		return error_set(err, EINVAL,
				 "\"port\" is an empty list: name one, or leave it out");
	if (config->cadence_ns > 0 && config->cadence_ns < 100)
		return error_set(err, EINVAL,
				 "--cadence: give at least 100ns, or 0 to only reflect");
	if (mode[strspn(mode, "01234567")] != '\0' || strtoul(mode, NULL, 8) > 0777)
		return error_set(err, EINVAL, "--socket-mode: give three octal digits, as in 660");
	if (config->gap_ns < 0)
		config->gap_ns = config->cadence_ns > 0
					 ? MIN(GAP_DEFAULT_NS, config->cadence_ns / 4)
					 : GAP_DEFAULT_NS;
	config->run_dir = config->run_dir ?: folder_choose(config->dir, RUN_DIR_DEFAULT);
	config->state_dir = config->state_dir ?: folder_choose(config->dir, STATE_DIR_DEFAULT);
	if ((config->cores != NULL && parse_cpus(config, err) < 0) ||
	    (config->scheduler.zmq_address != NULL && parse_zmq_address(config, err) < 0) ||
	    check_paths(config, err) < 0)
		return -EINVAL;
	if (config->simulated_clock == NULL)
		return 0;
	return parse_simulated_clock(config->simulated_clock, &config->clock, err);
}

int
config_read(json_t *flags, struct config *config, struct error *err)
{
	const char *path = json_string_value(json_object_get(flags, "config"));
	int rc = check_layer(flags, NULL, err);

	config->given = json_object();
	reset(config);
	if (rc == 0 && path != NULL)
		rc = merge_file(config, path, flags, err);
	if (rc == 0) {
		merge_layer(config->given, flags);
		settle_name(config, flags);
		if (json_is_null(json_object_get(config->given, "port") ?: json_null()))
			json_object_set_new(config->given, "port", json_string("auto"));
		rc = options_apply(config_options, config->given, NULL, config, err);
	}
	if (rc == 0)
		rc = complete(config, err);
	if (rc < 0)
		config_free(config);
	return rc;
}

int
config_load(json_t *flags, struct config *config, struct error *err)
{
	int rc = config_read(flags, config, err);

	if (rc == 0 && (rc = find_user_and_group(config, err)) < 0)
		config_free(config);
	return rc;
}

void
config_free(struct config *config)
{
	json_decref(config->given);
	config->given = NULL;
	g_clear_pointer(&config->zmq.host, g_free);
}

json_t *
config_to_json(const struct config *config)
{
	json_t *settings = options_to_json(config_options, config);

	json_object_del(settings, "config");
	if (config->key_files != NULL)
		json_object_set_new(settings, "key_file", key_files_to_json(config->key_files));
	/* It stands for "unknown", which a file says by leaving it out. */
	if (config->port.tx_allowance_ns < 0)
		json_object_del(settings, "tx_allowance");
	return settings;
}
