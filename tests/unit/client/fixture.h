/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "client/publisher.h"
#include "scratch.h"

#define CLUSTER_OFFSET_NS INT64_C(1700000000000000000)

/* A publisher in the scratch folder, and a reader of it. */
extern struct publisher *publisher;
extern struct sonde *reader;

void fixture_start(void);
void fixture_stop(void);
void open_publisher(void);

/* In sync on timescale 1, with cluster time exactly offset_ns ahead of the raw clock. */
struct published_time exact_time(int64_t t_ns, int64_t offset_ns);
void publish_exact(int64_t from_ns, int64_t offset_ns);

/* Publishes and reads in turn, so that a test that was held up outlasts the lease. */
struct sonde_time read_while_publishing(struct published_time time);

static inline int64_t
raw_now(void)
{
	return clock_ns(CLOCK_MONOTONIC_RAW);
}
