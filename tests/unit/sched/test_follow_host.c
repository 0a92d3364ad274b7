/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/sysfs.h"
#include "model_host.h"
#include "scratch.h"

/* A file that names two NICs beside its GPU, and a host that may disagree. */
static struct topology *topology;
static struct nic nics[4];
static struct nic_list host = {nics};
static json_t *reply;

static void
set_up(void)
{
	struct topology_settings settings = {0};
	struct error err;

	scratch_create();
	scratch_write("host.xml",
		      "<system><cpu numaid='0'><pci><pci busid='f1:00.0' class='0x030200'/>"
		      "<pci busid='f2:00.0'><nic><net name='mlx5_0'/></nic></pci>"
		      "<pci busid='f3:00.0'><nic><net name='mlx5_1'/></nic></pci>"
		      "</pci></cpu></system>");
	settings.files = json_pack("[s]", scratch_path("host.xml").text);
	cr_assert_eq(topology_load(&settings, &topology, &err), 0, "%s", err.text);
	json_decref(settings.files);
}

static void
tear_down(void)
{
	json_decref(reply);
	topology_destroy(topology);
	scratch_remove();
}

TestSuite(follow_host, .init = set_up, .fini = tear_down);

static struct nic *
add(const char *rdma, const char *pci, enum rail_verdict verdict)
{
	struct nic *nic = &nics[host.count++];

	*nic = (struct nic){.rdma_port = rdma[0] != '\0',
			    .link_layer = LINK_INFINIBAND,
			    .verdict = verdict,
			    .fabric = verdict == RAIL_YES};
	TEXT_COPY(nic->name, rdma[0] != '\0' ? rdma : pci);
	TEXT_COPY(nic->rdma, rdma);
	TEXT_COPY(nic->pci, pci);
	return nic;
}

static const char *
setting(const char *name)
{
	static const struct nic_state states[TOPOLOGY_NICS_MAX];
	struct demand demand = {
		.gpus = 1, .channels = 4, .policy = POLICY_ROUND_ROBIN, .reach = REACH_ANY};
	struct error err;

	cr_assert_eq(topology_follow_host(topology, &host, &err), 0, "%s", err.text);
	json_decref(reply);
	reply = allocate_dry_run(topology, &demand, states);
	return text_of(json_object_get(reply, "env"), name);
}

Test(follow_host, jobs_get_the_names_and_ports_that_the_host_has)
{
	add("ibp242s0", "0000:f2:00.0", RAIL_YES);
	add("mlx5_1", "0000:f3:00.0", RAIL_YES)->rdma_port = 2;
	cr_assert_str_eq(setting("NCCL_IB_HCA"), "=ibp242s0:1,mlx5_1:2");
}

Test(follow_host, the_host_says_what_is_a_rail_and_may_gain_some_later)
{
	add("mlx5_0", "0000:f2:00.0", RAIL_YES);
	add("", "0000:f3:00.0", RAIL_AWAITS_DRIVER);
	add("mlx5_7", "0000:f7:00.0", RAIL_SLOWER);
	cr_assert_str_eq(setting("NCCL_IB_HCA"), "=mlx5_0:1");
	host.count = 1;
	add("mlx5_1", "0000:f3:00.0", RAIL_YES);
	add("mlx5_2", "0000:f4:00.0", RAIL_YES);
	cr_assert_str_eq(setting("NCCL_IB_HCA"), "=mlx5_0:1,mlx5_1:1,mlx5_2:1");
	cr_assert_str_eq(setting("NCCL_IB_HCA"), "=mlx5_0:1,mlx5_1:1,mlx5_2:1");
}

Test(follow_host, a_card_with_planes_is_not_kept_to_one)
{
	add("mlx5_0", "0000:f2:00.0", RAIL_YES)->rdma_port = 3;
	add("mlx5_0", "0000:f2:00.0", RAIL_YES)->rdma_port = 6;
	add("mlx5_1", "0000:f3:00.0", RAIL_NVSWITCH);
	cr_assert_str_eq(setting("NCCL_IB_HCA"), "=mlx5_0");
	cr_assert_str_eq(setting("UCX_NET_DEVICES"), "");
}

Test(follow_host, sockets_are_named_only_where_they_have_addresses)
{
	for (int i = 0; i < 2; i++)
		snprintf(add("", i == 0 ? "0000:f2:00.0" : "0000:f3:00.0", RAIL_YES)->netdev,
			 NIC_NAME_SIZE, "eth%d", i);
	nics[0].link_layer = nics[1].link_layer = LINK_ETHERNET;
	TEXT_COPY(nics[0].address, "10.0.0.1");
	cr_assert_str_eq(setting("NCCL_SOCKET_IFNAME"), "");
	cr_assert_not_null(strstr(text_of(reply, "not_steered"), "has no IP address"));
	TEXT_COPY(nics[1].address, "10.0.1.1");
	TEXT_COPY(nics[1].upper, "bond0");
	cr_assert_str_eq(setting("NCCL_SOCKET_IFNAME"), "=eth0,bond0");
}
