/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_gather.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/hostlist_fold.h"
#include "base/log.h"
#include "base/map.h"
#include "base/nanotime.h"
#include "journal/journal_file.h"
#include "journal/journal_types.h"

/* After its window ends, a record takes a timeout, a solve and a write to reach the disk. */
#define SETTLE_NS (750 * NS_PER_MS)
/* Within this long, cluster time and the wall clock part by far less than a message shows. */
#define OFFSET_HOLDS_NS (600 * NS_PER_S)
#define HOSTLIST_BYTES 200
/* An owner that has no records, so that a page only lists the others. */
#define NOBODY "-"

static int
want_type(const char *name, void *context, struct error *err)
{
	struct page_request *request = context;

	if (record_type_check(name, NULL, err) < 0)
		return -EINVAL;
	/* Without repeats, there are fewer types than a request has room for. */
	if (!g_strv_contains(request->types, name))
		request->types[request->type_count++] = g_intern_string(name);
	return 0;
}

int
gather_choose_types(struct gather *gather, const char *list, struct error *err)
{
	gather->request.has_types = list != NULL;
	if (list != NULL && hostlist_expand(list, want_type, &gather->request, err) != 0)
		return error_set(err, EINVAL,
				 "--types: %s; write them with commas between, as clock,wall",
				 err->text);
	return 0;
}

static int
convert_time(struct gather *gather, int64_t wall_ns, struct error *err)
{
	struct time_reply time = {wall_ns};
	int rc = gather->io.ask_time(gather->io.context, &time, err);

	if (rc == 0)
		gather->latest = time;
	return rc;
}

/* Gives cluster time. */
static int
read_time(struct gather *gather, const char *flag, const char *text, int64_t now_ns, int64_t *ns,
	  struct error *err)
{
	int rc;

	if (unix_time_parse(text, now_ns, ns, err) < 0)
		return error_set(err, EINVAL, "%s: %s", flag, err->text);
	if (unix_time_is_relative(text))
		return 0;
	rc = convert_time(gather, *ns, err);
	*ns = gather->latest.cluster_ns;
	return rc;
}

int
gather_choose_span(struct gather *gather, const char *since, const char *until,
		   struct time_reply now, int64_t window_ns, struct error *err)
{
	int64_t since_ns = INT64_MIN, until_ns = 0;
	int rc;

	gather->latest = now;
	rc = read_time(gather, "--until", until, now.cluster_ns, &until_ns, err);
	if (rc == 0 && since != NULL)
		rc = read_time(gather, "--since", since, now.cluster_ns, &since_ns, err);
	if (rc < 0)
		return rc;
	if (since_ns > until_ns)
		return error_set(err, EINVAL, "--since, %s, is later than --until, %s", since,
				 until);
	if (since_ns > now.cluster_ns)
		return error_set(err, EINVAL,
				 "--since, %s, is still to come: this host's clock reads %.19sZ",
				 since, unix_time_text(now.wall_ns).text);
	if (until_ns > now.cluster_ns + NS_PER_S)
		log_warning("--until, %s, is still to come, so the span ends now", until);
	gather->last_window_ns = MIN(until_ns, now.cluster_ns) + window_ns;
	gather->request.since_ns = since_ns;
	gather->request.until_ns = gather->last_window_ns + SETTLE_NS;
	return 0;
}

static void
write_gap(struct gather *gather, struct journal_gap gap)
{
	const struct time_reply *time = &gather->latest;
	g_autofree char *begin = NULL, *line = NULL;
	struct error ignored;
	json_auto_t *record = NULL;

	/* If this fails, the last offset is near enough for a message. */
	if (fabs((double)gap.until_ns - (double)time->cluster_ns) > OFFSET_HOLDS_NS)
		convert_time(gather, gap.until_ns - (time->cluster_ns - time->wall_ns), &ignored);
	gap.has_wall_offset = true;
	gap.wall_offset_ns = time->cluster_ns - time->wall_ns;
	record = journal_gap_to_json(&gap);
	begin = journal_line_begin(record);
	line = g_strconcat(begin, journal_line_ending(gap.until_ns, false).text, NULL);
	gather->io.write_lines(gather->io.context, line);
	gap_summary_add(&gather->gaps, &gap);
}

/* From `since_ns`, or the span's start if that is later, to `until_ns`. */
static void
write_gap_of(struct gather *gather, const char *node, enum gap_lack lacks, enum gap_cause cause,
	     int64_t since_ns, int64_t until_ns)
{
	struct journal_gap gap = {.lacks = lacks,
				  .cause = cause,
				  .since_ns = MAX(since_ns, gather->request.since_ns),
				  .until_ns = until_ns};

	snprintf(gap.node, sizeof(gap.node), "%s", node);
	write_gap(gather, gap);
}

/* The nodes that gave no records, and who has copies of them. */
struct search {
	const char *const *members;
	GHashTable *silent;    /* the reason, by name */
	bool has_asked_all;    /* for one node's copies, which showed whose others each one has */
	struct groups keepers; /* by the name of the owner */
	GHashTable *probed;    /* a set of the nodes that edge records name */
	GHashTable *seen;      /* of those, and of the nodes whose clock records others keep */
};

static void
note_edge_ends(struct search *search, const char *lines)
{
	static const char *const keys[] = {"\"src\":\"", "\"dst\":\""};
	char name[NODE_NAME_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		for (const char *at = lines; (at = strstr(at, keys[i])) != NULL;) {
			const char *line = memrchr(lines, '\n', at - lines);

			line = line != NULL ? line + 1 : lines;
			at += strlen(keys[i]);
			if (!g_str_has_prefix(line, "{\"type\":\"edge\""))
				continue;
			snprintf(name, sizeof(name), "%.*s", (int)strcspn(at, "\"\\\n"), at);
			if (name[0] != '\0' && !g_hash_table_contains(search->probed, name)) {
				g_hash_table_add(search->probed, g_strdup(name));
				g_hash_table_add(search->seen, g_strdup(name));
			}
		}
}

static void
note_keeper(struct search *search, const char *holder, const struct journal_page *page)
{
	for (size_t i = 0; !search->has_asked_all && i < page->other_count; i++) {
		struct map_key owner = TEXT_KEY(page->others[i] ?: "");
		const GPtrArray *known = groups_get(&search->keepers, owner);

		if (known->len == 0 || known->pdata[known->len - 1] != holder)
			groups_add(&search->keepers, owner, (char *)holder);
	}
}

/* Raises *newest_ns to the `logged_ns` of the last line of each page. */
static int
copy_records(struct gather *gather, const char *holder, const char *owner, struct search *search,
	     int64_t *newest_ns, struct error *err)
{
	const struct gather_io *io = &gather->io;
	struct page_request request = gather->request;
	char cursor[JOURNAL_CURSOR_SIZE];
	struct journal_page page;
	int rc;

	request.owner = owner;
	while ((rc = io->ask_page(io->context, holder, &request, &page, err)) == 0) {
		struct journal_line last = journal_line_parse(page.lines, page.bytes);
		/* Windows with loss are journalled seconds late, and must not be left out. */
		bool pending = request.cursor == NULL && page.has_pending &&
			       page.pending_ns <= gather->last_window_ns;

		if (pending && io->wait(io->context)) {
			journal_page_clear(&page);
			continue;
		}
		if (pending)
			write_gap_of(gather, owner, LACKS_EDGES, GAP_PENDING, page.pending_ns,
				     gather->last_window_ns);
		io->write_lines(io->context, page.lines);
		if (strcmp(holder, owner) == 0)
			note_edge_ends(search, page.lines);
		else
			note_keeper(search, holder, &page);
		if (last.logged)
			*newest_ns = MAX(*newest_ns, last.logged_ns);
		for (size_t i = 0; i < page.gap_count; i++)
			write_gap(gather, page.gaps[i]);
		journal_page_clear(&page);
		if (page.done)
			break;
		request.cursor = memcpy(cursor, page.cursor, sizeof(cursor));
	}
	return rc;
}

/* A node's keeper changes with the fleet, so any member may hold some copies. */
static int
copy_from_keepers(struct gather *gather, const char *node, struct search *search,
		  int64_t *newest_ns, struct error *err)
{
	const GPtrArray *keepers = groups_get(&search->keepers, TEXT_KEY(node));
	const char *const *holders =
		search->has_asked_all ? (const char *const *)keepers->pdata : search->members;
	size_t count = search->has_asked_all ? keepers->len : g_strv_length((char **)holders);

	for (size_t i = 0; i < count; i++) {
		int rc = g_hash_table_contains(search->silent, holders[i])
				 ? 0
				 : copy_records(gather, holders[i], node, search, newest_ns, err);

		if (rc == -EHOSTUNREACH)
			g_hash_table_insert(search->silent, g_strdup(holders[i]),
					    g_strdup(err->text));
		else if (rc < 0)
			return rc;
	}
	search->has_asked_all = true;
	return 0;
}

/* Notes the nodes whose clock records of the span the members keep. */
static int
ask_whose_copies(struct gather *gather, struct search *search, struct error *err)
{
	for (const char *const *holder = search->members; *holder != NULL; holder++) {
		struct page_request request = {gather->request.since_ns,
					       gather->request.until_ns,
					       true,
					       {"clock"},
					       1,
					       NOBODY};
		struct journal_page page = {.done = g_hash_table_contains(search->silent, *holder)};
		char cursor[JOURNAL_CURSOR_SIZE];
		int rc = 0;

		while (!page.done && (rc = gather->io.ask_page(gather->io.context, *holder,
							       &request, &page, err)) == 0) {
			for (size_t i = 0; i < page.other_count; i++)
				g_hash_table_add(search->seen, g_strdup(page.others[i]));
			journal_page_clear(&page);
			request.cursor = memcpy(cursor, page.cursor, sizeof(cursor));
		}
		if (rc == -EHOSTUNREACH)
			g_hash_table_insert(search->silent, g_strdup(*holder), g_strdup(err->text));
		else if (rc < 0)
			return rc;
	}
	return 0;
}

static bool
is_away(const struct gather *gather, const char *node)
{
	return gather->away != NULL && g_hash_table_contains(gather->away, node);
}

static const char *const *
wanted_types(const struct gather *gather)
{
	return gather->request.has_types ? gather->request.types : NULL;
}

/* Makes up for a node that is away. It lacks nothing unless others' records show that it ran. */
static int
stand_in_for_away(struct gather *gather, const char *node, struct search *search, struct error *err)
{
	const struct page_request *request = &gather->request;
	bool wants_clocks = types_select_clocks(wanted_types(gather));
	bool wants_edges = types_select_edges(wanted_types(gather));
	int64_t newest_ns = INT64_MIN;
	int rc = wants_clocks ? copy_from_keepers(gather, node, search, &newest_ns, err) : 0;

	if (rc < 0 || !wants_edges)
		return rc;
	if (newest_ns > request->since_ns)
		write_gap_of(gather, node, LACKS_EDGES, GAP_LEFT, INT64_MIN,
			     MIN(newest_ns, request->until_ns));
	else if (newest_ns == INT64_MIN && g_hash_table_contains(search->probed, node))
		write_gap_of(gather, node, wants_clocks ? LACKS_ALL : LACKS_EDGES, GAP_LEFT,
			     INT64_MIN, request->until_ns);
	return 0;
}

/* Makes up for a node that did not answer. */
static int
stand_in_for_silent(struct gather *gather, const char *node, struct search *search,
		    struct error *err)
{
	const struct page_request *request = &gather->request;
	const char *const *types = wanted_types(gather);
	const char *reason = g_hash_table_lookup(search->silent, node);
	int64_t newest_ns = INT64_MIN;
	int rc = types_select_clocks(types)
			 ? copy_from_keepers(gather, node, search, &newest_ns, err)
			 : 0;

	if (rc < 0)
		return rc;
	if (newest_ns == INT64_MIN) {
		log_warning("%s, and no other node has its records for that span", reason);
		write_gap_of(gather, node, LACKS_ALL, GAP_NO_ANSWER, INT64_MIN, request->until_ns);
		return 0;
	}
	log_warning("%s: its clock records are other nodes' copies", reason);
	if (types_select_edges(types))
		write_gap_of(gather, node, LACKS_EDGES, GAP_NO_ANSWER, INT64_MIN,
			     request->until_ns);
	if (newest_ns < request->until_ns)
		write_gap_of(gather, node, LACKS_CLOCKS, GAP_NO_ANSWER, newest_ns,
			     request->until_ns);
	return 0;
}

static int
compare_names(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* Adds the nodes that ran in the span, and that no list has any more. */
static int
add_former_members(struct gather *gather, struct search *search, GHashTable *asked, GPtrArray *away,
		   struct error *err)
{
	int rc = ask_whose_copies(gather, search, err);
	GHashTableIter seen;
	void *name;

	for (g_hash_table_iter_init(&seen, search->seen);
	     g_hash_table_iter_next(&seen, &name, NULL);)
		if (!g_hash_table_contains(asked, name))
			g_ptr_array_add(away, name);
	g_ptr_array_sort(away, compare_names);
	return rc;
}

int
gather_records(struct gather *gather, const char *const *nodes, const char *const *members,
	       struct error *err)
{
	g_autoptr(GHashTable) asked = name_map_create(NULL), silent = name_map_create(g_free);
	g_autoptr(GHashTable) seen = name_map_create(NULL), probed = name_map_create(NULL);
	g_autoptr(GPtrArray) missing = g_ptr_array_new(), away = g_ptr_array_new();
	struct search search = {members, silent, .seen = seen, .probed = probed};
	int rc = 0;

	for (; *nodes != NULL && rc == 0; nodes++) {
		if (!g_hash_table_add(asked, g_strdup(*nodes)))
			continue;
		if (is_away(gather, *nodes))
			g_ptr_array_add(away, (char *)*nodes);
		else
			rc = copy_records(gather, *nodes, *nodes, &search, &(int64_t){0}, err);
		if (rc == -EHOSTUNREACH) {
			g_hash_table_insert(silent, g_strdup(*nodes), g_strdup(err->text));
			g_ptr_array_add(missing, (char *)*nodes);
			rc = 0;
		}
	}
	if (rc == 0 && gather->takes_former_members)
		rc = add_former_members(gather, &search, asked, away, err);
	for (guint i = 0; i < missing->len && rc == 0; i++)
		rc = stand_in_for_silent(gather, missing->pdata[i], &search, err);
	for (guint i = 0; i < away->len && rc == 0; i++)
		rc = stand_in_for_away(gather, away->pdata[i], &search, err);
	groups_clear(&search.keepers);
	if (away->len > 0) {
		g_autofree char *list =
			hostlist_fold((const char *const *)away->pdata, away->len, HOSTLIST_BYTES);

		log_warning("hosts that have left or never joined were not asked, so there are at "
			    "most other nodes' copies of their clock records: %s",
			    list);
	}
	return rc;
}
