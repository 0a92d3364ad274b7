/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/nic.h"

/*
 * Tells when the host's NICs may have changed, so that nobody has to ask the firmware again and
 * again: links, addresses and the default route, RDMA devices that come or go, and InfiniBand ports
 * that come up. One thread at a time may use it.
 */
struct nic_watch;

int nic_watch_open(struct nic_watch **opened, struct error *err);
void nic_watch_close(struct nic_watch *watch);

/* Readable while there is something for nic_watch_take() to read. */
int nic_watch_fd(const struct nic_watch *watch);

/* Reads what has come, without waiting. Returns whether any of it was about NICs. */
bool nic_watch_take(struct nic_watch *watch);

/*
 * An InfiniBand port's events come only through its device. This opens those with a port down,
 * and closes the others. Returns whether it opened one, whose port may have come up just before.
 * While one cannot be opened, the watch reports a change after waits that double up to a minute.
 */
bool nic_watch_follow(struct nic_watch *watch, const struct nic_list *nics);

/* --- The watch's sources, for a port that follows only its own NIC. Neither waits. --- */

/* A netlink socket that reports changes to any link or address, or -1. */
int link_events_open(bool with_routes);

/* Empties it. Returns whether anything changed, or messages were lost. */
bool link_events_take(int fd);

struct ibv_context;

enum rdma_events {
	RDMA_UNCHANGED,
	RDMA_CHANGED, /* on any of its ports */
	RDMA_GONE,
};

/* Acknowledges a device's asynchronous events. Its `async_fd` must be non-blocking. */
enum rdma_events rdma_events_take(struct ibv_context *device);
