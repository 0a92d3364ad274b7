/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <string.h>

#include "base/map.h"
#include "base/nanotime.h"
#include "base/vector.h"
#include "journal/journal_gather.h"

#define NOW_NS (1000 * NS_PER_S)
#define WINDOW_NS (4 * NS_PER_S)
#define COPIED_NS (990 * NS_PER_S)
#define COPY "{\"type\":\"clock\",\"node\":\"dead\",\"logged_ns\":990000000000,\"kept\":true}\n"
#define EDGE "{\"type\":\"edge\",\"src\":\"prober\",\"dst\":\"unkept\"}\n"

/* Of its nodes, "dead" is silent, "keeper" has its clock record, and "late" holds a window back. */
static struct {
	GString *asked, *written;
	int waits_left;
} fleet;

static int
ask_page(UNUSED void *context, const char *holder, const struct page_request *request,
	 struct journal_page *page, struct error *err)
{
	bool copies = strcmp(holder, "keeper") == 0 && strcmp(request->owner, "dead") == 0;
	const char *lines = copies && request->cursor != NULL ? COPY : "";

	if (strcmp(holder, "prober") == 0 && strcmp(request->owner, holder) == 0)
		lines = EDGE;
	g_string_append_printf(fleet.asked, "%s:%s ", holder, request->owner);
	if (strcmp(holder, "dead") == 0)
		return error_set(err, EHOSTUNREACH, "dead does not answer");
	*page = (struct journal_page){.lines = g_strdup(lines),
				      .bytes = strlen(lines),
				      .done = !copies || request->cursor != NULL,
				      .cursor = "next",
				      .has_pending = strcmp(holder, "late") == 0,
				      .pending_ns = NOW_NS};
	if (strcmp(holder, "keeper") == 0 && !copies)
		*APPEND(page->others, page->other_count) = g_strdup("dead");
	return 0;
}

static int
ask_time(UNUSED void *context, struct time_reply *time, UNUSED struct error *err)
{
	time->cluster_ns = time->wall_ns + NS_PER_S;
	return 0;
}

static bool
wait_a_little(UNUSED void *context)
{
	return fleet.waits_left-- > 0;
}

static void
write_lines(UNUSED void *context, const char *lines)
{
	g_string_append(fleet.written, lines);
}

static struct gather gather = {{NULL, ask_page, ask_time, wait_a_little, write_lines}};

static int
choose_span(const char *since, const char *until)
{
	const struct time_reply now = {NOW_NS - NS_PER_S, NOW_NS};
	struct error err;

	return gather_choose_span(&gather, since, until, now, WINDOW_NS, &err);
}

static void
set_up(void)
{
	cr_redirect_stderr();
	fleet.asked = g_string_new(NULL);
	fleet.written = g_string_new(NULL);
	cr_assert_eq(choose_span("1m", "now"), 0);
}

static void
tear_down(void)
{
	g_string_free(fleet.asked, TRUE);
	g_string_free(fleet.written, TRUE);
	gap_summary_clear(&gather.gaps);
}

static void
gather_from(const char *const *nodes)
{
	struct error err;

	cr_assert_eq(gather_records(&gather, nodes, (const char *[]){"dead", "keeper", NULL}, &err),
		     0);
}

static bool
has_gap(const char *lacks, const char *cause, int64_t since_ns)
{
	g_autofree char *fields =
		g_strdup_printf("\"lacks\":\"%s\",\"cause\":\"%s\",\"since_ns\":%lld,", lacks,
				cause, (long long)since_ns);

	return strstr(fleet.written->str, fields) != NULL;
}

TestSuite(journal_gather, .init = set_up, .fini = tear_down);

Test(journal_gather, a_span_is_in_cluster_time_and_takes_in_its_last_window)
{
	cr_assert_eq(gather.request.since_ns, NOW_NS - 60 * NS_PER_S);
	cr_assert_eq(choose_span("100", "200"), 0);
	cr_assert_eq(gather.request.since_ns, 101 * NS_PER_S);
	cr_assert_eq(gather.last_window_ns, 201 * NS_PER_S + WINDOW_NS);
	cr_assert_gt(gather.request.until_ns, gather.last_window_ns);
	cr_assert_eq(choose_span("200", "100"), -EINVAL);
	cr_assert_eq(choose_span("2000", "3000"), -EINVAL);
}

Test(journal_gather, copies_stand_in_for_a_silent_node_as_far_as_they_go)
{
	gather_from((const char *[]){"dead", "keeper", "dead", NULL});
	cr_assert_str_eq(fleet.asked->str, "dead:dead keeper:keeper keeper:dead keeper:dead ");
	cr_assert(g_str_has_prefix(fleet.written->str, COPY));
	cr_assert(has_gap("edges", "no_answer", gather.request.since_ns));
	cr_assert(has_gap("clocks", "no_answer", COPIED_NS));
	cr_assert_eq(gather.gaps.count, 2);
}

Test(journal_gather, nobody_is_asked_for_copies_of_edges)
{
	struct error err;

	cr_assert_eq(gather_choose_types(&gather, "edge,edge", &err), 0);
	cr_assert_eq(gather.request.type_count, 1);
	gather_from((const char *[]){"dead", NULL});
	cr_assert_str_eq(fleet.asked->str, "dead:dead ");
	cr_assert(has_gap("all", "no_answer", gather.request.since_ns));
}

Test(journal_gather, a_window_that_stays_pending_is_a_gap)
{
	fleet.waits_left = 2;
	gather_from((const char *[]){"late", NULL});
	cr_assert_str_eq(fleet.asked->str, "late:late late:late late:late ");
	cr_assert(has_gap("edges", "pending", NOW_NS));
}

Test(journal_gather, nodes_that_left_are_not_asked_and_only_their_keepers_more_than_once)
{
	g_autoptr(GHashTable) away = name_map_create(NULL);
	const char *nodes[] = {"gone", "dead", "other", NULL};
	struct error err;

	for (const char **node = nodes; *node != NULL; node++)
		g_hash_table_add(away, g_strdup(*node));
	gather.away = away;
	cr_assert_eq(gather_records(&gather, nodes, (const char *[]){"a", "keeper", NULL}, &err),
		     0);
	cr_assert_str_eq(fleet.asked->str, "a:gone keeper:gone keeper:dead keeper:dead ");
	cr_assert(g_str_has_prefix(fleet.written->str, COPY));
	/* Only the one that was running in the span lacks anything. */
	cr_assert(has_gap("edges", "left", gather.request.since_ns));
	cr_assert_eq(gather.gaps.count, 1);
}

Test(journal_gather, former_members_are_found_by_their_copies_and_by_edges)
{
	const char *members[] = {"prober", "keeper", NULL};
	struct error err;

	gather.takes_former_members = true;
	cr_assert_eq(gather_records(&gather, members, members, &err), 0);
	cr_assert_not_null(strstr(fleet.written->str, COPY));
	cr_assert_null(strstr(fleet.asked->str, "dead:"));
	cr_assert_eq(gather.gaps.count, 2);
	cr_assert(g_str_has_prefix(gap_summary_sentence(&gather.gaps, 0).text,
				   "dead lacks its edge"));
	cr_assert(g_str_has_prefix(gap_summary_sentence(&gather.gaps, 1).text, "unkept lacks all"));
}
