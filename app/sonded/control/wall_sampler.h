/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon.h"

/*
 * A thread that reads the wall clock: at once when it is set, every 10 ms while it is being moved
 * about or libsonde is in use, and otherwise every 50 ms. libsonde gets each reading at once, and
 * the node when the control core is next awake. So that core can sleep, and leaves no gap when
 * busy.
 */
struct wall_sampler;

/* The node has had its first reading when this returns. */
int wall_sampler_start(struct daemon *daemon, struct error *err);

/* Hands the node the readings that wait. */
void wall_sampler_collect(struct daemon *daemon);

void wall_sampler_stop(struct daemon *daemon);

/* Only while the thread is not running. */
void wall_sampler_read_once(struct daemon *daemon);
