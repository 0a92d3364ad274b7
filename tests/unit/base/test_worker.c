/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <poll.h>
#include <semaphore.h>
#include <string.h>

#include "base/worker.h"

TestSuite(worker, .timeout = 60);

static char worked[8], done[8];
static sem_t may_return, discarded;

static void
note_work(void *letter)
{
	strncat(worked, letter, 1);
}

static void
note_done(void *letter)
{
	strncat(done, letter, 1);
}

static void
hang(UNUSED void *context)
{
	sem_wait(&may_return);
}

static void
discard(UNUSED void *context)
{
	sem_post(&discarded);
}

Test(worker, tasks_are_bounded_keep_their_order_and_end_before_the_stop)
{
	struct worker *worker;
	struct error err;

	cr_assert_eq(worker_start(&(struct worker_settings){"test", 3}, &worker, &err), 0);
	for (int i = 0; i < 4; i++)
		cr_assert_eq(
			worker_submit(worker, &(struct task){note_work, note_done, &"abcd"[i]}),
			i < 3);
	worker_stop(worker);
	cr_assert_str_eq(worked, "abc");
	cr_assert_str_eq(done, "abc");
}

Test(worker, a_call_that_hangs_holds_up_neither_others_nor_the_stop)
{
	struct worker *worker;
	struct error err;

	sem_init(&may_return, 0, 0);
	sem_init(&discarded, 0, 0);
	cr_assert_eq(worker_start(&(struct worker_settings){"test", 2, discard}, &worker, &err), 0);
	cr_assert(worker_submit(worker, &(struct task){hang, note_done, "a"}));
	cr_assert(worker_submit(worker, &(struct task){note_work, note_done, "b"}));
	cr_assert_eq(poll(&(struct pollfd){worker_fd(worker), POLLIN}, 1, -1), 1);
	worker_collect(worker);
	cr_assert_eq(worker_pending(worker), 1);
	worker_stop(worker);
	sem_post(&may_return);
	sem_wait(&discarded);
	cr_assert_str_eq(done, "b");
}
