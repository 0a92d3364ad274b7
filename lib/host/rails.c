/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Ports that cannot be rails are set aside first. The rest fall into kinds of like cards, and the
 * kind with the most bandwidth is the fabric. A kind none of whose ports works yet competes too, so
 * that a host gives the same answer while it boots as afterwards.
 */
#include "host/rails.h"

#include <string.h>

#include "base/util.h"
#include "base/vector.h"
#include "host/nic_stamps.h"

/* Slower Ethernet without RDMA is for management and storage. */
#define PLAIN_ETHERNET_LEAST_GBPS 25
/* Of cards that have no address yet. Slower ones are more often spare than late. */
#define AWAITED_ROCE_LEAST_GBPS 100

/* What the remaining NICs that are like one of them add up to. */
struct kind {
	const struct nic *model;
	unsigned int in_use, cards, beside_gpus;
	double port_gbps; /* the fastest link, so that a degraded one changes nothing; 0: unknown */
	bool rdma, default_route;
};

const char *
rail_verdict_reason(enum rail_verdict verdict)
{
	static const char *const reasons[] = {
		[RAIL_YES] = NULL,
		[RAIL_AWAITS_DRIVER] = "a rail's card, but its driver is not loaded",
		[RAIL_AWAITS_ADDRESS] = "like the rails, but it has no IP address",
		[RAIL_NO_DEVICE] = "a virtual interface",
		[RAIL_NO_DRIVER] = "no kernel network driver has it",
		[RAIL_NO_VERBS] = "EFA with no verbs device file, so it cannot send datagrams",
		[RAIL_SUBNET_MANAGEMENT] = "carries subnet management only",
		[RAIL_NVSWITCH] = "manages the NVSwitches",
		[RAIL_SPARE_FUNCTION] = "another function of the same port is used",
		[RAIL_SAME_BOND] = "another member stands for its bond",
		[RAIL_SPARE_PORT] = "a spare port: it is down, and so is its like",
		[RAIL_NO_ADDRESS] = "it has no IP address",
		[RAIL_DEFAULT_ROUTE] = "holds the default route, as a management port does",
		[RAIL_SLOW_ETHERNET] = "no RDMA, and not known to reach 25 Gb/s",
		[RAIL_NO_RDMA] = "no RDMA, which the rails have",
		[RAIL_OTHER_LAYER] = "not on the rails' link layer",
		[RAIL_SLOWER] = "another, slower kind of card than the rails",
		[RAIL_OTHER_KIND] = "another kind of card than the rails",
		[RAIL_FAR_FROM_GPUS] = "shares no PCIe switch with a GPU, as the rails do",
	};

	return reasons[verdict];
}

bool
rail_has_place(const struct nic *nic)
{
	return nic->fabric || nic->verdict == RAIL_AWAITS_DRIVER ||
	       nic->verdict == RAIL_AWAITS_ADDRESS;
}

/* Only a PCI function: no driver has made a netdev or an RDMA device of it. */
static bool
is_bare(const struct nic *nic)
{
	return nic->netdev[0] == '\0' && nic->rdma_port == 0;
}

static bool
needs_address(const struct nic *nic)
{
	return nic->link_layer == LINK_ETHERNET && nic->address[0] == '\0';
}

/* Ethernet goes by its address, which outlives the link. InfiniBand needs none, only a link. */
static bool
is_in_use(const struct nic *nic)
{
	if (nic->link_layer == LINK_ETHERNET)
		return nic->address[0] != '\0';
	return nic->link_up || nic->link_trained || nic->address[0] != '\0';
}

static bool
carries_no_traffic(const struct nic *nic)
{
	return nic->verdict == RAIL_NVSWITCH || nic->verdict == RAIL_SUBNET_MANAGEMENT ||
	       nic->verdict == RAIL_SPARE_FUNCTION;
}

bool
rail_is_ruled_out(const struct nic *nic)
{
	return carries_no_traffic(nic) || (!rail_has_place(nic) && nic->link_up && is_in_use(nic));
}

/* Without its driver a card shows only its PCI ids. */
static bool
same_kind(const struct nic *a, const struct nic *b)
{
	if (a->vendor_id != b->vendor_id || a->device_id != b->device_id)
		return false;
	return is_bare(a) || is_bare(b) ||
	       (strcmp(a->board, b->board) == 0 && a->link_layer == b->link_layer);
}

static int
socket_of(const struct nic *nic)
{
	return nic->pci[0] == '\0' || nic->virtual_function ? 0
							    : nic->pci[strlen(nic->pci) - 1] - '0';
}

/*
 * A twin is the same socket of the same kind of card, outside this one's bond. What holds for one
 * should hold for the other.
 */
static bool
has_twin_in_use(const struct nic_list *list, const struct nic *nic)
{
	FOR_EACH(other, list->nics, list->count) {
		bool same_bond = nic->upper[0] != '\0' && strcmp(nic->upper, other->upper) == 0;
		bool same_port =
			nic->rdma_port == other->rdma_port || is_bare(nic) || is_bare(other);

		if (other == nic || !other->fabric || !is_in_use(other) || same_bond)
			continue;
		if (nic->pci[0] != '\0' && same_kind(nic, other) &&
		    socket_of(nic) == socket_of(other) && same_port)
			return true;
	}
	return false;
}

static enum rail_verdict
judge_alone(const struct nic *nic)
{
	if (nic->pci[0] == '\0' && nic->rdma_port == 0)
		return RAIL_NO_DEVICE;
	if (nic->manages_nvswitch)
		return RAIL_NVSWITCH;
	if (nic->subnet_management_only)
		return RAIL_SUBNET_MANAGEMENT;
	if (is_bare(nic) &&
	    (nic->virtual_function || (nic->driver[0] != '\0' && !nic_is_connectx(nic))))
		return RAIL_NO_DRIVER;
	if (nic_is_efa(nic) && nic->lacks_verbs_file)
		return RAIL_NO_VERBS;
	/* It is another namespace's, or an unused port of a card with planes. */
	if (needs_address(nic) && (nic->netdev[0] == '\0' || nic->virtual_function))
		return RAIL_NO_ADDRESS;
	return RAIL_YES;
}

static int
preference(const struct nic *function)
{
	return 2 * is_in_use(function) + !function->virtual_function;
}

static enum rail_verdict
judge_sharing(const struct nic_list *list, const struct nic *nic, UNUSED const struct kind *fabric)
{
	const char *port = nic->virtual_function ? nic->physical_pci : nic->pci;

	/* A physical function and its virtual ones share one link, which is one rail. */
	FOR_EACH(other, list->nics, list->count) {
		if (other == nic || !other->fabric || is_bare(other) || port[0] == '\0' ||
		    !(nic->virtual_function || other->virtual_function) ||
		    strcmp(port, other->virtual_function ? other->physical_pci : other->pci) != 0)
			continue;
		if (preference(other) > preference(nic) ||
		    (preference(other) == preference(nic) && other < nic))
			return RAIL_SPARE_FUNCTION;
	}

	/* The members of a bond share its address. One of them may carry the bond's RDMA device. */
	if (nic->upper[0] == '\0' || nic_best_transport(nic) == TRANSPORT_VERBS)
		return RAIL_YES;
	FOR_EACH(other, list->nics, list->count) {
		const char *bond = other->upper[0] != '\0' ? other->upper : other->netdev;

		if (other != nic && other->fabric && strcmp(nic->upper, bond) == 0 &&
		    (other < nic || nic_best_transport(other) == TRANSPORT_VERBS))
			return RAIL_SAME_BOND;
	}
	return RAIL_YES;
}

static struct kind
kind_of(const struct nic_list *list, const struct nic *model)
{
	struct kind kind = {model};

	FOR_EACH(nic, list->nics, list->count) {
		if (!same_kind(model, nic))
			continue;
		kind.default_route |= nic->default_route && nic->link_layer == LINK_ETHERNET;
		if (!nic->fabric)
			continue;
		kind.in_use += is_in_use(nic);
		kind.cards += socket_of(nic) == 0 && nic->rdma_port <= 1;
		kind.beside_gpus += nic->beside_gpu;
		kind.port_gbps = MAX(kind.port_gbps, nic->rate_gbps);
		kind.rdma |= nic->rdma_port > 0 || (is_bare(nic) && nic_will_have_rdma(nic));
	}
	return kind;
}

/* A card's PCIe link is built to carry its ports, of which it may have two. */
static double
likely_port_gbps(const struct kind *kind)
{
	return kind->port_gbps > 0 ? kind->port_gbps : MAX(kind->model->pcie_gbps / 2, 1);
}

/* Why its kind cannot be the fabric, whatever else the host has. */
static enum rail_verdict
judge_own_kind(const struct nic_list *list, const struct nic *nic, UNUSED const struct kind *fabric)
{
	struct kind kind = kind_of(list, nic);
	enum rail_verdict unused = is_bare(nic) ? RAIL_NO_DRIVER : RAIL_NO_ADDRESS;

	if (!kind.rdma && kind.in_use == 0)
		return unused;
	if (!kind.rdma)
		return kind.port_gbps >= PLAIN_ETHERNET_LEAST_GBPS ? RAIL_YES : RAIL_SLOW_ETHERNET;
	if (kind.in_use > 0 || nic->link_layer == LINK_INFINIBAND || nic_is_efa(nic))
		return RAIL_YES;
	/* Many Ethernet cards can do RoCE. Only a set of fast ones is worth waiting for. */
	if (kind.default_route || likely_port_gbps(&kind) < AWAITED_ROCE_LEAST_GBPS)
		return unused;
	return kind.cards > 1 || kind.beside_gpus > 0 ? RAIL_YES : unused;
}

/* Bandwidth, leaning to the GPUs' neighbours and away from the front end. */
static double
weight_of(const struct kind *kind)
{
	double gbps = likely_port_gbps(kind) * MAX(kind->in_use, kind->cards);

	/* One card that shows no sign of use may never have been cabled. */
	if (kind->in_use == 0 && kind->cards <= 1 && kind->beside_gpus == 0)
		return 0;
	return gbps * (kind->beside_gpus > 0 ? 2 : 1) / (kind->default_route ? 2 : 1);
}

static bool
outranks(const struct kind *a, const struct kind *b)
{
	if (a->rdma != b->rdma && (a->rdma ? a : b)->in_use > 0)
		return a->rdma;
	if (weight_of(a) != weight_of(b))
		return weight_of(a) > weight_of(b);
	if (is_bare(a->model) != is_bare(b->model))
		return is_bare(b->model);
	return a->model->link_layer == LINK_INFINIBAND && b->model->link_layer != LINK_INFINIBAND;
}

/* A replaced card may be of another board, so a kind that is as fast joins an incomplete set. */
static enum rail_verdict
judge_other_kind(const struct nic_list *list, const struct nic *nic, const struct kind *fabric)
{
	struct kind kind = kind_of(list, nic);
	unsigned int rails = MAX(fabric->in_use, fabric->cards);

	if (fabric->rdma && !kind.rdma)
		return RAIL_NO_RDMA;
	if (nic->link_layer != fabric->model->link_layer)
		return RAIL_OTHER_LAYER;
	if (kind.port_gbps > 0 && kind.port_gbps < fabric->port_gbps)
		return RAIL_SLOWER;
	if (!nic->beside_gpu && fabric->beside_gpus > 0 &&
	    2 * (size_t)fabric->beside_gpus >= list->gpu_count)
		return RAIL_FAR_FROM_GPUS;
	if (kind.rdma != fabric->rdma || kind.default_route || fabric->in_use == 0 ||
	    (kind.in_use == 0 && !nic->beside_gpu) ||
	    (list->gpu_count > 1 && rails % list->gpu_count == 0))
		return RAIL_OTHER_KIND;
	return RAIL_YES;
}

static enum rail_verdict
judge_against(const struct nic_list *list, const struct nic *nic, const struct kind *fabric)
{
	bool expected;

	if (fabric->model == NULL)
		return RAIL_NO_DRIVER;
	if (!same_kind(nic, fabric->model)) {
		enum rail_verdict verdict = judge_other_kind(list, nic, fabric);

		if (verdict != RAIL_YES)
			return verdict;
	} else if (!nic->beside_gpu && list->gpu_count > 0 && list->gpu_count % 2 == 0 &&
		   fabric->beside_gpus >= list->gpu_count) {
		/* With an odd count a GPU may have left the bus, and its rail must stay. */
		return RAIL_FAR_FROM_GPUS;
	}
	if (is_in_use(nic))
		return RAIL_YES;
	expected = kind_of(list, nic).in_use > 0 ? has_twin_in_use(list, nic)
						 : socket_of(nic) == 0 && nic->rdma_port <= 1;
	if (!expected)
		return needs_address(nic) && nic->link_up ? RAIL_NO_ADDRESS : RAIL_SPARE_PORT;
	if (is_bare(nic))
		return RAIL_AWAITS_DRIVER;
	if (needs_address(nic) && fabric->in_use > 0 && !nic->beside_gpu)
		return RAIL_AWAITS_ADDRESS;
	return RAIL_YES;
}

/* The default route marks a management port, unless that port is one of a set of RDMA rails. */
static enum rail_verdict
judge_route(const struct nic_list *list, const struct nic *nic, UNUSED const struct kind *fabric)
{
	if (!nic->default_route || nic->link_layer == LINK_INFINIBAND)
		return RAIL_YES;
	if (nic->rdma_port > 0 && (nic->beside_gpu || has_twin_in_use(list, nic)))
		return RAIL_YES;
	return RAIL_DEFAULT_ROUTE;
}

/* All are judged by what the step before left, so that the order of the NICs does not matter. */
static void
sift(struct nic_list *list, const struct kind *fabric,
     enum rail_verdict (*judge)(const struct nic_list *, const struct nic *, const struct kind *))
{
	FOR_EACH(nic, list->nics, list->count)
		if (nic->fabric)
			nic->verdict = judge(list, nic, fabric);
	FOR_EACH(nic, list->nics, list->count)
		nic->fabric = nic->verdict == RAIL_YES;
}

void
rails_judge(struct nic_list *list)
{
	struct kind fabric = {0};

	if (list->count == 0)
		return;
	FOR_EACH(nic, list->nics, list->count) {
		nic->verdict = judge_alone(nic);
		nic->fabric = nic->verdict == RAIL_YES;
	}
	sift(list, NULL, judge_sharing);
	sift(list, NULL, judge_route);
	sift(list, NULL, judge_own_kind);

	FOR_EACH(nic, list->nics, list->count) {
		struct kind kind = kind_of(list, nic);

		/* A card without a driver matches every board with its chip, so it is no model. */
		if (is_bare(nic) && kind.in_use > 0)
			continue;
		if (nic->fabric && (fabric.model == NULL || outranks(&kind, &fabric)))
			fabric = kind;
	}
	sift(list, &fabric, judge_against);

	FOR_EACH(nic, list->nics, list->count) {
		bool unused = carries_no_traffic(nic) || (nic->virtual_function && !is_in_use(nic));

		nic->expected = nic->fabric || (!unused && (nic->link_up || is_in_use(nic)));
	}
}
