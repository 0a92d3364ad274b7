/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port_types.h"

/*
 * A place to send and receive stamped datagrams, over DPDK, verbs or a kernel socket. Every stamp
 * that leaves here is on the local clock, whichever clock took it.
 *
 * One thread, the poll core, makes the calls of the packet path. They never block, lock, allocate
 * or log. One other thread makes the control calls, which may do all of that.
 */
struct port;

/* --- Control calls --- */

/*
 * Call it for every port that may be opened, before opening any. DPDK starts once, with the first
 * of its ports, and must know by then whether any will need hugepages and buses.
 */
void port_library_plan(const struct port_spec *spec);

/* Threads that this starts get the caller's affinity, so keep the caller off the poll cores. */
int port_open(const struct port_settings *settings, struct port **opened, struct error *err);

/* The poll core must have let go of the port, and its routes must be closed. */
void port_close(struct port *port);

/* Releases what ports share, such as DPDK's EAL. No port can be opened afterwards. */
void port_library_close(void);

/*
 * Does the port's slow upkeep; call it a few times a second. Failure means that the port must be
 * closed and opened again: the device is gone, or real packets showed that it cannot give the
 * stamps that its spec demands (-ENOTSUP).
 */
int port_check(struct port *port, struct port_status *status, struct error *err);

/* Does not wait for the peer: until the next hop is resolved, sends are refused and counted. */
int port_route_open(struct port *port, const struct port_address *peer, struct route **route,
		    struct error *err);

/* The poll core must have stopped sending on the route. */
void port_route_close(struct port *port, struct route *route);

/* The descriptor that turns readable when there is work. With -1, its waits are short naps. */
int port_wait_fd(const struct port *port);

/*
 * NULL, or an array that lasts as long as the port. If packet i of the next port_send() has its
 * payload in buffer i, it is not copied. Each has room for payload_bytes, and may hold anything.
 * Sending changes the entries.
 */
uint8_t *const *port_send_buffers(const struct port *port);

/* From any thread. */
uint64_t port_count(const struct port *port, enum port_counter counter);

/* --- The packet path. A burst is at most PACKET_BURST long. --- */

/* Keeps the order of each path. Bit i of the result is set if packets[i] was refused and counted.
 */
uint32_t port_send(struct port *port, const struct packet_out *packets, unsigned int count);

/* Transmit stamps that are ready. Each comes once, at once or later, or never. */
unsigned int port_collect_stamps(struct port *port, struct packet_sent sent[PACKET_BURST]);

/* Payloads last until the next call, or the next send. A packet with no stamp is delivered too. */
unsigned int port_receive(struct port *port, struct packet_in packets[PACKET_BURST]);

/*
 * Whether the last port_receive() may have left packets waiting, or drops that PORT_RX_OVERFLOW
 * does not show yet. How many it returned does not tell, since it passes over what is not a probe.
 */
bool port_has_backlog(const struct port *port);

/*
 * Call before waiting on the port's descriptor.
 * Returns how long the wait may last: 0 if work is pending, TIME_NEVER if it will tell.
 */
int64_t port_prepare_wait(struct port *port);

/*
 * Call after the wait, with whether the descriptor is ready. If not, it is taken to be empty for
 * the next 0.5 ms. True, at any time, makes the next port_receive() look.
 */
void port_finish_wait(struct port *port, bool ready);
