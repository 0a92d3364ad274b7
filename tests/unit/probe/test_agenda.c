/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/util.h"
#include "probe/agenda.h"
#include "seeded.h"

#define TASKS 50

static struct agenda agenda;
static struct task tasks[TASKS];
static struct {
	bool added;
	int64_t deadline_ns;
} truth[TASKS];

static int64_t
earliest_ns(void)
{
	int64_t ns = TIME_NEVER;

	for (int i = 0; i < TASKS; i++)
		if (truth[i].added)
			ns = MIN(ns, truth[i].deadline_ns);
	return ns;
}

static void
serve_due(int64_t now_ns, struct seeded *random)
{
	agenda_wake_due(&agenda, now_ns);
	while (agenda_has_ready(&agenda)) {
		struct task *task = agenda_take(&agenda);
		int64_t *deadline_ns = &truth[task - tasks].deadline_ns;

		if (!truth[task - tasks].added || *deadline_ns > now_ns)
			cr_assert_fail("task %td is served too soon", task - tasks);
		*deadline_ns = seeded_chance(random, 0.2)
				       ? TIME_NEVER
				       : now_ns + 1 + (int64_t)seeded_below(random, 500);
		agenda_set_deadline(&agenda, task, *deadline_ns);
	}
	if (earliest_ns() <= now_ns)
		cr_assert_fail("a task that is due was passed over");
}

Test(agenda, serves_what_is_due_and_nothing_else)
{
	struct seeded random = seeded_start("agenda", 1);

	for (int64_t now_ns = 0; now_ns < 100000; now_ns++) {
		size_t i = seeded_below(&random, TASKS);

		if (!truth[i].added) {
			agenda_add(&agenda, &tasks[i]);
			truth[i].added = true;
			truth[i].deadline_ns = TIME_NEVER;
		} else if (seeded_chance(&random, 0.1)) {
			agenda_remove(&agenda, &tasks[i]);
			truth[i].added = false;
		} else if (seeded_chance(&random, 0.3)) {
			agenda_wake(&agenda, &tasks[i]);
			truth[i].deadline_ns = AT_ONCE;
		}
		if (seeded_chance(&random, 0.3))
			serve_due(now_ns, &random);
		if (seeded_chance(&random, 0.05) && agenda_next_ns(&agenda) != earliest_ns())
			cr_assert_fail("the next deadline is wrong at %ld", now_ns);
	}
	cr_assert_eq(agenda_next_ns(&agenda), earliest_ns());
}
