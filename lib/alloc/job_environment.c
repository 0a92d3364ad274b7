/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "placement.h"

/* NCCL ignores any more in NCCL_IB_HCA. */
#define NCCL_DEVICES_MAX 32

enum naming {
	BY_RDMA_PORT = 1,
	BY_NETDEV = 2,
	BY_EITHER = BY_RDMA_PORT | BY_NETDEV,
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

/* NULL if a NIC has no such name: a list that left it out would steer the job away from it. */
static json_t *
name_list(const char *prefix, const struct topology_device *const *nics, size_t count,
	  enum naming naming)
{
	char text[TOPOLOGY_NICS_MAX * (TOPOLOGY_NAME_SIZE + 12)], *end = text;

	for (size_t i = 0; i < count; i++) {
		bool by_rdma = naming & BY_RDMA_PORT && nics[i]->rdma[0] != '\0';

		if (!by_rdma && !(naming & BY_NETDEV && nics[i]->netdev[0] != '\0'))
			return NULL;
		end = stpcpy(stpcpy(end, i == 0 ? prefix : ","),
			     by_rdma ? nics[i]->rdma : nics[i]->netdev);
		if (by_rdma)
			end = append_port(end, nics[i]->rdma_port);
	}
	return json_stringn(text, end - text);
}

static size_t
count_rdma(const struct topology_device *const *nics, size_t count)
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		found += nics[i]->rdma[0] != '\0';
	return found;
}

json_t *
job_environment(const struct topology_device *const *nics, size_t count)
{
	/* Without "=", NCCL takes names for prefixes, and mlx5_1 would bring in mlx5_10. */
	json_t *hca = count <= NCCL_DEVICES_MAX ? name_list("=", nics, count, BY_RDMA_PORT) : NULL;
	json_t *tcpx = count_rdma(nics, count) == 0 ? name_list("", nics, count, BY_NETDEV) : NULL;

	return json_pack("{so* so* so* so*}", "NCCL_IB_HCA", hca, "NCCL_SOCKET_IFNAME",
			 name_list("=", nics, count, BY_NETDEV), "NCCL_GPUDIRECTTCPX_SOCKET_IFNAME",
			 tcpx, "UCX_NET_DEVICES", name_list("", nics, count, BY_EITHER));
}

void
job_environment_explain(const struct topology_device *const *nics, size_t count, json_t *reasons)
{
	size_t rdma_count = count_rdma(nics, count);

	for (size_t i = 0; i < count; i++) {
		if (nics[i]->rdma[0] == '\0' && nics[i]->netdev[0] == '\0') {
			json_array_append_new(
				reasons,
				json_sprintf(
					"no setting can name %s: the topology has no name for it; "
					"run on that host, or add its hwloc XML",
					nics[i]->name));
			return;
		}
	}
	if (rdma_count > NCCL_DEVICES_MAX || (rdma_count > 0 && rdma_count < count))
		json_array_append_new(
			reasons,
			json_sprintf("the job has no NCCL_IB_HCA, which lists RDMA NICs only "
				     "and at most %d; use each GPU's",
				     NCCL_DEVICES_MAX));
}
