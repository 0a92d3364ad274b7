/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "model_fabric.h"

Test(routes, a_journal_gives_the_routes_back)
{
	struct model model = model_dozen("journal", 1);
	struct error err;

	model.ports = 2;
	model.silent_spines = 1;
	model_run(&model, 60);

	struct model_score live = model_score(&model);

	host_routes_free(&model.status);
	for (size_t i = 0; i < json_array_size(model.records); i++)
		cr_assert_eq(host_routes_take_record(&model.status,
						     json_array_get(model.records, i), &err),
			     0, "%s", err.text);

	struct model_score saved = model_score(&model);

	cr_assert(live.placed == 176 && live.complete < 176);
	cr_assert(saved.all == 176 && saved.placed == 176 && saved.complete == live.complete);
	cr_assert_neq(model.status.ports[1].first_hop, ADDRESS_NONE);
	model_free(&model);
}

Test(routes, a_wrong_record_is_named_and_changes_nothing)
{
	const char *const cases[][2] = {
		{"{\"src\":\"a\",\"t_ns\":1}", "dst"},
		{"{\"src\":\"a\",\"dst\":\"\",\"t_ns\":1}", "dst"},
		{"{\"src\":\"\",\"dst\":\"b\",\"t_ns\":1}", "src"},
		{"{\"src\":\"a\",\"dst\":\"b\",\"t_ns\":1,\"src_address\":\"10.0.0\"}",
		 "src_address"},
		{"{\"src\":\"a\",\"dst\":\"b\",\"t_ns\":1,\"paths\":[{\"hops\":[7]}]}", "address"},
		{"{\"src\":\"a\",\"dst\":\"b\",\"t_ns\":1,\"paths\":[{\"hops\":"
		 "[null,null,null,null,null,null,null,null,null]}]}",
		 "hops"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		json_auto_t *record = json_loads(cases[i][0], 0, NULL);
		struct host_routes routes = {0};
		struct error err;

		cr_assert_eq(host_routes_take_record(&routes, record, &err), -EINVAL);
		cr_assert_not_null(strstr(err.text, cases[i][1]), "%s", err.text);
		cr_assert_eq(routes.port_count, 0);
	}
}

Test(routes, only_a_number_names_a_changed_path)
{
	json_auto_t *record = json_pack("{ss ss si s[{}{}] s[ni]}", "src", "a", "dst", "b", "t_ns",
					1, "paths", "changed_paths", 1);
	struct host_routes routes = {0};
	struct error err;

	cr_assert_eq(host_routes_take_record(&routes, record, &err), 0, "%s", err.text);
	cr_expect(!routes.peers[0].paths[0].rerouted && routes.peers[0].paths[1].rerouted);
	host_routes_free(&routes);
}

Test(routes, a_status_with_no_name_or_an_index_past_its_lists_is_refused)
{
	for (int flaw = 0; flaw < 4; flaw++) {
		struct model model = model_dozen("status", 1);
		struct host_routes read;

		model_run(&model, 5);
		model.status.peers[0].port += flaw == 1;
		if (flaw == 2)
			model.status.peers[0].paths[0].hops[0] = model.status.address_count + 1;
		if (flaw == 3)
			model.status.node[0] = '\0';

		g_autoptr(GBytes) packed = host_routes_pack(&model.status);

		cr_assert_eq(host_routes_unpack(blob_of(packed), &read), flaw == 0);
		host_routes_free(&read);
		model_free(&model);
	}
}

Test(routes, a_status_keeps_the_largest_values_and_refuses_larger)
{
	for (int flaw = 0; flaw < 2; flaw++) {
		struct traced_route path = {UINT16_MAX,
					    FLOW_LABEL_MAX + flaw,
					    ROUTE_HOPS_MAX,
					    {[ROUTE_HOPS_MAX - 1] = 1},
					    true,
					    UINT32_MAX,
					    128};
		struct peer_routes peer = {.dst = "b", .paths = &path, .path_count = 1};
		struct host_routes routes = {"a", &(struct ip_address){{1}},
					     1,   &(struct route_port){"p"},
					     1,   &peer,
					     1},
				   read;
		g_autoptr(GBytes) packed = host_routes_pack(&routes);

		cr_assert_eq(host_routes_unpack(blob_of(packed), &read), !flaw);
		if (!flaw) {
			json_auto_t *sent = host_routes_to_json(&routes);
			json_auto_t *taken = host_routes_to_json(&read);

			cr_assert(json_equal(sent, taken));
		}
		host_routes_free(&read);
	}
}
