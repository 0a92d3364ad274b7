/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <sys/stat.h>

#include "probe/cluster_key.h"
#include "scratch.h"

#define DIGITS "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

static struct cluster_key key;
static struct error err;

TestSuite(cluster_key, .init = scratch_create, .fini = scratch_remove);

static int
load(const char *text, mode_t mode)
{
	struct path path = scratch_write("key", text);

	chmod(path.text, mode);
	return cluster_key_load(path.text, &key, &err);
}

Test(cluster_key, each_new_key_differs_and_none_is_replaced)
{
	struct cluster_key other;

	cr_assert_eq(cluster_key_generate(scratch_path("a").text, &err), 0);
	cr_assert_eq(cluster_key_generate(scratch_path("b").text, &err), 0);
	cr_assert_eq(cluster_key_generate(scratch_path("a").text, &err), -EEXIST);
	cr_assert_eq(cluster_key_load(scratch_path("a").text, &key, &err), 0, "%s", err.text);
	cr_assert_eq(cluster_key_load(scratch_path("b").text, &other, &err), 0);
	cr_assert_arr_neq(&key, &other, sizeof(key));
	cr_assert_arr_neq(key.listener.secret_key, key.caller.secret_key, CLUSTER_KEY_BYTES);
}

Test(cluster_key, an_editor_may_have_touched_the_file)
{
	cr_assert_eq(load("sonde-key-v1 " DIGITS "\n", 0600), 0);

	struct cluster_key clean = key;

	cr_assert_eq(load("\xef\xbb\xbf\r\n  sonde-key-v1\t" DIGITS " \r\n\r\n", 0400), 0, "%s",
		     err.text);
	cr_assert_arr_eq(&key, &clean, sizeof(key));
}

Test(cluster_key, a_wrong_file_is_named_but_never_quoted)
{
	static const struct {
		const char *text;
		mode_t mode;
		const char *complaint;
	} cases[] = {
		{DIGITS, 0600, "not a Sonde key file"},
		{"sonde-key-v2 " DIGITS, 0600, "version 2"},
		{"sonde-key-v1" DIGITS, 0600, "damaged"},
		{"sonde-key-v1 000102", 0600, "damaged"},
		{"sonde-key-v1 " DIGITS "00", 0600, "damaged"},
		{"sonde-key-v1 " DIGITS, 0644, "chmod"},
		{"sonde-key-v1 " DIGITS, 0660, "chmod"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_expect_eq(load(cases[i].text, cases[i].mode), -EINVAL);
		cr_expect_not_null(strstr(err.text, cases[i].complaint), "%s", err.text);
		cr_expect_null(strstr(err.text, "000102"));
	}
}
