/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/api.h"
#include "port/port.h"

/*
 * Whole frames through a `dpdk` port, for a traffic generator that keeps or spoils them. These
 * belong to the packet path, but take no stamps and do not count what they send.
 */

/* A control call, to be made before the others. */
int dpdk_raw_prepare(struct port *port, struct error *err);

/* The frame that port_send() would send; NULL if the next hop is unknown or buffers are short. */
struct rte_mbuf *dpdk_raw_frame(struct port *port, const struct packet_out *packet);

/*
 * The same for a whole burst, in place: write the payloads where the first call says, and the
 * second makes their frames. It returns how many it could make.
 */
void dpdk_raw_buffers(struct port *port, uint8_t *payloads[PACKET_BURST]);
unsigned int dpdk_raw_burst(struct port *port, const struct packet_out packets[PACKET_BURST],
			    struct rte_mbuf *frames[PACKET_BURST]);

/* Takes over the first frames, as many as the queue has room for, and returns their number. */
unsigned int dpdk_raw_send(struct port *port, struct rte_mbuf **frames, unsigned int count);

/* Discards a burst of received frames, without reading them if it can. Returns their number. */
unsigned int dpdk_raw_drain(struct port *port);
