/* SPDX-License-Identifier: BSD-3-Clause */
#include "probe/agenda.h"

static void
put(struct agenda *agenda, unsigned int place, struct agenda_entry entry)
{
	agenda->heap[place] = entry;
	entry.task->place = place;
}

void
agenda_refile(struct agenda *agenda, struct task *task)
{
	const struct agenda_entry *heap = agenda->heap;
	int64_t ns = task->filed_ns = task->deadline_ns;
	unsigned int place = task->place;

	for (; place > 0 && heap[(place - 1) / 2].filed_ns > ns; place = (place - 1) / 2)
		put(agenda, place, heap[(place - 1) / 2]);
	for (unsigned int child; (child = 2 * place + 1) < agenda->count; place = child) {
		child += child + 1 < agenda->count &&
			 heap[child + 1].filed_ns < heap[child].filed_ns;
		if (heap[child].filed_ns >= ns)
			break;
		put(agenda, place, heap[child]);
	}
	put(agenda, place, (struct agenda_entry){ns, task});
}

void
agenda_add(struct agenda *agenda, struct task *task)
{
	*task = (struct task){.deadline_ns = TIME_NEVER, .place = agenda->count++};
	agenda_refile(agenda, task);
}

void
agenda_remove(struct agenda *agenda, struct task *task)
{
	struct task *last = agenda->heap[--agenda->count].task;

	if (last != task) {
		last->place = task->place;
		agenda_refile(agenda, last);
	}
	for (unsigned int left = agenda->ready_end - agenda->ready_first; left > 0; left--) {
		struct task *other = agenda_take(agenda);

		if (other != task)
			agenda_wake(agenda, other);
	}
}

int64_t
agenda_next_ns(struct agenda *agenda)
{
	if (agenda_has_ready(agenda))
		return AT_ONCE;
	if (agenda->count == 0)
		return TIME_NEVER;
	while (agenda->heap[0].filed_ns != agenda->heap[0].task->deadline_ns)
		agenda_refile(agenda, agenda->heap[0].task);
	return agenda->heap[0].filed_ns;
}
