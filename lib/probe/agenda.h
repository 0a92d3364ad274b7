/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "base/nanotime.h"

/*
 * Which of an engine's sessions to serve next: those that are ready, in turn, and the others by
 * their deadlines, from a binary heap. Private to the engine.
 *
 * Most deadlines are timeouts, which are put off again and again. So a task moves in the heap only
 * when its deadline comes forward, or when it reaches the top with an old one.
 */

#define AGENDA_TASKS_MAX 1024 /* a power of two */

/* A deadline that has always passed. */
#define AT_ONCE INT64_MIN

struct task {
	int64_t deadline_ns;
	int64_t filed_ns; /* what it is sorted by, which is never later */
	uint16_t place;   /* in the heap */
	bool ready;
};

/* All zeroes is empty. */
struct agenda {
	unsigned int count;
	unsigned int ready_first, ready_end; /* these run on, and wrap */
	struct agenda_entry {
		int64_t filed_ns;
		struct task *task;
	} heap[AGENDA_TASKS_MAX];
	struct task *ready[AGENDA_TASKS_MAX];
};

/* A new task has no deadline. */
void agenda_add(struct agenda *agenda, struct task *task);
void agenda_remove(struct agenda *agenda, struct task *task);

/* The earliest deadline: AT_ONCE if a task is ready, and TIME_NEVER if none has any. */
int64_t agenda_next_ns(struct agenda *agenda);

/* For the inline calls below. */
void agenda_refile(struct agenda *agenda, struct task *task);

static inline bool
agenda_has_ready(const struct agenda *agenda)
{
	return agenda->ready_first != agenda->ready_end;
}

/* Puts it behind those that are ready, unless it is among them. */
static inline void
agenda_wake(struct agenda *agenda, struct task *task)
{
	if (!task->ready)
		agenda->ready[agenda->ready_end++ % AGENDA_TASKS_MAX] = task;
	task->ready = true;
}

static inline void
agenda_wake_due(struct agenda *agenda, int64_t now_ns)
{
	while (agenda->count > 0 && agenda->heap[0].filed_ns <= now_ns) {
		struct task *task = agenda->heap[0].task;

		if (task->deadline_ns <= now_ns) {
			task->deadline_ns = TIME_NEVER;
			agenda_wake(agenda, task);
		}
		agenda_refile(agenda, task);
	}
}

/* Takes the task that has been ready for longest. Give it a new deadline afterwards. */
static inline struct task *
agenda_take(struct agenda *agenda)
{
	struct task *task = agenda->ready[agenda->ready_first++ % AGENDA_TASKS_MAX];

	task->ready = false;
	return task;
}

static inline void
agenda_set_deadline(struct agenda *agenda, struct task *task, int64_t deadline_ns)
{
	if (deadline_ns == AT_ONCE) {
		agenda_wake(agenda, task);
		return;
	}
	task->deadline_ns = deadline_ns;
	if (deadline_ns < task->filed_ns)
		agenda_refile(agenda, task);
}
