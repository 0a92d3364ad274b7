/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_gap.h"

#include <stdio.h>

#include "base/map.h"
#include "base/nanotime.h"
#include "base/vector.h"
#include "record/record.h"

static const char *const lack_names[] = {
	[LACKS_CLOCKS] = "clocks", [LACKS_EDGES] = "edges", [LACKS_ALL] = "all", NULL};

static const char *const lack_phrases[] = {
	[LACKS_CLOCKS] = "its clock and wall records",
	[LACKS_EDGES] = "its edge, health and load records",
	[LACKS_ALL] = "all its records",
};

static const char *const cause_names[] = {
	[GAP_REMOVED] = "removed",     [GAP_NOT_WRITTEN] = "not_written",
	[GAP_NO_ANSWER] = "no_answer", [GAP_PENDING] = "pending",
	[GAP_LEFT] = "left",           NULL};

static const char *const cause_phrases[] = {
	[GAP_REMOVED] = "their files were removed; --journal-size says how much a daemon keeps",
	[GAP_NOT_WRITTEN] = "its disk was full, failing or too slow",
	[GAP_NO_ANSWER] = "it did not answer",
	[GAP_PENDING] = "it had yet to finish some windows; gather them again",
	[GAP_LEFT] = "it has left the fleet, and they are only in its own state folder",
};

struct gap_row {
	struct journal_gap hull; /* from the first gap's start to the last one's end */
	size_t count;
};

#define GAP(key, kind, member) FIELD_OF(key, kind, struct journal_gap, member)

static const struct field gap_fields[] = {
	{GAP("node", TEXT, node), .least = 1, .required = true},
	{GAP("lacks", CHOICE, lacks), .choices = lack_names, .required = true},
	{GAP("cause", CHOICE, cause), .choices = cause_names, .required = true},
	{GAP("since_ns", ROUNDED, since_ns)},
	{GAP("until_ns", ROUNDED, until_ns), .required = true},
	{GAP("wall_offset_ns", ROUNDED, wall_offset_ns), .unset = UNSET_OMITTED,
	 KNOWN_IF(struct journal_gap, has_wall_offset)},
	{0},
};

json_t *
journal_gap_to_json(const struct journal_gap *gap)
{
	json_t *json = record_create("gap", gap_fields, gap);

	if (gap->since_ns == INT64_MIN)
		json_object_set_new(json, "since_ns", json_null());
	return json;
}

int
journal_gap_from_json(const json_t *json, struct journal_gap *gap, struct error *err)
{
	*gap = (struct journal_gap){.since_ns = INT64_MIN};
	return fields_read(json, gap_fields, gap, err);
}

void
gap_summary_add(struct gap_summary *summary, const struct journal_gap *gap)
{
	g_autofree char *key = g_strdup_printf("%d %d %s", gap->lacks, gap->cause, gap->node);
	struct gap_row *row;
	size_t place;

	summary->places = summary->places ?: name_map_create(NULL);
	place = GPOINTER_TO_SIZE(g_hash_table_lookup(summary->places, key));
	if (place == 0) {
		*APPEND(summary->rows, summary->count) = (struct gap_row){*gap, 1};
		g_hash_table_insert(summary->places, g_steal_pointer(&key),
				    GSIZE_TO_POINTER(summary->count));
		return;
	}
	row = &summary->rows[place - 1];
	/* A gap that overlaps the others only lengthens them. */
	row->count += gap->since_ns > row->hull.until_ns || gap->until_ns < row->hull.since_ns;
	row->hull.since_ns = MIN(row->hull.since_ns, gap->since_ns);
	row->hull.until_ns = MAX(row->hull.until_ns, gap->until_ns);
}

void
gap_summary_clear(struct gap_summary *summary)
{
	g_free(summary->rows);
	g_clear_pointer(&summary->places, g_hash_table_destroy);
	*summary = (struct gap_summary){0};
}

struct gap_sentence
gap_summary_sentence(const struct gap_summary *summary, size_t row)
{
	const struct journal_gap *gap = &summary->rows[row].hull;
	const char *cause = cause_phrases[gap->cause];
	char from[48] = "up", stretches[48] = "";
	struct gap_sentence sentence;

	if (gap->cause == GAP_REMOVED && gap->lacks == LACKS_CLOCKS)
		cause = "their files were removed; --keep-clocks and --clocks-size say how much a "
			"daemon keeps";
	if (gap->since_ns != INT64_MIN)
		snprintf(from, sizeof(from), "from %.19sZ",
			 unix_time_text(gap->since_ns - gap->wall_offset_ns).text);
	if (summary->rows[row].count > 1)
		snprintf(stretches, sizeof(stretches), ", in %zu stretches",
			 summary->rows[row].count);
	/* The end is rounded up, so that a span that starts there is whole. */
	snprintf(sentence.text, sizeof(sentence.text), "%s lacks %s %s to %.19sZ%s%s: %s",
		 gap->node, lack_phrases[gap->lacks], from,
		 unix_time_text(MIN(gap->until_ns - gap->wall_offset_ns, INT64_MAX - NS_PER_S) +
				NS_PER_S)
			 .text,
		 gap->has_wall_offset ? "" : " of cluster time", stretches, cause);
	return sentence;
}
