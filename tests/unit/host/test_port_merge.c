/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "host/port_merge.h"
#include "host/port_places.h"
#include "host/rails.h"
#include "scratch.h"

static struct nic nics[16];
static struct nic_list host = {nics};
static struct port_roster roster;

TestSuite(port_merge, .init = scratch_create, .fini = scratch_remove);

static struct nic *
add_card(int bus, int socket, enum link_layer layer, double gbps)
{
	struct nic *nic = &nics[host.count];

	*nic = (struct nic){.driver = "mlx5_core",
			    .vendor_id = 0x15b3,
			    .rdma_port = 1,
			    .link_layer = layer,
			    .link_up = gbps > 0,
			    .rate_gbps = gbps,
			    .pcie_gbps = 512};
	snprintf(nic->pci, sizeof(nic->pci), "0000:%02x:00.%d", bus, socket);
	snprintf(nic->rdma, sizeof(nic->rdma), "mlx5_%zu", host.count);
	if (layer == LINK_ETHERNET) {
		snprintf(nic->netdev, sizeof(nic->netdev), "eth%zu", host.count);
		snprintf(nic->address, sizeof(nic->address), "10.%d.0.1", bus);
	}
	host.count++;
	return nic;
}

/* Returns each port as DEVICE=RAIL. Those that have a link are then taken to have worked. */
static const char *
search(const char *port)
{
	static char text[512];
	static struct port_list found;
	json_t *written = json_pack("[s]", port);
	struct error err;
	char *end = text;

	rails_judge(&host);
	port_list_expand(&found, &host, written, &PORT_OPTIONS_UNSET, NULL, &err);
	port_places_name_rails(&found, &host, written, scratch_path(".").text, false);
	port_roster_merge(&roster, &found, &host);
	json_decref(written);
	for (size_t i = 0; i < roster.count; i++) {
		struct roster_entry *entry = &roster.entries[i];
		const struct nic *nic = port_spec_nic(&host, &entry->spec);

		entry->proven |= nic != NULL && nic->link_up;
		end += sprintf(end, "%s%s=%s", i > 0 ? " " : "", entry->spec.device,
			       entry->spec.rail);
	}
	return text;
}

Test(port_merge, an_outage_of_all_rails_brings_in_no_storage_port)
{
	add_card(1, 0, LINK_INFINIBAND, 400);
	add_card(2, 0, LINK_ETHERNET, 200);
	cr_expect_str_eq(search("auto"), "mlx5_0:1=0");
	nics[0].link_up = false;
	nics[0].rate_gbps = 0;
	cr_expect_str_eq(search("auto"), "mlx5_0:1=0");
}

Test(port_merge, a_rail_that_trains_late_takes_over_from_a_storage_port)
{
	add_card(1, 0, LINK_INFINIBAND, 0);
	add_card(2, 0, LINK_ETHERNET, 200);
	cr_expect_str_eq(search("auto"), "mlx5_1:1=0");
	nics[0].link_trained = true;
	nics[0].rate_gbps = 400;
	cr_expect_str_eq(search("auto"), "mlx5_0:1=0");
}

Test(port_merge, the_cabled_sockets_take_over_from_those_that_were_awaited)
{
	for (int i = 0; i < 4; i++)
		add_card(i / 2, i % 2, LINK_INFINIBAND, 0);
	cr_expect_str_eq(search("auto"), "mlx5_0:1=0 mlx5_2:1=1");
	nics[3].link_up = true;
	cr_expect_str_eq(search("auto"), "mlx5_1:1=0 mlx5_3:1=1");
}

Test(port_merge, rails_follow_their_cards_when_the_driver_renames_them)
{
	add_card(1, 0, LINK_INFINIBAND, 400);
	add_card(2, 0, LINK_INFINIBAND, 400);
	cr_expect_str_eq(search("auto"), "mlx5_0:1=0 mlx5_1:1=1");
	strcpy(nics[0].rdma, "mlx5_1");
	strcpy(nics[1].rdma, "mlx5_0");
	cr_expect_str_eq(search("auto"), "mlx5_0:1=1 mlx5_1:1=0");
	strcpy(nics[0].rdma, "ibp1s0");
	cr_expect_str_eq(search("auto"), "mlx5_0:1=1 ibp1s0:1=0");
}

Test(port_merge, verbs_takes_over_from_udp_and_does_not_give_way_again)
{
	struct nic loaded = *add_card(1, 0, LINK_ETHERNET, 400), plain = loaded;

	plain.rdma[0] = '\0';
	plain.rdma_port = 0;
	nics[0] = plain;
	cr_expect_str_eq(search("auto"), "eth0=0");
	nics[0] = loaded;
	cr_expect_str_eq(search("auto"), "mlx5_0:1=0");
	nics[0] = plain;
	cr_expect_str_eq(search("auto"), "mlx5_0:1=0");
}

Test(port_merge, a_card_that_vanishes_moves_no_rail_even_without_the_file)
{
	add_card(1, 0, LINK_INFINIBAND, 400);
	add_card(2, 0, LINK_INFINIBAND, 400);
	search("auto");
	scratch_write(PORT_PLACES_NAME, "");
	nics[0] = nics[--host.count];
	cr_expect_str_eq(search("auto"), "mlx5_0:1=0 mlx5_1:1=1");
}

Test(port_merge, places_stored_for_nics_that_are_no_rails_are_dropped)
{
	add_card(1, 0, LINK_INFINIBAND, 100)->manages_nvswitch = true;
	add_card(2, 0, LINK_INFINIBAND, 400);
	add_card(3, 0, LINK_INFINIBAND, 400);
	scratch_write(PORT_PLACES_NAME,
		      "{\"v\": 1, \"port\": [\"auto\"], \"places\": [\"0000:01:00.0 port 1\", "
		      "\"0000:02:00.0 port 1\", \"0000:03:00.0 port 1\"]}");
	cr_expect_str_eq(search("auto"), "mlx5_1:1=0 mlx5_2:1=1");
}

Test(port_merge, only_numbers_that_the_site_gave_are_rails)
{
	strcpy(add_card(1, 0, LINK_ETHERNET, 400)->netdev, "ens5");
	strcpy(add_card(2, 0, LINK_ETHERNET, 400)->rdma, "rdma5");
	cr_expect_str_eq(search("udp:ens*"), "ens5=0");
	roster.count = 0;
	cr_expect_str_eq(search("verbs:rdma*"), "rdma5:1=5");
}
