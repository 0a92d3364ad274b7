/* SPDX-License-Identifier: BSD-3-Clause */
#include <unistd.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "check/check.h"
#include "check/surveyor.h"
#include "host/port_choice.h"
#include "render/health_view.h"
#include "sonde/ask.h"
#include "sonde/command.h"
#include "sonde/verdict.h"

struct check_settings {
	struct ask_settings ask;
	bool local, fleet;
	const char *nodes, *sysroot;
	json_t *ports;
	int64_t watch_ns;
};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct check_settings, field)

static const struct field options[] = {
	{FIELD("local", FLAG, local), NULL, "check this host, with no daemon (the default)"},
	{FIELD("fleet", FLAG, fleet), NULL, "check every node, through the daemons"},
	{FIELD("nodes", NAMES, nodes), "LIST", "check these nodes, through the daemons"},
	{FIELD("port", LIST, ports), "SPEC", "with --local: the ports that must work"},
	{FIELD("watch", DURATION, watch_ns), "D", "how long to watch the error counters",
	 .preset = "1s", .most = SURVEY_WATCH_MAX_MS * NS_PER_MS},
	{FIELD("sysroot", TEXT, sysroot), "DIR",
	 "with --local: read sys/ and proc/ under this folder"},
	{TABLE_OF(ask_options, struct check_settings, ask)},
	{0},
};

static int
check_locally(const struct check_settings *settings, json_t **reply, struct error *err)
{
	struct timespec watch = ns_timespec(settings->watch_ns);
	struct port_list ports = {0};
	char name[NODE_NAME_SIZE + 1] = "";
	struct surveyor *surveyor;
	struct check check = {0};
	struct nic_list nics;
	int rc = nic_list_read(settings->sysroot, &nics, err);

	if (rc == 0)
		rc = port_list_expand(&ports, &nics, settings->ports, &PORT_OPTIONS_UNSET, NULL,
				      err);
	nic_list_free(&nics);
	if (rc == 0)
		rc = surveyor_start(settings->sysroot, ports.specs, ports.count, &surveyor, err);
	if (rc != 0)
		return rc;

	nanosleep(&watch, NULL);
	gethostname(name, sizeof(name) - 1);
	name[strcspn(name, ".")] = '\0';
	*APPEND(check.hosts, check.host_count) =
		(struct checked_host){name, surveyor_report(surveyor)};
	check_judge(&check);
	*reply = check_reply(&check);
	check_free(&check);
	surveyor_destroy(surveyor);
	return 0;
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct check_settings *settings = values;
	bool fleet = settings->fleet || settings->nodes != NULL;
	struct error err;
	json_t *reply = NULL;
	int rc;

	if (fleet && (settings->local || settings->ports != NULL || settings->sysroot != NULL)) {
		log_error("--local, --port and --sysroot do not go with --fleet or --nodes");
		return EXIT_BAD_INPUT;
	}
	if (fleet) {
		json_t *request = OBJECT(
			{"type", json_string("check")}, {"nodes", text_or_null(settings->nodes)},
			{"watch_ms", json_integer(settings->watch_ns / NS_PER_MS)});

		reply = ask_once(settings->ask.dir, request, FLEET_TIMEOUT_NS + settings->watch_ns,
				 &err);
		rc = reply != NULL ? 0 : -EIO;
	} else {
		rc = check_locally(settings, &reply, &err);
	}
	if (rc < 0)
		return log_failure(rc, &err);
	return verdict_give(reply, flag_of(reply, "healthy"), settings->ask.json, check_print);
}

const struct command cmd_check = {
	.name = "check",
	.summary = "Check the NICs of this host or of the fleet",
	.options = options,
	.values_bytes = sizeof(struct check_settings),
	.run = run,
};
