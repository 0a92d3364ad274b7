/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/json_writer.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "diagnose/edge_figures.h"
#include "diagnose/link_status.h"
#include "overview/live_diagnosis.h"
#include "overview/ranking.h"
#include "overview/trouble_mirror.h"
#include "overview/trouble_report.h"

static struct snapshot snapshot;
static GString *told;

static void
set_up(void)
{
	told = g_string_new(NULL);
	snapshot_set_reference(&snapshot, "a");
}

static void
tear_down(void)
{
	g_string_free(told, true);
	snapshot_free(&snapshot);
}

TestSuite(overview, .init = set_up, .fini = tear_down);

static struct snapshot_host *
add_host(const char *name, enum attendance attendance)
{
	struct snapshot_host *host = APPEND(snapshot.hosts, snapshot.count);

	*host = (struct snapshot_host){g_intern_string(name), snapshot.count, MEMBER_ACTIVE,
				       attendance,
				       attendance != ATTENDANCE_HEARD ? "no answer" : NULL};
	return host;
}

static void
add_summary(const char *name, struct host_summary summary)
{
	add_host(name, ATTENDANCE_HEARD)->parts[STATUS_HOST] =
		fields_pack(host_summary_fields, &summary);
}

/* It probes each of `peers`, which are letters. The capital ones do not answer. */
static void
add_prober(const char *name, const char *peers)
{
	const struct edge_record sound = {.sent = 1000, .completed = 1000};
	const struct edge_record mute = {.sent = 1000, .unconfirmed = 1000};
	struct port_facts port = {"eth0", .link = PORT_LINK_UP};
	struct probed_edge edges[8];
	struct link_status status = {0, &port, edges, 1, strlen(peers)};
	GBytes *figures[8];

	for (size_t i = 0; i < status.edge_count; i++) {
		struct edge_figures made =
			edge_figures_of(g_ascii_isupper(peers[i]) ? &mute : &sound, DELAY_UNKNOWN);

		figures[i] = edge_figures_pack(&made);
		edges[i] = (struct probed_edge){
			0, g_intern_string((char[]){g_ascii_tolower(peers[i]), '\0'}), NULL,
			blob_of(figures[i])};
	}
	add_host(name, ATTENDANCE_HEARD)->parts[STATUS_LINKS] =
		fields_pack(link_status_fields, &status);
	for (size_t i = 0; i < status.edge_count; i++)
		g_bytes_unref(figures[i]);
}

/* Takes over the reply, and gives what a client would read. */
static json_t *
as_sent(json_t *reply)
{
	g_autoptr(GString) text = g_string_new(NULL);

	cr_assert(reply_append(text, reply, JSON_COMPACT));
	json_decref(reply);
	return json_loads(text->str, 0, NULL);
}

static json_t *
item(const json_t *object, const char *key, size_t index)
{
	return json_array_get(json_object_get(object, key), index);
}

/* Returns the reply. */
static json_t *
expect_faults(const char *wanted)
{
	json_t *reply, *fault;
	size_t i;

	snapshot_settle(&snapshot);
	reply = live_diagnosis(&snapshot, &(struct health_limits){.max_loss = MAX_LOSS_DEFAULT},
			       NULL);
	g_string_truncate(told, 0);
	json_array_foreach(json_object_get(reply, "faults"), i, fault)
		g_string_append_printf(told, "%s %s; ", text_of(fault, "kind"),
				       text_of(fault, "node"));
	cr_assert_str_eq(told->str, wanted);
	return reply;
}

Test(overview, hosts_rank_by_health_action_room_load_and_position)
{
	static const struct host_summary hosts[] = {
		{PORT_DOWN, ACTION_NONE, 0, 8, 64},
		{PORT_UNKNOWN, ACTION_NONE, 0, 8, 64},
		{PORT_HEALTHY, ACTION_FALLBACK_CPU, 0, 8, 64},
		{PORT_HEALTHY, ACTION_NONE, 0, 8, -1},
		{PORT_HEALTHY, ACTION_NONE, 0.5, 8, 64},
		{PORT_HEALTHY, ACTION_NONE, 0.01, 8, 64},
		{PORT_HEALTHY, ACTION_NONE, 0, 8, 64},
	};
	json_auto_t *fleet = NULL;
	json_t *host;
	size_t i;

	add_host("x", ATTENDANCE_SILENT);
	add_host("y", ATTENDANCE_LEFT);
	add_host("z", ATTENDANCE_NO_NEWS);
	for (i = 0; i < ARRAY_SIZE(hosts); i++)
		add_summary((char[]){'a' + i, '\0'}, hosts[i]);
	fleet = as_sent(rank_hosts(&snapshot, false));
	json_array_foreach(json_object_get(fleet, "hosts"), i, host)
		g_string_append(told, text_of(host, "node"));
	cr_assert_str_eq(told->str, "fgedcbzaxy");
	cr_assert(text_is(item(fleet, "hosts", 6), "health", "unknown") &&
		  flag_of(fleet, "partial"));
	cr_assert(text_is(item(fleet, "hosts", 8), "state", "silent"));
	cr_assert(text_is(item(fleet, "hosts", 9), "state", "left"));
}

Test(overview, ages_count_the_time_at_the_reference_and_on_the_way)
{
	struct port_summary port = {.health = PORT_HEALTHY, .health_age_ms = 5, .load_age_ms = -1};
	struct snapshot copy = {PART(STATUS_HOST), .now_ns = 7030 * NS_PER_MS};
	json_auto_t *fleet = NULL, *brief = NULL;
	g_autoptr(GBytes) packed = NULL;
	const json_t *aged;

	add_summary("a", (struct host_summary){PORT_HEALTHY, .ports = &port, .port_count = 1});
	packed = snapshot_pack(&snapshot, 100 * NS_PER_MS);
	cr_assert(snapshot_add_packed(&copy, blob_of(packed), 7 * NS_PER_S));
	cr_assert_not(snapshot_add_packed(&copy, (struct blob){blob_of(packed).start, 9}, 0));
	fleet = as_sent(rank_hosts(&copy, false));
	aged = item(item(fleet, "hosts", 0), "ports", 0);
	cr_assert_eq(number_of(item(fleet, "hosts", 0), "age_ms"), 130);
	cr_assert_eq(number_of(aged, "health_age_ms"), 135);
	cr_assert(json_is_null(json_object_get(aged, "load_age_ms")));
	brief = as_sent(rank_hosts(&copy, true));
	cr_assert_null(item(item(brief, "hosts", 0), "ports", 0));
	snapshot_free(&copy);
}

Test(overview, hosts_that_are_away_are_notes_and_do_not_bury_the_fault)
{
	json_auto_t *reply = NULL;

	add_prober("a", "bCLZ");
	add_prober("b", "CL");
	add_host("l", ATTENDANCE_LEFT);
	for (int i = 1; i <= 2048; i++) {
		g_autofree char *name = g_strdup_printf("gpu%04d", i);

		add_host(name, ATTENDANCE_ABSENT);
	}
	add_host("c", ATTENDANCE_SILENT);
	reply = expect_faults("stalled c; ");
	cr_assert_eq(number_of(reply, "edges"), 3);
	cr_assert_str_eq(json_string_value(item(reply, "notes", 0)), "1 host has left: l");
	cr_assert_str_eq(json_string_value(item(reply, "notes", 1)),
			 "2048 expected hosts have never joined: gpu[0001-2048]");
	cr_assert_not(flag_of(reply, "partial"));
}

Test(overview, a_host_without_news_is_not_blamed_and_the_answer_is_partial)
{
	json_auto_t *reply = NULL;

	add_prober("a", "bC");
	add_prober("b", "C");
	add_host("c", ATTENDANCE_NO_NEWS);
	reply = expect_faults("");
	cr_assert(flag_of(reply, "partial") && number_of(reply, "edges") == 1);
}

Test(overview, without_a_roster_a_host_that_was_probed_has_died_and_is_not_absent)
{
	snapshot.reference = NULL;
	add_prober("a", "bC");
	add_prober("b", "C");
	add_host("c", ATTENDANCE_ABSENT)->state = MEMBER_UNKNOWN;
	add_host("d", ATTENDANCE_ABSENT)->state = MEMBER_UNKNOWN;
	json_decref(expect_faults("stalled c; "));
}

Test(overview, a_second_answer_replaces_the_first_and_a_bad_one_is_named)
{
	add_prober("a", "bc");
	add_prober("b", "c");
	add_host("c", ATTENDANCE_SILENT);
	json_decref(expect_faults("unreachable c; "));
	add_prober("a", "bC");
	add_prober("b", "C");
	add_host("b", ATTENDANCE_NO_NEWS);
	json_decref(expect_faults("stalled c; "));
	add_host("c", ATTENDANCE_HEARD)->parts[STATUS_LINKS] = g_bytes_new("junk", 4);
	json_decref(expect_faults("unreachable c; "));
}

static void
tell(UNUSED void *context, const char *type, json_t *fields)
{
	static const char *const keys[] = {"node", "previous", "health",   "state",
					   "kind", "event",    "reference"};

	g_string_append(told, type);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (text_of(fields, keys[i])[0] != '\0')
			g_string_append_printf(told, " %s", text_of(fields, keys[i]));
	g_string_append(told, flag_of(fields, "initial") ? " (initial); " : "; ");
	json_decref(fields);
}

static void
expect_told(const char *wanted)
{
	cr_assert_str_eq(told->str, wanted);
	g_string_truncate(told, 0);
}

/* Hosts a, b and so on are Healthy, Degraded, Silent, Left or without News. One may be "lossy". */
static void
report(struct trouble_mirror *mirror, struct report_mark mark, const char *hosts, const char *lossy)
{
	json_auto_t *diagnosis = json_pack("{s[]}", "faults"), *reply = NULL;

	snapshot_free(&snapshot);
	for (char name[] = "a"; *hosts != '\0'; hosts++, name[0]++) {
		struct port_summary port = {"eth0",
					    .health = *hosts == 'H' ? PORT_HEALTHY : PORT_DEGRADED};

		if (*hosts == 'H' || *hosts == 'D')
			add_summary(name, (struct host_summary){port.health, .ports = &port,
								.port_count = 1});
		else
			add_host(name, *hosts == 'S'   ? ATTENDANCE_SILENT
				       : *hosts == 'L' ? ATTENDANCE_LEFT
						       : ATTENDANCE_NO_NEWS);
	}
	if (lossy != NULL)
		json_array_append_new(json_object_get(diagnosis, "faults"),
				      json_pack("{ss ss sI}", "kind", "lossy", "node", lossy,
						"edges", (json_int_t)mark.version));
	reply = fields_write(trouble_report(&snapshot, diagnosis), report_mark_fields, &mark);
	trouble_mirror_take(mirror, reply, 0);
}

Test(overview, subscribers_get_the_present_troubles_and_then_each_change_once)
{
	struct trouble_mirror *mirror = trouble_mirror_create(tell, NULL, 0);

	report(mirror, (struct report_mark){1, 7}, "HDH", "b");
	expect_told("health b degraded (initial); fault b lossy opened (initial); ");
	report(mirror, (struct report_mark){1, 8}, "HDS", "b");
	expect_told("health c healthy unreachable; ");
	report(mirror, (struct report_mark){1, 9}, "HHS", "a");
	expect_told("health b degraded healthy; fault b lossy cleared; fault a lossy opened; ");
	report(mirror, (struct report_mark){1, 10}, "HHL", "a");
	expect_told("health c unreachable unreachable; ");
	trouble_mirror_replay(mirror, tell, NULL);
	expect_told("fault a lossy opened (initial); ");
	trouble_mirror_destroy(mirror);
}

Test(overview, a_new_reference_repeats_nothing_and_every_gap_is_told)
{
	struct trouble_mirror *mirror = trouble_mirror_create(tell, NULL, 0);

	report(mirror, (struct report_mark){1, 1}, "HDH", "b");
	g_string_truncate(told, 0);
	trouble_mirror_tick(mirror, 2 * NS_PER_S);
	expect_told("");
	trouble_mirror_tick(mirror, 4 * NS_PER_S);
	expect_told("gap began; ");
	report(mirror, (struct report_mark){2, 1}, "SNH", NULL);
	expect_told("health a healthy unreachable; gap ended; ");
	report(mirror, (struct report_mark){2, 2}, "SDH", "b");
	expect_told("");
	report(mirror, (struct report_mark){2, 4}, "SDH", NULL);
	expect_told("gap began; fault b lossy cleared; gap ended; ");
	report(mirror, (struct report_mark){3, 5}, "SDH", NULL);
	expect_told("gap began; gap ended; ");
	trouble_mirror_destroy(mirror);
}

Test(overview, the_report_of_a_large_fleet_in_trouble_fits_a_message)
{
	g_autofree char *reason = g_strnfill(255, 'x');
	json_auto_t *diagnosis = json_pack("{s[]}", "faults"), *reply = NULL;
	struct port_summary ports[8];
	g_autoptr(GBytes) status = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
		ports[i] = (struct port_summary){"verbs:mlx5_0:1", NULL, reason, PORT_DOWN};
	status = fields_pack(host_summary_fields,
			     &(struct host_summary){PORT_DOWN, .ports = ports, .port_count = 8});
	for (int i = 0; i < 16384; i++)
		add_host("gpu00000.a-rather-long-domain.example.org", ATTENDANCE_HEARD)
			->parts[STATUS_HOST] = g_bytes_ref(status);
	reply = trouble_report(&snapshot, diagnosis);
	cr_assert_lt(payload_of(reply).bytes, 3 << 20);
}

Test(overview, members_and_timescales_change_once)
{
	struct timescale timescale = {1, .reference = "a"};
	struct member_mirror mirror = {0};
	struct members members = {0};

	members_add(&members, "a");
	members.list[0].state = MEMBER_ACTIVE;
	member_mirror_update(&mirror, &members, &timescale, NULL, NULL);
	members_add(&members, "b");
	members_add(&members, "stranger");
	members.list[0].state = MEMBER_LEFT;
	members.list[1].state = MEMBER_ACTIVE;
	member_mirror_update(&mirror, &members, NULL, tell, NULL);
	expect_told("member a active left; member b unknown active; ");
	timescale = (struct timescale){2, .reference = "b"};
	endpoint_set(&members.list[1].address, "10.0.0.2", 1);
	members.changes++;
	for (int i = 0; i < 2; i++)
		member_mirror_update(&mirror, &members, &timescale, tell, NULL);
	expect_told("member b active active; timescale b; ");
	member_mirror_free(&mirror);
	members_free(&members);
}
