/* SPDX-License-Identifier: BSD-3-Clause */
#include <arpa/inet.h>
#include <criterion/criterion.h>

#include "host/poll_core.h"
#include "host/port_places.h"
#include "host/rails.h"
#include "scratch.h"

static struct nic nics[] = {
	{.netdev = "eth4"},
	{.netdev = "eth1"},
	{.netdev = "eth3"},
	{.netdev = "eth0", .default_route = true},
	{.netdev = "lo"},
	{.rdma = "mlx5_10", .rdma_port = 1},
	{.rdma = "mlx5_2", .rdma_port = 1},
	{.rdma = "mlx5_2", .rdma_port = 2},
};
static const struct nic_list list = {nics, ARRAY_SIZE(nics)};
static struct port_list ports;
static struct error err;

static int
add(const char *text)
{
	json_t *written = json_string(text);
	struct port_spec spec;

	cr_assert_eq(port_spec_parse(written, &PORT_OPTIONS_UNSET, &spec, &err), 0);
	json_decref(written);
	return port_list_add(&ports, &list, &spec, &err);
}

static const char *
take_names(void)
{
	static char names[512];
	char *end = names;

	for (size_t i = 0; i < ports.count; i++)
		end += sprintf(end, "%s%s", i > 0 ? " " : "", ports.specs[i].name);
	ports.count = 0;
	return names;
}

Test(port_choice, globs_come_in_natural_order_with_their_settings)
{
	cr_assert_eq(add("verbs:mlx5_*,traffic_class=106"), 0);
	cr_assert_eq(ports.specs[2].traffic_class, 106);
	cr_assert_str_eq(take_names(), "verbs:mlx5_2:1 verbs:mlx5_2:2 verbs:mlx5_10:1");
	cr_assert_eq(add("verbs:mlx5_*:1"), 0);
	cr_assert_str_eq(take_names(), "verbs:mlx5_2:1 verbs:mlx5_10:1");
}

Test(port_choice, a_missing_device_keeps_its_rail)
{
	cr_assert_eq(add("udp:eth[1-5]"), 0);
	cr_assert_str_eq(take_names(), "udp:eth1 udp:eth2 udp:eth3 udp:eth4 udp:eth5");
	cr_assert_eq(add("verbs:mlx4_[01]"), 0);
	cr_assert_str_eq(take_names(), "verbs:mlx4_0:1 verbs:mlx4_1:1");
}

/* Each start finds RDMA devices on these buses, and names them in turn. Returns their rails. */
static const char *
rails_after_start(const char *text, const char *buses)
{
	static char rails[PORTS_MAX + 1];
	struct nic found[8] = {0};
	struct nic_list host = {found, strlen(buses)};
	json_t *written = json_string(text);
	struct port_spec spec;

	for (size_t i = 0; i < host.count; i++) {
		snprintf(found[i].pci, sizeof(found[i].pci), "0000:0%c:00.0", buses[i]);
		snprintf(found[i].rdma, sizeof(found[i].rdma), "mlx5_%zu", i);
		found[i].rdma_port = 1;
	}
	ports.count = 0;
	cr_assert_eq(port_spec_parse(written, &PORT_OPTIONS_UNSET, &spec, &err), 0);
	cr_assert_eq(port_list_add(&ports, &host, &spec, &err), 0);
	port_places_name_rails(&ports, &host, written, scratch_path(".").text, false);
	json_decref(written);
	memset(rails, 0, sizeof(rails));
	for (size_t i = 0; i < ports.count; i++)
		rails[i] = ports.specs[i].rail[0];
	return rails;
}

Test(port_choice, a_nic_that_vanishes_moves_no_rail, .init = scratch_create, .fini = scratch_remove)
{
	cr_expect_str_eq(rails_after_start("verbs:mlx5_*", "abcd"), "0123");
	cr_expect_str_eq(rails_after_start("verbs:mlx5_*", "acd"), "023");
	cr_expect_str_eq(rails_after_start("verbs:mlx5_*", "d"), "3");
	cr_expect_str_eq(rails_after_start("verbs:mlx5_*", "abcd"), "0123");
	cr_expect_str_eq(rails_after_start("verbs:mlx5_*", "cde"), "012", "other hardware");
	cr_expect_str_eq(rails_after_start("verbs:mlx5_?", "de"), "01", "other ports");
	cr_expect_str_eq(rails_after_start("verbs:mlx5_[0-3]", "abcd"), "0123");
	cr_expect_str_eq(rails_after_start("verbs:mlx5_[0-3]", "acd"), "0231");
	scratch_write(PORT_PLACES_NAME, "{\"v\": 1, \"pla");
	cr_expect_str_eq(rails_after_start("verbs:mlx5_[0-3]", "abcd"), "0123");
}

Test(port_choice, no_match_and_a_repeat_are_refused)
{
	cr_assert_eq(add("udp:ib*"), -ENODEV);
	cr_assert_eq(add("udp:eth1"), 0);
	cr_assert_eq(add("udp:eth?"), -EINVAL);
	cr_assert_str_eq(err.text, "the port udp:eth1 is named twice; remove one");
}

Test(port_choice, without_a_fabric_auto_follows_the_control_address)
{
	struct sockaddr_in control = {.sin_family = AF_INET, .sin_addr = {inet_addr("127.0.0.9")}};
	const struct port_spec model = {0};

	cr_assert_eq(port_list_add_auto(&ports, &list, &model, (void *)&control, &err), 0);
	cr_assert_str_eq(take_names(), "udp:lo");
	cr_assert_eq(port_list_add_auto(&ports, &list, &model, NULL, &err), 0);
	cr_assert_str_eq(take_names(), "udp:eth0");
	control.sin_addr.s_addr = inet_addr("192.0.2.251");
	cr_assert_eq(port_list_add_auto(&ports, &list, &model, (void *)&control, &err), -ENODEV);
}

Test(port_choice, fast_ethernet_is_fabric_even_when_down_but_not_for_management)
{
	struct nic cloud[5];
	struct nic_list host = {cloud, ARRAY_SIZE(cloud)};

	for (size_t i = 0; i < ARRAY_SIZE(cloud); i++) {
		cloud[i] = (struct nic){.pci = "0000:00:04.0",
					.address = "10.0.0.1",
					.link_layer = LINK_ETHERNET,
					.link_up = i != 2,
					.rate_gbps = i != 2 ? 200 : 0,
					.default_route = i == 0};
		snprintf(cloud[i].netdev, sizeof(cloud[i].netdev), "eth%zu", i);
	}
	cloud[4].address[0] = '\0';
	rails_judge(&host);
	cr_assert_eq(port_list_add_auto(&ports, &host, &(struct port_spec){0}, NULL, &err), 0);
	cr_assert_str_eq(take_names(), "udp:eth1 udp:eth2 udp:eth3");
}

/* Two NUMA nodes of four cores with two threads: CPUs 0 to 7 and 8 to 15. */
static int
choose(const char *allowed, const char *isolated, const char *taken, int numa_node)
{
	const char *const lists[] = {allowed, isolated, taken};
	hwloc_bitmap_t sets[3];
	hwloc_topology_t topology;
	int cpu;

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		hwloc_bitmap_list_sscanf(sets[i] = hwloc_bitmap_alloc(), lists[i]);
	hwloc_topology_init(&topology);
	hwloc_topology_set_synthetic(topology, "numa:2 core:4 pu:2");
	cr_assert_eq(hwloc_topology_load(topology), 0);
	cpu = poll_core_best(topology,
			     &(struct poll_core_wishes){sets[0], sets[1], sets[2], &numa_node, 1});
	hwloc_topology_destroy(topology);
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		hwloc_bitmap_free(sets[i]);
	return cpu;
}

Test(poll_core, is_allowed_then_free_then_off_core_zero_then_near_then_isolated)
{
	cr_assert_eq(choose("0-15", "", "", 0), 7);
	cr_assert_eq(choose("0-15", "", "", -1), 15);
	cr_assert_eq(choose("0-15", "3,12", "", 0), 3);
	cr_assert_eq(choose("0-15", "12", "", 0), 7);
	cr_assert_eq(choose("4-5", "3", "", 1), 5);
	cr_assert_eq(choose("0-1,9", "1", "", 0), 9);
	cr_assert_eq(choose("0-15", "3", "3,7", 0), 6);
	cr_assert_eq(choose("0", "", "0", 1), 0);
}
