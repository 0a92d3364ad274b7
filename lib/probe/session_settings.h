/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "base/packet.h"
#include "probe/wire.h"

/* An exchange is overdue after this. Its packets get several times as long before they are lost. */
#define EXCHANGE_TIMEOUT_NS INT64_C(200000000)
#define HASTY_TIMEOUT_NS INT64_C(40000000)
/* The fastest that a peer is probed once it has stopped answering. */
#define SILENT_CADENCE_NS INT64_C(8000000)
#define GAP_MAX_NS INT64_C(1000000)

struct session_settings {
	struct session_key key;
	struct route *route;
	int64_t gap_ns;
	unsigned int paths;
	unsigned int probe_bytes;
	unsigned int large_bytes; /* of large probes, up to LARGE_BYTES_MAX; 0: there are none */
	/* The rest is for the end that probes. */
	int64_t cadence_ns; /* 0: this end reflects */
	int64_t start_ns;
	uint64_t limit;       /* it stops after this many triplets; 0: never */
	bool shares_wake_ups; /* see engine_set_grid() */
	bool hasty;         /* it waits less, and asks nothing of a peer that has never answered */
	bool large_at_once; /* two large probes on each path at the start, and then no more */
	uint32_t first_seq; /* random, so that no earlier session's answers fit */
	void (*on_exchange)(void *context, const struct exchange *exchange);
	void *context;
};
