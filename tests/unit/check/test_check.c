/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/phrase.h"
#include "base/reply.h"
#include "check/check.h"

static json_t *surveys;

static json_t *
card(const char *name, int rate_gbps)
{
	return json_pack("{ss ss sb sb sb si si ss}", "nic", name, "model", "15b3:1021", "expected",
			 1, "fabric", 1, "link_up", 1, "rate_gbps", rate_gbps, "mtu_bytes", 9000,
			 "firmware", "28.39");
}

/* Four hosts, whose second card is slower on purpose. */
static void
survey_fleet(void)
{
	surveys = json_object();
	for (char name[] = "a"; name[0] <= 'd'; name[0]++)
		json_object_set_new(surveys, name,
				    json_pack("{ss s[oo]}", "status", "success", "nics",
					      card("mlx5_0", 400), card("mlx5_1", 200)));
}

TestSuite(check, .init = survey_fleet);

static json_t *
nics_of(const char *node)
{
	return json_object_get(json_object_get(surveys, node), "nics");
}

static void
change(const char *node, const char *field, json_t *value)
{
	json_object_set_new(json_array_get(nics_of(node), 0), field, value);
}

static json_t *
judge(void)
{
	struct check check = {0};
	json_t *reply;

	check_read(&check, surveys);
	check_judge(&check);
	reply = check_reply(&check);
	check_free(&check);
	return reply;
}

static void
expect(bool healthy, const char *wanted)
{
	json_t *reply = judge(), *finding;
	char found[512] = "", *end = found;
	size_t i;

	json_array_foreach(json_object_get(reply, "findings"), i, finding)
		end += sprintf(end, "%s %s %s; ", text_of(finding, "severity"),
			       text_of(finding, "node"), text_of(finding, "code"));
	cr_assert_str_eq(found, wanted);
	cr_assert_eq(flag_of(reply, "healthy"), healthy);
	json_decref(reply);
}

Test(check, like_hosts_have_no_findings)
{
	expect(true, "");
}

Test(check, the_odd_one_is_pointed_out)
{
	change("a", "firmware", json_string("28.41"));
	change("c", "mtu_bytes", json_integer(1500));
	expect(true, "warning a other_firmware; warning c other_mtu; ");
	change("d", "rate_gbps", json_integer(200));
	expect(false, "error d slower_link; warning a other_firmware; warning c other_mtu; ");
}

Test(check, in_a_tie_the_slower_links_are_the_odd_ones)
{
	change("a", "rate_gbps", json_integer(100));
	change("b", "rate_gbps", json_integer(100));
	expect(false, "error a slower_link; error b slower_link; ");
}

Test(check, the_fleet_expects_what_a_host_has_forgotten)
{
	change("b", "expected", json_false());
	change("b", "link_up", json_false());
	json_array_remove(nics_of("c"), 1);
	expect(false, "error b link_down; error c missing; ");
}

/* The daemon judges on its event loop, so this must not take a vote for each NIC. */
Test(check, a_large_fleet_halfway_through_an_upgrade)
{
	const size_t hosts = 8192;
	json_t *reply, *findings;

	json_object_clear(surveys);
	for (size_t i = 0; i < hosts; i++) {
		char name[16];

		snprintf(name, sizeof(name), "n%zu", i);
		json_object_set_new(
			surveys, name,
			json_pack("{ss s[o]}", "status", "success", "nics", card("mlx5_0", 400)));
		change(name, "firmware", json_string(i % 2 == 0 ? "28.9" : "28.41"));
	}
	reply = judge();
	findings = json_object_get(reply, "findings");
	cr_assert_eq(json_array_size(findings), hosts / 2);
	cr_assert_str_eq(text_of(json_array_get(findings, 0), "text"),
			 "its firmware is 28.9, against 28.41 on 4096 of 8192 like NICs");
	json_decref(reply);
}

Test(check, an_unreachable_host_fails_it)
{
	json_object_set_new(surveys, "c", reply_error("unreachable", "node c does not answer"));
	expect(false, "error c unreachable; ");
}

Test(check, a_malformed_survey_fails_its_host_alone)
{
	change("c", "rate_gbps", json_string("fast"));
	expect(false, "error c unreachable; ");
}

Test(check, a_host_that_cannot_survey_its_nics_still_lists_its_ports)
{
	json_t *failure = reply_error("no_inventory", "cannot read /sys");
	json_auto_t *reply = NULL;
	const json_t *host;

	json_object_set_new(failure, "ports", json_pack("[{ss ss}]", "port", "p", "state", "up"));
	json_object_set_new(surveys, "c", failure);
	expect(false, "error c unreachable; ");
	reply = judge();
	host = json_array_get(json_object_get(reply, "hosts"), 2);
	cr_assert_str_eq(text_of(host, "state"), "unreachable");
	cr_assert_eq(json_array_size(json_object_get(host, "ports")), 1);
}

static json_t *
away(const char *kind, bool named)
{
	return json_pack("{ss ss ss ss sb}", "status", "error", "code", "unreachable", "error",
			 "gone", "away", kind, "named", named);
}

Test(check, hosts_that_are_away_are_one_finding_and_fail_it_only_if_named)
{
	json_object_set_new(surveys, "e1", away("absent", false));
	json_object_set_new(surveys, "e2", away("absent", false));
	json_object_set_new(surveys, "f", away("left", false));
	expect(true, "warning  absent; note  left; ");
	json_object_set_new(surveys, "f", away("left", true));
	expect(false, "error f unreachable; warning  absent; ");
}

Test(check, a_partial_one_fails_without_blaming_a_host)
{
	json_object_set_new(surveys, "c", reply_error("not_asked", "no time"));
	expect(false, "error  not_asked; ");
}
