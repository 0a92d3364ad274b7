/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/sysfs.h"
#include "model_host.h"
#include "sched/alloc/nic_fitness.h"

/* Two GPUs, each on a switch of its own with one NIC, and a host that has both NICs. */
static struct model_host model;
static struct nic nics[3];
static struct nic_list host = {nics, 2};
static struct nic_state states[2];
static json_t *reply;

static void
set_up(void)
{
	for (int i = 0; i < 2; i++) {
		model_add(&model, ROLE_GPU, 0, 0, i + 1);

		const struct topology_device *device =
			model_add(&model, ROLE_FABRIC_NIC, 0, 0, i + 1);

		nics[i] = (struct nic){.rdma_port = 1, .link_up = true};
		TEXT_COPY(nics[i].rdma, device->rdma);
		TEXT_COPY(nics[i].pci, device->pci);
	}
}

static void
tear_down(void)
{
	json_decref(reply);
}

TestSuite(nic_fitness, .init = set_up, .fini = tear_down);

#define PORT(on, verdict)                                                                          \
	{                                                                                          \
		.device = "", .nic = (on), .health = (verdict), .reason = "why"                    \
	}
#define ALLOCATE(keeps, ...)                                                                       \
	allocate_with(keeps, (struct probed_port[]){__VA_ARGS__},                                  \
		      ARRAY_SIZE(((struct probed_port[]){__VA_ARGS__})))

static void
allocate_with(bool keep_degraded, struct probed_port *ports, size_t count)
{
	struct demand demand = {
		.gpus = 3, .channels = 2, .reach = REACH_ANY, .keep_degraded = keep_degraded};

	json_decref(reply);
	nic_states_assess(&model.topology, &host, ports, count, states);
	reply = allocate_dry_run(&model.topology, &demand, states);
}

static const char *
warning(void)
{
	return json_string_value(json_array_get(json_object_get(reply, "warnings"), 0)) ?: "";
}

Test(nic_fitness, only_healthy_nics_go_without_a_warning)
{
	ALLOCATE(false, PORT(&nics[0], PORT_HEALTHY), PORT(&nics[1], PORT_HEALTHY));
	cr_assert_str_eq(warning(), "");
	ALLOCATE(false, PORT(&nics[0], PORT_UNKNOWN), PORT(&nics[1], PORT_UNKNOWN));
	cr_assert_eq(channels_on(reply, "mlx5_1"), 2);
	cr_assert_str_eq(warning(), "the health of mlx5_0, mlx5_1 is unknown (why)");
}

Test(nic_fitness, healthy_goes_before_unknown_and_that_before_degraded)
{
	ALLOCATE(false, PORT(&nics[0], PORT_HEALTHY), PORT(&nics[1], PORT_UNKNOWN));
	cr_assert_eq(channels_on(reply, "mlx5_0"), 4);
	ALLOCATE(false, PORT(&nics[0], PORT_DEGRADED), PORT(&nics[1], PORT_UNKNOWN));
	cr_assert_eq(channels_on(reply, "mlx5_1"), 4);
}

Test(nic_fitness, keep_degraded_drops_only_what_is_down)
{
	ALLOCATE(true, PORT(&nics[0], PORT_HEALTHY), PORT(&nics[1], PORT_DEGRADED));
	cr_assert_eq(channels_on(reply, "mlx5_1"), 2);
	cr_assert_str_eq(warning(), "the health of mlx5_1 is degraded (why)");
	ALLOCATE(true, PORT(&nics[0], PORT_HEALTHY), PORT(&nics[1], PORT_DOWN));
	cr_assert_eq(channels_on(reply, "mlx5_0"), 4);
}

Test(nic_fitness, a_rail_with_no_port_is_used_unless_it_is_dead_or_missing)
{
	ALLOCATE(false, PORT(&nics[0], PORT_HEALTHY));
	cr_assert_eq(channels_on(reply, "mlx5_1"), 2);
	cr_assert_str_eq(warning(),
			 "the health of mlx5_1 is unknown (no port of the daemon probes there)");
	nics[1].link_up = false;
	ALLOCATE(false, PORT(&nics[0], PORT_HEALTHY));
	cr_assert_eq(channels_on(reply, "mlx5_0"), 4);
	nics[1].link_up = true;
	host.count = 1;
	ALLOCATE(false, PORT(&nics[0], PORT_HEALTHY));
	cr_assert_eq(channels_on(reply, "mlx5_0"), 4);
}

Test(nic_fitness, a_dead_nic_is_known_under_any_name)
{
	TEXT_COPY(nics[1].rdma, "ibp4s0");
	ALLOCATE(false, PORT(&nics[1], PORT_DOWN));
	cr_assert_eq(channels_on(reply, "mlx5_0"), 4, "renamed");

	nics[host.count++] = (struct nic){.netdev = "ib1.8001", .pci = "0000:04:00.0"};
	ALLOCATE(false, PORT(&nics[2], PORT_DOWN));
	cr_assert_eq(channels_on(reply, "mlx5_0"), 4, "through a child interface");

	nics[2] = (struct nic){.netdev = "vlan7"};
	TEXT_COPY(nics[1].upper, "vlan7");
	ALLOCATE(false, PORT(&nics[2], PORT_DOWN));
	cr_assert_eq(channels_on(reply, "mlx5_0"), 4, "through a VLAN");

	host.count = 0;
	ALLOCATE(false, {.device = "mlx5_0:1", .health = PORT_UNKNOWN, .reason = "why"},
		 {.device = "mlx5_1:1", .health = PORT_DOWN, .reason = "why"});
	cr_assert_eq(channels_on(reply, "mlx5_0"), 4, "by the port's own name for it");
}

Test(nic_fitness, functions_under_one_address_do_not_share_their_fate)
{
	TEXT_COPY(model.devices[3].pci, nics[0].pci);
	ALLOCATE(false, PORT(&nics[0], PORT_DOWN), PORT(&nics[1], PORT_HEALTHY));
	cr_assert_eq(channels_on(reply, "mlx5_1"), 4);
}

Test(nic_fitness, a_port_that_the_daemon_may_not_open_says_nothing_of_its_nic)
{
	ALLOCATE(false, PORT(&nics[0], PORT_HEALTHY),
		 {.nic = &nics[1], .health = PORT_DOWN, .reason = "why", .failure = -EACCES});
	cr_assert_eq(channels_on(reply, "mlx5_1"), 2);
}

Test(nic_fitness, probed_ports_alone_are_enough_to_allocate)
{
	struct probed_port ports[] = {{.device = "mlx5_1:1", .health = PORT_DOWN, .reason = "why"},
				      {.device = "mlx5_0", .health = PORT_DOWN, .reason = "why"}};
	struct nic_state one_down[TOPOLOGY_NICS_MAX] = {0}, both_down[TOPOLOGY_NICS_MAX] = {0};
	struct demand demand = demand_preset(&model.topology);
	struct grant grant;
	struct error err;

	nic_states_assess(&model.topology, NULL, ports, 1, one_down);
	cr_assert_eq(allocate(&model.topology, &demand, one_down, &grant, &err), 0);
	cr_assert(grant.nics[0].channels == 8 && grant.nics[1].channels == 0);
	cr_assert(grant.channels[1][0] == 4 && grant.channels[1][1] == 0);
	nic_states_assess(&model.topology, NULL, ports, 2, both_down);
	cr_assert_eq(allocate(&model.topology, &demand, both_down, &grant, &err), -ENOSPC);
}

Test(nic_fitness, withholding_the_settings_leaves_the_stored_reply_alone)
{
	struct demand demand = demand_preset(&model.topology);
	struct grant grant;
	struct error err;
	json_t *stored, *before;

	cr_assert_eq(allocate(&model.topology, &demand, states, &grant, &err), 0);
	stored = grant_to_json(&grant);
	before = json_deep_copy(stored);
	model.topology.is_this_host = states[0].is_absent = true;
	reply = grant_add_health(json_copy(stored), grant.nics, 2, &model.topology, states);
	cr_assert_eq(json_object_size(json_object_get(reply, "env")), 0);
	cr_assert(json_equal(stored, before));
	json_decref(stored);
	json_decref(before);
}
