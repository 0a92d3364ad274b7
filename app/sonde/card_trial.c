/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/card_trial.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "check/doctor.h"
#include "check/surveyor.h"
#include "record/record.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/local_fleet.h"

#define REPORT_VERSION 1
#define ASK_INTERVAL_NS (2 * NS_PER_S)
/* EAL and a link's training may each take over ten seconds. */
#define START_PATIENCE_NS (30 * NS_PER_S)

enum moment {
	BEFORE,
	DURING,
	AFTER,
};

struct trial {
	const struct card_trial_settings *settings;
	struct local_fleet fleet;
	struct surveyor *surveyor;
	struct card_tally tally;
	struct card_end ends[CARD_ENDS];
	json_t *first_telemetry[CARD_ENDS]; /* from the first estimate */
	json_t *telemetry[CARD_ENDS], *records[CARD_ENDS];
	json_t *surveys, *checks;
};

/* Keeps the two ports' NICs, and not the host's serial number. */
static void
survey_nics(struct trial *trial, enum moment moment)
{
	static const char *const names[] = {"before", "during", "after"};
	json_t *kept = json_array();

	json_object_set_new(trial->surveys, names[moment], kept);
	if (trial->surveyor == NULL)
		return;

	struct survey survey = surveyor_report(trial->surveyor);
	json_auto_t *all = fields_to_json(survey_fields, &survey);

	for (size_t i = 0; i < survey.nic_count; i++) {
		if (survey.nics[i].port[0] != '\0')
			json_array_append(kept, json_array_get(json_object_get(all, "nics"), i));
		FOR_EACH(end, trial->ends, CARD_ENDS)
			if (strcmp(end->port, survey.nics[i].port) == 0)
				end->mtu_bytes[moment] = survey.nics[i].mtu_bytes;
	}
	fields_free(survey_fields, &survey);
}

static json_t *
ask(struct trial *trial, int end, json_t *request)
{
	struct error err;

	return ask_once(trial->fleet.nodes[end].dir, request, ASK_TIMEOUT_NS, &err);
}

static json_t *
port_of(const json_t *telemetry)
{
	return json_array_get(json_object_get(telemetry, "ports"), 0);
}

/* The last answer stays, for a daemon that has since crashed. */
static void
take_telemetry(struct trial *trial)
{
	for (int end = 0; end < CARD_ENDS; end++) {
		json_auto_t *reply = ask(trial, end, json_pack("{ss}", "type", "get_telemetry"));
		json_t *telemetry = json_object_get(reply, "telemetry");

		if (telemetry == NULL)
			continue;
		json_object_del(telemetry, "keys");
		json_decref(trial->telemetry[end]);
		trial->telemetry[end] = json_incref(telemetry);
		if (trial->first_telemetry[end] == NULL && trial->tally.estimates > 0)
			trial->first_telemetry[end] = json_incref(telemetry);
	}
}

static void
take_records(struct trial *trial)
{
	struct edge_record window;
	struct error err;

	for (int end = 0; end < CARD_ENDS; end++) {
		size_t i = json_array_size(trial->records[end]);
		json_t *record;

		local_node_read(&trial->fleet.nodes[end], trial->records[end]);
		while ((record = json_array_get(trial->records[end], i++)) != NULL)
			if (record_is(record, "edge") &&
			    edge_record_from_json(record, &window, &err) == 0)
				card_tally_add(&trial->tally, &window);
	}
}

/* By default, Linux discards IPv4 packets that come in from one of its own addresses. */
static bool
kernel_drops_probes(struct trial *trial)
{
	json_auto_t *reply = ask(trial, 0, json_pack("{ss si}", "type", "check", "watch_ms", 0));
	const json_t *ports[CARD_ENDS];

	for (int end = 0; end < CARD_ENDS; end++)
		ports[end] = port_of(json_array_get(json_object_get(reply, "hosts"), end));
	for (int end = 0; end < CARD_ENDS; end++)
		if (flag_of(ports[end], "drops_own_packets") &&
		    flag_of(ports[1 - end], "kernel_has_address"))
			return true;
	return false;
}

static int
watch(struct trial *trial, struct error *err)
{
	int64_t duration_ns = trial->settings->duration_ns, now_ns = clock_ns(CLOCK_MONOTONIC);
	int64_t patience_ns = MIN(3 * duration_ns, START_PATIENCE_NS);
	int64_t end_ns = now_ns + patience_ns, ask_ns = now_ns + ASK_INTERVAL_NS;
	bool started = false;

	while (local_fleet_pause(&trial->fleet) && (now_ns = clock_ns(CLOCK_MONOTONIC)) < end_ns) {
		take_records(trial);
		if (!started && trial->tally.estimates > 0) {
			started = true;
			end_ns = now_ns + duration_ns;
			ask_ns = now_ns;
		}
		if (now_ns < ask_ns)
			continue;
		ask_ns = now_ns + ASK_INTERVAL_NS;
		take_telemetry(trial);
		if (!started && kernel_drops_probes(trial))
			return error_set(
				err, EPERM,
				"the kernel drops IPv4 packets from its own addresses: set "
				"net.ipv4.conf.all.accept_local=1, and rp_filter to 0 or 2");
	}
	if (trial->fleet.interrupted)
		return error_set(err, EINTR, "it was interrupted");
	if (now_ns < end_ns)
		return error_set(err, EIO, "a daemon ended early");
	if (!started)
		return error_set(err, ETIMEDOUT, "no estimate came within %s%s",
				 duration_text(patience_ns).text,
				 trial->tally.has_rtt ? ""
						      : ": are the two ports cabled together?");
	return 0;
}

static int
start(struct trial *trial, struct error *err)
{
	const struct card_trial_settings *settings = trial->settings;
	int rc = local_fleet_create(CARD_ENDS, NULL, &trial->fleet, err);

	for (unsigned int i = 0; i < trial->fleet.count; i++) {
		GPtrArray *words = trial->fleet.nodes[i].words;

		ADD_WORD(words, "--port=%s", settings->ports[i]);
		ADD_WORD(words, "--edge=n0=n1");
		ADD_WORD(words, "--window=1s");
		for (char **option = settings->daemon_options; *option != NULL; option++)
			ADD_WORD(words, "%s", *option);
	}
	rc = rc ?: local_fleet_use_loopback(&trial->fleet, err);
	return rc ?: local_fleet_start(&trial->fleet, err);
}

/* Adds the end's check, and returns its part of the report. */
static json_t *
conclude_end(struct trial *trial, unsigned int end)
{
	const struct local_node *node = &trial->fleet.nodes[end];
	const char *name = trial->ends[end].port;
	json_t *port = port_of(trial->telemetry[end]), *found;
	bool ok = false;

	if (node->failure[0] != '\0')
		found = phrase("the daemon on %s %s", name, node->failure);
	else if (port == NULL)
		found = phrase("the daemon on %s never answered", name);
	else if ((ok = text_is(port, "state", "up")))
		found = phrase("%s is up", name);
	else if (text_is(port, "state", "no_link"))
		found = phrase("%s has no link", name);
	else
		found = phrase("%s",
			       text_of(port, "note")[0] != '\0' ? text_of(port, "note") : name);
	card_add_check(trial->checks, "port", ok, found);
	trial->ends[end].counters_first =
		reply_field(port_of(trial->first_telemetry[end]), "counters");
	trial->ends[end].counters_last = reply_field(port, "counters");
	return OBJECT({"port", text_or_null(trial->settings->ports[end])},
		      {"failure", text_or_null(node->failure)}, {"log", local_node_log(node)},
		      {"telemetry", json_incref(trial->telemetry[end]) ?: json_null()},
		      {"records", json_incref(trial->records[end])});
}

static json_t *
describe_system(void)
{
	g_autofree char *distribution = g_get_os_info(G_OS_INFO_KEY_PRETTY_NAME);
	struct utsname system;

	uname(&system);
	return OBJECT(
		{"sonde", json_string(SONDE_VERSION)}, {"with_dpdk", json_boolean(BUILT_WITH_DPDK)},
		{"distribution", text_or_null(distribution)},
		{"kernel", text_or_null(system.release)}, {"machine", text_or_null(system.machine)},
		{"cpus", json_integer(g_get_num_processors())},
		{"root", json_boolean(geteuid() == 0)});
}

const char *
card_trial_port_name(const struct card_trial_settings *settings, int end)
{
	bool alike = strcmp(settings->specs[0].name, settings->specs[1].name) == 0;

	return alike ? settings->ports[end] : settings->specs[end].name;
}

json_t *
card_trial_run(const struct card_trial_settings *settings)
{
	struct trial trial = {settings, .surveys = json_object(), .checks = json_array()};
	json_t *doctor = doctor_examine(NULL), *nodes = json_array(), *check;
	bool passed = true;
	struct error err;
	size_t i;
	int rc = surveyor_start(NULL, settings->specs, CARD_ENDS, &trial.surveyor, &err);

	for (int end = 0; end < CARD_ENDS; end++) {
		trial.ends[end].port = card_trial_port_name(settings, end);
		trial.records[end] = json_array();
	}
	survey_nics(&trial, BEFORE);
	rc = rc ?: start(&trial, &err);
	if (rc == 0) {
		rc = watch(&trial, &err);
		take_records(&trial);
		take_telemetry(&trial);
		survey_nics(&trial, DURING);
	}
	local_fleet_stop(&trial.fleet);
	survey_nics(&trial, AFTER);

	for (unsigned int end = 0; end < trial.fleet.count; end++)
		json_array_append_new(nodes, conclude_end(&trial, end));
	card_add_check(trial.checks, "run", rc == 0,
		       rc == 0 ? phrase("it lasted %s", duration_text(settings->duration_ns).text)
			       : phrase("%s", err.text));
	card_judge(&trial.tally, trial.ends, settings->least, trial.checks);
	json_array_foreach(trial.checks, i, check)
		passed &= flag_of(check, "ok");

	for (int end = 0; end < CARD_ENDS; end++) {
		json_decref(trial.first_telemetry[end]);
		json_decref(trial.telemetry[end]);
		json_decref(trial.records[end]);
	}
	surveyor_destroy(trial.surveyor);
	local_fleet_free(&trial.fleet);
	return OBJECT({"version", json_integer(REPORT_VERSION)}, {"passed", json_boolean(passed)},
		      {"checks", trial.checks}, {"system", describe_system()},
		      {"nics", trial.surveys}, {"doctor", doctor}, {"nodes", nodes});
}
