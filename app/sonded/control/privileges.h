/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/port_choice.h"
#include "sonded/control/config.h"

/* No core dump is written from now on, and the daemon's own user cannot trace it. */
void privileges_hide_memory(void);

/*
 * Becomes --user, and gives up every capability that the ports and the options have no use for.
 * Each thread has a set of its own, and those of DPDK and ZeroMQ are out of reach. So call this
 * once the ports are known and before any other thread starts: all then inherit what is left.
 */
int privileges_drop(const struct config *config, const struct plan *plan,
		    const struct port_list *found, const struct nic_list *nics, struct error *err);
