/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "recording/thinning.h"
#include "seeded.h"

#define EXCHANGES 80000
#define PATHS 8
#define RECORDED_NS NS_PER_MS
/* A multiple of the paths, so that the first exchange of each step is always on one of them. */
#define THINNED_NS (16 * NS_PER_MS)

struct kept {
	unsigned firsts, overdue, settled, by_path[PATHS];
	bool is_open[EXCHANGES];
	int64_t last_ns;
};

static void
keep(void *context, const struct exchange *exchange)
{
	struct kept *kept = context;

	if (exchange->stage == EXCHANGE_SETTLED) {
		cr_assert(kept->is_open[exchange->seq]);
		kept->is_open[exchange->seq] = false;
		kept->settled++;
		return;
	}
	cr_assert_geq(exchange->sent_ns, kept->last_ns);
	kept->last_ns = exchange->sent_ns;
	kept->firsts++;
	kept->by_path[exchange->path]++;
	kept->is_open[exchange->seq] = exchange->stage == EXCHANGE_OVERDUE;
	kept->overdue += kept->is_open[exchange->seq];
}

static void
report(struct thinning *thinning, int seq, enum exchange_stage stage)
{
	thinning_add(thinning, &(struct exchange){seq * RECORDED_NS, seq, seq % PATHS, stage});
}

/* Exchanges that fail are reported late, so the first report of a step would hide their loss. */
Test(thinning, it_keeps_the_share_of_loss_and_every_path)
{
	static struct kept kept;
	static bool fails[EXCHANGES];
	const int overdue_after = 40, steps = EXCHANGES * RECORDED_NS / THINNED_NS;
	struct seeded random = seeded_start("thinning", 1);
	struct thinning *thinning = thinning_create(THINNED_NS, keep, &kept);

	for (int now = 0; now < EXCHANGES + 2000; now++) {
		int late = now - overdue_after;

		if (now < EXCHANGES && !(fails[now] = now > 0 && seeded_chance(&random, 0.2)))
			report(thinning, now, EXCHANGE_PROMPT);
		if (late >= 0 && late < EXCHANGES && fails[late])
			report(thinning, late, EXCHANGE_OVERDUE);
		/* The first half settle while their step is open, and the rest long after. */
		if (late > 0 && late - 1 < EXCHANGES / 2 && fails[late - 1])
			report(thinning, late - 1, EXCHANGE_SETTLED);
		if (now - 2000 >= EXCHANGES / 2 && fails[now - 2000])
			report(thinning, now - 2000, EXCHANGE_SETTLED);
	}
	cr_assert_eq(thinning_finish(thinning), (uint64_t)(EXCHANGES - steps));
	thinning_destroy(thinning);

	cr_assert_eq(kept.firsts, (unsigned)steps);
	cr_assert_eq(kept.settled, kept.overdue);
	cr_assert_float_eq((double)kept.overdue / steps, 0.2, 0.03);
	for (int path = 0; path < PATHS; path++)
		cr_assert_eq(kept.by_path[path], (unsigned)steps / PATHS);
}
