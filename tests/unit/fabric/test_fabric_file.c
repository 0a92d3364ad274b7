/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/phrase.h"
#include "fabric/fabric_file.h"
#include "fabric/map_reply.h"
#include "fabric/map_routes.h"
#include "model_fabric.h"
#include "scratch.h"

TestSuite(fabric_file, .init = scratch_create, .fini = scratch_remove);

static struct fabric_file *
read_path(const char *path)
{
	struct fabric_file *file;
	struct error err;

	cr_assert_eq(fabric_file_read(path, &file, &err), 0, "%s", err.text);
	return file;
}

static const char *
owner_of(const struct fabric_file *file, const char *text)
{
	struct ip_address address;

	cr_assert(ip_parse(text, &address));

	uint32_t owner = fabric_file_owner(file, &address);

	return owner != UINT32_MAX ? file->switches[owner].name : "";
}

static const char *
leaf_name(const struct fabric_map *map, const char *node, const char *port)
{
	uint32_t leaf = map->ports[map_find_port(map, node, port)].leaf;

	return leaf != MAP_NONE ? map->switches[leaf].name : "";
}

Test(fabric_file, a_list_has_addresses_prefixes_and_ports)
{
	struct fabric_file *file = read_path(
		scratch_write("list",
			      "\xef\xbb\xbf# name, addresses\r\n"
			      "a 10.0.0.0/16, fd00::1,fd00::3 # the first\r\n\r\n"
			      "b,10.0.1.1/24,10.0.2.0/31,x,gpu[1,3]:eth1,gpu2:verbs:mlx5_0:1\r\n"
			      "\ta\tgpu2.example.org:mlx5_1  ")
			.text);

	cr_expect_str_eq(owner_of(file, "10.0.9.9"), "a");
	cr_expect_str_eq(owner_of(file, "fd00::3"), "a");
	/* As a switch prints its own address, which says nothing of the cable's other end. */
	cr_expect_str_eq(owner_of(file, "10.0.1.1"), "b");
	cr_expect_str_eq(owner_of(file, "10.0.1.2"), "a");
	cr_expect_str_eq(owner_of(file, "10.0.2.1"), "a");
	cr_expect_str_eq(owner_of(file, "10.1.0.0"), "");
	cr_expect_eq(fabric_file_leaf(file, "x", "udp:eth1", 0), 1);
	cr_expect_eq(fabric_file_leaf(file, "gpu3.example.org", "udp:eth1", 0), 1);
	cr_expect_eq(fabric_file_leaf(file, "gpu2", "verbs:mlx5_0:1", 0), 1);
	cr_expect_eq(fabric_file_leaf(file, "gpu2", "verbs:mlx5_1:1", 0), 0);
	cr_expect_eq(fabric_file_leaf(file, "gpu2.example.com", "verbs:mlx5_1:1", 0), UINT32_MAX);
	fabric_file_unref(file);
}

Test(fabric_file, errors_name_the_place_and_the_cause)
{
	static const char *const cases[][2] = {
		{"", "names no switch"},
		{"a 10.0.0.1\nb 10.0.0.1\n", "bad:2: 10.0.0.1 belongs to a already"},
		{"a 10.0.0.256\n", "bad:1: \"10.0.0.256\" is neither"},
		{"a fd00::g\n", "is neither"},
		{"a 10.0.0.0/33\n", "a prefix has 1 to 32 bits"},
		{"10.0.0.1 a\n", "put the switch's name first"},
		{"a\n", "has no addresses or ports"},
		{"a n1:eth1\nb n[1-2]:eth1\n", "bad:2: n1 eth1 is on another switch"},
		{"a n[1-99999999]:eth1\n", "bad:1: "},
		{"{\"faults\": []}", "it has no `switches`"},
		{"{\"version\": 2, \"switches\": []}", "only `version` 1"},
		{"{\"switches\": [{\"switch\": \"a\", \"addresses\": [7]}]}", "switches[0]: "},
		{"{\"switches\": [{\"switch\": \"a\"}], \"links\": [{\"from\": \"a\", \"to\": "
		 "\"b\"}]}",
		 "links[0]: \"b\" is not among"},
		{"Switch\t8 \"S-a1\"\n[1]\t\"S-b1\"[1]\n", "S-00000000000000b1, which it lacks"},
		{"Switch\t8 \"S-a1\"\n[1]\t\"H-b1\"[1](b", "bad:2: an adapter's port lacks"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fabric_file *file;
		struct error err;

		cr_assert_eq(fabric_file_read(scratch_write("bad", cases[i][0]).text, &file, &err),
			     -EINVAL, "%s", cases[i][0]);
		cr_expect(strstr(err.text, cases[i][1]) != NULL, "%s", err.text);
	}
}

Test(fabric_file, addresses_join_what_the_routes_cannot)
{
	struct model model = {
		.hosts = 6, .hosts_per_leaf = 3, .spines = 2, .answering[0] = FROM_LOOPBACK};
	struct fabric_file *file = read_path(
		scratch_write("list",
			      "s0 10.64.0.0 10.64.0.4\ns1 10.64.0.2 10.64.0.6\nl0 10.32.0.0\n")
			.text);

	model_start(&model);

	struct fabric_map *map = map_build(model_builder(&model), file, file);

	cr_expect(map->switch_count == 4 && map->link_count == 8 && map->miswiring_count == 0);
	cr_expect_eq(map->coverage.routes_known, map->coverage.routes);
	cr_expect_str_eq(leaf_name(map, "n0", "eth0"), "l0");
	cr_expect_str_eq(leaf_name(map, "n3", "eth0"), "leaf-10.32.0.1");
	cr_expect_str_eq(map->switches[3].name, "s1");
	map_unref(map);
	fabric_file_unref(file);
	model_free(&model);
}

Test(fabric_file, a_list_does_not_join_what_the_routes_show_apart)
{
	static const char *const lists[] = {"s 10.64.0.0/16\n", "s 10.64.0.0 10.64.0.2\n"};
	struct model model = {.hosts = 6, .hosts_per_leaf = 3, .spines = 2};

	model_start(&model);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		struct fabric_file *file = read_path(scratch_write("list", lists[i]).text);
		struct fabric_map *map = map_build(model_builder(&model), file, file);

		cr_expect(map->switch_count == 4 && map->link_count == 8);
		cr_expect_eq(map->coverage.routes_known, map->coverage.routes);
		cr_assert_eq(map->mistakes.count, 1);
		cr_expect(strstr(map->mistakes.all[0], "s for spine-10.64.0.2") != NULL);
		map_unref(map);
		fabric_file_unref(file);
	}
	model_free(&model);
}

Test(fabric_file, infiniband_ports_are_joined_by_guid_whatever_their_description)
{
	struct model model = {
		.hosts = 4, .rails = 2, .hosts_per_leaf = 4, .spines = 1, .untraced = true};
	struct fabric_file *file = read_path(
		scratch_write("subnet",
			      "Switch\t65 \"S-a1\"\t\t# \"MF0;leaf-a:MQM9700/U1\" enhanced port 0 "
			      "lid 11 lmc 0\n"
			      "[1]\t\"H-0f00\"[1](1000) \t\t# \"n3 eth0\" lid 1 4xNDR\n"
			      "[33]\t\"S-b1\"[1]\n[34]\t\"S-b1\"[2]\n[35]\t\"S-b2\"[1]\n\n"
			      "Switch\t65 \"S-a2\"\t\t# \"MF0;leaf-b:MQM9700/U1\" enhanced port 0 "
			      "lid 12 lmc 0\n"
			      "[1]\t\"H-1005\"[1](1005) \t\t# \"MT4129 ConnectX7   Mellanox "
			      "Technologies\" lid 6 4xNDR\n"
			      "[33]\t\"S-b1\"[3]\n[35]\t\"S-b2\"[2]\n\n"
			      "Switch\t65 \"S-b1\"\t\t# \"Quantum-2\" base port 0 lid 21 lmc 0\n"
			      "[1]\t\"S-a1\"[33]\n[2]\t\"S-a1\"[34]\n[3]\t\"S-a2\"[33]\n"
			      "[65]\t\"H-c2\"[1](c2) \t\t# \"Mellanox Technologies Aggregation "
			      "Node\" lid 32 4xNDR\n\n"
			      "Switch\t65 \"S-b2\"\t\t# \"Quantum-2\" base port 0 lid 22 lmc 0\n"
			      "[1]\t\"S-a1\"[35]\n[2]\t\"S-a2\"[35]\n")
			.text);

	model_start(&model);

	struct fabric_map *map = map_build(model_builder(&model), file, file);

	cr_expect_str_eq(leaf_name(map, "n0", "eth0"), "leaf-a");
	cr_expect_str_eq(leaf_name(map, "n2", "eth1"), "leaf-b");
	cr_expect_str_eq(leaf_name(map, "n3", "eth0"), "");
	cr_assert(map->switch_count == 4 && map->link_count == 10 && map->miswiring_count == 0);
	cr_expect_str_eq(map->switches[2].name, "S-00000000000000b1");
	cr_expect_eq(map->switches[2].tier, 2);
	map_unref(map);
	fabric_file_unref(file);
	model_free(&model);
}

Test(fabric_file, a_saved_map_reads_back_as_it_was)
{
	struct model model = {.hosts = 64,
			      .rails = 2,
			      .hosts_per_leaf = 8,
			      .spines = 2,
			      .pods = 2,
			      .cores = 2,
			      .cables = 2,
			      .ipv6 = true,
			      .silent_leaves = 1};
	struct error err;

	model_start(&model);

	struct fabric_map *map = map_build(model_builder(&model), NULL, NULL);
	json_auto_t *first = map_reply(map), *again = json_incref(first);

	cr_assert_eq(map_reply_revise(&again, NULL, NULL, &err), 0, "%s", err.text);
	cr_expect(again != first && json_equal(first, again));
	map_unref(map);
	model_free(&model);
}

Test(fabric_file, the_map_of_a_record_with_the_fewest_fields_reads_back)
{
	json_auto_t *record = json_pack("{ss ss si}", "src", "a", "dst", "b", "t_ns", 1);
	json_auto_t *nodes = json_pack("[ss]", "a", "b");
	struct map_builder *builder = map_builder_create();
	struct host_routes routes = {0};
	struct error err;

	cr_assert_eq(host_routes_take_record(&routes, record, &err), 0, "%s", err.text);
	map_builder_add(builder, &routes);
	host_routes_free(&routes);

	struct fabric_map *map = map_build(builder, NULL, NULL), *restored;
	json_auto_t *reply = map_reply(map);

	json_object_set_new(reply, "routes", map_list_routes(map, nodes));
	cr_assert_eq(map_restore(reply, &restored, &err), 0, "%s", err.text);
	cr_expect(restored->port_count == 2 && restored->pair_count == 1);
	map_unref(restored);
	map_unref(map);
}

Test(fabric_file, leaves_named_after_the_longest_hosts_read_back)
{
	struct model model = {.hosts = 4, .hosts_per_leaf = 2, .spines = 1, .untraced = true};
	struct map_builder *builder = map_builder_create();
	struct fabric_file *file;
	struct error err;

	model_start(&model);
	for (unsigned int host = 0; host < model.hosts; host++) {
		struct host_routes routes = model_host(&model, host);
		char *end = routes.node;

		/* They differ only past the cut, which falls inside a character. */
		while (end < routes.node + NODE_NAME_SIZE - 2)
			end = stpcpy(end, "\xc3\xa9");
		*end = (char)('0' + host);
		routes.ports[0].cabling.chassis = 1 + model.leaf_of[host];
		map_builder_add(builder, &routes);
		host_routes_free(&routes);
	}

	struct fabric_map *map = map_build(builder, NULL, NULL);
	json_auto_t *reply = map_reply(map);

	cr_assert_eq(fabric_file_of_map(reply, &file, &err), 0, "%s", err.text);
	cr_assert_eq(file->switch_count, 2);
	for (size_t i = 0; i < 2; i++)
		cr_expect_str_eq(file->switches[i].name, map->switches[i].name);
	fabric_file_unref(file);
	map_unref(map);
	model_free(&model);
}
