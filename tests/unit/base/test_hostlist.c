/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/hostlist_fold.h"
#include "seeded.h"

#define JOINED_SIZE 1024

static int
join(const char *text, void *context, struct error *err UNUSED)
{
	char *joined = context;
	size_t length = strlen(joined);

	snprintf(joined + length, JOINED_SIZE - length, "%s%s", length ? " " : "", text);
	return 0;
}

Test(hostlist, expands_in_order)
{
	static const char *const cases[][2] = {
		{"nodeA,nodeB[001,003],nodeC", "nodeA nodeB001 nodeB003 nodeC"},
		{"rack[0-1]_blade[0-1]", "rack0_blade0 rack0_blade1 rack1_blade0 rack1_blade1"},
		{"foo0[10-12]", "foo010 foo011 foo012"},
		{"gpu[08-10]", "gpu08 gpu09 gpu10"},
		{"n[9-11,0]-ib", "n9-ib n10-ib n11-ib n0-ib"},
		{" b ,\r\n a\tgpu[ 1 - 2 ,\n 5 ],\n", "b a gpu1 gpu2 gpu5"},
		{"a = 10.0.0.1:7000, b=[fd00::1]:7000", "a=10.0.0.1:7000 b=[fd00::1]:7000"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char joined[JOINED_SIZE] = "";
		struct error err;

		cr_assert_eq(hostlist_expand(cases[i][0], join, joined, &err), 0, "%s", err.text);
		cr_expect_str_eq(joined, cases[i][1]);
	}
}

Test(hostlist, splits_at_top_level)
{
	char joined[JOINED_SIZE] = "";
	struct error err;

	cr_assert_eq(hostlist_split("g[1, 3] = h[1,3], n[1-999]=m[1-999] c", join, joined, &err),
		     0);
	cr_expect_str_eq(joined, "g[1,3]=h[1,3] n[1-999]=m[1-999] c");
}

Test(hostlist, refuses_before_visiting)
{
	static const char *const cases[][2] = {
		{" ,\n", "empty"},
		{"a,gpu[1-2", "never closed"},
		{"a,gpu1-2]", "out of place"},
		{"a,gpu[[1]]", "out of place"},
		{"a,gpu[]", "numbers and ranges"},
		{"a,gpu[1,]", "numbers and ranges"},
		{"a,gpu[a-c]", "numbers and ranges"},
		{"a,gpu[1 2]", "no comma"},
		{"a,gpu [1-2]", "space stands before"},
		{"a,gpu[4-1]", "at \"gpu[4-1]\": a range runs backwards"},
		{"a,gpu[1-010]", "padded"},
		{"a,gpu[1\xe2\x80\x93"
		 "4]",
		 "ASCII"},
		{"a,n[1-65536]", "more than 65536"},
		{"n[0-999999999999999999][0-999999999999999999]", "more than 65536"},
		{"n[1-99999999999999999999]", "digits"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char joined[JOINED_SIZE] = "";
		struct error err;

		cr_assert_eq(hostlist_expand(cases[i][0], join, joined, &err), -EINVAL, "%zu", i);
		cr_expect(strstr(err.text, cases[i][1]), "%s", err.text);
		cr_expect_str_empty(joined);
	}
}

Test(hostlist, limits_are_exact)
{
	char list[HOSTLIST_NAME_SIZE + 16];
	struct error err;

	cr_expect_eq(hostlist_count("r[1-256]n[1-256]", &err), HOSTLIST_MAX_NAMES);
	snprintf(list, sizeof(list), "%0*d[9-10]", HOSTLIST_NAME_SIZE - 3, 0);
	cr_expect_eq(hostlist_contains(list, "a", &err), 0);
	snprintf(list, sizeof(list), "%0*d[9-10]", HOSTLIST_NAME_SIZE - 2, 0);
	cr_expect_eq(hostlist_contains(list, "a", &err), -EINVAL);
}

Test(hostlist, membership_minds_padding)
{
	struct error err;

	cr_expect_eq(hostlist_contains("login,gpu[08-10]", "gpu09", &err), 1);
	cr_expect_eq(hostlist_contains("login,gpu[08-10]", "gpu9", &err), 0);
	cr_expect_eq(hostlist_contains("login,gpu[", "login", &err), -EINVAL);
}

Test(hostlist, folds_and_says_where_it_was_cut)
{
	const char *names[] = {"n10",   "login", "gpu09", "n9", "gpu10",
			       "gpu12", "n1-ib", "n2-ib", "n"};
	g_autofree char *whole = hostlist_fold(names, ARRAY_SIZE(names), 100);
	g_autofree char *cut = hostlist_fold(names, ARRAY_SIZE(names), 6);

	cr_expect_str_eq(whole, "gpu[09-10,12],login,n,n[9-10],n[1-2]-ib");
	cr_expect_str_eq(cut, "gpu[09-10,...]");
}

static int
strike(const char *name, void *names, UNUSED struct error *err)
{
	cr_assert(g_hash_table_remove(names, name), "%s is one too many", name);
	return 0;
}

Test(hostlist, what_is_folded_expands_to_the_same_names)
{
	g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct seeded random = seeded_start("hostlist", 1);
	g_autofree void **all = NULL;
	g_autofree char *list = NULL;
	struct error err;
	guint count;

	for (int i = 0; i < 1000; i++)
		g_hash_table_add(names,
				 g_strdup_printf("%s%0*d%s", seeded_below(&random, 2) ? "r1n" : "n",
						 (int)seeded_below(&random, 4),
						 (int)seeded_below(&random, 120),
						 seeded_below(&random, 2) ? "" : ".org"));
	all = g_hash_table_get_keys_as_array(names, &count);
	list = hostlist_fold((const char *const *)all, count, SIZE_MAX);
	cr_assert_eq(hostlist_expand(list, strike, names, &err), 0, "%s", err.text);
	cr_assert_eq(g_hash_table_size(names), 0);
}
