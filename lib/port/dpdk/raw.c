/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/raw.h"

#include "port/dpdk/packets.h"

int
dpdk_raw_prepare(struct port *port, struct error *err)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	int rc = dpdk_device_add_raw_pool(&dpdk->device, err);

	if (rc == 0 &&
	    rte_mempool_get_bulk(dpdk->device.raw_pool, dpdk->raw_ahead, PACKET_BURST) != 0)
		return error_no_memory(err);
	return rc;
}

struct rte_mbuf *
dpdk_raw_frame(struct port *port, const struct packet_out *packet)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	void **oldest = &dpdk->raw_ahead[dpdk->raw_next % PACKET_BURST], *newest;
	struct rte_mbuf *mbuf = *oldest;

	/* Returned buffers may be in a zero-copy peer's cache, so prefetch a burst ahead. */
	if (rte_mempool_get(dpdk->device.raw_pool, &newest) != 0)
		return NULL;
	__builtin_prefetch(newest, 1);
	__builtin_prefetch((char *)newest + RTE_CACHE_LINE_MIN_SIZE, 1);
	FRAME_PREFETCH((char *)newest + sizeof(*mbuf) + RTE_PKTMBUF_HEADROOM, 1);
	*oldest = newest;
	dpdk->raw_next++;

	rte_pktmbuf_reset(mbuf);
	if (write_frame(dpdk, packet, mbuf))
		return mbuf;
	rte_pktmbuf_free(mbuf);
	return NULL;
}

unsigned int
dpdk_raw_send(struct port *port, struct rte_mbuf **frames, unsigned int count)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);

	join_eal();
	return dpdk->link_down ? 0 : transmit(dpdk, frames, count);
}
