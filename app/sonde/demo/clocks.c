/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <sched.h>
#include <unistd.h>

#include "base/local_clock.h"
#include "base/log.h"
#include "record/record.h"
#include "render/table.h"
#include "sonde/demo/demo.h"
#include "sonde/local_fleet.h"

#define START_PATIENCE_NS (20 * NS_PER_S)
#define OFFSET_MAX_US 5000000
#define DRIFT_MAX_PPB 30000

/* Only the demonstration knows the truth: no daemon is told another's falsification. */
struct scorecard {
	const struct demo_settings *settings;
	struct local_fleet fleet;
	struct local_clock clocks[LOCAL_NODES_MAX];
	json_t *windows;
	unsigned int estimates, misses;
	double square_error_sum;
	uint64_t sent, completed, lost;
};

static bool
can_spin(const struct demo_settings *settings)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) < 0 || CPU_COUNT(&cpus) >= settings->nodes;
}

/* memif joins two ports, so more than two nodes form a ring, with a rail for each link. */
static void
add_memif_ports(GPtrArray *words, unsigned int index, unsigned int count)
{
	for (unsigned int end = 0; end < 2; end++) {
		unsigned int link = (index + count - end) % count;

		if (count > 2 || link == 0)
			ADD_WORD(words,
				 "--port=dpdk:net_memif%u,role=%s,socket=sonde-demo-%d-%u,rail=%u",
				 link, end == 0 ? "server" : "client", getpid(), link, link);
	}
	ADD_WORD(words, "--graph=ring");
}

static void
add_options(struct scorecard *card, unsigned int index)
{
	const struct demo_settings *settings = card->settings;
	GPtrArray *words = card->fleet.nodes[index].words;
	struct local_clock *clock = &card->clocks[index];

	clock->offset_ns = g_random_int_range(-OFFSET_MAX_US, OFFSET_MAX_US) * NS_PER_US;
	clock->rate_error = g_random_int_range(-DRIFT_MAX_PPB, DRIFT_MAX_PPB) / 1e3 / 1e6;
	ADD_WORD(words, "--reference=n0");
	ADD_WORD(words, "--cadence=%s", duration_text(settings->cadence_ns).text);
	ADD_WORD(words, "--window=%s", duration_text(settings->window_ns).text);
	ADD_WORD(words, "--simulate-clock=%s,%.3f", duration_text(clock->offset_ns).text,
		 clock->rate_error * 1e6);
	if (settings->transport == DEMO_DPDK)
		add_memif_ports(words, index, settings->nodes);
	else
		ADD_WORD(words, "--port=udp:lo");
	if (!can_spin(settings))
		ADD_WORD(words, "--poll=sleep");
}

static const struct local_clock *
clock_of(const struct scorecard *card, const char *name)
{
	unsigned int index = 0;

	while (index + 1 < card->fleet.count && strcmp(card->fleet.nodes[index].name, name) != 0)
		index++;
	return &card->clocks[index];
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
		local_node_read(&card->fleet.nodes[i], records);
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
watch(struct scorecard *card)
{
	const struct demo_settings *settings = card->settings;
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int64_t latest_start_ns = start_ns + START_PATIENCE_NS + settings->window_ns;

	log_info("%u daemons with falsified clocks probe each other over %s, every %s, for %s",
		 card->fleet.count,
		 settings->transport == DEMO_DPDK ? "DPDK memif" : "UDP on loopback",
		 duration_text(settings->cadence_ns).text,
		 duration_text(settings->duration_ns).text);
	if (settings->transport == DEMO_DPDK && !can_spin(settings))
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
	       local_fleet_pause(&card->fleet)) {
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

enum exit_status
demo_clocks(const struct demo_settings *settings)
{
	struct scorecard card = {.settings = settings, .windows = json_array()};
	enum exit_status status = EXIT_FAILED;
	const struct local_node *failed;
	struct error err;
	int rc = local_fleet_create(settings->nodes, settings->dir, &card.fleet, &err);

	for (unsigned int i = 0; i < card.fleet.count; i++)
		add_options(&card, i);
	rc = rc ?: local_fleet_use_loopback(&card.fleet, &err);
	rc = rc ?: local_fleet_start(&card.fleet, &err);
	if (rc == 0)
		watch(&card);
	if ((failed = local_fleet_stop(&card.fleet)) != NULL)
		local_node_complain(failed);
	else
		status = rc == 0 ? conclude(&card) : log_failure(rc, &err);
	local_fleet_free(&card.fleet);
	json_decref(card.windows);
	return status;
}
