/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/collectives.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/vector.h"

#define NAME_KEY "Collective name"
/* In the "v" form of all-to-all, two ranks may have nothing for each other. */
#define ALL_WAIT_FOR_ALL                                                                           \
	"@(*all?(_)@(reduce|gather)*|*reduce?(_)scatter*|*barrier*|all?(_)to?(_)all)"
#define KEY_SIZE 512

enum {
	BEFORE,
	AFTER,
	STAGES,
};

struct span {
	int64_t start_ns, end_ns;
};

struct collective {
	size_t other_job; /* the next one with the same key: its index plus one, or 0 */
	size_t ranks;
	const struct trace *trace;  /* the last that had it */
	struct span own[STAGES];    /* of that trace, which may have several kernels for it */
	struct span common[STAGES]; /* the latest start and earliest end of the traces before */
};

static struct span
common_part(const struct collective *collective, int stage)
{
	struct span own = collective->own[stage], common = collective->common[stage];

	if (collective->ranks == 1)
		return own;
	return (struct span){MAX(own.start_ns, common.start_ns), MIN(own.end_ns, common.end_ns)};
}

/*
 * Each job numbers its collectives afresh, and one folder may hold several jobs. That shows when
 * one rank has the same key in two traces. The other ranks then join the job nearer in time.
 */
static struct collective *
collective_for(struct collectives *table, struct map_key key, const struct trace *trace,
	       int64_t start_ns)
{
	size_t number = GPOINTER_TO_SIZE(byte_map_get(&table->by_key, key));
	struct collective *nearest = NULL, *last = NULL;
	int64_t least_ns = INT64_MAX;

	for (; number != 0; number = last->other_job) {
		last = &table->all[number - 1];

		int64_t apart_ns = llabs(last->own[AFTER].start_ns - start_ns);

		if (last->trace == trace)
			return last;
		if ((trace->rank == RANK_UNKNOWN || last->trace->rank != trace->rank) &&
		    apart_ns < least_ns) {
			nearest = last;
			least_ns = apart_ns;
		}
	}
	if (nearest)
		return nearest;
	if (last)
		last->other_job = table->count + 1;
	else
		byte_map_add(&table->by_key, key, GSIZE_TO_POINTER(table->count + 1));
	return APPEND(table->all, table->count);
}

static size_t
add_to_key(char *key, size_t length, struct token part)
{
	part = token_unquoted(part);
	return length + sprintf(key + length, "%s%.*s", length ? "\n" : "",
				(int)MIN(part.bytes, KEY_SIZE / 4), part.start ? part.start : "");
}

void
collectives_add(struct collectives *table, const struct trace *trace,
		const struct trace_event *event, const struct placed_event *placed)
{
	struct token args = event->fields[EVENT_ARGS], sequence;
	char key[KEY_SIZE];
	size_t length;

	/* The CPU's event of the same name only queues the kernel, and waits for nobody. */
	if (!event->has_end || !args.start || token_is(event->fields[EVENT_CAT], "\"cpu_op\"") ||
	    !memmem(args.start, args.bytes, NAME_KEY, strlen(NAME_KEY)))
		return;
	length = add_to_key(key, 0, token_member(args, NAME_KEY));
	if (fnmatch(ALL_WAIT_FOR_ALL, key, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
		return;
	sequence = token_member(args, "Seq");
	if (!sequence.start) {
		table->unnumbered++;
		return;
	}
	length = add_to_key(key, length, token_member(args, "Process Group Name"));
	length = add_to_key(key, length, sequence);

	struct collective *collective =
		collective_for(table, (struct map_key){key, length}, trace, placed->start_ns);
	const struct span spans[STAGES] = {{placed->wall_start_ns, placed->wall_end_ns},
					   {placed->start_ns, placed->end_ns}};
	bool is_new_rank = collective->trace != trace;

	for (int stage = 0; stage < STAGES; stage++) {
		struct span *own = &collective->own[stage];

		if (is_new_rank) {
			collective->common[stage] = common_part(collective, stage);
			*own = spans[stage];
		}
		own->start_ns = MIN(own->start_ns, spans[stage].start_ns);
		own->end_ns = MAX(own->end_ns, spans[stage].end_ns);
	}
	collective->ranks += is_new_rank;
	collective->trace = trace;
}

struct collective_counts
collectives_count(const struct collectives *table)
{
	struct collective_counts counts = {.unnumbered_events = table->unnumbered};

	for (size_t i = 0; i < table->count; i++) {
		counts.compared += table->all[i].ranks > 1;
		for (int stage = 0; stage < STAGES; stage++) {
			struct impossible_collectives *found =
				stage == BEFORE ? &counts.before : &counts.after;
			struct span common = common_part(&table->all[i], stage);

			found->count += common.end_ns < common.start_ns;
			found->worst_ns = MAX(found->worst_ns, common.start_ns - common.end_ns);
		}
	}
	return counts;
}

void
collectives_clear(struct collectives *table)
{
	byte_map_clear(&table->by_key, NULL);
	g_free(table->all);
	*table = (struct collectives){0};
}
