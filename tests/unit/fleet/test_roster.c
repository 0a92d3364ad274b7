/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "fleet/electorate.h"
#include "fleet/roster.h"

static struct plan plans[2];
static struct roster kept = {&plans[0]}, copy = {&plans[1]};

static void
create(const char *kept_nodes, const char *copy_nodes, const char *reference)
{
	struct error err;

	cr_assert_eq(plan_create(&(struct plan_settings){kept_nodes, reference, 1}, "a", NULL,
				 &plans[0], &err),
		     0);
	cr_assert_eq(plan_create(&(struct plan_settings){copy_nodes, NULL, 1}, "b", NULL, &plans[1],
				 &err),
		     0);
	roster_take_over(&kept, 0);
}

static void
release(void)
{
	roster_free(&kept);
	roster_free(&copy);
	plan_free(&plans[0]);
	plan_free(&plans[1]);
}

TestSuite(roster, .fini = release);

/* Returns the pages that it took. */
static int
bring_up_to_date(void)
{
	int pages = 0;

	roster_publish(&kept);
	do {
		struct roster_page page = roster_page_after(&kept, copy.epoch);

		roster_take_page(&copy, &page);
		g_free(page.rows);
		cr_assert_lt(++pages, 10);
	} while (!copy.whole);
	return pages;
}

static enum member_state
copied_state(const char *name)
{
	return plans[1].members.list[members_find_id(&plans[1].members, member_id_of(name))].state;
}

Test(roster, is_copied_in_pages_and_then_by_its_changes)
{
	create("a,b,gpu[1-5000]", "b", NULL);
	cr_assert_eq(bring_up_to_date(), 3);
	cr_assert_eq(members_count_in(&plans[1].members, MEMBER_ABSENT), 5001);
	roster_admit(&kept, 7, false, 0);
	roster_admit(&kept, 8, true, 0);
	cr_assert_eq(bring_up_to_date(), 1);
	cr_assert(copied_state("gpu6") == MEMBER_ACTIVE && copied_state("gpu7") == MEMBER_LEFT);
	roster_review(&kept, 5 * NS_PER_S);
	bring_up_to_date();
	cr_assert(copied_state("gpu6") == MEMBER_SILENT && copied_state("gpu7") == MEMBER_LEFT);
}

Test(roster, a_copy_of_another_fleets_is_made_anew)
{
	create("a,b", "b,c", NULL);
	roster_take_over(&copy, 0);
	bring_up_to_date();
	cr_assert(copied_state("a") == MEMBER_ACTIVE && copied_state("c") == MEMBER_UNKNOWN);
}

Test(roster, one_with_a_short_and_a_full_name_can_be_copied)
{
	create("a,gpu1,gpu1.x", "b,gpu1", NULL);
	bring_up_to_date();
	cr_assert(copied_state("gpu1") == MEMBER_ABSENT && copied_state("gpu1.x") == MEMBER_ABSENT);
}

Test(roster, a_few_candidates_all_get_a_vote)
{
	struct nominee nominees[1001];
	struct voters voters;

	create("a,gpu[1-1000]", "b", "gpu[985-1000]");
	for (uint32_t i = 0; i < G_N_ELEMENTS(nominees); i++)
		nominees[i] = (struct nominee){i, i};
	voters = voters_pick(&plans[0].members, nominees, G_N_ELEMENTS(nominees), VOTERS_DEFAULT);
	cr_expect(voters.count == VOTERS_DEFAULT && voters.members[0] == 985);
	cr_expect(voters_include(&voters, 1000) && !voters_include(&voters, 984));
	voters_free(&voters);
}
