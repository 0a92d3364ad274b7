/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port_types.h"

/* What passes between a transfer and its user. transfer.h has the calls. */

#define TRANSFER_STREAMS_MAX 16

struct transfer_settings {
	struct port_spec spec;
	struct port_address address;
	bool sends;
	unsigned int streams;
};

struct transfer_span {
	int64_t warm_up_ns, measured_ns, whole_ns; /* an end that receives goes by the last alone */
};

struct transfer_result {
	double gbps;      /* of payload that the peer acknowledged; 0 at the end that receives */
	double cpu_ratio; /* the two ends' add up to about 1 if their CPUs set the rate */
};
