/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/nic.h"
#include "host/sysfs.h"

/* What only libibverbs tells of an RDMA port. */
struct nic_verbs {
	unsigned int active_mtu_bytes;
	bool completion_stamps;
	bool clock_readable; /* ConnectX hides its clock where pages are over 4 KiB */
};

/* Opens the device for a moment. -ENODEV if no provider offers it, or else what open(2) said. */
int nic_verbs_query(const struct nic *nic, struct nic_verbs *verbs);

/* Its device file, such as "/dev/infiniband/uverbs0"; with "*" for the number if it has none. */
struct sysfs_path nic_verbs_file(const char *root, const struct nic *nic);
