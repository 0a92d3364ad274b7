/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "record/record.h"
#include "render/table.h"
#include "sonde/command.h"
#include "sonde/demo_fleet.h"

#define START_PATIENCE_NS (20 * NS_PER_S)
#define READ_INTERVAL_NS (100 * NS_PER_MS)

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct demo_settings, field)

static const char *const transports[] = {"dpdk", "udp", NULL};

static const struct field options[] = {
	{FIELD("nodes", INTEGER, nodes), "N", "how many daemons", "2", 2, DEMO_NODES_MAX},
	{FIELD("transport", CHOICE, transport), NULL, "memif, or sockets on loopback",
	 BUILT_WITH_DPDK ? "dpdk" : "udp", .choices = transports},
	{FIELD("cadence", DURATION, cadence_ns), "D", "between triplets [800us; for N > 2, N ms]",
	 .least = 100, .most = NS_PER_S},
	{FIELD("window", DURATION, window_ns), "D", "span of one record", "1s"},
	{FIELD("duration", DURATION, duration_ns), "D", "how long to run after the first estimate",
	 "10s", NS_PER_S, 86400 * NS_PER_S},
	{FIELD("dir", TEXT, dir), "DIR", "keep the nodes' folders as DIR/n0, DIR/n1, ..."},
	{FIELD("json", FLAG, json), NULL, "print JSON at the end, not a table"},
	{0},
};

/* Only the demonstration knows the truth: no daemon is told another's falsification. */
struct scorecard {
	const struct demo_settings *settings;
	struct demo_fleet fleet;
	json_t *windows;
	unsigned int estimates, misses;
	double square_error_sum;
	uint64_t sent, completed, lost;
};

static const struct local_clock *
clock_of(const struct scorecard *card, const char *name)
{
	unsigned int index = 0;

	while (index + 1 < card->fleet.count && strcmp(card->fleet.nodes[index].name, name) != 0)
		index++;
	return &card->fleet.nodes[index].clock;
}

/* `sign` is -1 for an offset that is the near clock minus the far one. */
static void
score(struct scorecard *card, json_t *record, const struct offset *offset, const char *near_name,
      const char *far_name, int sign)
{
	const struct local_clock *near = clock_of(card, near_name), *far = clock_of(card, far_name);
	int64_t far_ns = local_clock_from_raw(far, local_clock_to_raw(near, offset->t_ns));
	int64_t truth_ns = sign * (far_ns - offset->t_ns), error_ns = offset->ns - truth_ns;
	double truth_ppb = sign * ((1 + far->rate_error) / (1 + near->rate_error) - 1) * 1e9;
	bool inside = truth_ns >= offset->lo_ns && truth_ns <= offset->hi_ns;

	card->estimates++;
	card->misses += !inside;
	card->square_error_sum += (double)error_ns * (double)error_ns;
	json_object_update_new(record,
			       json_pack("{sI sf sI sb}", "true_offset_ns", (json_int_t)truth_ns,
					 "true_drift_ppb", truth_ppb, "error_ns",
					 (json_int_t)error_ns, "inside", inside));
	if (!card->settings->json)
		printf(" %15lld %15lld %+7lld %c%8s %10.1f %10.1f", (long long)offset->ns,
		       (long long)truth_ns, (long long)error_ns, inside ? ' ' : '!',
		       cell_bound((double)offset_error_bound_ns(offset)).text, offset->drift_ppb,
		       truth_ppb);
}

static void
take_edge(struct scorecard *card, json_t *record, const struct edge_record *edge)
{
	uint64_t lost = edge->lost[FORWARD] + edge->lost[BACKWARD];
	bool prints = !card->settings->json;

	card->sent += edge->sent;
	card->completed += edge->completed;
	card->lost += lost;
	if (card->fleet.count > 2)
		return;
	json_array_append(card->windows, record);
	if (prints)
		printf("%s>%-4s", edge->src, edge->dst);
	if (edge->has_offset)
		score(card, record, &edge->offset, edge->src, edge->dst, 1);
	else if (prints)
		printf(" %-71s", edge->status);
	if (prints)
		printf(" %9s %6.2f%%\n",
		       edge->rtt.known ? cell_duration(edge->rtt.p50_ns).text : "-",
		       100.0 * (double)lost / (6.0 * (double)MAX(edge->sent, 1)));
}

static void
take_clock(struct scorecard *card, json_t *record, const struct clock_record *clock)
{
	bool prints = !card->settings->json;

	if (card->fleet.count == 2 || !clock->has_offset ||
	    strcmp(clock->node, clock->reference) == 0)
		return;
	json_array_append(card->windows, record);
	if (prints)
		printf("%-7s", clock->node);
	score(card, record, &clock->offset, clock->node, clock->reference, -1);
	if (prints)
		putchar('\n');
}

static void
read_journals(struct scorecard *card)
{
	json_t *records = json_array(), *record;
	struct clock_record clock;
	struct edge_record edge;
	struct error err;
	size_t i;

	for (i = 0; i < card->fleet.count; i++)
		demo_node_read(&card->fleet.nodes[i], records);
	json_array_foreach(records, i, record) {
		if (record_is(record, "edge") && edge_record_from_json(record, &edge, &err) == 0)
			take_edge(card, record, &edge);
		else if (record_is(record, "clock") &&
			 clock_record_from_json(record, &clock, &err) == 0)
			take_clock(card, record, &clock);
	}
	json_decref(records);
	fflush(stdout);
}

static void
watch(struct scorecard *card, const sigset_t *interruptions)
{
	const struct demo_settings *settings = card->settings;
	const struct timespec interval = ns_timespec(READ_INTERVAL_NS);
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int64_t latest_start_ns = start_ns + START_PATIENCE_NS + settings->window_ns;

	log_info("%u daemons with falsified clocks probe each other over %s, every %s, for %s",
		 card->fleet.count,
		 settings->transport == DEMO_DPDK ? "DPDK memif" : "UDP on loopback",
		 duration_text(settings->cadence_ns).text,
		 duration_text(settings->duration_ns).text);
	if (settings->transport == DEMO_DPDK && !demo_can_spin(settings))
		log_warning(
			"with fewer CPUs than nodes the poll cores sleep, and memif's stamps are "
			"then microseconds late; --transport udp does better");
	if (!settings->json) {
		bool pair = card->fleet.count == 2;

		printf("%-7s %15s %15s %7s %9s %10s %10s", pair ? "EDGE" : "NODE", "OFFSET ns",
		       "TRUTH ns", "ERROR", "INTERVAL", "DRIFT ppb", "TRUTH ppb");
		printf(pair ? " %9s %7s\n" : "\n", "RTT p50", "LOSS");
	}
	while (clock_ns(CLOCK_MONOTONIC) < start_ns + settings->duration_ns &&
	       demo_fleet_running(&card->fleet) &&
	       sigtimedwait(interruptions, NULL, &interval) < 0) {
		read_journals(card);
		/* On a busy host, the daemons' start could take all of the duration. */
		if (card->estimates == 0)
			start_ns = MIN(clock_ns(CLOCK_MONOTONIC), latest_start_ns);
	}
}

static enum exit_status
conclude(struct scorecard *card)
{
	read_journals(card);
	if (card->estimates == 0) {
		log_error("no window gave an estimate: give a longer --window or --duration, or a "
			  "shorter --cadence");
		return EXIT_FAILED;
	}

	double rms_ns = sqrt(card->square_error_sum / card->estimates);
	json_auto_t *reply =
		json_pack("{sO sf si si sI sI sI}", "windows", card->windows, "rms_error_ns",
			  rms_ns, "estimates", card->estimates, "outside_interval", card->misses,
			  "sent", (json_int_t)card->sent, "completed", (json_int_t)card->completed,
			  "lost", (json_int_t)card->lost);

	if (card->settings->json)
		reply_print_json(stdout, reply);
	else
		printf("\nRMS error %.1f ns. The truth lay inside %u of %u intervals. %llu of %llu "
		       "exchanges completed; %llu packets lost.\n",
		       rms_ns, card->estimates - card->misses, card->estimates,
		       (unsigned long long)card->completed, (unsigned long long)card->sent,
		       (unsigned long long)card->lost);
	return card->misses == 0 ? EXIT_FINE : EXIT_FAILED;
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	struct demo_settings *settings = values;
	struct scorecard card = {.settings = settings, .windows = json_array()};
	enum exit_status status = EXIT_FAILED;
	sigset_t interruptions;
	struct error err;
	int rc;

	if (settings->cadence_ns == 0)
		settings->cadence_ns =
			settings->nodes > 2 ? settings->nodes * NS_PER_MS : 800 * NS_PER_US;
	sigemptyset(&interruptions);
	sigaddset(&interruptions, SIGINT);
	sigaddset(&interruptions, SIGTERM);
	sigaddset(&interruptions, SIGPIPE);
	sigprocmask(SIG_BLOCK, &interruptions, NULL);
	rc = demo_fleet_start(settings, &card.fleet, &err);
	if (rc == 0)
		watch(&card, &interruptions);
	if (demo_fleet_stop(&card.fleet))
		status = rc == 0 ? conclude(&card) : log_failure(rc, &err);
	demo_fleet_free(&card.fleet);
	json_decref(card.windows);
	return status;
}

const struct command cmd_demo = {
	.name = "demo",
	.summary = "Run daemons here with falsified clocks, and show estimate beside truth",
	.options = options,
	.values_bytes = sizeof(struct demo_settings),
	.run = run,
};
