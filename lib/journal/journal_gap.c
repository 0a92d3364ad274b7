/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_gap.h"

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/request.h"
#include "base/vector.h"
#include "record/record.h"
#include "record/record_field.h"

static const char *const lack_names[] = {
	[LACKS_CLOCKS] = "clocks", [LACKS_EDGES] = "edges", [LACKS_ALL] = "all", NULL};

static const char *const lack_phrases[] = {
	[LACKS_CLOCKS] = "its clock and wall records",
	[LACKS_EDGES] = "its edge, health and load records",
	[LACKS_ALL] = "all its records",
};

static const char *const cause_names[] = {[GAP_REMOVED] = "removed",
					  [GAP_NOT_WRITTEN] = "not_written",
					  [GAP_NO_ANSWER] = "no_answer",
					  [GAP_PENDING] = "pending",
					  NULL};

struct gap_row {
	struct journal_gap hull; /* from the first gap's start to the last one's end */
	size_t count;
};

json_t *
journal_gap_to_json(const struct journal_gap *gap)
{
	return OBJECT({"type", json_string("gap")}, {"v", json_integer(RECORD_VERSION)},
		      {"node", text_or_null(gap->node)},
		      {"lacks", json_string(lack_names[gap->lacks])},
		      {"cause", json_string(cause_names[gap->cause])},
		      {"since_ns", integer_if(gap->since_ns != INT64_MIN, gap->since_ns)},
		      {"until_ns", json_integer(gap->until_ns)},
		      {"wall_offset_ns",
		       gap->has_wall_offset ? json_integer(gap->wall_offset_ns) : NULL});
}

/* Returns 1 if the field is there, and 0 if it is null or absent. */
static int
read_time(const json_t *json, const char *key, int64_t *ns, struct error *err)
{
	const json_t *field = json_object_get(json, key);

	if (field == NULL || json_is_null(field))
		return 0;
	return field_integer_read(field, key, ns, err) < 0 ? -EINVAL : 1;
}

int
journal_gap_from_json(const json_t *json, struct journal_gap *gap, struct error *err)
{
	const char *node = NULL;
	int lacks = -1, cause = -1, has_end, has_offset;

	*gap = (struct journal_gap){.since_ns = INT64_MIN};
	if (request_text(json, "node", sizeof(gap->node), &node, err) < 0 ||
	    request_choice(json, "lacks", lack_names, &lacks, err) < 0 ||
	    request_choice(json, "cause", cause_names, &cause, err) < 0 ||
	    read_time(json, "since_ns", &gap->since_ns, err) < 0 ||
	    (has_end = read_time(json, "until_ns", &gap->until_ns, err)) < 0 ||
	    (has_offset = read_time(json, "wall_offset_ns", &gap->wall_offset_ns, err)) < 0)
		return -EINVAL;
	if (node == NULL || lacks < 0 || cause < 0 || !has_end)
		return error_set(err, EINVAL,
				 "a gap needs \"node\", \"lacks\", \"cause\" and \"until_ns\"");
	snprintf(gap->node, sizeof(gap->node), "%s", node);
	gap->lacks = lacks;
	gap->cause = cause;
	gap->has_wall_offset = has_offset;
	return 0;
}

int
gap_summary_add(struct gap_summary *summary, const struct journal_gap *gap, struct error *err)
{
	char key[NODE_NAME_SIZE + 32];
	const json_t *place;
	struct gap_row *row;

	snprintf(key, sizeof(key), "%d %d %s", gap->lacks, gap->cause, gap->node);
	summary->places = summary->places ?: json_object();
	place = json_object_get(summary->places, key);
	row = place != NULL ? &summary->rows[json_integer_value(place)]
			    : APPEND(summary->rows, summary->count);
	if (row == NULL)
		return error_no_memory(err);
	if (place == NULL) {
		json_object_set_new(summary->places, key, json_integer(summary->count - 1));
		*row = (struct gap_row){*gap, 1};
		return 0;
	}
	/* A gap that overlaps the others only lengthens them. */
	row->count += gap->since_ns > row->hull.until_ns || gap->until_ns < row->hull.since_ns;
	row->hull.since_ns = MIN(row->hull.since_ns, gap->since_ns);
	row->hull.until_ns = MAX(row->hull.until_ns, gap->until_ns);
	return 0;
}

void
gap_summary_clear(struct gap_summary *summary)
{
	free(summary->rows);
	json_decref(summary->places);
	*summary = (struct gap_summary){0};
}

static const char *
cause_phrase(const struct journal_gap *gap)
{
	if (gap->cause == GAP_NO_ANSWER)
		return "it did not answer";
	if (gap->cause == GAP_PENDING)
		return "it had yet to finish some windows; gather them again";
	if (gap->cause == GAP_NOT_WRITTEN)
		return "its disk was full, failing or too slow";
	return gap->lacks == LACKS_CLOCKS
		       ? "their files were removed; --keep-clocks and --clocks-size say how much "
			 "a daemon keeps"
		       : "their files were removed; --journal-size says how much a daemon keeps";
}

struct gap_sentence
gap_summary_sentence(const struct gap_summary *summary, size_t row)
{
	const struct journal_gap *gap = &summary->rows[row].hull;
	char from[48] = "up", stretches[48] = "";
	struct gap_sentence sentence;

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
		 gap->has_wall_offset ? "" : " of cluster time", stretches, cause_phrase(gap));
	return sentence;
}
