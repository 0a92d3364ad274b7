/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/raw.h"

#include "port/dpdk/packets.h"

int
dpdk_raw_prepare(struct port *port, struct error *err)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	int rc = dpdk_device_add_raw_pool(&dpdk->device, err);

	if (rc == 0 &&
	    rte_pktmbuf_alloc_bulk(dpdk->device.raw_pool, dpdk->raw_ahead, PACKET_BURST) != 0)
		return error_no_memory(err);
	return rc;
}

struct rte_mbuf *
dpdk_raw_frame(struct port *port, const struct packet_out *packet)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(dpdk->device.raw_pool);

	if (mbuf != NULL && dpdk_write_frame(dpdk, packet, mbuf))
		return mbuf;
	rte_pktmbuf_free(mbuf);
	return NULL;
}

void
dpdk_raw_buffers(struct port *port, uint8_t *payloads[PACKET_BURST])
{
	const struct dpdk_port *dpdk = dpdk_port_of(port);
	size_t header_bytes = frame_header_bytes(&dpdk->network.self);

	for (size_t i = 0; i < PACKET_BURST; i++)
		payloads[i] = rte_pktmbuf_mtod_offset(dpdk->raw_ahead[i], uint8_t *, header_bytes);
}

unsigned int
dpdk_raw_burst(struct port *port, const struct packet_out packets[PACKET_BURST],
	       struct rte_mbuf *frames[PACKET_BURST])
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	struct dpdk_ahead ahead;
	struct dpdk_burst burst;

	/* All that sending has changed in these mbufs is set again, so they need no reset. */
	if (rte_mempool_get_bulk(dpdk->device.raw_pool, (void **)frames, PACKET_BURST) != 0)
		return 0;
	memcpy(burst.mbufs, dpdk->raw_ahead, sizeof(burst.mbufs));
	/* They may be in a zero-copy peer's cache, and so are fetched a burst ahead. */
	for (ahead.count = 0; ahead.count < PACKET_BURST; ahead.count++) {
		struct rte_mbuf *mbuf = dpdk->raw_ahead[ahead.count] = frames[ahead.count];

		ahead.buffers[ahead.count] = (char *)(mbuf + 1) + RTE_PKTMBUF_HEADROOM;
	}
	dpdk_wrap_burst(dpdk, packets, PACKET_BURST, &burst, &ahead);
	memcpy(frames, burst.mbufs, sizeof(burst.mbufs));
	return burst.count;
}

unsigned int
dpdk_raw_send(struct port *port, struct rte_mbuf **frames, unsigned int count)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);

	join_eal();
	return dpdk->link_down ? 0 : transmit(dpdk, frames, count);
}
