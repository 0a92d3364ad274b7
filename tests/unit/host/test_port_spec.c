/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "host/port_spec.h"

static struct port_spec spec;
static struct error err;

static int
parse(const char *json)
{
	json_t *written = json_loads(json, JSON_DECODE_ANY, NULL);
	struct port_options common = PORT_OPTIONS_UNSET;
	int rc;

	common.traffic_class = 8;
	rc = port_spec_parse(written, &common, &spec, &err);
	json_decref(written);
	return rc;
}

Test(port_spec, own_settings_are_taken_out_of_an_eal_string)
{
	cr_assert_eq(parse("\"dpdk:net_af_packet0,vlan=5,iface=eth0,stamps=nic\""), 0, "%s",
		     err.text);
	cr_assert_str_eq(spec.device, "net_af_packet0,iface=eth0");
	cr_assert_str_eq(spec.name, "dpdk:net_af_packet0");
	cr_assert_eq(spec.vlan, 5);
	cr_assert_eq(spec.stamps, STAMP_NIC);
	cr_assert_eq(spec.traffic_class, 8);
}

Test(port_spec, an_object_means_the_same_as_a_string)
{
	cr_assert_eq(parse("{\"port\": \"verbs:mlx5_0:1\", \"pkey\": \"0x8001\", \"rail\": 3, "
			   "\"traffic_class\": 106}"),
		     0, "%s", err.text);
	cr_assert_eq(spec.transport, TRANSPORT_VERBS);
	cr_assert_str_eq(spec.device, "mlx5_0:1");
	cr_assert_str_eq(spec.rail, "3");
	cr_assert_eq(spec.pkey, 0x8001);
	cr_assert_eq(spec.traffic_class, 106);
	cr_assert_eq(spec.gid_index, -1);
}

Test(port_spec, spaces_around_words_mean_nothing)
{
	cr_assert_eq(parse("\" udp: eth0 , rail = a \""), 0, "%s", err.text);
	cr_assert_str_eq(spec.name, "udp:eth0");
	cr_assert_str_eq(spec.rail, "a");
}

Test(port_spec, the_first_word_may_have_any_case_and_spaces_after_it)
{
	static const char *const cases[][2] = {{"\"auto \"", "auto"},
					       {"\"AUTO\"", "auto"},
					       {"\"Auto , vlan=5\"", "auto"},
					       {"\"UDP : eth0\"", "udp:eth0"}};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_assert_eq(parse(cases[i][0]), 0, "%s", err.text);
		cr_assert_str_eq(spec.name, cases[i][1]);
	}
}

Test(port_spec, mistakes_are_named)
{
	static const char *const cases[][2] = {
		{"\"eth0\"", "names no transport"},
		{"\"udp:\"", "names no device"},
		{"\"udp:eth0,eth1\"", "several devices"},
		{"\"auto,udp:eth0\"", "several devices"},
		{"\"udp:012345678901234567890123456789012345678901234567890123456789\"", "longer"},
		{"\"verbs:mlx5_[0-11]\"", "match a single digit"},
		{"\"udp:eth0,vlna=5\"", "did you mean vlan?"},
		{"\"dpdk:0000:3b:00.0,address=10.0.0.300\"", "is not like 10.0.0.1/24"},
		{"\"dpdk:0000:3b:00.0,address=10.0.0.1/33\"", "is not like 10.0.0.1/24"},
		{"{\"device\": \"eth0\"}", "under \"port\""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_expect_eq(parse(cases[i][0]), -EINVAL, "%s", cases[i][0]);
		cr_expect_not_null(strstr(err.text, cases[i][1]), "%s: %s", cases[i][0], err.text);
	}
}
