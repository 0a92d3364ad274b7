/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/throttle/counter_rate.h"
#include "sched/throttle/resource.h"

/*
 * One resource's samples in, its rates out.
 *
 * A NIC's bytes are those of RDMA and of the kernel, which are read often, and whatever else full
 * reads find on the port: the traffic of virtual functions, or of DPDK.
 */

enum flow {
	FLOW_RX,
	FLOW_TX, /* also that of a file or the memory */
	FLOWS,
};

struct flow_meter {
	struct counter_rate rdma, kernel;
	bool has_rdma;
	/* A switchdev uplink's kernel count includes RDMA, so the two are added only on proof. */
	bool are_apart;
	int64_t maybe_together_ns;
	double other_per_s[2]; /* over the last two spans between full reads, newest first */
};

struct load_meter {
	double gbps; /* the capacity; 0: unknown */
	int64_t sampled_ns;
	struct flow_meter flows[FLOWS];

	struct load_sample full; /* the latest */
	int64_t full_expires_ns;
	double full_per_s[NIC_COUNTERS];
};

void load_meter_init(struct load_meter *meter, double gbps, int64_t smoothing_ns);
void load_meter_add(struct load_meter *meter, const struct load_sample *sample);

/* Each gives NAN if unknown. */
double load_meter_bytes_per_s(const struct load_meter *meter, enum flow flow, int64_t now_ns);
double load_meter_congestion_per_s(const struct load_meter *meter, enum nic_counter counter,
				   int64_t now_ns);

/* Whether any count of bytes can be read. */
bool load_meter_is_counting(const struct load_meter *meter);
