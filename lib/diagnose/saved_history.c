/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_history.h"

#include <math.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/json_key.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "estimate/floors.h"

/* Limits that keep sums of times from overflowing, whatever a file says. */
#define WINDOW_MAX_NS (86400 * NS_PER_S)
#define TIME_MAX_NS (INT64_C(1) << 62)
#define WALL_OFFSET_STEP_NS 200e6

const char *const saved_history_types[] = {"edge", "paths", "health", "core",
					   "wall", "gap",   "matrix", NULL};

void
saved_history_free(struct saved_history *history)
{
	if (history->store != NULL)
		fclose(history->store);
	json_decref(history->link_by_ends);
	json_decref(history->origins);
	json_decref(history->outages);
	gap_summary_clear(&history->gaps);
	free(history->wall_offsets);
	free(history->reports);
	free(history->windows);
	free(history->links);
	evidence_free(&history->names);
}

static int64_t
date(struct saved_history *history, const struct journal_entry *entry, const char *node,
     int64_t local_ns)
{
	int64_t at_ns = entry->logged_ns;

	if (at_ns != RECORD_UNDATED) {
		history->dated = true;
	} else {
		history->origins = history->origins ?: json_object();
		if (json_object_get(history->origins, node) == NULL)
			json_object_set_new(history->origins, node, json_integer(local_ns));
		at_ns = ns_minus(local_ns,
				 json_integer_value(json_object_get(history->origins, node)));
	}
	return CLAMPED(at_ns, -TIME_MAX_NS / 2, TIME_MAX_NS);
}

/* NULL if memory is short. */
static struct saved_link *
link_of(struct saved_history *history, const struct edge_record *record)
{
	const char *const ends[] = {record->src, record->src_port, record->dst, record->dst_port};
	char key[2 * (NODE_NAME_SIZE + PORT_NAME_SIZE)], *end = key;
	struct saved_link *link;
	const json_t *known;

	history->link_by_ends = history->link_by_ends ?: json_object();
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		end = stpcpy(end, ends[i]) + 1;
	known = json_key_get(history->link_by_ends, key, end - key);
	if (known != NULL)
		return &history->links[json_integer_value(known)];
	if (json_key_set(history->link_by_ends, key, end - key, json_integer(history->link_count)) <
		    0 ||
	    (link = APPEND(history->links, history->link_count)) == NULL)
		return NULL;
	link->senders[FORWARD] = evidence_port(&history->names, record->src, record->src_port);
	link->senders[BACKWARD] = evidence_port(&history->names, record->dst, record->dst_port);
	link->usual_rtt_ns = DELAY_UNKNOWN;
	link->cadence_ns = WINDOW_MAX_NS;
	return history->names.out_of_memory ? NULL : link;
}

static int
add_window(struct saved_history *history, const struct journal_entry *entry, struct error *err)
{
	const struct edge_record *record = &entry->edge;
	int64_t length_ns = CLAMPED(ns_minus(record->end_ns, record->start_ns), 1, WINDOW_MAX_NS);
	struct window_figures stored = {.until_ns =
						date(history, entry, record->src, record->end_ns),
					.figures = edge_figures_of(record, DELAY_UNKNOWN)};
	size_t bytes = (char *)&stored.figures.paths[record->path_count] - (char *)&stored;
	struct saved_link *link = link_of(history, record);
	struct saved_window *window = APPEND(history->windows, history->window_count);

	if (link == NULL || window == NULL)
		return error_no_memory(err);
	if (history->store == NULL && (history->store = temporary_file_open(err)) == NULL)
		return -EIO;
	stored.link = link - history->links;
	if (stored.figures.rtt_ns != DELAY_UNKNOWN &&
	    (link->usual_rtt_ns == DELAY_UNKNOWN || stored.figures.rtt_ns < link->usual_rtt_ns))
		link->usual_rtt_ns = stored.figures.rtt_ns;
	link->window_ns = MAX(link->window_ns, length_ns);
	if (record->sent > 1)
		link->cadence_ns = MIN(link->cadence_ns, (int64_t)(length_ns / (record->sent - 1)));
	*window = (struct saved_window){stored.until_ns - length_ns, history->stored_bytes};
	history->stored_bytes += (off_t)bytes;
	return fwrite(&stored, bytes, 1, history->store) == 1 ? 0 : temporary_file_failure(err);
}

/* What a daemon concluded from its probes is no further evidence, but its devices' word is. */
static const char *
outage_of(struct saved_history *history, const json_t *health)
{
	const char *reason = text_of(health, "reason");

	if (!text_is(health, "state", "down") ||
	    (strcmp(reason, OUTAGE_LINK_DOWN) != 0 &&
	     strncmp(reason, OUTAGE_CLOSED, strlen(OUTAGE_CLOSED)) != 0))
		return NULL;
	history->outages = history->outages ?: json_object();
	if (json_object_get(history->outages, reason) == NULL)
		json_object_set_new(history->outages, reason, json_string(reason));
	return json_string_value(json_object_get(history->outages, reason));
}

static int
add_report(struct saved_history *history, const struct journal_entry *entry, struct error *err)
{
	const json_t *record = entry->json;
	const char *node = text_of(record, "node");
	struct saved_report *report;

	if (node[0] == '\0')
		return 0;
	report = APPEND(history->reports, history->report_count);
	if (report == NULL)
		return error_no_memory(err);
	report->at_ns =
		date(history, entry, node, json_integer_value(json_object_get(record, "t_ns")));
	report->host = evidence_host(&history->names, node);
	if (record_is(record, "health")) {
		report->port = evidence_port(&history->names, node, text_of(record, "port"));
		report->outage = outage_of(history, record);
	} else {
		report->port = EVIDENCE_NONE;
		if (flag_of(record, "overloaded"))
			report->stalled_ratio = CLAMPED(number_of(record, "stalled_ratio"), 0, 1);
	}
	return history->names.out_of_memory ? error_no_memory(err) : 0;
}

/* Dates are shown to the second, so one is kept only where the offset has moved. */
static int
add_wall_offset(struct saved_history *history, const struct journal_entry *entry, struct error *err)
{
	struct wall_offset latest = {entry->logged_ns,
				     ns_minus(entry->logged_ns, entry->wall.wall_ns)};
	size_t count = history->wall_offset_count;
	struct wall_offset *kept;

	if (entry->logged_ns == RECORD_UNDATED ||
	    (count > 0 &&
	     (strcmp(entry->wall.node, history->wall_node) != 0 ||
	      fabs((double)latest.offset_ns - (double)history->wall_offsets[count - 1].offset_ns) <
		      WALL_OFFSET_STEP_NS)))
		return 0;
	kept = APPEND(history->wall_offsets, history->wall_offset_count);
	if (kept == NULL)
		return error_no_memory(err);
	*kept = latest;
	memcpy(history->wall_node, entry->wall.node, sizeof(history->wall_node));
	return 0;
}

static int
add_gap(struct saved_history *history, const json_t *record, struct error *err)
{
	struct journal_gap gap;
	int rc = journal_gap_from_json(record, &gap, err);

	return rc < 0 || gap.lacks == LACKS_CLOCKS ? rc
						   : gap_summary_add(&history->gaps, &gap, err);
}

int
saved_history_add(struct saved_history *history, const struct journal_entry *entry,
		  struct error *err)
{
	if (entry->kind == ENTRY_EDGE)
		return add_window(history, entry, err);
	if (entry->kind == ENTRY_WALL)
		return add_wall_offset(history, entry, err);
	return record_is(entry->json, "gap") ? add_gap(history, entry->json, err)
					     : add_report(history, entry, err);
}

static int
compare_windows(const void *left, const void *right)
{
	const struct saved_window *a = left, *b = right;

	if (a->from_ns != b->from_ns)
		return a->from_ns < b->from_ns ? -1 : 1;
	return (a->place > b->place) - (a->place < b->place);
}

static int
compare_reports(const void *left, const void *right)
{
	const struct saved_report *a = left, *b = right;

	return (a->at_ns > b->at_ns) - (a->at_ns < b->at_ns);
}

int
saved_history_sort(struct saved_history *history, struct error *err)
{
	qsort(history->windows, history->window_count, sizeof(*history->windows), compare_windows);
	if (history->report_count > 0)
		qsort(history->reports, history->report_count, sizeof(*history->reports),
		      compare_reports);
	return fflush(history->store) == 0 ? 0 : temporary_file_failure(err);
}

int
saved_history_load(const struct saved_history *history, const struct saved_window *window,
		   struct window_figures *loaded, struct error *err)
{
	struct edge_figures *figures = &loaded->figures;

	if (pread(fileno(history->store), loaded, sizeof(*loaded), window->place) <= 0)
		return temporary_file_failure(err);
	figures->usual_rtt_ns = history->links[loaded->link].usual_rtt_ns;
	memset(figures->paths + figures->path_count, 0,
	       (PATHS_MAX - figures->path_count) * sizeof(*figures->paths));
	return 0;
}

int64_t
saved_history_wall_ns(const struct saved_history *history, int64_t cluster_ns)
{
	const struct wall_offset *chosen = history->wall_offsets;

	for (size_t i = 1; i < history->wall_offset_count; i++) {
		const struct wall_offset *other = &history->wall_offsets[i];

		if (chosen->at_ns > cluster_ns
			    ? other->at_ns < chosen->at_ns
			    : other->at_ns > chosen->at_ns && other->at_ns <= cluster_ns)
			chosen = other;
	}
	return chosen != NULL ? ns_minus(cluster_ns, chosen->offset_ns) : cluster_ns;
}
