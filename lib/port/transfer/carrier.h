/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/nanotime.h"
#include "port/port_address.h"
#include "port/transfer/transfer_types.h"

/* The inside of a transfer, and what TCP and RDMA each implement. */

/* It crosses the network, so numbers are big-endian. */
struct contact {
	struct address address; /* its udp_port is that of the TCP listener */
	uint8_t secret[16];
	uint64_t region_address;
	uint32_t region_key, first_psn, mtu;
	uint32_t queue_pairs[TRANSFER_STREAMS_MAX];
};

struct stream {
	struct transfer *transfer;
	unsigned int number;
	pthread_t thread;
	bool started;
	int rc;
	struct error err;
	struct transfer_result result;
};

struct carrier {
	size_t bytes; /* of its own struct, which is zeroed and begins with a struct transfer */
	int (*open)(struct transfer *transfer, struct error *err); /* `close` follows in any case */
	void (*close)(struct transfer *transfer);
	void (*stop_listening)(struct transfer *transfer); /* may be NULL */
	/* The rest is called on the stream's own thread. */
	int (*connect)(struct stream *stream);
	/* Moves some data, or waits a little. Returns 1 if there will be no more. */
	int (*pump)(struct stream *stream);
	uint64_t (*count_delivered_bytes)(const struct stream *stream);
	int64_t (*count_cpu_ns)(const struct stream *stream); /* for cpu_ratio */
	void (*hang_up)(struct stream *stream);               /* may be NULL */
};

struct transfer {
	const struct carrier *carrier;
	struct transfer_settings settings;
	struct contact own, peer;
	const atomic_bool *cancelled;
	int64_t measure_from_ns, measure_until_ns, ends_ns; /* of the step, on CLOCK_MONOTONIC */
	struct stream streams[TRANSFER_STREAMS_MAX];
};

extern const struct carrier tcp_carrier, rdma_carrier;

static inline bool
transfer_step_is_over(const struct transfer *transfer)
{
	return *transfer->cancelled || clock_ns(CLOCK_MONOTONIC) >= transfer->ends_ns;
}
