/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "fleet/neighbours.h"

static struct plan plan;
static struct error err;

static void
release(void)
{
	plan_free(&plan);
}

TestSuite(plan, .fini = release);

static int
create(const char *self, const char *json)
{
	struct plan_settings settings = {.shape = PLAN_SHAPE_UNSET};
	json_t *given = json_loads(json, 0, NULL);
	int rc = options_apply(plan_options, given, "file", &settings, &err);

	release();
	if (rc == 0)
		rc = plan_create(&settings, self, NULL, &plan, &err);
	json_decref(given);
	return rc;
}

static void
expect_member(const char *name, const char *host, uint16_t port)
{
	uint32_t number = members_find(&plan.members, name);

	cr_assert_neq(number, MEMBER_NONE, "%s", name);
	cr_expect_str_eq(plan.members.list[number].address.host, host);
	cr_expect_eq(plan.members.list[number].address.port, port, "%s", name);
}

Test(plan, members_in_every_form)
{
	cr_assert_eq(create("a", "{\"nodes\": \"a=10.0.0.1:7000, gpu[08-09], r[1-2]=10.1.0.[5-6], "
				 "s[1-2]=localhost, v=[fd00::1]:7001, w=fd00::2\"}"),
		     0, "%s", err.text);
	cr_assert_eq(plan.members.count, 9);
	expect_member("a", "10.0.0.1", 7000);
	expect_member("gpu09", "gpu09", CONTROL_PORT_DEFAULT);
	expect_member("r2", "10.1.0.6", CONTROL_PORT_DEFAULT);
	expect_member("s2", "localhost", CONTROL_PORT_DEFAULT + 1);
	expect_member("v", "fd00::1", 7001);
	expect_member("w", "fd00::2", CONTROL_PORT_DEFAULT);
}

Test(plan, mistakes_are_named)
{
	static const char *const cases[][2] = {
		{"{\"nodes\": \"a,b,a\"}", "a is listed twice"},
		{"{\"nodes\": \"b,c\"}", "is not in --nodes"},
		{"{\"nodes\": \"A,b\"}", "upper and lower case differ"},
		{"{\"nodes\": \"a:7000\"}", "NAME=HOST:PORT"},
		{"{\"nodes\": \"a=h:70000\"}", "port from 1 to 65535"},
		{"{\"nodes\": \"a=h:1,b=h:1\"}", "both at h:1"},
		{"{\"nodes\": \"a,b[1-3]=h[1-2]\"}", "2 hosts for 3 nodes"},
		{"{\"nodes\": \"a,b[1-99999999]\"}", "--nodes"},
		{"{\"nodes\": \"a\", \"reference\": \"z\"}", "--reference: z is not in --nodes"},
		{"{\"nodes\": \"a,b\", \"edge\": \"a-b\"}", "SRC=DST"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_expect_eq(create("a", cases[i][0]), -EINVAL, "%s", cases[i][0]);
		cr_expect_not_null(strstr(err.text, cases[i][1]), "%s: %s", cases[i][0], err.text);
	}
}

static enum edge_role
role_towards(const char *name)
{
	struct neighbours neighbours = {0};
	void *member = GUINT_TO_POINTER(members_find(&plan.members, name)), *role;

	neighbours_update(&neighbours, &plan, plan.members.list[plan.self].state == MEMBER_UNKNOWN);
	role = g_hash_table_lookup(neighbours_on_rail(&neighbours, "0", 1), member);
	neighbours_free(&neighbours);
	return GPOINTER_TO_INT(role);
}

Test(plan, own_edges_replace_the_graph)
{
	cr_assert_eq(create("b", "{\"nodes\": \"a,b,c,d\", \"edge\": [\"a=b\", \"b=c\", \"c=b\"]}"),
		     0);
	cr_expect_eq(role_towards("a"), EDGE_REFLECTS);
	cr_expect_eq(role_towards("c"), EDGE_PROBES);
	cr_expect_eq(role_towards("d"), EDGE_NONE);
}

Test(plan, a_silent_member_keeps_its_edges_and_the_active_close_ranks)
{
	static const enum member_state states[] = {MEMBER_ACTIVE, MEMBER_SILENT, MEMBER_LEFT,
						   MEMBER_ACTIVE, MEMBER_ACTIVE, MEMBER_ABSENT};

	cr_assert_eq(create("a", "{\"nodes\": \"a,b,c,d,e,f\", \"graph\": \"ring\"}"), 0);
	for (size_t i = 0; i < ARRAY_SIZE(states); i++)
		plan.members.list[i].state = states[i];
	cr_expect(role_towards("b") == EDGE_PROBES && role_towards("d") == EDGE_PROBES);
	cr_expect(role_towards("c") == EDGE_NONE && role_towards("f") == EDGE_NONE);
	cr_expect_eq(role_towards("e"), EDGE_REFLECTS);
}

Test(plan, the_id_covers_what_must_agree_and_no_more)
{
	cr_assert_eq(create("a", "{\"nodes\": \"a,b,c\"}"), 0);

	uint64_t id = plan.rules.id;

	cr_expect(create("b", "{\"nodes\": \"d,b,a=10.0.0.1\", \"reference\": \"b\"}") == 0 &&
		  plan.rules.id == id);
	cr_expect(create("a", "{\"nodes\": \"a,b,c\", \"graph\": \"ring\"}") == 0 &&
		  plan.rules.id != id);
	cr_expect(create("a", "{\"nodes\": \"a,b,c\", \"degree\": 2}") == 0 && plan.rules.id != id);
}

Test(plan, short_and_full_names_are_one_member)
{
	cr_assert_eq(
		create("a", "{\"nodes\": \"a.x,b.x,c.x,c.y,10.0.0.1\", \"reference\": \"b,a\"}"), 0,
		"%s", err.text);
	cr_expect(plan.self == 0 && plan.rank == 1);
	cr_expect_eq(members_find(&plan.members, "b"), 1);
	cr_expect_eq(members_find(&plan.members, "b.y"), MEMBER_NONE);
	cr_expect_eq(members_find(&plan.members, "c"), MEMBER_NONE);
	cr_expect_eq(members_find(&plan.members, "10"), MEMBER_NONE);
	cr_expect_eq(plan_meet(&plan, "b"), 1);
	cr_expect_str_eq(plan.members.list[1].name, "b");
	cr_expect_eq(members_find(&plan.members, "b.x"), 1);
}
