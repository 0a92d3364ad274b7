/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/nanotime.h"

/* What the leader of a bandwidth test and its hosts tell each other. A round takes three orders. */

#define BANDWIDTH_DURATION_MIN_NS (100 * NS_PER_MS)
#define BANDWIDTH_DURATION_MAX_NS (10 * NS_PER_S)
#define BANDWIDTH_WARM_UP_NS (250 * NS_PER_MS)
/* Senders go on a little, since those of an incast do not start at the same instant. */
#define BANDWIDTH_TAIL_NS (50 * NS_PER_MS)
/* The longest that a host waits for its peer, to connect or to finish. */
#define BANDWIDTH_PATIENCE_NS (2500 * NS_PER_MS)
#define BANDWIDTH_ENDS_MAX 128 /* of one host in a round */
#define BANDWIDTH_STREAMS_MAX 16

enum bandwidth_step {
	STEP_OPEN, /* it also closes the ends of the last round */
	STEP_CONNECT,
	STEP_RUN,
	STEP_CLOSE, /* the run is over */
};

/* One end of a transfer. The orders of a round list the same ends. */
struct end_order {
	const char *port;
	bool sends;
	unsigned int streams;
	const char *contact; /* of the other end; NULL at first, and once the transfer has failed */
};

struct bandwidth_order {
	uint64_t run_id;
	int64_t number; /* rises within the run */
	enum bandwidth_step step;
	int64_t duration_ns;
	bool include_leased;
	struct end_order *ends;
	size_t end_count;
};

struct end_outcome {
	const char *contact, *failure;
	bool port_unfit; /* the failure would recur with any peer */
	double gbps, cpu_ratio;
};

struct bandwidth_report {
	const char *error; /* why the host can take no part, or NULL */
	struct end_outcome *outcomes;
	size_t outcome_count;
};

/* For how long a sender fills the link. */
static inline int64_t
bandwidth_load_ns(int64_t duration_ns)
{
	return BANDWIDTH_WARM_UP_NS + duration_ns + BANDWIDTH_TAIL_NS;
}
