/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>
#include <unistd.h>

#include "base/draft_file.h"
#include "base/hostlist.h"
#include "base/log.h"
#include "base/map.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "fleet/members.h"
#include "journal/journal_file.h"
#include "journal/journal_gather.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/command.h"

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
	struct gather gather;
	GPtrArray *members, *nodes; /* names, and then NULL */
	int64_t patience_end_ns;    /* on CLOCK_MONOTONIC, for windows that are pending */
	FILE *out;
};

/*
 * Takes over the request, and gives only a reply that is no error. Fails with -EHOSTUNREACH if a
 * node could not give its records.
 */
static int
ask(struct fetch *fetch, json_t *request, json_t **reply, struct error *err)
{
	const char *code;
	int rc;

	for (int tries = 0;; tries++) {
		*reply = asker_ask(&fetch->asker, json_incref(request), ASK_TIMEOUT_NS, err);
		code = reply_text(*reply, "code");
		if (strcmp(code, "busy") != 0 || tries == BUSY_TRIES)
			break;
		json_decref(*reply);
		usleep(BUSY_PAUSE_US);
	}
	json_decref(request);
	if (*reply == NULL)
		return -ECONNRESET;
	if (!reply_is_error(*reply))
		return 0;
	rc = error_set(err, strcmp(code, "bad_request") == 0 ? EINVAL : EHOSTUNREACH, "%s",
		       reply_text(*reply, "error"));
	g_clear_pointer(reply, json_decref);
	return rc;
}

/* The same, for a reply whose values are copied out. */
static int
ask_into(struct fetch *fetch, json_t *request, const struct field *table, void *values,
	 struct error *err)
{
	json_auto_t *reply = NULL;
	int rc = ask(fetch, request, &reply, err);

	return rc < 0 ? rc : fields_read(reply, table, values, err);
}

static json_t *
request_of(const char *type)
{
	return json_pack("{ss}", "type", type);
}

static int
ask_page(void *fetch, const char *holder, const struct page_request *request,
	 struct journal_page *page, struct error *err)
{
	json_t *json = json_pack("{ss ss}", "type", "journal", "node", holder);
	int rc;

	*page = (struct journal_page){0};
	rc = ask_into(fetch, fields_write(json, page_request_fields, request), page_fields, page,
		      err);
	if (rc < 0)
		journal_page_clear(page);
	return rc;
}

static int
ask_time(void *fetch, struct time_reply *time, struct error *err)
{
	return ask_into(fetch, fields_write(request_of("journal_time"), time_request_fields, time),
			time_reply_fields, time, err);
}

static bool
wait_for_windows(void *context)
{
	const struct fetch *fetch = context;
	bool patient = clock_ns(CLOCK_MONOTONIC) < fetch->patience_end_ns;

	if (patient)
		usleep(PENDING_PAUSE_US);
	return patient;
}

static void
write_lines(void *fetch, const char *lines)
{
	json_text_print(((struct fetch *)fetch)->out, lines);
}

static int
add_name(const char *name, void *names, UNUSED struct error *err)
{
	g_ptr_array_add(names, g_strdup(name));
	return 0;
}

/* Records carry the members' own spelling. A name that is no member's may be a former one's. */
static void
respell_nodes(struct fetch *fetch)
{
	struct members members = {0};

	for (size_t i = 0; i < fetch->members->len; i++)
		members_add(&members, fetch->members->pdata[i]);
	for (size_t i = 0; i < fetch->nodes->len; i++) {
		uint32_t number = members_find(&members, fetch->nodes->pdata[i]);

		if (number == MEMBER_NONE)
			continue;
		g_free(fetch->nodes->pdata[i]);
		fetch->nodes->pdata[i] = g_strdup(members.list[number].name);
	}
	members_free(&members);
}

/* Each would cost seconds of waiting. */
static void
set_aside_those_away(struct fetch *fetch, const json_t *states)
{
	for (size_t i = fetch->members->len; i-- > 0;) {
		const char *name = fetch->members->pdata[i];

		if (text_is(states, name, "left") || text_is(states, name, "absent"))
			g_hash_table_add(fetch->gather.away,
					 g_ptr_array_steal_index(fetch->members, i));
	}
}

/* By default this host comes first, since a report goes by the wall clock of the first node. */
static int
choose_nodes(struct fetch *fetch, const char *list, struct error *err)
{
	json_auto_t *states = NULL;
	json_t *reply, *member;
	size_t i;
	int rc = ask(fetch, request_of("members"), &reply, err);

	if (rc < 0)
		return rc;
	json_array_foreach(reply_field(reply, "members"), i, member)
		add_name(json_string_value(member), fetch->members, err);
	states = json_incref(json_object_get(reply, "states"));
	json_decref(reply);
	if (list != NULL && hostlist_expand(list, add_name, fetch->nodes, err) != 0)
		return error_set(err, EINVAL, "--nodes: %s", err->text);
	respell_nodes(fetch);
	if (list == NULL && (rc = ask(fetch, request_of("health_check"), &reply, err)) == 0) {
		add_name(reply_text(reply, "node"), fetch->nodes, err);
		json_decref(reply);
		for (i = 0; i < fetch->members->len; i++)
			if (!text_is(states, fetch->members->pdata[i], "absent"))
				add_name(fetch->members->pdata[i], fetch->nodes, err);
	}
	set_aside_those_away(fetch, states);
	g_ptr_array_add(fetch->members, NULL);
	g_ptr_array_add(fetch->nodes, NULL);
	return rc;
}

/* Returns once the span's last window has been written. */
static int
await_span(struct fetch *fetch, const struct journal_flags *flags, struct error *err)
{
	struct time_reply now = {0};
	json_auto_t *reply = NULL;
	int rc = ask(fetch, request_of("get_telemetry"), &reply, err);
	int64_t window_ns = reply_integer(reply, "telemetry.window_ns"), wait_ns;

	if (rc == 0)
		rc = ask_into(fetch, request_of("journal_time"), time_reply_fields, &now, err);
	if (rc == 0)
		rc = gather_choose_span(&fetch->gather, flags->since, flags->until, now, window_ns,
					err);
	if (rc < 0)
		return rc;
	wait_ns = fetch->gather.request.until_ns - now.cluster_ns;
	if (wait_ns > 0) {
		log_info("waiting %s for the last window", cell_duration((double)wait_ns).text);
		g_usleep(wait_ns / NS_PER_US);
	}
	fetch->patience_end_ns = clock_ns(CLOCK_MONOTONIC) + JOURNAL_LATE_MAX_NS;
	return 0;
}

static int
write_journal(struct fetch *fetch, const struct journal_flags *flags, struct error *err)
{
	const struct gap_summary *gaps = &fetch->gather.gaps;
	struct draft_file draft;
	int rc;

	if ((rc = gather_choose_types(&fetch->gather, flags->types, err)) < 0 ||
	    (rc = choose_nodes(fetch, flags->nodes, err)) < 0 ||
	    (rc = await_span(fetch, flags, err)) < 0 ||
	    (rc = draft_file_open(flags->output, &draft, err)) < 0)
		return rc;
	fetch->out = draft.stream;
	rc = gather_records(&fetch->gather, (const char *const *)fetch->nodes->pdata,
			    (const char *const *)fetch->members->pdata, err);
	if (rc < 0) {
		draft_file_discard(&draft);
		return rc;
	}
	if ((rc = draft_file_commit(&draft, err)) < 0 || gaps->count == 0)
		return rc;
	for (size_t i = 0; i < gaps->count; i++)
		log_error("%s", gap_summary_sentence(gaps, i).text);
	return error_set(err, ENODATA,
			 "the journal is incomplete; the rest of the span was written");
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct journal_flags *flags = values;
	g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) nodes = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) away = name_map_create(NULL);
	struct fetch fetch = {
		.gather.away = away,
		.gather.takes_former_members = flags->nodes == NULL,
		.gather.io = {&fetch, ask_page, ask_time, wait_for_windows, write_lines},
		.members = members,
		.nodes = nodes,
	};
	struct error err;
	int rc = asker_open(flags->ask.dir, &fetch.asker, &err);

	if (rc == 0)
		rc = write_journal(&fetch, flags, &err);
	asker_close(&fetch.asker);
	gap_summary_clear(&fetch.gather.gaps);
	return rc < 0 ? log_failure(rc, &err) : EXIT_FINE;
}

const struct command cmd_journal = {
	.name = "journal",
	.summary = "Gather the fleet's records for a span of time",
	.options = options,
	.values_bytes = sizeof(struct journal_flags),
	.run = run,
};
