/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "nanotime.h"
#include "resource.h"

/* A thread that reads every resource each 10 ms, and queues the samples for one other thread. */
struct load_sampler;

#define LOAD_SAMPLE_INTERVAL_NS (10 * NS_PER_MS)

/* The list must outlive the sampler. The thread inherits the caller's CPU affinity. */
int load_sampler_start(const struct resource_list *list, struct load_sampler **started,
		       struct error *err);
void load_sampler_stop(struct load_sampler *sampler);

/*
 * Readable when samples wait that could change the advice. Then take them until there is none. An
 * idle host's samples wake nobody, so also take them at least twice a second.
 */
int load_sampler_fd(const struct load_sampler *sampler);
bool load_sampler_take(struct load_sampler *sampler, struct load_sample *sample);
