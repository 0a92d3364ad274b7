/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ask.h"
#include "command.h"
#include "draft_file.h"
#include "hostlist.h"
#include "log.h"
#include "nanotime.h"
#include "request.h"
#include "table.h"

/* After its window ends, a record takes a timeout, a solve and a write to reach the disk. */
#define SETTLE_NS (750 * NS_PER_MS)
#define BUSY_TRIES 100
#define BUSY_PAUSE_US 100000

struct journal_flags {
	struct ask_settings ask;
	const char *since, *until, *nodes, *types, *output;
};

#define FIELD(flag, field) OPTION(flag, TEXT, struct journal_flags, field)

static const struct option_def options[] = {
	{OPTIONS_OF(ask_dir_options, struct journal_flags, ask)},
	{FIELD("since", since), "T", "a time ago (10m), Unix time, or RFC 3339 [the oldest]"},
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
	int64_t since_ns, until_ns;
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
	*rc = error_set(err, EHOSTUNREACH, "%s", reply_text(reply, "error"));
	json_decref(reply);
	return NULL;
}

/* Returns 1 if there were any, and 0 if not. */
static int
copy_records(struct fetch *fetch, const char *holder, const char *owner, struct error *err)
{
	json_t *page = NULL;
	bool any = false;
	int rc;

	do {
		json_t *request =
			json_pack("{ss ss ss sI sI sO* sO*}", "type", "journal", "node", holder,
				  "of", owner, "since_ns", (json_int_t)fetch->since_ns, "until_ns",
				  (json_int_t)fetch->until_ns, "types", fetch->types, "cursor",
				  json_object_get(page, "cursor"));

		json_decref(page);
		page = ask(fetch, request, &rc, err);
		fputs(reply_text(page, "lines"), fetch->out);
		any |= reply_text(page, "lines")[0] != '\0';
	} while (page != NULL && !json_is_true(json_object_get(page, "done")));
	json_decref(page);
	if (rc == -EHOSTUNREACH)
		json_object_set_new(fetch->absent, holder, json_string(err->text));
	return rc < 0 ? rc : any;
}

/* A node's keeper changes with the member list, so any member may hold some of its records. */
static int
copy_kept_records(struct fetch *fetch, const char *owner, struct error *err)
{
	bool any = false;

	for (size_t i = 0; i < json_array_size(fetch->members); i++) {
		const char *holder = json_string_value(json_array_get(fetch->members, i));
		int rc = json_object_get(fetch->absent, holder) == NULL
				 ? copy_records(fetch, holder, owner, err)
				 : 0;

		if (rc < 0 && rc != -EHOSTUNREACH)
			return rc;
		any |= rc > 0;
	}
	return any;
}

/* Returns how many nodes' records could not be had at all. */
static int
copy_fleet(struct fetch *fetch, struct error *err)
{
	const char *node;
	json_t *still_wanted;
	int rc, missing = 0;

	json_object_foreach(fetch->wanted, node, still_wanted) {
		if ((rc = copy_records(fetch, node, node, err)) < 0 && rc != -EHOSTUNREACH)
			return rc;
		json_object_set_new(fetch->wanted, node, json_boolean(rc < 0));
	}
	json_object_foreach(fetch->wanted, node, still_wanted) {
		const char *cause = json_string_value(json_object_get(fetch->absent, node));

		if (json_is_false(still_wanted))
			continue;
		if ((rc = copy_kept_records(fetch, node, err)) < 0)
			return rc;
		if (rc > 0)
			log_warning("%s: its edge records are missing, and its clock records are "
				    "other nodes' copies",
				    cause);
		else
			log_error("%s, and no other node has its records for that span", cause);
		missing += rc == 0;
	}
	return missing;
}

static int
want_node(const char *name, void *wanted, UNUSED struct error *err)
{
	return json_object_set_new(wanted, name, json_true());
}

static int
want_type(const char *name, void *types, UNUSED struct error *err)
{
	return json_array_append_new(types, json_string(name));
}

/* The user may name nodes that are no longer members. */
static int
choose_nodes(struct fetch *fetch, const char *list, struct error *err)
{
	int rc;
	json_t *reply = ask(fetch, json_pack("{ss}", "type", "members"), &rc, err);

	fetch->members = json_incref(json_object_get(reply, "members"));
	json_decref(reply);
	for (size_t i = 0; list == NULL && i < json_array_size(fetch->members); i++)
		want_node(json_string_value(json_array_get(fetch->members, i)), fetch->wanted, err);
	if (rc == 0 && list != NULL && hostlist_expand(list, want_node, fetch->wanted, err) != 0)
		return error_set(err, EINVAL, "--nodes: %s", err->text);
	return rc;
}

static int
read_span(struct fetch *fetch, const struct journal_flags *flags, int64_t now_ns, struct error *err)
{
	fetch->since_ns = INT64_MIN;
	if (flags->since != NULL &&
	    unix_time_parse(flags->since, now_ns, &fetch->since_ns, err) < 0)
		return error_set(err, EINVAL, "--since: %s", err->text);
	if (unix_time_parse(flags->until, now_ns, &fetch->until_ns, err) < 0)
		return error_set(err, EINVAL, "--until: %s", err->text);
	if (fetch->since_ns > fetch->until_ns)
		return error_set(err, EINVAL, "--since, %s, is later than --until, %s",
				 unix_time_text(fetch->since_ns).text,
				 unix_time_text(fetch->until_ns).text);
	return 0;
}

/* Widens the span to take in the window that it ends in, and waits until that is written. */
static int
choose_span(struct fetch *fetch, const struct journal_flags *flags, struct error *err)
{
	int rc;
	json_t *reply = ask(fetch, json_pack("{ss}", "type", "get_telemetry"), &rc, err);
	int64_t now_ns =
		reply_integer(reply, "telemetry.time.cluster_ns") ?: clock_ns(CLOCK_REALTIME);
	int64_t window_ns = reply_integer(reply, "telemetry.window_ns");

	json_decref(reply);
	if (rc < 0 || (rc = read_span(fetch, flags, now_ns, err)) < 0)
		return rc;

	int64_t written_ns = MIN(fetch->until_ns, now_ns) + window_ns + SETTLE_NS;
	struct timespec pause = ns_timespec(written_ns - now_ns);

	fetch->until_ns = written_ns;
	if (written_ns > now_ns) {
		log_info("waiting %s for the last window", cell_duration(written_ns - now_ns).text);
		nanosleep(&pause, NULL);
	}
	return 0;
}

static int
write_journal(struct fetch *fetch, const struct journal_flags *flags, struct error *err)
{
	struct draft_file draft;
	int missing, rc = choose_nodes(fetch, flags->nodes, err);

	if (rc == 0 && flags->types != NULL &&
	    hostlist_expand(flags->types, want_type, fetch->types = json_array(), err) != 0)
		rc = error_set(err, EINVAL,
			       "--types: write names with commas between, as clock,wall");
	if (rc < 0 || (rc = choose_span(fetch, flags, err)) < 0 ||
	    (rc = draft_file_open(flags->output, &draft, err)) < 0)
		return rc;
	fetch->out = draft.stream;
	missing = copy_fleet(fetch, err);
	if (missing < 0) {
		draft_file_discard(&draft);
		return missing;
	}
	rc = draft_file_commit(&draft, err);
	if (rc == 0 && missing > 0)
		return error_set(err, EHOSTUNREACH, "the output lacks %d of the nodes", missing);
	return rc;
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
	return rc < 0 ? log_failure(rc, &err) : EXIT_FINE;
}

const struct command cmd_journal = {
	.name = "journal",
	.summary = "Gather the fleet's records for a span of time",
	.options = options,
	.values_bytes = sizeof(struct journal_flags),
	.run = run,
};
