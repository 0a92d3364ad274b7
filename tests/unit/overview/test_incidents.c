/* SPDX-License-Identifier: BSD-3-Clause */
/* The ledger and the store together, as the reference has them. */
#include <criterion/criterion.h>
#include <glib/gstdio.h>

#include "base/json_writer.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "overview/incident_ledger.h"
#include "overview/incident_list.h"
#include "quoted_json.h"
#include "record/record.h"
#include "scratch.h"

#define START_NS (1800000000 * NS_PER_S)
#define ROOM (1 << 20)

static struct host {
	struct path folder, file;
	struct incident_store *store;
} hosts[2], *reference = hosts;

static struct incident_ledger *ledger;
static uint64_t run_id;
static int64_t serial, now_ns = START_NS;
static enum attendance attendance;
static struct error err;
static json_t *reply;

static void
write_to(struct host *host, const struct incident *incident)
{
	g_autoptr(GString) line = g_string_new(NULL);
	struct incident own = *incident;
	json_auto_t *record = NULL;

	own.run_id = run_id;
	own.serial = ++serial;
	record = incident_to_json(&own);
	json_append(line, record, RECORD_DUMP_FLAGS);
	incident_store_add(host->store, g_string_append_c(line, '\n')->str);
}

static void
write_incident(UNUSED void *context, const struct incident *incident, UNUSED bool is_news)
{
	write_to(reference, incident);
}

static enum attendance
attendance_of(UNUSED void *context, UNUSED const char *node)
{
	return attendance;
}

static void
recall(void)
{
	json_auto_t *records = incident_store_recall(reference->store, now_ns);
	struct incident stored;
	json_t *record;
	size_t i;

	json_array_foreach(records, i, record) {
		cr_assert_eq(incident_from_json(record, &stored, &err), 0);
		ledger_recall(ledger, &stored, now_ns);
	}
}

static void
take_over(struct host *host)
{
	static const struct ledger_actions actions = {write_incident, attendance_of};
	const struct flap_limits limits = {3, 600 * NS_PER_S, 5, 60 * NS_PER_S};

	g_clear_pointer(&ledger, ledger_destroy);
	reference = host;
	run_id++;
	serial = 0;
	ledger = ledger_create(&limits, &actions, NULL, now_ns);
	recall();
}

static void
reopen(struct host *host, int64_t most_bytes)
{
	if (host->store != NULL) {
		cr_assert_eq(incident_store_flush(host->store, &err), 0, "%s", err.text);
		incident_store_close(host->store);
	}
	cr_assert_eq(incident_store_open(host->folder.text, most_bytes, &host->store, &err), 0);
}

static void
set_up(void)
{
	scratch_create();
	for (int i = 0; i < 2; i++) {
		hosts[i].folder = scratch_path(i == 0 ? "a" : "b");
		hosts[i].file = scratch_path(i == 0 ? "a/" INCIDENTS_FILE : "b/" INCIDENTS_FILE);
		cr_assert_eq(g_mkdir(hosts[i].folder.text, 0700), 0);
		reopen(&hosts[i], ROOM);
	}
	take_over(hosts);
}

static void
tear_down(void)
{
	ledger_destroy(ledger);
	json_decref(reply);
	for (int i = 0; i < 2; i++)
		incident_store_close(hosts[i].store);
	scratch_remove();
}

TestSuite(incidents, .init = set_up, .fini = tear_down);

#define DEAD_PORT                                                                                  \
	"{'id':'00000000000000a1','kind':'dead','scope':'port','node':'a','hosts':'a',"            \
	"'certain':true}"
#define LINK                                                                                       \
	"'id':'00000000000000b2','kind':'dead','scope':'link','from':'l','to':'s','certain':true"
#define SHORT_DROP "{" LINK ",'loss_ratio':0.25,'outage_ns':1000000000}"
#define LONG_DROP "{" LINK ",'loss_ratio':1.0}"
#define SPINE_OUT "{'id':'00000000000000c3','scope':'switch','switch':'s','loss_ratio':1.0}"

static json_t *
array_of(const char *items)
{
	g_autofree char *text = g_strdup_printf("[%s]", items);

	return quoted_json(text);
}

/* One a second. */
static void
rounds(int count, const char *found, const char *seen_out)
{
	json_auto_t *faults = array_of(found), *outages = array_of(seen_out);

	for (; count > 0; count--, now_ns += NS_PER_S)
		ledger_take_round(ledger, &(struct ledger_round){faults, outages, false, true,
								 4 * NS_PER_S, NS_PER_S, now_ns});
}

static void
drop(int period_s)
{
	rounds(5, "", SHORT_DROP);
	rounds(period_s - 5, "", "");
}

static bool
is_held(void)
{
	json_auto_t *held = ledger_held_links(ledger, now_ns);

	return json_array_size(held) > 0;
}

static json_t *
list(const struct host *host, int64_t since_ns)
{
	json_decref(reply);
	reply = incident_list(host->store, &(struct incident_request){since_ns, INT64_MAX}, 0);
	return json_object_get(reply, "faults");
}

/* Each fault as "kind count first-last", in seconds, with a + if it is open. */
static void
expect_listed(const char *expected)
{
	g_autoptr(GString) text = g_string_new(NULL);
	json_t *faults = list(reference, INT64_MIN), *fault;
	size_t i;

	json_array_foreach(faults, i, fault)
		g_string_append_printf(text, "%s%s %.0f %.0f-%.0f%s", i > 0 ? ", " : "",
				       text_of(fault, "kind"), number_of(fault, "count"),
				       (number_of(fault, "first_ns") - START_NS) / 1e9,
				       (number_of(fault, "last_ns") - START_NS) / 1e9,
				       flag_of(fault, "open") ? "+" : "");
	cr_assert_str_eq(text->str, expected);
}

/* Returns the number of pages. */
static int
copy(const struct host *from, const struct host *to)
{
	for (int pages = 1;; pages++) {
		json_auto_t *marks = incident_store_marks(to->store);
		json_auto_t *page = incident_store_give(from->store, marks);

		incident_store_take(to->store, page);
		if (json_object_get(page, "complete") != NULL)
			return pages;
	}
}

Test(incidents, episodes_at_one_place_are_one_fault_and_a_gap_of_seconds_is_no_end)
{
	rounds(10, DEAD_PORT, "");
	rounds(3, "", "");
	rounds(10, DEAD_PORT, "");
	expect_listed("dead 1 0-0+");
	rounds(27, "", "");
	expect_listed("dead 1 0-22");
	rounds(2, DEAD_PORT, "");
	rounds(10, "", "");
	expect_listed("dead 2 0-51");
	cr_assert_eq(
		number_of(json_array_get(list(reference, START_NS + 30 * NS_PER_S), 0), "count"),
		1);
}

Test(incidents, what_is_named_only_for_a_moment_is_no_incident)
{
	const char *pair = "{'id':'00000000000000d4','kind':'lossy','scope':'pair','certain':true}";

	rounds(4, pair, "");
	rounds(16, "", "");
	expect_listed("");
	rounds(7, pair, "");
	rounds(10, "", "");
	expect_listed("lossy 1 20-26");
}

Test(incidents, a_port_is_not_mended_by_its_daemons_restart)
{
	rounds(10, DEAD_PORT, "");
	attendance = ATTENDANCE_LEFT;
	rounds(600, "", "");
	attendance = ATTENDANCE_HEARD;
	rounds(3, "", "");
	rounds(10, DEAD_PORT, "");
	rounds(10, "", "");
	expect_listed("dead 1 0-622");
}

Test(incidents, a_new_reference_continues_one_even_if_it_hears_of_it_late)
{
	rounds(10, DEAD_PORT, "");
	copy(&hosts[0], &hosts[1]);
	take_over(&hosts[1]);
	rounds(20, "", "");
	rounds(10, DEAD_PORT, "");
	rounds(10, "", "");
	expect_listed("dead 1 0-39");

	/* The first host never gets this one, and opens its own. */
	rounds(10, DEAD_PORT, "");
	take_over(&hosts[0]);
	rounds(10, "", "");
	now_ns += 200 * NS_PER_S;
	rounds(10, DEAD_PORT, "");
	copy(&hosts[1], &hosts[0]);
	recall();
	rounds(10, "", "");
	expect_listed("dead 2 0-279");
}

Test(incidents, the_third_drop_holds_a_link_for_a_minute_and_the_next_time_for_two)
{
	drop(20);
	drop(20);
	cr_assert_not(is_held());
	expect_listed("dead 2 0-21");
	drop(60);
	cr_assert(is_held());
	expect_listed("flapping 3 0-46+");
	rounds(20, "", "");
	cr_assert_not(is_held());
	expect_listed("flapping 3 0-105");

	copy(&hosts[0], &hosts[1]);
	take_over(&hosts[1]);
	drop(60);
	reopen(&hosts[1], ROOM);
	take_over(&hosts[1]);
	rounds(60, "", "");
	cr_assert(is_held());
	rounds(10, "", "");
	cr_assert_not(is_held());
}

#define PORT_THAT_IS(kind)                                                                         \
	"{'id':'00000000000000a1','kind':'" kind "','scope':'port','certain':true}"

Test(incidents, a_ports_earlier_loss_is_not_one_of_its_drops)
{
	rounds(10, PORT_THAT_IS("dead"), "");
	rounds(30, "", "");
	rounds(20, PORT_THAT_IS("lossy"), "");
	rounds(40, "", "");
	rounds(10, PORT_THAT_IS("flapping"), "");
	rounds(10, "", "");
	expect_listed("flapping 2 0-109, lossy 1 40-59");
}

Test(incidents, five_drops_in_a_day_hold_a_link_until_it_is_cleared)
{
	for (int i = 0; i < 5; i++) {
		cr_assert_not(is_held());
		now_ns += 4 * 3600 * NS_PER_S;
		take_over(reference);
		drop(20);
	}
	cr_assert(is_held());
	cr_assert_not(ledger_clear_link(ledger, 0xa1, now_ns));
	cr_assert(ledger_clear_link(ledger, 0xb2, now_ns));
	recall();
	cr_assert_not(is_held());
	take_over(reference);
	drop(20);
	cr_assert_not(is_held());
}

Test(incidents, a_long_outage_is_one_drop_whoever_watches_it)
{
	for (int i = 0; i < 4; i++) {
		take_over(reference);
		rounds(100, LONG_DROP, LONG_DROP);
	}
	rounds(3, "", SHORT_DROP);
	rounds(20, "", "");
	drop(20);
	cr_assert_not(is_held());
	drop(20);
	cr_assert(is_held());
}

Test(incidents, rare_rounds_count_one_drop_once_and_still_hold_a_link)
{
	json_auto_t *seen_out = array_of(SHORT_DROP);

	for (int round = 0; round < 21; round++, now_ns += 15 * NS_PER_S) {
		bool shows = round < 2 || round >= 12;

		if (round == 12)
			expect_listed("dead 1 0-1");
		ledger_take_round(ledger,
				  &(struct ledger_round){NULL, shows ? seen_out : NULL, false, true,
							 20 * NS_PER_S, 15 * NS_PER_S, now_ns});
	}
	cr_assert(is_held());
}

Test(incidents, a_switch_that_reboots_drops_no_link)
{
	for (int i = 0; i < 5; i++) {
		rounds(1, "", SHORT_DROP);
		rounds(30, "", SPINE_OUT);
		drop(30);
	}
	cr_assert_not(is_held());
	expect_listed("");
}

#define DEAD_SPINE                                                                                 \
	"{'id':'00000000000000c3','kind':'dead','scope':'switch','switch':'s','certain':true,"     \
	"'loss_ratio':1.0}"

Test(incidents, a_new_reference_takes_the_end_of_a_switchs_outage_for_no_drop)
{
	rounds(30, DEAD_SPINE, SPINE_OUT);
	take_over(hosts);
	rounds(2, "", SHORT_DROP);
	rounds(30, "", "");
	cr_assert_eq(json_array_size(list(reference, INT64_MIN)), 1);
}

#define NEXT_LINK_DROP                                                                             \
	"{'id':'00000000000000b3','kind':'dead','scope':'link','from':'s','to':'m','certain':"     \
	"true,"                                                                                    \
	"'loss_ratio':0.07,'outage_ns':300000000}"

Test(incidents, a_drop_that_is_first_laid_on_the_next_link_counts_once)
{
	rounds(1, "", NEXT_LINK_DROP);
	drop(30);
	expect_listed("dead 1 1-2");
}

Test(incidents, two_links_of_a_switch_can_drop_together)
{
	rounds(5, "", NEXT_LINK_DROP "," SHORT_DROP);
	rounds(30, "", "");
	cr_assert_eq(json_array_size(list(reference, INT64_MIN)), 2);
}

/* Each lasts a second, at a place of its own. */
static void
fill(struct host *host, uint64_t count)
{
	json_auto_t *faults = array_of(DEAD_PORT);

	for (uint64_t i = 0; i < count; i++, now_ns += NS_PER_S)
		write_to(host, &(struct incident){.id = 1000 + serial,
						  .first_ns = now_ns,
						  .last_ns = now_ns + 1,
						  .fault_id = 1000 + serial,
						  .kind = "dead",
						  .fault = json_array_get(faults, 0)});
}

Test(incidents, a_full_store_drops_the_oldest_that_have_ended_and_says_so)
{
	GStatBuf status;

	reopen(hosts, 64 << 10);
	rounds(1, DEAD_PORT, "");
	for (int i = 0; i < 10; i++) {
		fill(hosts, 100);
		cr_assert_eq(incident_store_flush(hosts->store, &err), 0);
		cr_assert(g_stat(hosts->file.text, &status) == 0 && status.st_size <= 64 << 10);
	}
	for (int i = 0; i < 2; i++) {
		cr_assert_eq(json_array_size(list(hosts, now_ns - 100 * NS_PER_S)), 101);
		cr_assert_not(flag_of(reply, "partial"));
		cr_assert(flag_of(json_array_get(list(hosts, START_NS), 0), "open"));
		cr_assert(flag_of(reply, "partial"));
		reopen(hosts, 64 << 10);
	}
}

Test(incidents, a_long_answer_has_the_latest_and_counts_the_rest)
{
	json_t *faults;

	fill(hosts, 2500);
	cr_assert_gt(copy(&hosts[0], &hosts[1]), 2);
	faults = list(&hosts[1], INT64_MIN);
	cr_assert_eq(json_array_size(faults), LISTED_FAULTS_MAX);
	cr_assert_eq(json_integer_value(json_object_get(json_array_get(faults, 0), "first_ns")),
		     START_NS + 1500 * NS_PER_S);
	cr_assert(number_of(reply, "left_out") == 1500 && flag_of(reply, "partial"));
}

Test(incidents, damage_is_made_good_by_another_store)
{
	g_autofree char *text = NULL;
	size_t bytes;

	fill(hosts, 10);
	copy(&hosts[0], &hosts[1]);
	reopen(hosts, ROOM);
	cr_assert(g_file_get_contents(hosts->file.text, &text, &bytes, NULL));
	memset(text + bytes / 2, 0, 400);
	cr_assert(g_file_set_contents(hosts->file.text, text, (gssize)bytes - 20, NULL));
	reopen(hosts, ROOM);
	cr_assert_eq(incident_store_facts(hosts->store).damaged_lines, 1);
	cr_assert_lt(json_array_size(list(hosts, INT64_MIN)), 9);
	copy(&hosts[1], &hosts[0]);
	reopen(hosts, ROOM);
	cr_assert_eq(json_array_size(list(hosts, INT64_MIN)), 10);
}

Test(incidents, what_cannot_be_written_is_still_listed_and_is_written_later)
{
	cr_assert_eq(g_rmdir(hosts->folder.text), 0);
	fill(hosts, 3);
	cr_assert_lt(incident_store_flush(hosts->store, &err), 0);
	cr_assert_eq(json_array_size(list(hosts, INT64_MIN)), 3);
	cr_assert_eq(g_mkdir(hosts->folder.text, 0700), 0);
	reopen(hosts, ROOM);
	cr_assert_eq(json_array_size(list(hosts, INT64_MIN)), 3);
}

Test(incidents, a_file_of_a_later_version_is_refused)
{
	struct incident_store *store;

	cr_assert(g_file_set_contents(hosts->file.text, "{\"type\":\"incidents\",\"v\":2}\n", -1,
				      NULL));
	cr_assert_eq(incident_store_open(hosts->folder.text, ROOM, &store, &err), -EINVAL);
	cr_assert(strstr(err.text, "has version 2") != NULL, "%s", err.text);
}
