/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/nic.h"
#include "host/port_spec.h"

/* What a NIC says of itself, or its driver is known to do. Only real packets prove it. */
struct nic_stamps {
	enum stamp_source tx, rx; /* both STAMP_NONE if the transport cannot use this NIC */
	int phc_index;            /* `udp`: the N of /dev/ptpN; otherwise, or if it has none, -1 */
};

/* Sends nothing and changes nothing. */
struct nic_stamps nic_stamps_offered(const struct nic *nic, enum transport transport);

/* The transport with the best stamps that takes nothing from the kernel: verbs or udp. */
enum transport nic_best_transport(const struct nic *nic);
