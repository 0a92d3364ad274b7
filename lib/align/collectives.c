/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/collectives.h"

#include <inttypes.h>

#include "align/collective_event.h"
#include "base/compare.h"
#include "base/phrase.h"
#include "base/vector.h"

#define NAME_MAX_BYTES 128
#define UNMATCHED_LISTED 20

/* What all events of one name share. */
struct operation {
	bool waits_for_all;
	char name[];
};

/* A span in which one rank was communicating. */
struct rank_event {
	struct collective_group *group; /* NULL unless it is to be matched */
	const char *name;
	uint64_t size_digest;
	int64_t number;
	struct placed_event placed;
	int64_t free_ns;  /* how long the rank had not been communicating when it began */
	int64_t ready_ns; /* as in struct arrival */
};

struct group_key {
	uint64_t capture, name_digest, ranks_digest;
	uint32_t backend;
	uint16_t by_order, is_unknown;
};

static void PRINTF_LIKE(2) refuse(struct collective_group *group, const char *format, ...)
{
	va_list arguments;

	if (group->refusal)
		return;
	va_start(arguments, format);
	group->refusal = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_clear_pointer(&group->all, g_free);
	group->count = 0;
}

static char *
text_of_token(struct token token)
{
	return g_utf8_make_valid(token.start, (gssize)MIN(token.bytes, NAME_MAX_BYTES));
}

static uint64_t
digest_of(struct token token)
{
	return token.start ? keyed_digest(token.start, token.bytes) : 0;
}

static const struct operation *
operation_named(struct collectives *table, struct token name)
{
	struct map_key key = {name.start, MIN(name.bytes, NAME_MAX_BYTES)};
	struct operation *operation = byte_map_get(&table->operations, key);

	if (!operation) {
		g_autofree char *text = text_of_token(name);

		operation = g_malloc(sizeof(*operation) + strlen(text) + 1);
		operation->waits_for_all = collective_waits_for_all(text);
		memcpy(operation->name, text, strlen(text) + 1);
		byte_map_add(&table->operations, key, operation);
	}
	return operation;
}

static struct collective_group *
group_of(struct collectives *table, const struct trace *trace, const struct collective_event *event,
	 bool is_unknown)
{
	struct group_key key = {trace->capture, digest_of(event->group), digest_of(event->ranks),
				event->backend, event->seq < 0,          is_unknown};
	struct collective_group *group = byte_map_get(&table->by_key, VALUE_KEY(key));

	if (group)
		return group;
	group = *APPEND(table->groups, table->group_count) = g_new(struct collective_group, 1);
	*group = (struct collective_group){
		.name = event->group.start ? text_of_token(event->group) : NULL,
		.backend = event->backend,
		.by_order = key.by_order,
		.capture = trace->capture,
		.size = event->group_size
				?: event->group.start ? 0
						      : trace->world_size,
	};
	byte_map_add(&table->by_key, VALUE_KEY(key), group);
	if (is_unknown)
		refuse(group, "their kernels do not say which collective they are, as those of "
			      "later releases of PyTorch do");
	return group;
}

/* Events that name no group are taken for those of all ranks, unless there is a sign of others. */
static void
check_is_one_group(struct collective_group *group, const struct trace *trace,
		   const struct trace_event *event)
{
	uint64_t stream = group->backend == BACKEND_NCCL ? digest_of(event->fields[EVENT_TID]) : 0;

	if (group->trace_count == 0 || group->traces[group->trace_count - 1] != trace)
		group->stream_digest = stream;
	if (trace->has_subgroups[group->backend] || group->size < trace->world_size ||
	    stream != group->stream_digest)
		refuse(group, "%s is of several process groups, and its events do not say which",
		       trace->path);
}

int
collectives_add(struct collectives *table, const struct trace *trace,
		const struct trace_event *event, const struct placed_event *placed,
		struct error *err)
{
	struct collective_group *group = NULL;
	const struct operation *operation;
	struct collective_event found;

	if (!collective_event_read(event, &found))
		return 0;
	if (table->event_count == COLLECTIVES_MAX || table->total > COLLECTIVES_MAX)
		return error_set(err, EINVAL,
				 "%s: more than the limit of %d collectives; give fewer traces, or "
				 "profile fewer steps",
				 trace->path, COLLECTIVES_MAX);
	operation = operation_named(table, found.name);
	if (operation->waits_for_all)
		group = group_of(table, trace, &found, false);
	else if (found.is_bare_kernel && !strcasestr(operation->name, "broadcast"))
		group = group_of(table, trace, &found, true);

	if (group && group->by_order && !group->name)
		check_is_one_group(group, trace, event);
	if (group && (group->trace_count == 0 || group->traces[group->trace_count - 1] != trace))
		*APPEND(group->traces, group->trace_count) = trace;
	if (group)
		group->events++;
	*APPEND(table->events, table->event_count) =
		(struct rank_event){group, operation->name, found.size_digest, found.seq, *placed};
	return 0;
}

static int
by_start(const void *left, const void *right)
{
	const struct rank_event *a = left, *b = right;

	return COMPARE(a->placed.start_ns, b->placed.start_ns);
}

static int
by_number(const void *left, const void *right)
{
	const struct rank_event *const *a = left, *const *b = right;

	return COMPARE((*a)->number, (*b)->number) ?: COMPARE(*a, *b);
}

static bool
agrees(const struct collective *collective, const struct rank_event *event)
{
	return collective->name == event->name && (collective->size_digest == event->size_digest ||
						   !collective->size_digest || !event->size_digest);
}

/* Numbers the trace's events by their order, if that is the same as in the traces before. */
static void
number_by_order(struct collective_group *group, const struct trace *trace)
{
	struct rank_event **events = group->pending;
	const char *other = group->traces[0]->path;

	if (group->trace_count > 1 && group->count != group->pending_count)
		refuse(group, "%s has %zu of them, but %s has %zu", other, group->count,
		       trace->path, group->pending_count);
	for (size_t i = 0; i < group->pending_count && !group->refusal; i++) {
		if (i < group->count && !agrees(&group->all[i], events[i])) {
			struct rank_event *event = events[i];

			/* gloo runs two at once, on threads that may start in either order. */
			if (group->backend == BACKEND_GLOO && i + 1 < group->count &&
			    events[i + 1]->placed.start_ns < event->placed.end_ns &&
			    agrees(&group->all[i], events[i + 1])) {
				events[i] = events[i + 1];
				events[i + 1] = event;
			} else {
				refuse(group, "number %zu has another %s in %s than in %s", i + 1,
				       group->all[i].name == event->name ? "size" : "name",
				       trace->path, other);
			}
		}
		events[i]->number = (int64_t)i;
	}
}

/* Leaves one event for each Seq, since a collective may have several kernels. */
static void
join_kernels(struct collective_group *group)
{
	size_t kept = 1;

	qsort(group->pending, group->pending_count, sizeof(*group->pending), by_number);
	for (size_t i = 1; i < group->pending_count; i++) {
		struct placed_event *whole = &group->pending[kept - 1]->placed;
		const struct placed_event *part = &group->pending[i]->placed;

		if (group->pending[i]->number != group->pending[kept - 1]->number) {
			group->pending[kept++] = group->pending[i];
			continue;
		}
		whole->end_ns = MAX(whole->end_ns, part->end_ns);
		whole->wall_end_ns = MAX(whole->wall_end_ns, part->wall_end_ns);
		whole->in_step |= part->in_step;
	}
	group->pending_count = kept;
}

static int64_t
latest_of(struct arrival arrival)
{
	return uncertainty_sum(MAX(arrival.start_ns, 0), arrival.bound_ns);
}

static void
add_rank(struct collective *collective, const struct trace *trace, const struct rank_event *event)
{
	const struct placed_event *placed = &event->placed;
	struct arrival arrival = {trace, placed->start_ns, event->ready_ns,
				  placed->in_step ? UNCERTAINTY_UNKNOWN
						  : trace->coverage.uncertainty_ns};

	if (collective->ranks == 0) {
		*collective = (struct collective){
			event->number,
			event->name,
			.first = arrival,
			.last = arrival,
			.first_end_ns = INT64_MAX,
			.last_end_ns = INT64_MIN,
			.wall_last_start_ns = INT64_MIN,
			.wall_first_end_ns = INT64_MAX,
		};
	} else {
		struct arrival earlier = arrival;

		if (arrival.start_ns < collective->first.start_ns)
			collective->first = arrival;
		if (arrival.start_ns >= collective->last.start_ns) {
			earlier = collective->last;
			collective->last = arrival;
		}
		if (collective->ranks == 1 || earlier.start_ns > collective->runner_up.start_ns)
			collective->runner_up = earlier;
		collective->others_by_ns = MAX(collective->others_by_ns, latest_of(earlier));
	}
	collective->ranks++;
	collective->ranks_disagree |= !agrees(collective, event);
	collective->size_digest = collective->size_digest ?: event->size_digest;
	collective->first_end_ns = MIN(collective->first_end_ns, placed->end_ns);
	collective->last_end_ns = MAX(collective->last_end_ns, placed->end_ns);
	collective->worst_bound_ns = MAX(collective->worst_bound_ns, arrival.bound_ns);
	collective->wall_last_start_ns = MAX(collective->wall_last_start_ns, placed->wall_start_ns);
	collective->wall_first_end_ns = MIN(collective->wall_first_end_ns, placed->wall_end_ns);
}

/* Merges the trace's events into the collectives. Both are in order of number. */
static void
fold_in(struct collective_group *group, const struct trace *trace)
{
	g_autofree struct collective *old = g_steal_pointer(&group->all);
	size_t old_count = group->count, next = 0;

	group->count = 0;
	for (size_t i = 0; i < group->pending_count; i++) {
		const struct rank_event *event = group->pending[i];

		while (next < old_count && old[next].number <= event->number)
			*APPEND(group->all, group->count) = old[next++];
		if (group->count == 0 || group->all[group->count - 1].number != event->number)
			APPEND(group->all, group->count);
		add_rank(&group->all[group->count - 1], trace, event);
	}
	while (next < old_count)
		*APPEND(group->all, group->count) = old[next++];
}

static void
end_group(struct collective_group *group, const struct trace *trace, int64_t first_ns)
{
	if (!group->by_order)
		join_kernels(group);
	/* Before a trace's first, all that is known is how long it has been communicating. */
	for (size_t i = 0; i < group->pending_count; i++) {
		struct rank_event *event = group->pending[i];

		event->ready_ns =
			time_kept_in_range(event->placed.start_ns - event->free_ns +
					   (i > 0 ? group->pending[i - 1]->free_ns : -first_ns));
	}
	if (group->by_order)
		number_by_order(group, trace);
	if (!group->refusal)
		fold_in(group, trace);
	g_clear_pointer(&group->pending, g_free);
	group->pending_count = 0;
}

void
collectives_end_trace(struct collectives *table, const struct trace *trace)
{
	g_autofree struct rank_event *events = g_steal_pointer(&table->events);
	size_t count = table->event_count;
	int64_t busy_until_ns, free_ns = 0;

	table->event_count = 0;
	if (count == 0)
		return;
	qsort(events, count, sizeof(*events), by_start);
	busy_until_ns = events->placed.start_ns;
	FOR_EACH(event, events, count) {
		event->free_ns = free_ns += MAX(event->placed.start_ns - busy_until_ns, 0);
		busy_until_ns = MAX(busy_until_ns, event->placed.end_ns);
		if (event->group)
			*APPEND(event->group->pending, event->group->pending_count) = event;
	}
	FOR_EACH(event, events, count) {
		if (!event->group || event->group->pending_count == 0)
			continue;
		table->total -= event->group->count;
		end_group(event->group, trace, events->placed.start_ns);
		table->total += event->group->count;
	}
}

static void
count_if_impossible(struct impossible_collectives *found, int64_t miss_ns)
{
	found->count += miss_ns > 0;
	found->worst_ns = MAX(found->worst_ns, miss_ns);
}

static json_t *
unmatched_sentence(const struct collective_group *group, const char *reason)
{
	return phrase("collectives of %s%s were not matched: %s",
		      group->name                      ? "process group "
		      : group->backend == BACKEND_GLOO ? "gloo"
						       : "NCCL",
		      group->name ?: "", reason);
}

struct collective_counts
collectives_count(const struct collectives *table)
{
	struct collective_counts counts = {.unmatched = json_array()};

	for (size_t g = 0; g < table->group_count; g++) {
		const struct collective_group *group = table->groups[g];
		const char *reason = group->refusal;

		counts.unnumbered_events += group->refusal ? group->events : 0;
		for (size_t i = 0; i < group->count; i++) {
			const struct collective *one = &group->all[i];

			if (one->ranks_disagree)
				reason = "some have another name or size on other ranks";
			if (!collective_is_matched(one))
				continue;
			counts.compared++;
			counts.matched_by_order += group->by_order;
			count_if_impossible(&counts.before,
					    one->wall_last_start_ns - one->wall_first_end_ns);
			count_if_impossible(&counts.after, one->last.start_ns - one->first_end_ns);
		}
		if (reason && json_array_size(counts.unmatched) < UNMATCHED_LISTED)
			json_array_append_new(counts.unmatched, unmatched_sentence(group, reason));
	}
	return counts;
}

void
collectives_clear(struct collectives *table)
{
	for (size_t i = 0; i < table->group_count; i++) {
		struct collective_group *group = table->groups[i];

		g_free(group->name);
		g_free(group->traces);
		g_free(group->all);
		g_free(group->refusal);
		g_free(group);
	}
	g_free(table->groups);
	g_free(table->events);
	byte_map_clear(&table->by_key, NULL);
	byte_map_clear(&table->operations, g_free);
	*table = (struct collectives){0};
}
