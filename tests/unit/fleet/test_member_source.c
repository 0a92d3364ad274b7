/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "fleet/member_list.h"
#include "fleet/member_source.h"
#include "fleet/own_entry.h"

#define PORT 7770

static struct error err;

/* "NAME=HOST:PORT ...", where an unnamed member has only the latter. It frees the members. */
static const char *
spell(struct members members)
{
	static char spelt[1024];
	g_autoptr(GString) text = g_string_new(NULL);

	for (uint32_t i = 0; i < members.count; i++) {
		const struct member *member = &members.list[i];
		g_autofree char *place = endpoint_text(&member->listed);

		cr_assert(endpoints_equal(&member->listed, &member->address));
		cr_assert_eq(member->position, 0);
		if (member->unnamed)
			g_string_append_printf(text, "%s ", member->name);
		else
			g_string_append_printf(text, "%s=%s ", member->name, place);
	}
	members_free(&members);
	g_strlcpy(spelt, g_strchomp(text->str), sizeof(spelt));
	return spelt;
}

static int
read_answer(const char *option, const char *answer, struct members *members)
{
	struct member_source source;

	cr_assert_eq(source_parse(option, &source, &err), 0);
	return source_members(&source, answer, PORT, members, &err);
}

static struct members
from(const char *option, const char *answer)
{
	struct members members;

	cr_assert_eq(read_answer(option, answer, &members), 0, "%s: %s", answer, err.text);
	return members;
}

static void
expect_refusal(const char *option, const char *answer, const char *words)
{
	struct members members;

	cr_expect_lt(read_answer(option, answer, &members), 0, "%s", answer);
	cr_expect(strstr(err.text, words) != NULL, "%s: %s", answer, err.text);
	cr_expect_eq(members.count, 0);
}

Test(member_source, the_option_names_one_of_three_kinds)
{
	static const char *const wrong[] = {"",       "dns",    "dns:",   "dns:a:7000",
					    "file:",  "/etc/m", "slurm:", "slurm:a b",
					    "slurmd", "dns://a"};
	struct member_source source;

	cr_expect(source_parse("file:/a:b", &source, &err) == 0 && source.kind == SOURCE_FILE);
	cr_expect_str_eq(source.argument, "/a:b");
	cr_expect(source_parse("dns:a.svc.", &source, &err) == 0 && source.kind == SOURCE_DNS);
	cr_expect(source_parse("slurm", &source, &err) == 0 && source.argument == NULL);
	cr_expect(source_parse("slurm:a,b", &source, &err) == 0 && source.kind == SOURCE_SLURM);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		cr_expect_eq(source_parse(wrong[i], &source, &err), -EINVAL, "%s", wrong[i]);
}

Test(member_source, files_as_people_and_schedulers_write_them_agree)
{
	static const char *const files[] = {
		"gpu1\ngpu2\n",
		"gpu[1-2]",
		"gpu1, gpu2,\n,\n",
		"# Gestell für März\r\n\r\n  gpu1\t# spare\r\ngpu2 \r\n#gpu3\r\n",
		"gpu1\rgpu2\r",
		"gpu1 slots=8 max_slots=8\ngpu2 slots = 8\n",
		"gpu1:8 ifhn=gpu1-ib\ngpu2:128\n",
		"gpu1, gpu2=gpu2\n",
		"gpu1 8\ngpu2 8\n",
		"gpu1\ngpu1\ngpu2\ngpu1\n",
		"gpu1 = gpu1\ngpu2=gpu2:7770\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		cr_expect_str_eq(spell(from("file:m", files[i])), "gpu1=gpu1:7770 gpu2=gpu2:7770",
				 "%s", files[i]);
}

Test(member_source, an_address_alone_is_an_unnamed_member)
{
	cr_expect_str_eq(spell(from("file:m", "10.0.0.[1-2] slots=2\n10.0.0.1:8\n10.0.0.1:7000\n"
					      "FD00:0::1\n[fd00::2]:7000\na=fd00:0::3\n")),
			 "10.0.0.1:7770 10.0.0.2:7770 10.0.0.1:7000 [fd00::1]:7770 [fd00::2]:7000 "
			 "a=[fd00::3]:7770");
}

Test(member_source, a_wrong_file_is_refused_with_its_line)
{
	expect_refusal("file:m", "a\r\n\r\nb[1-\r\n", "m, line 3: hostlist");
	expect_refusal("file:m", "a=x\na=y\n", "m, line 2: node a is listed twice");
	expect_refusal("file:m", "10.0.0.1 gpu1\n", "m, line 1: a name stands beside an address");
	expect_refusal("file:m", "gpu1,10.0.0.1\n", "NAME=ADDRESS");
	expect_refusal("file:m", "gpu1:7000\n", "NAME=HOST:PORT");
	expect_refusal("file:m", "n7 ansible_host=10.17.0.7\n", "looks like a host's setting");
	expect_refusal("file:m", "n7=10.17.0.7 ansible_user=root\n", "\"ansible_user=root\"");
	expect_refusal("file:m", "n[1,3] rack=r3\n", "line 1: \"rack=r3\" looks like");
	expect_refusal("file:m", "a;b\n", "no node name");
	expect_refusal("file:m", "a=x:7\nb=x:7\n", "both at x:7");
	expect_refusal("file:m", "# nobody\n\n", "m lists no node");
	expect_refusal("file:m", "a[1-65536]\nb\n", "line 2: there are more than 65536");
}

Test(member_source, slurm_gives_every_node_that_is_switched_on_once)
{
	g_autofree char *answer = NULL, *later = NULL;

	cr_assert_eq(source_answer_of_sinfo("a 10.0.0.1 idle\na 10.0.0.1 idle\nb b-mgmt down*\n"
					    "c c drain\nd d idle~\ne e idle%\nf f futr\ng g mix#\n",
					    &answer, &err),
		     0);
	cr_expect_str_eq(spell(from("slurm", answer)),
			 "a=10.0.0.1:7770 b=b-mgmt:7770 c=c:7770 g=g:7770");
	cr_assert_eq(source_answer_of_sinfo("a 10.0.0.1 mix\na 10.0.0.1 mix\nb b-mgmt idle\n"
					    "c c alloc\ng g alloc\n",
					    &later, &err),
		     0);
	cr_expect_str_eq(later, answer);
	expect_refusal("slurm:gpus", "", "partition");
	cr_expect_eq(source_answer_of_sinfo("Welcome to the login node\n", &answer, &err), -EINVAL);
}

static double
pause_s(enum source_kind kind, struct source_state state)
{
	return (double)source_pause_ns(kind, &state, 0.5) / NS_PER_S;
}

Test(member_source, a_fleet_of_any_size_asks_slurm_once_a_second)
{
	for (uint32_t count = 2; count <= 65536; count *= 2) {
		struct source_state lost = {count, .lacks_reference = true}, failing = lost;
		double calm_s = pause_s(SOURCE_SLURM, (struct source_state){count});

		cr_expect(count / calm_s <= 1 && calm_s >= 30);
		cr_expect_eq(pause_s(SOURCE_SLURM, lost), calm_s / 8);
		lost.waited_ns = 48 * 3600 * NS_PER_S;
		cr_expect_eq(pause_s(SOURCE_SLURM, lost), calm_s);
		failing.failing = true;
		cr_expect_eq(pause_s(SOURCE_SLURM, failing), calm_s);
		cr_expect_eq(
			pause_s(SOURCE_SLURM, (struct source_state){count, .is_reference = true}),
			30);
	}
}

Test(member_source, the_wait_for_a_first_answer_grows_and_is_spread)
{
	const struct source_state fresh = {0}, weary = {.waited_ns = 3600 * NS_PER_S};

	cr_expect_eq(pause_s(SOURCE_DNS, fresh), 0.25);
	cr_expect_eq(pause_s(SOURCE_DNS, weary), 10);
	cr_expect_eq(source_pause_ns(SOURCE_SLURM, &weary, 0), 150 * NS_PER_S);
	cr_expect_eq(source_pause_ns(SOURCE_SLURM, &weary, 1), 450 * NS_PER_S);
}

/* The name of this node's entry, "" if it has none, or the error. */
static const char *
own_entry(const char *file, const char *name, const char *host_name)
{
	const struct own_identity own = {name, host_name, (const char *[]){"10.0.0.1", NULL}, PORT};
	struct members members = from("file:m", file);
	uint32_t number;

	if (own_entry_in_source(&members, &own, &number, &err) == 0)
		g_strlcpy(err.text, number != MEMBER_NONE ? members.list[number].name : "",
			  sizeof(err.text));
	members_free(&members);
	return err.text;
}

Test(own_entry, full_and_short_names_match)
{
	cr_expect_str_eq(own_entry("gpu10.a gpu1.a", "gpu1", NULL), "gpu1.a");
	cr_expect_str_eq(own_entry("gpu10 gpu1", "gpu1.a", NULL), "gpu1");
	cr_expect_str_eq(own_entry("gpu1.b", "gpu1.a", NULL), "");
	cr_expect_str_eq(own_entry("gpu1.a gpu1", "gpu1", "gpu1.a"), "gpu1");
	cr_expect_str_eq(own_entry("gpu1.a gpu1.b", "gpu1", "gpu1.b"), "gpu1.b");
	cr_expect(strstr(own_entry("gpu1.a gpu1.b", "gpu1", "gpu1"), "both gpu1.a and gpu1.b"));
	cr_expect(strstr(own_entry("gpu1.a gpu1.b", "gpu1", NULL), "--name"));
}

Test(own_entry, an_address_or_a_host_name_finds_an_entry_that_the_name_does_not)
{
	cr_expect_str_eq(own_entry("10.0.0.[1-2]", "a", NULL), "10.0.0.1:7770");
	cr_expect_str_eq(own_entry("10.0.0.1:7000", "a", NULL), "");
	cr_expect_str_eq(own_entry("n1=10.0.0.1", "a", "a"), "n1");
	cr_expect_str_eq(own_entry("n1=a.example.org", "a", "a"), "n1");
	cr_expect_str_eq(own_entry("n1=10.0.0.1", "a", NULL), "");
}

Test(own_entry, a_source_adds_nobody_twice)
{
	const struct own_identity own = {"me", NULL, (const char *[]){"10.0.0.1", "10.0.1.1", NULL},
					 PORT};
	struct members given, found = from("file:m", "10.0.0.[1-3]\n10.0.1.1\nb.example.org\nc\n");

	cr_assert_eq(members_parse("a=10.0.0.2,b=10.0.0.9", PORT, &given, &err), 0);
	cr_expect_str_eq(spell(members_beyond(&found, &given, &own, 0)),
			 "me=10.0.0.1:7770 10.0.0.3:7770 c=c:7770");
	members_free(&given);
	members_free(&found);
}
