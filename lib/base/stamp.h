/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Where a stamp was taken, from worst to best. The values travel in probes. */
enum stamp_source {
	STAMP_NONE,
	STAMP_USER,
	STAMP_KERNEL,
	STAMP_NIC,
};

/*
 * When a packet left or arrived, on its node's local clock. `ns` is the best guess and feeds
 * estimates. Intervals rest on what is certain: the packet left no earlier than ns - slack_ns, or
 * arrived no later than ns + slack_ns.
 */
struct stamp {
	int64_t ns;
	int64_t nic_ns;        /* STAMP_NIC only: the same instant on the NIC's own clock */
	uint32_t slack_ns;     /* includes the uncertainty in converting from another clock */
	uint32_t nic_slack_ns; /* STAMP_NIC only: as slack_ns, for nic_ns */
	uint8_t source;        /* enum stamp_source; with STAMP_NONE no other field is set */
	uint8_t nic_epoch;     /* changes when the NIC's clock is seen to step or to be steered */
};

static inline bool
stamp_taken(const struct stamp *stamp)
{
	return stamp->source != STAMP_NONE;
}

/* "none", "user", "kernel" and "nic", then NULL. */
extern const char *const stamp_source_names[];
