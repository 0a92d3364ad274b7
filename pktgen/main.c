/* SPDX-License-Identifier: BSD-3-Clause */
#include <rte_common.h>
#include <sched.h>
#include <string.h>

#include "base/exchange.h"
#include "base/log.h"
#include "base/memory.h"
#include "pktgen/pktgen.h"
#include "probe/engine.h"

#define DEFAULT_DURATION_NS (5 * NS_PER_S)

volatile sig_atomic_t interrupted;

const char *const mode_names[] = {"probes", "flood", "cross", "malformed", NULL};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct settings, field)

static const struct field options[] = {
	{FIELD("mode", CHOICE, mode), NULL, "what to send", "probes", .choices = mode_names},
	{FIELD("port", TEXT, port), "dpdk:DEVICE", "the port to send from"},
	{FIELD("target", TEXT, target), "NODE", "the node to send to"},
	{FIELD("target-port", TEXT, target_port), "NAME",
	 "its port, if not the first that is open"},
	{FIELD("nodes", NAMES, nodes), "LIST", "the target's member list"},
	{FIELD("name", TEXT, name), "NODE", "this program's name in that list", "pktgen"},
	{FIELD("key-file", TEXT, key_file), "FILE", "the cluster's secret"},
	{FIELD("to", TEXT, to), "IP[:PORT]", "an address to send to, in place of a node"},
	{FIELD("to-mac", TEXT, to_mac), "MAC", "its MAC address, where there is no ARP"},
	{FIELD("rate", INTEGER, rate_pps), "N", "packets a second; 0: all that the port takes",
	 "10000", .most = 1e9},
	{FIELD("count", INTEGER, count), "N", "stop after this many packets", .least = 1,
	 .most = 1e15},
	{FIELD("duration", DURATION, duration_ns), "D", "stop after this long; 5s without --count",
	 .least = 1, .most = 1e17},
	{FIELD("size", INTEGER, size_bytes), "N", "bytes of UDP payload", RTE_STR(PROBE_BYTES_MIN),
	 .least = 1, .most = PROBE_BYTES_MAX},
	{FIELD("paths", INTEGER, paths), "N", "source ports to rotate through", "1", .least = 1,
	 .most = PATHS_MAX},
	{FIELD("peers", INTEGER, peers), "N", "edges to take turns on, as if from that many nodes",
	 "1", .least = 1, .most = ENGINE_SESSIONS_MAX},
	{FIELD("kinds", NAMES, kinds), "LIST", "the malformed frames to send, if not all"},
	{FIELD("timeout", DURATION, timeout_ns), "D", "how long to wait for the target", "10s",
	 .least = 1, .most = 1e17},
	{FIELD("core", INTEGER, core), "CPU", "the CPU to send from", .most = CPU_SETSIZE - 1},
	{FIELD("eal-args", TEXT, eal_arguments), "WORDS", "more arguments for DPDK"},
	{FIELD("json", FLAG, json), NULL, "report in JSON"},
	{TABLE_OF(port_option_table, struct settings, port_options)},
	{0},
};

static int
check(const struct settings *settings, struct error *err)
{
	if (settings->port == NULL)
		return error_set(err, EINVAL,
				 "give a --port, such as dpdk:net_af_packet0,iface=eth0");
	if ((settings->target == NULL) == (settings->to == NULL))
		return error_set(err, EINVAL, "give either --target NODE or --to ADDRESS");
	if (settings->target != NULL && settings->nodes == NULL)
		return error_set(err, EINVAL,
				 "--target needs --nodes, the list that the target has");
	if (settings->target != NULL && strcmp(settings->target, settings->name) == 0)
		return error_set(err, EINVAL,
				 "--target and --name are the same: name another node");
	if (settings->mode == MODE_PROBES && settings->target == NULL)
		return error_set(err, EINVAL,
				 "--mode probes needs a node: use --target, or --mode cross");
	if (settings->size_bytes < PROBE_BYTES_MIN &&
	    (settings->mode != MODE_CROSS || settings->target != NULL))
		return error_set(err, EINVAL, "a probe has at least %d bytes: raise --size",
				 PROBE_BYTES_MIN);
	if (settings->peers > 1 && settings->mode != MODE_PROBES && settings->mode != MODE_FLOOD)
		return error_set(err, EINVAL, "--peers is for --mode probes or flood");
	if (settings->kinds != NULL && settings->mode != MODE_MALFORMED)
		return error_set(err, EINVAL, "--kinds is for --mode malformed");
	return 0;
}

static void
interrupt(UNUSED int signal_number)
{
	interrupted = true;
}

static enum exit_status
generate(const struct settings *settings, unsigned int defects)
{
	static struct run run;
	int rc;

	signal(SIGINT, interrupt);
	signal(SIGTERM, interrupt);
	rc = run_open(&run, settings);
	if (rc == 0) {
		switch (settings->mode) {
		case MODE_PROBES:
			send_probes(&run);
			break;
		case MODE_FLOOD:
			send_flood(&run);
			break;
		case MODE_CROSS:
			send_cross_traffic(&run);
			break;
		case MODE_MALFORMED:
			send_malformed(&run, defects);
			break;
		}
		report_print(&run);
		rc = run.rc;
	}
	run_close(&run);
	if (rc == 0 && settings->mode == MODE_PROBES && run.tally.completed == 0)
		rc = error_set(&run.err, ETIMEDOUT,
			       "no exchange was completed: check the path to %s", settings->target);
	return rc < 0 ? log_failure(rc, &run.err) : EXIT_FINE;
}

static enum exit_status
run_command_line(int argc, char **argv)
{
	json_auto_t *given = json_object();
	struct settings settings = {.port_options = PORT_OPTIONS_UNSET, .core = -1};
	unsigned int defects = 0;
	struct error err;
	int rc = options_read_flags(options, argc, argv, given, &err);

	if (rc < 0)
		return log_failure(rc, &err);
	if (json_object_get(given, "version") != NULL) {
		puts("sonde-pktgen " SONDE_VERSION);
		return EXIT_FINE;
	}
	if (json_object_get(given, "help") != NULL) {
		puts("Usage: sonde-pktgen --port dpdk:DEVICE (--target NODE | --to IP) "
		     "[OPTION]...\n"
		     "Sends probes, cross traffic or malformed frames at a set rate.\n");
		options_print_help(options, stdout);
		return EXIT_FINE;
	}
	if (rc < argc)
		rc = error_set(&err, EINVAL, "unexpected \"%s\"; see sonde-pktgen --help",
			       argv[rc]);
	else
		rc = options_apply(options, given, NULL, &settings, &err);
	if (rc == 0)
		rc = check(&settings, &err);
	if (rc == 0)
		rc = defects_parse(settings.kinds, settings.target != NULL, &defects, &err);
	if (settings.count == 0 && settings.duration_ns == 0)
		settings.duration_ns = DEFAULT_DURATION_NS;
	return rc < 0 ? log_failure(rc, &err) : generate(&settings, defects);
}

int
main(int argc, char **argv)
{
	enum exit_status status;

	memory_init();
	status = run_command_line(argc, argv);
	if (fflush(stdout) != 0 && status == EXIT_FINE) {
		log_error("cannot write to standard output: %s", strerror(errno));
		return EXIT_FAILED;
	}
	return status;
}
