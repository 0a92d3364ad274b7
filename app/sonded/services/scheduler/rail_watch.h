/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocator.h"
#include "sonded/services/scheduler/load_watch.h"

/* Tells the allocator and the reference what the daemon knows of the host's rails; answers `host`.
 */
struct rail_watch;

/* The allocator gets its topology from this, and must outlive it. */
int rail_watch_start(struct services *services, struct node *node, const struct dataplane *plane,
		     const struct port_watch *ports, const struct load_watch *load,
		     struct allocator *allocator, struct rail_watch **started, struct error *err);

/* Brings the allocator's view of each NIC's health and load up to date. */
void rail_watch_assess(struct rail_watch *watch);

/* Gives a job the ports of that assessment. */
void rail_watch_lend_ports(const struct rail_watch *watch, struct job_share *job);

/* Tells the reference of the free channels, once the present change of leases is complete. */
void rail_watch_note_lease(struct rail_watch *watch);
