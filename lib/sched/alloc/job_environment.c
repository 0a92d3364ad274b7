/* SPDX-License-Identifier: BSD-3-Clause */
/* A variable is given only where a job is sure to do no worse with it than without. */
#include "sched/alloc/job_environment.h"

#include <string.h>

#include "base/phrase.h"

/* NCCL ignores any more in NCCL_IB_HCA. */
#define NCCL_DEVICES_MAX 32

/* What a list of NICs is for. */
enum listing {
	FOR_NCCL_VERBS,
	FOR_SOCKETS,
	FOR_UCX,
};

/* Without sprintf(), which would cost a large allocation a tenth of its time. */
static char *
append_port(char *end, int port)
{
	if (port > 9)
		end = append_port(end, port / 10);
	else
		*end++ = ':';
	*end = (char)('0' + port % 10);
	return end + 1;
}

/* NULL if such a list cannot hold the NIC. */
static char *
append_name(char *end, const struct topology_device *nic, enum listing listing)
{
	enum nic_access access = topology_nic_access(nic);

	/* Given an interface without an address, NCCL fails at the start: it has no fallback. */
	if (access == ACCESS_SOCKETS && listing != FOR_NCCL_VERBS && !nic->lacks_address)
		return stpcpy(end, nic->upper[0] != '\0' ? nic->upper : nic->netdev);
	if (access != ACCESS_VERBS || listing == FOR_SOCKETS)
		return NULL;
	/* With no number NCCL takes all of a card's ports. UCX has no way to say that. */
	if (nic->has_several_ports)
		return listing == FOR_UCX ? NULL : stpcpy(end, nic->rdma);
	return append_port(stpcpy(end, nic->rdma), nic->rdma_port);
}

/* NULL unless it can hold every NIC: a list that left one out would steer the job away from it. */
static json_t *
name_list(const char *prefix, const struct topology_device *const *nics, size_t count,
	  enum listing listing)
{
	char text[TOPOLOGY_NICS_MAX * (TOPOLOGY_NAME_SIZE + 12)], *end = text;

	for (size_t i = 0; i < count && end != NULL; i++)
		end = append_name(stpcpy(end, i == 0 ? prefix : ","), nics[i], listing);
	return end != NULL ? json_stringn(text, end - text) : NULL;
}

json_t *
job_environment(const struct topology_device *const *nics, size_t count)
{
	/* Without "=", NCCL takes names for prefixes, and mlx5_1 would bring in mlx5_10. */
	json_t *hca =
		count <= NCCL_DEVICES_MAX ? name_list("=", nics, count, FOR_NCCL_VERBS) : NULL;

	return json_pack("{so* so* so* so*}", "NCCL_IB_HCA", hca, "NCCL_SOCKET_IFNAME",
			 name_list("=", nics, count, FOR_SOCKETS),
			 "NCCL_GPUDIRECTTCPX_SOCKET_IFNAME",
			 name_list("", nics, count, FOR_SOCKETS), "UCX_NET_DEVICES",
			 name_list("", nics, count, FOR_UCX));
}

json_t *
job_environment_obstacle(const struct topology_device *const *nics, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		enum nic_access access = topology_nic_access(nics[i]);

		if (access == ACCESS_EFA || access == ACCESS_SLINGSHOT)
			return phrase("no setting steers the job: on %s, NCCL's libfabric plugin "
				      "chooses the NICs itself and ignores NCCL_IB_HCA",
				      access == ACCESS_EFA ? "EFA" : "Slingshot");
		if (access == ACCESS_UNKNOWN)
			return phrase(
				"no setting can name %s: the topology has no name for it that "
				"jobs would use; run on that host, or add its hwloc XML",
				nics[i]->name);
		if (access == ACCESS_SOCKETS && nics[i]->lacks_address)
			return phrase("no setting steers the job: %s has no IP address, so NCCL "
				      "would fail on it",
				      nics[i]->name);
		if (access != topology_nic_access(nics[0]) ||
		    (access != ACCESS_SOCKETS && nics[i]->link_layer != nics[0]->link_layer))
			return phrase("no setting steers the job: NCCL cannot connect %s to %s, "
				      "which is on another kind of network; give --fabric-nics "
				      "one kind",
				      nics[0]->name, nics[i]->name);
	}
	return NULL;
}

void
job_environment_explain(const struct topology_device *const *nics, size_t count, json_t *reasons)
{
	if (count > NCCL_DEVICES_MAX && topology_nic_access(nics[0]) == ACCESS_VERBS)
		json_array_append_new(reasons, phrase("the job has no NCCL_IB_HCA, which lists at "
						      "most %d NICs; use each GPU's",
						      NCCL_DEVICES_MAX));
}
