/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/stragglers.h"

#include <inttypes.h>

#include "align/straggler_verdict.h"
#include "base/compare.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"

/* A cause is the job's only if it has cost this part of the time that collectives took. */
#define MATTERS_DIVISOR 10
/* A rank must have cost this many times as much as any other. */
#define STANDS_OUT_FACTOR 3
#define LATE_RANKS_NAMED 4

struct rank_row {
	int64_t rank;
	const char *node;
	size_t number; /* of its first trace */
	int64_t times_last, delay_caused_ns, delay_inherited_ns;
	int64_t blamed_ns; /* over the collectives whose verdict it is */
	/* Behind the first, where late ranks held it up and it was one of the last two. */
	int64_t late_ns;
};

struct stragglers {
	struct align_settings settings;
	struct alignment alignment;
	struct job_faults faults;
	GPtrArray *faults_by_group;
	struct judged_collective *judged;
	size_t judged_count;
	struct rank_row *ranks;
	size_t rank_count;
	int64_t costs_ns[CAUSES], collective_time_ns;
	size_t counts[CAUSES];
	json_t *summary;
};

#define RANK(kind, member) FIELD_OF(#member, kind, struct rank_row, member)

static const struct field rank_fields[] = {
	{RANK(INTEGER, rank), .unset = UNSET_NEGATIVE},
	{RANK(TEXT, node)},
	{RANK(INTEGER, times_last)},
	{RANK(INTEGER, delay_caused_ns)},
	{RANK(INTEGER, delay_inherited_ns)},
	{0},
};

static const struct {
	const char *verdict, *reason, *explanation;
} causes[CAUSES] = {
	[CAUSE_NONE] = {.explanation = "no rank was late by much, and no transfer was much slower "
				       "than its like"},
	[CAUSE_RANK] = {.verdict = "rank"},
	[CAUSE_NETWORK] = {.verdict = "network"},
	[CAUSE_NO_FAULT] = {"unknown", "no_fault",
			    "transfers were slow with every rank on time, but the journal shows no "
			    "fault on their paths"},
	[CAUSE_SEVERAL_LATE] = {"unknown", "several_late",
				"several ranks were late, together or by turns"},
	[CAUSE_CLOCKS] = {"unknown", "clocks",
			  "the clocks' bounds are wider than the gaps between the ranks"},
	[CAUSE_IMPOSSIBLE] = {"unknown", "impossible",
			      "collectives end on one rank before they begin on another, so the "
			      "traces cover different steps, or their times or nodes are wrong"},
	[CAUSE_MISSING_RANKS] =
		{"unknown", "missing_ranks",
		 "a rank that has no trace may have been later than all that have one"},
};

static void
add_to(int64_t *sum_ns, int64_t ns)
{
	*sum_ns = uncertainty_sum(*sum_ns, ns);
}

static int
by_time(const void *left, const void *right)
{
	const struct collective *a = ((const struct judged_collective *)left)->collective;
	const struct collective *b = ((const struct judged_collective *)right)->collective;

	return COMPARE(a->first.start_ns, b->first.start_ns) ?: COMPARE(a->number, b->number);
}

static int
worst_first(const void *left, const void *right)
{
	const struct rank_row *a = left, *b = right;
	int64_t a_ns = a->delay_caused_ns - a->delay_inherited_ns;
	int64_t b_ns = b->delay_caused_ns - b->delay_inherited_ns;

	if (a_ns != b_ns)
		return a_ns > b_ns ? -1 : 1;
	if (a->delay_caused_ns != b->delay_caused_ns)
		return a->delay_caused_ns > b->delay_caused_ns ? -1 : 1;
	return a->number < b->number ? -1 : 1;
}

static void
add_lateness(struct rank_row *row, const struct judged_collective *judged, int64_t late_ns)
{
	if ((judged->cause == CAUSE_RANK || judged->cause == CAUSE_SEVERAL_LATE) &&
	    late_ns > judged->uncertainty_ns)
		add_to(&row->late_ns, late_ns);
}

/* One row for each rank and node, over all captures. */
static void
add_up(struct stragglers *found)
{
	const struct trace_list *traces = &found->alignment.traces;
	g_autofree size_t *rows = g_new(size_t, traces->count);
	struct byte_map by_name = {0};

	FOR_EACH(trace, traces->all, traces->count) {
		g_autofree char *name =
			g_strdup_printf("%" PRId64 " %s", trace->rank,
					trace->rank == RANK_UNKNOWN ? trace->path : trace->node);

		if (!byte_map_get(&by_name, TEXT_KEY(name))) {
			*APPEND(found->ranks, found->rank_count) =
				(struct rank_row){trace->rank, trace->node, trace->number};
			byte_map_add(&by_name, TEXT_KEY(name), GSIZE_TO_POINTER(found->rank_count));
		}
		rows[trace->number] = GPOINTER_TO_SIZE(byte_map_get(&by_name, TEXT_KEY(name))) - 1;
	}
	byte_map_clear(&by_name, NULL);

	for (size_t i = 0; i < found->judged_count; i++) {
		const struct judged_collective *judged = &found->judged[i];
		const struct collective *collective = judged->collective;
		struct rank_row *row = &found->ranks[rows[collective->last.trace->number]];

		found->counts[judged->cause]++;
		add_to(&found->costs_ns[judged->cause], judged->cost_ns);
		add_to(&found->collective_time_ns,
		       collective->last_end_ns - collective->first.start_ns);
		add_lateness(row, judged, judged->last_late_ns);
		add_lateness(&found->ranks[rows[collective->runner_up.trace->number]], judged,
			     judged->runner_up_late_ns);
		if (!judged->has_last)
			continue;
		row->times_last++;
		add_to(&row->delay_caused_ns, judged->delay_ns);
		add_to(&row->delay_inherited_ns, judged->inherited_ns);
		add_to(&row->blamed_ns, judged->cause == CAUSE_RANK ? judged->cost_ns : 0);
	}
	qsort(found->ranks, found->rank_count, sizeof(*found->ranks), worst_first);
}

/* The cause that cost most, if it matters. */
static enum delay_cause
cause_of_job(const struct stragglers *found)
{
	int64_t costs_ns[CAUSES], worst_ns = found->ranks->blamed_ns, next_ns = 0;
	enum delay_cause cause = CAUSE_NONE;

	for (size_t i = 1; i < found->rank_count; i++)
		next_ns = MAX(next_ns, found->ranks[i].blamed_ns);
	memcpy(costs_ns, found->costs_ns, sizeof(costs_ns));
	costs_ns[CAUSE_NONE] = found->collective_time_ns / MATTERS_DIVISOR;
	if (worst_ns / STANDS_OUT_FACTOR > next_ns) {
		costs_ns[CAUSE_RANK] = worst_ns;
	} else {
		add_to(&costs_ns[CAUSE_SEVERAL_LATE], costs_ns[CAUSE_RANK]);
		costs_ns[CAUSE_RANK] = 0;
	}
	for (enum delay_cause other = CAUSE_RANK; other < CAUSES; other++)
		if (costs_ns[other] > costs_ns[cause])
			cause = other;
	/* Where most could not be judged, nothing says that all was well. */
	for (enum delay_cause other = CAUSE_CLOCKS; cause == CAUSE_NONE && other < CAUSES; other++)
		if (found->counts[other] > found->judged_count / 2)
			cause = other;
	return cause;
}

static char *
name_of(const struct stragglers *found, const struct rank_row *row)
{
	if (row->rank == RANK_UNKNOWN)
		return g_strdup_printf("%s on %s", found->alignment.traces.all[row->number].path,
				       row->node);
	return g_strdup_printf("rank %" PRId64 " on %s", row->rank, row->node);
}

/* Names those that were about as late as the latest, unless that is all of them. */
static json_t *
several_late(const struct stragglers *found)
{
	const struct rank_row *end = found->ranks + found->rank_count;
	g_autoptr(GString) names = g_string_new(NULL);
	int64_t most_ns = 0;
	size_t count = 0;

	for (const struct rank_row *row = found->ranks; row < end; row++)
		most_ns = MAX(most_ns, row->late_ns);
	for (const struct rank_row *row = found->ranks; row < end; row++) {
		if (row->late_ns > most_ns / STANDS_OUT_FACTOR && ++count <= LATE_RANKS_NAMED) {
			g_autofree char *name = name_of(found, row);

			g_string_append_printf(names, "%s%s", count == 1 ? ", above all " : ", ",
					       name);
		}
	}
	if (count > LATE_RANKS_NAMED)
		g_string_append_printf(names, " and %zu more", count - LATE_RANKS_NAMED);
	return phrase("%s%s", causes[CAUSE_SEVERAL_LATE].explanation,
		      count < found->rank_count ? names->str : "");
}

static json_t *
explanation_of(const struct stragglers *found, enum delay_cause cause)
{
	if (found->judged_count == 0)
		return phrase("no two traces share a collective that can be matched");
	if (cause == CAUSE_RANK) {
		g_autofree char *name = name_of(found, found->ranks);

		return phrase("%s kept the others waiting", name);
	}
	if (cause == CAUSE_SEVERAL_LATE)
		return several_late(found);
	if (cause == CAUSE_NETWORK)
		return phrase("%zu of %zu collectives were slow with every rank on time, during a "
			      "fault on their hosts' paths",
			      found->counts[cause], found->judged_count);
	return phrase("%s", causes[cause].explanation);
}

static json_t *
summary_of(const struct stragglers *found)
{
	json_t *notes = collectives_count(&found->alignment.collectives).unmatched;
	json_t *ranks = json_array(), *faults = json_array(), *reply = reply_success();
	enum delay_cause cause = cause_of_job(found);
	const char *reason = found->judged_count == 0 ? "unmatched"
			     : cause == CAUSE_NONE    ? "no_delay"
						      : causes[cause].reason;
	int64_t unexplained_ns = 0;

	for (size_t i = 0; i < found->rank_count; i++)
		json_array_append_new(ranks, fields_to_json(rank_fields, &found->ranks[i]));
	for (size_t i = 0; i < found->faults.count; i++)
		if (found->faults.all[i].on_paths)
			json_array_append(faults, found->faults.all[i].json);
	for (enum delay_cause other = CAUSE_NETWORK + 1; other < CAUSES; other++)
		add_to(&unexplained_ns, found->costs_ns[other]);
	if (found->counts[CAUSE_MISSING_RANKS] > 0)
		json_array_append_new(
			notes,
			phrase("%zu collectives lack some of their ranks; who was last there "
			       "is only among those that have a trace",
			       found->counts[CAUSE_MISSING_RANKS]));
	if (!found->faults.has_probes)
		json_array_append_new(
			notes, phrase("the journal has no edge records of that time, "
				      "and so shows no faults; get them with `sonde journal`"));
	json_array_extend(notes, json_object_get(found->faults.diagnosis, "notes"));

	json_object_update_new(
		reply,
		OBJECT({"verdict", json_string(causes[cause].verdict ?: "unknown")},
		       {"reason", text_or_null(reason)},
		       {"explanation", explanation_of(found, cause)},
		       {"matched", json_integer((json_int_t)found->judged_count)},
		       {"missing_ranks", json_integer(found->alignment.captures.missing_ranks)},
		       {"collective_time_ns", json_integer(found->collective_time_ns)},
		       {"lost_to_ranks_ns", json_integer(found->costs_ns[CAUSE_RANK])},
		       {"lost_to_network_ns", json_integer(found->costs_ns[CAUSE_NETWORK])},
		       {"lost_unexplained_ns", json_integer(unexplained_ns)}, {"ranks", ranks},
		       {"faults", faults}, {"notes", notes}));
	return reply;
}

int
stragglers_find(const struct straggler_settings *settings, char *const *paths,
		struct progress *progress, struct stragglers **result, struct error *err)
{
	struct stragglers *found = g_new0(struct stragglers, 1);
	struct alignment *alignment = &found->alignment;
	int rc;

	found->settings = settings->traces;
	found->settings.check = true;
	found->faults_by_group = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	*alignment = (struct alignment){&found->settings, progress};
	rc = alignment_run(alignment, paths, err)
		     ?: job_faults_read(alignment, &settings->limits, settings->fabric,
					&found->faults, err);
	if (rc < 0) {
		stragglers_free(found);
		return rc;
	}

	for (size_t i = 0; i < alignment->collectives.group_count; i++) {
		const struct collective_group *group = alignment->collectives.groups[i];
		GPtrArray *faults = job_faults_of(&found->faults, group);

		g_ptr_array_add(found->faults_by_group, faults);
		judge_collectives(alignment, group, faults, &found->judged, &found->judged_count);
	}
	if (found->judged_count > 0)
		qsort(found->judged, found->judged_count, sizeof(*found->judged), by_time);
	add_up(found);
	found->summary = summary_of(found);
	*result = found;
	return 0;
}

void
stragglers_free(struct stragglers *found)
{
	json_decref(found->summary);
	g_free(found->ranks);
	g_free(found->judged);
	g_ptr_array_unref(found->faults_by_group);
	job_faults_clear(&found->faults);
	alignment_clear(&found->alignment);
	g_free(found);
}

const json_t *
stragglers_summary(const struct stragglers *found)
{
	return found->summary;
}

json_t *
stragglers_collective(const struct stragglers *found, size_t index)
{
	if (index >= found->judged_count)
		return NULL;

	const struct judged_collective *judged = &found->judged[index];
	const struct collective *collective = judged->collective;
	const struct trace *last = collective->last.trace;
	json_t *faults = json_array();

	for (size_t i = 0; judged->is_slow && i < judged->faults->len; i++) {
		const struct job_fault *fault = judged->faults->pdata[i];

		if (job_fault_overlaps(fault, collective, 0))
			json_array_append_new(faults, field_of(fault->json, "id"));
	}
	return OBJECT({"name", text_or_null(collective->name)},
		      {"group", text_or_null(judged->group->name)},
		      {"number", json_integer(collective->number)},
		      {"matched_by", json_string(judged->group->by_order ? "order" : "seq")},
		      {"ranks", json_integer(collective->ranks)},
		      {"start_ns", json_integer(collective->first.start_ns)},
		      {"end_ns", json_integer(collective->last_end_ns)},
		      {"last_rank",
		       integer_if(judged->has_last && last->rank != RANK_UNKNOWN, last->rank)},
		      {"last_node", text_or_null(judged->has_last ? last->node : NULL)},
		      {"delay_ns", integer_if(judged->has_last, judged->delay_ns)},
		      {"inherited_ns", integer_if(judged->has_last, judged->inherited_ns)},
		      {"error_bound_ns", integer_if(judged->uncertainty_ns != UNCERTAINTY_UNKNOWN,
						    judged->uncertainty_ns)},
		      {"transfer_ns", json_integer(judged->transfer_ns)},
		      {"usual_transfer_ns", integer_if(judged->usual_ns >= 0, judged->usual_ns)},
		      {"verdict", text_or_null(causes[judged->cause].verdict)},
		      {"reason", text_or_null(causes[judged->cause].reason)},
		      {"cost_ns", json_integer(judged->cost_ns)}, {"faults", faults});
}
