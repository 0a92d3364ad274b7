/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/nic_verbs.h"

#include <infiniband/verbs.h>
#include <string.h>

static int
query_device(struct ibv_device *device, unsigned int port, struct nic_verbs *verbs)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr_ex card;
	struct ibv_port_attr link;
	struct ibv_values_ex clock = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
	int rc;

	if (context == NULL)
		return error_code(errno);
	rc = ibv_query_device_ex(context, NULL, &card);
	if (rc == 0)
		rc = ibv_query_port(context, port, &link);
	verbs->clock_readable = ibv_query_rt_values_ex(context, &clock) == 0;
	ibv_close_device(context);
	if (rc != 0)
		return error_code(rc);
	verbs->active_mtu_bytes = 128U << link.active_mtu; /* IBV_MTU_256 is 1 */
	verbs->completion_stamps = card.completion_timestamp_mask != 0 && card.hca_core_clock != 0;
	return 0;
}

int
nic_verbs_query(const struct nic *nic, struct nic_verbs *verbs)
{
	struct ibv_device **devices = nic->rdma_port > 0 ? ibv_get_device_list(NULL) : NULL;
	int rc = -ENODEV;

	if (devices == NULL)
		return -ENODEV;
	for (size_t i = 0; devices[i] != NULL; i++)
		if (strcmp(ibv_get_device_name(devices[i]), nic->rdma) == 0)
			rc = query_device(devices[i], nic->rdma_port, verbs);
	ibv_free_device_list(devices);
	return rc;
}

struct sysfs_path
nic_verbs_file(const char *root, const struct nic *nic)
{
	struct sysfs_path folder = sysfs_path(root, "/sys/class/infiniband_verbs");
	struct sysfs_names names = sysfs_names_read(folder.text);
	struct sysfs_path file = {"/dev/infiniband/uverbs*"};

	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.entries[i]->d_name;

		if (strcmp(sysfs_line(sysfs_path(folder.text, "/%s", name).text, "ibdev").text,
			   nic->rdma) == 0)
			file = sysfs_path(NULL, "/dev/infiniband/%s", name);
	}
	sysfs_names_free(&names);
	return file;
}
