/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <stdio.h>

#include "node/utc_vote.h"
#include "seeded.h"

#define NOON_NS (1798718400 * NS_PER_S)

static struct wall_claim
claim_of(struct timex kernel, int state)
{
	kernel.time.tv_sec = NOON_NS / NS_PER_S;
	return wall_claim_of(&kernel, state, 1000, 1400);
}

Test(utc_vote, reads_what_each_time_daemon_leaves_in_the_kernel)
{
	struct wall_claim chrony =
		claim_of((struct timex){.maxerror = 250, .time.tv_usec = 7}, TIME_OK);
	struct wall_claim timesyncd = claim_of(
		(struct timex){.status = STA_PLL | STA_NANO, .offset = -3000000, .time.tv_usec = 7},
		TIME_OK);
	struct wall_claim ntpd = claim_of(
		(struct timex){.status = STA_PLL, .maxerror = 9000, .offset = 40}, TIME_OK);

	cr_expect(chrony.is_synchronised && chrony.bound_ns == 251000);
	cr_expect(chrony.wall.t_ns == 1200 && chrony.wall.utc_ns == NOON_NS + 7000);
	cr_expect(chrony.wall.below_ns == 200 && chrony.wall.above_ns == 1200);
	cr_expect(timesyncd.bound_ns == 3501000 && timesyncd.wall.utc_ns == NOON_NS + 7);
	cr_expect_eq(ntpd.bound_ns, 9041000);
	cr_expect_not(
		claim_of((struct timex){.status = STA_PLL | STA_UNSYNC, .maxerror = 16}, TIME_ERROR)
			.is_synchronised);
	cr_expect_not(claim_of((struct timex){.maxerror = 16000000}, TIME_OK).is_synchronised);
	cr_expect_not(claim_of((struct timex){0}, -1).is_synchronised);
}

Test(utc_vote, spans_exactly_the_instants_that_a_majority_contain)
{
	struct seeded random = seeded_start("utc vote", 1);
	unsigned int outcomes[UTC_DISAGREEMENT + 1] = {0};

	for (int trial = 0; trial < 5000; trial++) {
		size_t count = seeded_below(&random, 9), unheard = seeded_below(&random, 3);
		size_t hosts = unheard;
		struct wall_claim claims[8];
		int64_t first = -1, last = -1;

		for (size_t i = 0; i < count; i++) {
			claims[i] = (struct wall_claim){{.utc_ns = 20 + seeded_below(&random, 40)},
							seeded_chance(&random, 0.8),
							seeded_below(&random, 15)};
			hosts += claims[i].is_synchronised;
		}
		for (int64_t instant = 0; instant < 80; instant++) {
			size_t votes = unheard;

			for (size_t i = 0; i < count; i++)
				votes += claims[i].is_synchronised &&
					 llabs(instant - claims[i].wall.utc_ns) <=
						 claims[i].bound_ns;
			if (2 * votes > hosts)
				last = instant;
			if (first < 0)
				first = last;
		}

		struct fleet_utc utc = utc_vote(claims, count, unheard);

		outcomes[utc.outcome]++;
		cr_assert_eq(utc.outcome,
			     hosts == 0   ? UTC_UNSYNCHRONISED
			     : first < 0  ? UTC_DISAGREEMENT
			     : first == 0 ? UTC_TOO_FEW_HEARD
					  : UTC_KNOWN,
			     "trial %d", trial);
		if (utc.outcome == UTC_KNOWN)
			cr_assert(utc_resolve(utc.reading).earliest_ns == first &&
					  utc_resolve(utc.reading).latest_ns == last,
				  "trial %d", trial);
	}
	for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++)
		cr_expect_gt(outcomes[i], 50);
}

Test(utc_vote, names_the_furthest_hosts_and_counts_all)
{
	struct fleet_utc utc = {0};

	for (int i = 0; i < 40; i++) {
		int error = i * 7 % 40;
		char name[16];

		snprintf(name, sizeof(name), "n%d", error);
		fleet_utc_add_outside(&utc, name, i % 2 ? error : -error);
	}
	cr_assert(utc.outside_count == 40 && utc.named_count == UTC_OUTSIDE_NAMED);
	for (int i = 0; i < UTC_OUTSIDE_NAMED; i++)
		cr_expect_eq(llabs(utc.outside[i].wall_error_ns), 39 - i);
	cr_expect_str_eq(utc.outside[1].node, "n38");
}
