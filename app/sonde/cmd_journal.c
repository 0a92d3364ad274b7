/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/draft_file.h"
#include "base/hostlist.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/request.h"
#include "journal/journal_file.h"
#include "journal/journal_types.h"
#include "record/record.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/command.h"

/* After its window ends, a record takes a timeout, a solve and a write to reach the disk. */
#define SETTLE_NS (750 * NS_PER_MS)
/* Within this long, cluster time and the wall clock part by far less than a message shows. */
#define OFFSET_HOLDS_NS (600 * NS_PER_S)
#define BUSY_TRIES 100
#define BUSY_PAUSE_US 100000
#define PENDING_PAUSE_US 250000

struct journal_flags {
	struct ask_settings ask;
	const char *since, *until, *nodes, *types, *output;
};

#define FIELD(flag, field) FIELD_OF(flag, TEXT, struct journal_flags, field)

static const struct field options[] = {
	{TABLE_OF(ask_dir_options, struct journal_flags, ask)},
	{FIELD("since", since), "T",
	 "a time ago (10m), or Unix time or RFC 3339 by this host's clock [the oldest]"},
	{FIELD("until", until), "T", "likewise", "now"},
	{FIELD("nodes", nodes), "LIST", "a hostlist [all]"},
	{FIELD("types", types), "LIST", "of records, as clock,wall,timescale [all]"},
	{FIELD("output", output), "FILE", "where to write JSON Lines", "-", .letter = 'o'},
	{0},
};

struct fetch {
	struct asker asker;
	json_t *members, *types;
	json_t *wanted; /* by name */
	json_t *absent; /* by name: why it gave no records */
	bool wants_clocks, wants_edges;
	int64_t since_ns, until_ns;
	int64_t last_window_ns;               /* no window that the user asked for ends later */
	int64_t patience_end_ns;              /* on CLOCK_MONOTONIC, for windows that are pending */
	int64_t wall_offset_ns, offset_at_ns; /* cluster time less the wall clock, and when */
	struct gap_summary gaps;
	FILE *out;
};

/* Only a reply that is no error. *rc is -EHOSTUNREACH if a node could not give its records. */
static json_t *
ask(struct fetch *fetch, json_t *request, int *rc, struct error *err)
{
	json_t *reply = asker_ask(&fetch->asker, json_incref(request), ASK_TIMEOUT_NS, err);

	for (int i = 0; i < BUSY_TRIES && strcmp(reply_text(reply, "code"), "busy") == 0; i++) {
		json_decref(reply);
		usleep(BUSY_PAUSE_US);
		reply = asker_ask(&fetch->asker, json_incref(request), ASK_TIMEOUT_NS, err);
	}
	json_decref(request);
	*rc = reply == NULL ? -ECONNRESET : 0;
	if (reply == NULL || !reply_is_error(reply))
		return reply;
	*rc = error_set(
		err, strcmp(reply_text(reply, "code"), "bad_request") == 0 ? EINVAL : EHOSTUNREACH,
		"%s", reply_text(reply, "error"));
	json_decref(reply);
	return NULL;
}

/* By this host's records of that instant. NULL means now. */
static int
find_cluster_time(struct fetch *fetch, json_t *wall_ns, int64_t *cluster_ns, struct error *err)
{
	int rc;
	json_t *reply = ask(
		fetch, json_pack("{ss so*}", "type", "journal_time", "wall_ns", wall_ns), &rc, err);

	if (rc == 0) {
		*cluster_ns = fetch->offset_at_ns = reply_integer(reply, "cluster_ns");
		fetch->wall_offset_ns = *cluster_ns - reply_integer(reply, "wall_ns");
	}
	json_decref(reply);
	return rc;
}

static int
write_gap(struct fetch *fetch, struct journal_gap gap, struct error *err)
{
	json_t *record;

	/* If this fails, the last offset is near enough for a message. */
	if (fabs((double)gap.until_ns - (double)fetch->offset_at_ns) > OFFSET_HOLDS_NS)
		find_cluster_time(fetch, json_integer(gap.until_ns - fetch->wall_offset_ns),
				  &(int64_t){0}, err);
	gap.has_wall_offset = true;
	gap.wall_offset_ns = fetch->wall_offset_ns;
	record = journal_gap_to_json(&gap);
	json_object_set_new(record, "logged_ns", json_integer(gap.until_ns));
	reply_print_json(fetch->out, record);
	json_decref(record);
	return gap_summary_add(&fetch->gaps, &gap, err);
}

/* Raises *newest_ns to the `logged_ns` of the page's last line. */
static int
write_page(struct fetch *fetch, const json_t *page, int64_t *newest_ns, struct error *err)
{
	const char *lines = reply_text(page, "lines");
	struct journal_line last = journal_line_parse(lines, strlen(lines));
	struct journal_gap gap;
	const json_t *record;
	size_t i;
	int rc;

	json_text_print(fetch->out, lines);
	if (last.logged)
		*newest_ns = MAX(*newest_ns, last.logged_ns);
	json_array_foreach(json_object_get(page, "gaps"), i, record)
		if ((rc = journal_gap_from_json(record, &gap, err)) < 0 ||
		    (rc = write_gap(fetch, gap, err)) < 0)
			return rc;
	return 0;
}

static json_t *
ask_for_page(struct fetch *fetch, const char *holder, const char *owner, const json_t *last,
	     int *rc, struct error *err)
{
	return ask(fetch,
		   json_pack("{ss ss ss sI sI sO* sO*}", "type", "journal", "node", holder, "of",
			     owner, "since_ns", (json_int_t)fetch->since_ns, "until_ns",
			     (json_int_t)fetch->until_ns, "types", fetch->types, "cursor",
			     json_object_get(last, "cursor")),
		   rc, err);
}

static bool
lacks_windows(const struct fetch *fetch, const json_t *page)
{
	return json_is_integer(json_object_get(page, "pending_ns")) &&
	       reply_integer(page, "pending_ns") <= fetch->last_window_ns;
}

/* A window with loss is journalled seconds after its end, so a span would lack just those. */
static json_t *
await_first_page(struct fetch *fetch, const char *holder, const char *owner, int *rc,
		 struct error *err)
{
	json_t *page = ask_for_page(fetch, holder, owner, NULL, rc, err);
	struct journal_gap gap = {
		.lacks = LACKS_EDGES, .cause = GAP_PENDING, .until_ns = fetch->last_window_ns};

	while (lacks_windows(fetch, page) && clock_ns(CLOCK_MONOTONIC) < fetch->patience_end_ns) {
		json_decref(page);
		usleep(PENDING_PAUSE_US);
		page = ask_for_page(fetch, holder, owner, NULL, rc, err);
	}
	if (lacks_windows(fetch, page)) {
		snprintf(gap.node, sizeof(gap.node), "%s", owner);
		gap.since_ns = MAX(fetch->since_ns, reply_integer(page, "pending_ns"));
		*rc = write_gap(fetch, gap, err);
	}
	return page;
}

static int
copy_records(struct fetch *fetch, const char *holder, const char *owner, int64_t *newest_ns,
	     struct error *err)
{
	int rc;
	json_t *page = await_first_page(fetch, holder, owner, &rc, err);

	while (rc == 0 && (rc = write_page(fetch, page, newest_ns, err)) == 0 &&
	       !json_is_true(json_object_get(page, "done"))) {
		json_t *last = page;

		page = ask_for_page(fetch, holder, owner, last, &rc, err);
		json_decref(last);
	}
	json_decref(page);
	if (rc == -EHOSTUNREACH)
		json_object_set_new(fetch->absent, holder, json_string(err->text));
	return rc;
}

/* A node's keeper changes with the member list, so any member may hold some of its records. */
static int
copy_kept_records(struct fetch *fetch, const char *owner, int64_t *newest_ns, struct error *err)
{
	for (size_t i = 0; i < json_array_size(fetch->members); i++) {
		const char *holder = json_string_value(json_array_get(fetch->members, i));
		int rc = json_object_get(fetch->absent, holder) == NULL
				 ? copy_records(fetch, holder, owner, newest_ns, err)
				 : 0;

		if (rc < 0 && rc != -EHOSTUNREACH)
			return rc;
	}
	return 0;
}

static int
stand_in_for(struct fetch *fetch, const char *node, struct error *err)
{
	const char *cause = json_string_value(json_object_get(fetch->absent, node));
	struct journal_gap gap = {.lacks = LACKS_EDGES,
				  .cause = GAP_NO_ANSWER,
				  .since_ns = fetch->since_ns,
				  .until_ns = fetch->until_ns};
	int64_t newest_ns = INT64_MIN;
	int rc = fetch->wants_clocks ? copy_kept_records(fetch, node, &newest_ns, err) : 0;

	if (rc < 0)
		return rc;
	snprintf(gap.node, sizeof(gap.node), "%s", node);
	if (newest_ns == INT64_MIN) {
		log_warning("%s, and no other node has its records for that span", cause);
		gap.lacks = LACKS_ALL;
		return write_gap(fetch, gap, err);
	}
	log_warning("%s: its clock records are other nodes' copies", cause);
	if (fetch->wants_edges && (rc = write_gap(fetch, gap, err)) < 0)
		return rc;
	gap.lacks = LACKS_CLOCKS;
	gap.since_ns = MAX(gap.since_ns, newest_ns);
	return gap.since_ns < gap.until_ns ? write_gap(fetch, gap, err) : 0;
}

static int
copy_fleet(struct fetch *fetch, struct error *err)
{
	const char *node;
	json_t *still_wanted;
	int rc;

	json_object_foreach(fetch->wanted, node, still_wanted) {
		rc = copy_records(fetch, node, node, &(int64_t){0}, err);
		if (rc < 0 && rc != -EHOSTUNREACH)
			return rc;
		json_object_set_new(fetch->wanted, node, json_boolean(rc < 0));
	}
	json_object_foreach(fetch->wanted, node, still_wanted)
		if (json_is_true(still_wanted) && (rc = stand_in_for(fetch, node, err)) < 0)
			return rc;
	return 0;
}

static int
want_node(const char *name, void *wanted, UNUSED struct error *err)
{
	return json_object_set_new(wanted, name, json_true());
}

static int
want_type(const char *name, void *context, struct error *err)
{
	struct fetch *fetch = context;
	const char *const alone[] = {name, NULL};

	if (record_type_check(name, NULL, err) < 0)
		return -EINVAL;
	fetch->wants_clocks |= types_select_clocks(alone);
	fetch->wants_edges |= types_select_edges(alone);
	return json_array_append_new(fetch->types, json_string(name));
}

static int
choose_types(struct fetch *fetch, const char *list, struct error *err)
{
	fetch->wants_clocks = fetch->wants_edges = list == NULL;
	if (list == NULL)
		return 0;
	fetch->types = json_array();
	if (hostlist_expand(list, want_type, fetch, err) != 0)
		return error_set(err, EINVAL,
				 "--types: %s; write them with commas between, as clock,wall",
				 err->text);
	return 0;
}

/*
 * The user may name nodes that are no longer members. This host comes first, since a report goes by
 * the wall clock of a journal's first node.
 */
static int
choose_nodes(struct fetch *fetch, const char *list, struct error *err)
{
	int rc;
	json_t *reply = ask(fetch, json_pack("{ss}", "type", "members"), &rc, err);

	fetch->members = json_incref(json_object_get(reply, "members"));
	json_decref(reply);
	if (rc == 0 && list == NULL) {
		reply = ask(fetch, json_pack("{ss}", "type", "health_check"), &rc, err);
		want_node(reply_text(reply, "node"), fetch->wanted, err);
		json_decref(reply);
	}
	for (size_t i = 0; list == NULL && i < json_array_size(fetch->members); i++)
		want_node(json_string_value(json_array_get(fetch->members, i)), fetch->wanted, err);
	if (rc == 0 && list != NULL && hostlist_expand(list, want_node, fetch->wanted, err) != 0)
		return error_set(err, EINVAL, "--nodes: %s", err->text);
	return rc;
}

/* Gives cluster time. */
static int
read_time(struct fetch *fetch, const char *flag, const char *text, int64_t now_ns, int64_t *ns,
	  struct error *err)
{
	if (unix_time_parse(text, now_ns, ns, err) < 0)
		return error_set(err, EINVAL, "%s: %s", flag, err->text);
	return unix_time_is_relative(text) ? 0
					   : find_cluster_time(fetch, json_integer(*ns), ns, err);
}

static int
read_span(struct fetch *fetch, const struct journal_flags *flags, int64_t now_ns, struct error *err)
{
	int rc = read_time(fetch, "--until", flags->until, now_ns, &fetch->until_ns, err);

	fetch->since_ns = INT64_MIN;
	if (rc == 0 && flags->since != NULL)
		rc = read_time(fetch, "--since", flags->since, now_ns, &fetch->since_ns, err);
	if (rc < 0)
		return rc;
	if (fetch->since_ns > fetch->until_ns)
		return error_set(err, EINVAL, "--since, %s, is later than --until, %s",
				 flags->since, flags->until);
	if (fetch->since_ns > now_ns)
		return error_set(err, EINVAL,
				 "--since, %s, is still to come: this host's clock reads %.19sZ",
				 flags->since, unix_time_text(clock_ns(CLOCK_REALTIME)).text);
	if (fetch->until_ns > now_ns + NS_PER_S)
		log_warning("--until, %s, is still to come, so the span ends now", flags->until);
	return 0;
}

/* Widens the span to take in the window that it ends in, and waits until that is written. */
static int
choose_span(struct fetch *fetch, const struct journal_flags *flags, struct error *err)
{
	int rc;
	json_t *reply = ask(fetch, json_pack("{ss}", "type", "get_telemetry"), &rc, err);
	int64_t window_ns = reply_integer(reply, "telemetry.window_ns"), now_ns;

	json_decref(reply);
	if (rc < 0 || (rc = find_cluster_time(fetch, NULL, &now_ns, err)) < 0 ||
	    (rc = read_span(fetch, flags, now_ns, err)) < 0)
		return rc;

	fetch->last_window_ns = MIN(fetch->until_ns, now_ns) + window_ns;

	int64_t written_ns = fetch->last_window_ns + SETTLE_NS;
	struct timespec pause = ns_timespec(written_ns - now_ns);

	fetch->until_ns = written_ns;
	if (written_ns > now_ns) {
		log_info("waiting %s for the last window", cell_duration(written_ns - now_ns).text);
		nanosleep(&pause, NULL);
	}
	fetch->patience_end_ns = clock_ns(CLOCK_MONOTONIC) + JOURNAL_LATE_MAX_NS;
	return 0;
}

static int
write_journal(struct fetch *fetch, const struct journal_flags *flags, struct error *err)
{
	struct draft_file draft;
	int rc;

	if ((rc = choose_types(fetch, flags->types, err)) < 0 ||
	    (rc = choose_nodes(fetch, flags->nodes, err)) < 0 ||
	    (rc = choose_span(fetch, flags, err)) < 0 ||
	    (rc = draft_file_open(flags->output, &draft, err)) < 0)
		return rc;
	fetch->out = draft.stream;
	if ((rc = copy_fleet(fetch, err)) < 0) {
		draft_file_discard(&draft);
		return rc;
	}
	if ((rc = draft_file_commit(&draft, err)) < 0 || fetch->gaps.count == 0)
		return rc;
	for (size_t i = 0; i < fetch->gaps.count; i++)
		log_error("%s", gap_summary_sentence(&fetch->gaps, i).text);
	return error_set(err, ENODATA,
			 "the journal is incomplete; the rest of the span was written");
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct journal_flags *flags = values;
	struct fetch fetch = {.wanted = json_object(), .absent = json_object()};
	struct error err;
	int rc = asker_open(flags->ask.dir, &fetch.asker, &err);

	if (rc == 0)
		rc = write_journal(&fetch, flags, &err);
	asker_close(&fetch.asker);
	json_decref(fetch.members);
	json_decref(fetch.wanted);
	json_decref(fetch.absent);
	json_decref(fetch.types);
	gap_summary_clear(&fetch.gaps);
	return rc < 0 ? log_failure(rc, &err) : EXIT_FINE;
}

const struct command cmd_journal = {
	.name = "journal",
	.summary = "Gather the fleet's records for a span of time",
	.options = options,
	.values_bytes = sizeof(struct journal_flags),
	.run = run,
};
