/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/job_rails.h"
#include "sched/alloc/nic_fitness.h"

/* One host's share of a job that runs on several. */

struct job_share {
	uint64_t id, nodes_id;
	struct job_rails rails;
	/* This host's, as the NICs' states were assessed from them. */
	const struct probed_port *ports;
	size_t port_count;
};

/* Sets the `use` of each fabric NIC. False if the job has rails, and this host none of them. */
bool job_share_mark(const struct job_share *job, const struct topology *topology,
		    struct nic_state *states);

/* Adds `rails` and `left_out` to a grant's reply, or takes out its settings if it has no rails. */
void job_share_describe(const struct job_share *job, const struct topology *topology,
			json_t *reply);
