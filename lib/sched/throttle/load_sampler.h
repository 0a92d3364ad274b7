/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/nanotime.h"
#include "sched/throttle/resource.h"

/*
 * A thread that reads every resource, and queues the samples for one other thread. It reads the
 * cheap counts at a calm pace, or at a prompt one while somebody uses the advice, and makes a full
 * read of each resource now and then. It times all reads, and slows down where they are slow.
 */
struct load_sampler;

#define LOAD_PROMPT_INTERVAL_NS (10 * NS_PER_MS)
#define LOAD_CALM_INTERVAL_NS (100 * NS_PER_MS)

/* It starts calm, with a copy of the list. The thread inherits the caller's CPU affinity. */
int load_sampler_start(const struct resource_list *list, struct load_sampler **started,
		       struct error *err);

/* Does not wait for the thread, which a driver may hold. NULL is allowed. */
void load_sampler_stop(struct load_sampler *sampler);

void load_sampler_set_prompt(struct load_sampler *sampler, bool is_prompt);

/*
 * Readable when prompt samples wait that could change the advice. Then take them until there is
 * none. Other samples wake nobody, so also take them at least twice a second.
 */
int load_sampler_fd(const struct load_sampler *sampler);
bool load_sampler_take(struct load_sampler *sampler, struct load_sample *sample);
