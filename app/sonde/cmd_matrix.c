/* SPDX-License-Identifier: BSD-3-Clause */
#include <signal.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "matrix/matrix_settings.h"
#include "matrix/saved_matrix.h"
#include "probe/wire.h"
#include "render/matrix_view.h"
#include "sonde/ask.h"
#include "sonde/command.h"
#include "sonde/verdict.h"

#define POLL_PERIOD_MIN_NS (10 * NS_PER_MS)
#define POLL_PERIOD_NS (100 * NS_PER_MS)
/* A reply lists every host. This keeps the cost of following to about 1% of the daemon's time. */
#define POLL_NS_PER_HOST (200 * NS_PER_US)

struct matrix_options {
	struct ask_settings ask;
	const char *nodes, *servers;
	int pattern;
	int64_t peers, exchanges, cadence_ns, timeout_ns, parallel;
	struct health_limits limits;
	int64_t probe_bytes, duration_ns;
	double min_link_ratio, min_peer_ratio;
	bool bandwidth, include_leased, csv, all, detach, attach, status, cancel;
};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct matrix_options, field)

static const struct field options[] = {
	{FIELD("pattern", CHOICE, pattern), NULL, "which pairs; with --servers, incast",
	 .choices = matrix_pattern_names},
	{FIELD("nodes", NAMES, nodes), "LIST", "only these nodes"},
	{FIELD("servers", NAMES, servers), "LIST", "for incast: the nodes that the others probe"},
	{FIELD("peers", INTEGER, peers), "N",
	 "sample N peers for each port; a large fleet is sampled anyway", .least = MATRIX_PEERS_MIN,
	 .most = MATRIX_PAIRS_MAX},
	{FIELD("exchanges", INTEGER, exchanges), "N", "for each pair", .preset = "100",
	 .least = EXCHANGES_TO_JUDGE, .most = MATRIX_EXCHANGES_MAX},
	{FIELD("cadence", DURATION, cadence_ns), "D", "time between a pair's exchanges",
	 .preset = "100us", .least = MATRIX_CADENCE_MIN_NS, .most = NS_PER_S},
	{FIELD("probe-size", INTEGER, probe_bytes), "N",
	 "bytes of payload, if not the daemons' own", .least = PROBE_BYTES_MIN,
	 .most = PROBE_BYTES_MAX},
	{FIELD("parallel", INTEGER, parallel), "N", "the most pairs at once, if not a whole round",
	 .least = 1, .most = MATRIX_PAIRS_MAX},
	{FIELD("threshold", DURATION, limits.threshold_ns), "D",
	 "median round trip above which a pair is slow", .preset = "50us", .least = 1,
	 .most = NS_PER_S},
	{FIELD("max-loss", REAL, limits.max_loss), "RATIO",
	 "share of packets above which a pair is lossy", .preset = "0.002", .most = 1},
	{FIELD("bandwidth", FLAG, bandwidth), NULL,
	 "then fill the links, and measure throughput too; for root"},
	{FIELD("duration", DURATION, duration_ns), "D", "of each pair's load", .preset = "1s",
	 .least = BANDWIDTH_DURATION_MIN_NS, .most = BANDWIDTH_DURATION_MAX_NS},
	{FIELD("min-link-ratio", REAL, min_link_ratio), "RATIO",
	 "share of its link's rate that a pair must carry", .preset = "0.5", .most = 1},
	{FIELD("min-peer-ratio", REAL, min_peer_ratio), "RATIO",
	 "share of the median port's rate that a pair must carry", .preset = "0.7", .most = 1},
	{FIELD("include-leased", FLAG, include_leased), NULL,
	 "also load NICs that jobs have leased"},
	{FIELD("timeout", DURATION, timeout_ns), "D", "give the partial result after this long",
	 .preset = "5m", .least = NS_PER_MS, .most = 86400 * NS_PER_S},
	{FIELD("detach", FLAG, detach), NULL, "start it and leave"},
	{FIELD("status", FLAG, status), NULL, "show the last one as it stands"},
	{FIELD("attach", FLAG, attach), NULL, "follow the last one to its end"},
	{FIELD("cancel", FLAG, cancel), NULL, "end the last one, and show what it found"},
	{FIELD("all", FLAG, all), NULL, "list every pair, not only the worst"},
	{FIELD("csv", FLAG, csv), NULL, "print CSV, not a table"},
	{TABLE_OF(ask_options, struct matrix_options, ask)},
	{0},
};

static bool
is_given(const char *key)
{
	return json_object_get(command_given(), key) != NULL;
}

static json_t *
start_request(const struct matrix_options *settings)
{
	const char *pattern = is_given("pattern") ? matrix_pattern_names[settings->pattern] : NULL;

	return OBJECT(
		{"type", json_string("matrix_start")}, {"nodes", text_or_null(settings->nodes)},
		{"servers", text_or_null(settings->servers)}, {"pattern", text_or_null(pattern)},
		{"peers", integer_if(settings->peers > 0, settings->peers)},
		{"exchanges", json_integer(settings->exchanges)},
		{"cadence_ns", integer_if(is_given("cadence"), settings->cadence_ns)},
		{"probe_bytes", integer_if(settings->probe_bytes > 0, settings->probe_bytes)},
		{"bandwidth", json_boolean(settings->bandwidth)},
		{"duration_ms", json_integer(settings->duration_ns / NS_PER_MS)},
		{"min_link_ratio", json_real(settings->min_link_ratio)},
		{"min_peer_ratio", json_real(settings->min_peer_ratio)},
		{"include_leased", json_boolean(settings->include_leased)},
		{"parallel", json_integer(settings->parallel)},
		{"threshold_ns", json_integer(settings->limits.threshold_ns)},
		{"max_loss", json_real(settings->limits.max_loss)},
		{"timeout_ms", json_integer(settings->timeout_ns / NS_PER_MS)},
		{"detach", json_boolean(settings->detach)});
}

/* A connection that fails gives an error reply like any other. */
static json_t *
ask(struct asker *asker, json_t *request)
{
	struct error err;

	return asker_ask(asker, request, FLEET_TIMEOUT_NS, &err)
		       ?: reply_error("unreachable", "%s", err.text);
}

static json_t *
ask_about(struct asker *asker, const char *type, const json_t *status, json_t *cursor)
{
	return ask(asker, OBJECT({"type", json_string(type)}, {"run", field_of(status, "run")},
				 {"cursor", cursor}));
}

/* It looks again when the run should end, if that is before its usual time. */
static struct timespec
poll_period(const json_t *status)
{
	double done = MAX(number_of(status, "pairs_done"), 1);
	double left_ns = number_of(status, "elapsed_ns") * (number_of(status, "pairs") / done - 1);
	double least_ns = json_array_size(json_object_get(status, "hosts")) * POLL_NS_PER_HOST;

	/* Past the plan, there is no telling how long its repeats will take. */
	if (left_ns == 0)
		left_ns = POLL_PERIOD_NS;
	return ns_timespec(MAX(CLAMPED(left_ns / 2, POLL_PERIOD_MIN_NS, POLL_PERIOD_NS), least_ns));
}

/* Ctrl-C ends a matrix that this command began, and only leaves one that it attached to. */
static json_t *
follow(struct asker *asker, json_t *status, bool own)
{
	struct matrix_progress progress = {.out = stderr};
	bool interrupted = false;
	sigset_t interrupts, before;

	sigemptyset(&interrupts);
	sigaddset(&interrupts, SIGINT);
	sigaddset(&interrupts, SIGTERM);
	sigprocmask(SIG_BLOCK, &interrupts, &before);
	while (!reply_is_error(status)) {
		const struct timespec period = poll_period(status);
		json_t *last = status;

		matrix_progress_show(&progress, status);
		if (interrupted || !text_is(status, "state", "running"))
			break;
		interrupted = sigtimedwait(&interrupts, NULL, &period) > 0;
		status = ask_about(asker, interrupted && own ? "matrix_cancel" : "matrix_status",
				   last, NULL);
		json_decref(last);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	json_decref(progress.shown);
	return status;
}

static void
add_map(struct asker *asker, json_t *result)
{
	json_t *request = matrix_map_request(result);
	json_auto_t *reply = request != NULL ? ask(asker, request) : NULL;

	if (reply != NULL)
		matrix_add_map(result, reply);
}

static json_t *
fetch_result(struct asker *asker, json_t *status)
{
	json_t *result = ask_about(asker, "matrix_status", status, json_integer(0));

	json_decref(status);
	while (json_is_integer(json_object_get(result, "cursor"))) {
		json_t *page =
			ask_about(asker, "matrix_status", result, field_of(result, "cursor"));

		if (reply_is_error(page)) {
			json_decref(result);
			return page;
		}
		matrix_join_page(result, page);
	}
	json_object_del(result, "cursor");
	if (reply_is_error(result))
		return result;
	add_map(asker, result);
	matrix_add_verdict(result);
	return result;
}

static void
print_worst(FILE *out, const json_t *result)
{
	matrix_print(out, result, false);
}

static void
print_all(FILE *out, const json_t *result)
{
	matrix_print(out, result, true);
}

static void
print_started(FILE *out, const json_t *status)
{
	fprintf(out, "Measuring %.0f pairs. See sonde matrix --status, --attach or --cancel.\n",
		number_of(status, "pairs"));
}

static const char *
find_clash(const struct matrix_options *settings)
{
	static const char *const starting[] = {"pattern",  "nodes",     "servers",    "exchanges",
					       "cadence",  "threshold", "max_loss",   "timeout",
					       "parallel", "peers",     "probe_size", "bandwidth"};
	static const char *const loading[] = {"duration", "min_link_ratio", "min_peer_ratio",
					      "include_leased"};
	int later = settings->attach + settings->status + settings->cancel;

	if (later + settings->detach > 1)
		return "give only one of --detach, --status, --attach and --cancel";
	if (settings->csv && (settings->ask.json || settings->detach))
		return "--csv does not go with --json or --detach";
	for (size_t i = 0; later > 0 && i < ARRAY_SIZE(starting); i++)
		if (is_given(starting[i]))
			return "a matrix keeps the settings with which it was started; give them "
			       "with --detach";
	for (size_t i = 0; !settings->bandwidth && i < ARRAY_SIZE(loading); i++)
		if (is_given(loading[i]))
			return "--duration, --min-link-ratio, --min-peer-ratio and "
			       "--include-leased need --bandwidth";
	return NULL;
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct matrix_options *settings = values;
	bool starts = !settings->attach && !settings->status && !settings->cancel;
	const char *clash = find_clash(settings);
	struct asker asker;
	struct error err;
	json_t *reply;
	int rc;

	if (clash != NULL) {
		log_error("%s", clash);
		return EXIT_BAD_INPUT;
	}
	rc = asker_open(settings->ask.dir, &asker, &err);
	if (rc < 0)
		return log_failure(rc, &err);

	if (starts)
		reply = ask(&asker, start_request(settings));
	else
		reply = ask_about(&asker, settings->cancel ? "matrix_cancel" : "matrix_status",
				  NULL, NULL);
	if ((starts && !settings->detach) || settings->attach)
		reply = follow(&asker, reply, starts);
	if (!settings->detach && !reply_is_error(reply))
		reply = fetch_result(&asker, reply);
	asker_close(&asker);

	if (settings->detach)
		return verdict_give(reply, true, settings->ask.json, print_started);
	return verdict_give(reply, flag_of(reply, "passed"), settings->ask.json,
			    settings->csv   ? matrix_print_csv
			    : settings->all ? print_all
					    : print_worst);
}

const struct command cmd_matrix = {
	.name = "matrix",
	.summary = "Measure latency, loss and bandwidth between pairs of ports",
	.options = options,
	.values_bytes = sizeof(struct matrix_options),
	.run = run,
};
