/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "nic.h"

/* Slower Ethernet without RDMA is for management and storage. */
#define FABRIC_LEAST_GBPS 25

/* The same socket of the same kind of card, so that what holds for one should for the other. */
static bool
are_twins(const struct nic *a, const struct nic *b)
{
	return a->pci[0] != '\0' && b->pci[0] != '\0' && a->vendor_id == b->vendor_id &&
	       a->device_id == b->device_id && strcmp(a->board, b->board) == 0 &&
	       a->link_layer == b->link_layer && a->rdma_port == b->rdma_port &&
	       a->pci[strlen(a->pci) - 1] == b->pci[strlen(b->pci) - 1];
}

static bool
has_live_twin(const struct nic_list *list, const struct nic *nic, double least_gbps)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->nics[i].link_up && list->nics[i].rate_gbps >= least_gbps &&
		    are_twins(nic, &list->nics[i]))
			return true;
	return false;
}

/* An address outlives the link. InfiniBand needs none, so there only its twins can tell. */
static bool
is_expected(const struct nic_list *list, const struct nic *nic)
{
	return nic->link_up || nic->address[0] != '\0' ||
	       (nic->link_layer == LINK_INFINIBAND && has_live_twin(list, nic, 0));
}

static bool
is_rdma_fabric(const struct nic *nic)
{
	if (nic->rdma_port == 0 || !nic->expected)
		return false;
	return nic->link_layer == LINK_INFINIBAND ||
	       (nic->link_layer == LINK_ETHERNET && nic->address[0] != '\0');
}

static bool
is_fast_ethernet(const struct nic_list *list, const struct nic *nic)
{
	return nic->link_layer == LINK_ETHERNET && nic->address[0] != '\0' &&
	       has_live_twin(list, nic, FABRIC_LEAST_GBPS);
}

/* The default route marks a management port, unless that port is one of a set of RDMA rails. */
static bool
is_management(const struct nic_list *list, const struct nic *nic)
{
	if (!nic->default_route || nic->link_layer == LINK_INFINIBAND)
		return false;
	for (size_t i = 0; i < list->count && nic->rdma_port > 0; i++)
		if (&list->nics[i] != nic && is_rdma_fabric(&list->nics[i]) &&
		    are_twins(nic, &list->nics[i]))
			return false;
	return true;
}

void
nic_list_classify(struct nic_list *list)
{
	bool has_rdma_fabric = false;

	for (size_t i = 0; i < list->count; i++)
		list->nics[i].expected = is_expected(list, &list->nics[i]);
	for (size_t i = 0; i < list->count; i++) {
		struct nic *nic = &list->nics[i];

		nic->fabric = is_rdma_fabric(nic) && !is_management(list, nic);
		has_rdma_fabric |= nic->fabric;
	}
	for (size_t i = 0; i < list->count && !has_rdma_fabric; i++) {
		struct nic *nic = &list->nics[i];

		nic->fabric = is_fast_ethernet(list, nic) && !is_management(list, nic);
	}
}
