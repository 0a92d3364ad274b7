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
	size_t other_job; /* the index of the next one with the same key, or 0 */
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

static void
add_span(struct collective *collective, const struct trace *trace,
	 const struct placed_event *placed)
{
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

/*
 * Each job numbers its collectives afresh, and one folder may hold several jobs. A rank that has a
 * key in two traces shows that, and the other ranks then join whichever is nearer in time.
 */
static struct collective *
of_nearest_job(struct collectives *table, size_t index, const struct trace *trace, int64_t start_ns)
{
	struct collective *nearest = NULL, *added;
	int64_t least_ns = INT64_MAX;

	for (;; index = table->all[index].other_job) {
		struct collective *next = &table->all[index];
		int64_t apart_ns = llabs(next->own[AFTER].start_ns - start_ns);

		if (next->trace == trace)
			return next;
		if ((trace->rank == RANK_UNKNOWN || next->trace->rank != trace->rank) &&
		    apart_ns < least_ns) {
			nearest = next;
			least_ns = apart_ns;
		}
		if (next->other_job == 0)
			break;
	}
	if (nearest)
		return nearest;
	added = APPEND(table->all, table->count);
	if (added)
		table->all[index].other_job = table->count - 1;
	return added;
}

static struct collective *
collective_for(struct collectives *table, const char *key, const struct trace *trace,
	       int64_t start_ns)
{
	json_t *index = json_object_get(table->index_by_key, key);

	if (index)
		return of_nearest_job(table, json_integer_value(index), trace, start_ns);
	if (!table->index_by_key)
		table->index_by_key = json_object();
	if (json_object_set_new_nocheck(table->index_by_key, key, json_integer(table->count)) < 0)
		return NULL;
	return APPEND(table->all, table->count);
}

static size_t
add_to_key(char *key, size_t length, struct token part)
{
	part = token_unquoted(part);
	return length + sprintf(key + length, "%s%.*s", length ? "\n" : "",
				(int)MIN(part.bytes, KEY_SIZE / 4), part.start ? part.start : "");
}

bool
collectives_add(struct collectives *table, const struct trace *trace,
		const struct trace_event *event, const struct placed_event *placed)
{
	struct token args = event->fields[EVENT_ARGS], sequence;
	struct collective *collective;
	char key[KEY_SIZE];
	size_t length;

	/* The CPU's event of the same name only queues the kernel, and waits for nobody. */
	if (!event->has_end || !args.start || token_is(event->fields[EVENT_CAT], "\"cpu_op\"") ||
	    !memmem(args.start, args.bytes, NAME_KEY, strlen(NAME_KEY)))
		return true;
	length = add_to_key(key, 0, token_member(args, NAME_KEY));
	if (fnmatch(ALL_WAIT_FOR_ALL, key, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
		return true;
	sequence = token_member(args, "Seq");
	if (!sequence.start) {
		table->unnumbered++;
		return true;
	}
	length = add_to_key(key, length, token_member(args, "Process Group Name"));
	add_to_key(key, length, sequence);
	collective = collective_for(table, key, trace, placed->start_ns);
	if (collective)
		add_span(collective, trace, placed);
	return collective;
}

json_t *
collectives_report(const struct collectives *table)
{
	json_int_t compared = 0, impossible[STAGES] = {0}, worst_ns[STAGES] = {0};

	for (size_t i = 0; i < table->count; i++) {
		compared += table->all[i].ranks > 1;
		for (int stage = 0; stage < STAGES; stage++) {
			struct span common = common_part(&table->all[i], stage);

			impossible[stage] += common.end_ns < common.start_ns;
			worst_ns[stage] = MAX(worst_ns[stage], common.start_ns - common.end_ns);
		}
	}
	return json_pack("{sI sI sI sI sI sI}", "collectives", compared, "impossible_before",
			 impossible[BEFORE], "impossible_after", impossible[AFTER],
			 "worst_before_ns", worst_ns[BEFORE], "worst_after_ns", worst_ns[AFTER],
			 "unnumbered_events", (json_int_t)table->unnumbered);
}

void
collectives_clear(struct collectives *table)
{
	json_decref(table->index_by_key);
	free(table->all);
	*table = (struct collectives){0};
}
