/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/local_clock.h"
#include "client/publisher.h"
#include "node/node.h"

/*
 * A thread that reads the wall clock: at once when it is set, every 10 ms while it is being moved
 * about or libsonde is in use, and otherwise every 50 ms. libsonde gets each reading at once, and
 * the node when the control core is next awake. So that core can sleep, and leaves no gap when
 * busy.
 */
struct wall_sampler;

/* The node has had its first reading when this returns. Free it even after a failure. */
int wall_sampler_start(const struct local_clock *clock, struct publisher *publisher,
		       struct node *node, struct wall_sampler **started, struct error *err);

/* Hands the node the readings that wait. */
void wall_sampler_collect(struct wall_sampler *sampler);

/* Ends the thread, and collects its last readings. */
void wall_sampler_stop(struct wall_sampler *sampler);

/* Only while the thread is not running. */
void wall_sampler_read_once(struct wall_sampler *sampler);

/* NULL is allowed. */
void wall_sampler_free(struct wall_sampler *sampler);
