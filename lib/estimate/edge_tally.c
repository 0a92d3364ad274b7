/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/edge_tally.h"

#include "estimate/select_rank.h"

void
edge_tally_clear(struct edge_tally *tally)
{
	tally->counts = (struct edge_counts){0};
	tally->sources = (struct stamp_sources){0};
	histogram_clear(&tally->rtt);
	histogram_clear(&tally->one_way[FORWARD]);
	histogram_clear(&tally->one_way[BACKWARD]);
	for (unsigned i = 0; i < tally->path_count; i++) {
		struct path_tally *path = &tally->paths[i];

		path->rtt_max_ns = path->one_way_count = 0;
		histogram_clear(&path->rtt);
	}
	tally->path_count = 0;
}

void
edge_tally_add(struct edge_tally *tally, const struct slice *slice)
{
	if (edge_tally_empty(tally))
		tally->start_ns = slice->start_ns;
	tally->end_ns = slice->end_ns;
	edge_counts_add(&tally->counts, &slice->counts, 1);
	histogram_merge(&tally->rtt, &slice->rtt);
	for (int way = 0; way < DIRECTIONS; way++) {
		histogram_merge(&tally->one_way[way], &slice->one_way[way]);
		tally->sources.tx[way] |= slice->sources.tx[way];
		tally->sources.rx[way] |= slice->sources.rx[way];
	}
	for (unsigned i = 0; i < PATHS_MAX; i++) {
		const struct slice_path *path = &slice->paths[i];
		struct path_tally *sum = &tally->paths[i];

		if (path->rtt_count == 0)
			continue;
		if (sum->rtt.count == 0 || path->rtt_min_ns < sum->rtt_min_ns)
			sum->rtt_min_ns = path->rtt_min_ns;
		sum->rtt_max_ns = MAX(sum->rtt_max_ns, path->rtt_max_ns);
		for (unsigned k = 0; k < MIN(path->rtt_count, PATH_RTT_SAMPLES); k++)
			histogram_add(&sum->rtt, path->rtts_ns[k]);
		tally->path_count = MAX(tally->path_count, i + 1);
		if (!path->has_one_way)
			continue;
		for (int way = 0; way < DIRECTIONS; way++)
			sum->one_way_ns[way][sum->one_way_count % PATH_ONE_WAY_SAMPLES] =
				CLAMPED(path->one_way_ns[way], 1, (int64_t)UINT32_MAX);
		sum->one_way_count++;
	}
}

static struct delay_summary
summarise(const struct histogram *delays)
{
	if (delays->count == 0)
		return (struct delay_summary){0};
	return (struct delay_summary){
		.known = true,
		.min_ns = delays->min,
		.p50_ns = histogram_quantile(delays, 0.5),
		.p99_ns = histogram_quantile(delays, 0.99),
		.max_ns = delays->max,
	};
}

static uint32_t
median_one_way_ns(const struct path_tally *path, enum direction way)
{
	unsigned count = MIN(path->one_way_count, PATH_ONE_WAY_SAMPLES);
	double delays_ns[PATH_ONE_WAY_SAMPLES];

	for (unsigned i = 0; i < count; i++)
		delays_ns[i] = path->one_way_ns[way][i];
	return count > 0 ? (uint32_t)select_rank(delays_ns, count, (count - 1) / 2) : 0;
}

static enum stamp_source
worst_source(unsigned sources)
{
	sources &= ~(1U << STAMP_NONE);
	return sources == 0 ? STAMP_NONE : __builtin_ctz(sources);
}

void
edge_tally_report(const struct edge_tally *tally, struct edge_record *record)
{
	record->rtt = summarise(&tally->rtt);
	for (int direction = 0; direction < DIRECTIONS; direction++) {
		record->one_way[direction] = summarise(&tally->one_way[direction]);
		record->tx_source[direction] = worst_source(tally->sources.tx[direction]);
		record->rx_source[direction] = worst_source(tally->sources.rx[direction]);
	}
	record->path_count = tally->path_count;
	for (unsigned i = 0; i < tally->path_count; i++) {
		struct delay_summary rtt = summarise(&tally->paths[i].rtt);

		/* A path's histogram holds only a sample of its round trips. */
		if (rtt.known) {
			rtt.min_ns = tally->paths[i].rtt_min_ns;
			rtt.max_ns = tally->paths[i].rtt_max_ns;
		}
		record->paths[i] = (struct path_summary){.rtt = rtt};
		for (int way = 0; way < DIRECTIONS; way++)
			record->paths[i].one_way_ns[way] = median_one_way_ns(&tally->paths[i], way);
	}
	edge_counts_add_to_record(&tally->counts, record);
}

static int64_t
up_to_two_digits(int64_t ns)
{
	int64_t step = 1;

	while (ns > 100 * step)
		step *= 10;
	return (ns + step - 1) / step * step;
}

void
edge_record_abridge(struct edge_record *record)
{
	for (unsigned i = 0; i < record->path_count; i++) {
		struct delay_summary *rtt = &record->paths[i].rtt;
		uint32_t *one_way_ns = record->paths[i].one_way_ns;
		bool lopsided = MAX(one_way_ns[FORWARD], one_way_ns[BACKWARD]) / 2 >=
				MIN(one_way_ns[FORWARD], one_way_ns[BACKWARD]);

		rtt->p99_ns = MIN(up_to_two_digits(rtt->p99_ns), record->rtt.max_ns);
		rtt->max_ns = MIN(up_to_two_digits(rtt->max_ns), record->rtt.max_ns);
		for (int way = 0; way < DIRECTIONS; way++)
			one_way_ns[way] =
				lopsided ? MIN(up_to_two_digits(one_way_ns[way]), UINT32_MAX) : 0;
	}
}
