/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon.h"

/* The node's time where it meets the system: the kernel's clocks and the segment. */

/* Differs whenever the local clock is another one: after a reboot, or if it is shifted anew. */
int clock_identify(const struct local_clock *clock, uint64_t *boot_id, struct error *err);

/* The `publish` of struct node_actions. It also stores a new timescale. */
void clock_publish(void *context, const struct node_time *time);
