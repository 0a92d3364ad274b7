/* SPDX-License-Identifier: BSD-3-Clause */
#include "pktgen/pktgen.h"
#include "render/table.h"

static const struct column traffic_columns[] = {
	{"TIME", "elapsed_ns", CELL_DURATION},
	{"SENT", "sent_packets", CELL_PLAIN},
	{"SENT/S", "sent_pps", CELL_PLAIN},
	{"RETURNED", "returned_packets", CELL_PLAIN},
	{"RETURNED/S", "returned_pps", CELL_PLAIN},
	{"QUEUE FULL", "queue_full_ratio", CELL_PERCENT},
	{0},
};

static const struct column exchange_columns[] = {
	{"EXCHANGES", "exchanges", CELL_PLAIN},
	{"COMPLETED", "completed", CELL_PLAIN},
	{"RTT MIN", "rtt_ns.min", CELL_DURATION},
	{"P50", "rtt_ns.p50", CELL_DURATION},
	{"P99", "rtt_ns.p99", CELL_DURATION},
	{"MAX", "rtt_ns.max", CELL_DURATION},
	{0},
};

static const struct column kind_columns[] = {
	{"KIND", "kind", CELL_PLAIN},
	{"SENT", "sent_packets", CELL_PLAIN},
	{0},
};

static json_t *
per_second(uint64_t count, int64_t elapsed_ns)
{
	return elapsed_ns > 0 ? json_integer((double)count * NS_PER_S / elapsed_ns) : NULL;
}

void
report_print(const struct run *run)
{
	const struct tally *tally = &run->tally;
	const struct histogram *rtt_ns = &tally->rtt_ns;
	enum mode mode = run->settings->mode;
	json_auto_t *kinds = json_array();
	json_auto_t *report = json_pack(
		"{ss sI sI sI so? sI so? so?}", "mode", mode_names[mode], "size_bytes",
		(json_int_t)run->settings->size_bytes, "elapsed_ns", (json_int_t)tally->elapsed_ns,
		"sent_packets", (json_int_t)tally->sent, "sent_pps",
		per_second(tally->sent, tally->elapsed_ns), "returned_packets",
		(json_int_t)tally->returned, "returned_pps",
		per_second(tally->returned_in_time, tally->elapsed_ns), "queue_full_ratio",
		tally->bursts > 0 ? json_real((double)tally->bursts_cut / tally->bursts) : NULL);

	if (mode == MODE_PROBES) {
		json_t *rtt = json_null();

		if (rtt_ns->count > 0)
			rtt = json_pack("{sI sI sI sI}", "min", (json_int_t)rtt_ns->min, "p50",
					(json_int_t)histogram_quantile(rtt_ns, 0.5), "p99",
					(json_int_t)histogram_quantile(rtt_ns, 0.99), "max",
					(json_int_t)rtt_ns->max);
		json_object_set_new(report, "exchanges", json_integer(tally->exchanges));
		json_object_set_new(report, "completed", json_integer(tally->completed));
		json_object_set_new(report, "refused_triplets", json_integer(tally->refused));
		json_object_set_new(report, "rtt_ns", rtt);
	}
	for (enum defect defect = 0; defect < DEFECTS; defect++)
		if (tally->sent_of_kind[defect] > 0)
			json_array_append_new(kinds,
					      json_pack("{ss sI}", "kind", defect_names[defect],
							"sent_packets",
							(json_int_t)tally->sent_of_kind[defect]));
	if (mode == MODE_MALFORMED)
		json_object_set(report, "kinds", kinds);
	if (run->settings->json) {
		reply_print_json(stdout, report);
		return;
	}

	json_auto_t *rows = json_pack("[O]", report);

	table_print(stdout, traffic_columns, rows);
	if (mode == MODE_PROBES) {
		putchar('\n');
		table_print(stdout, exchange_columns, rows);
	}
	if (mode == MODE_MALFORMED) {
		putchar('\n');
		table_print(stdout, kind_columns, kinds);
	}
}
