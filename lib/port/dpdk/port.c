/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/port.h"

static int
open_port(struct port *port, struct error *err)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	struct dpdk_device *device = &dpdk->device;
	struct dpdk_network *network = &dpdk->network;
	int rc = dpdk_device_open(device, &port->settings, err);

	network->reservation_fd = dpdk->traces.icmp_fd = -1;
	if (rc == 0)
		rc = dpdk_traces_open(&dpdk->traces, err);
	if (rc == 0)
		rc = dpdk_network_open(network, device, err);
	if (rc == 0)
		rc = dpdk_device_start(device, &network->self,
				       network->resolution == RESOLVE_BY_ARP, err);
	if (rc == 0)
		rc = dpdk_lend_first_buffers(dpdk, err);
	frame_prepare_filter(&dpdk->filter, &network->self);
	port->wait_fd = device->socket_fd;
	return rc < 0 ? rc : dpdk_stamps_open(&dpdk->stamps, port, device, err);
}

static void
close_port(struct port *port)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);

	rte_pktmbuf_free_bulk(dpdk->received, dpdk->received_count);
	if (port->send_buffers != NULL)
		rte_pktmbuf_free_bulk(dpdk->lent, PACKET_BURST);
	for (; dpdk->held_first != dpdk->held_end; dpdk->held_first++)
		rte_pktmbuf_free(dpdk->held[dpdk->held_first % DPDK_FRAMES_HELD].mbuf);
	dpdk_clocks_close(&dpdk->stamps.clocks);
	dpdk_device_close(&dpdk->device);
	dpdk_network_close(&dpdk->network);
	dpdk_traces_close(&dpdk->traces);
}

static int
check(struct port *port, struct port_status *status, struct error *err)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	int rc = dpdk_device_check(&dpdk->device, status, err);

	status->paths = port->settings.paths;
	if (rc == 0)
		rc = dpdk_network_check(&dpdk->network, status, err);
	if (rc == 0)
		rc = dpdk_stamps_check(&dpdk->stamps, status, err);
	dpdk->link_down = !status->link_up && !dpdk->device.driver->owns_link;
	if (rc == 0 && dpdk->device.driver->count_drops == NULL) {
		dpdk->countings++;
		dpdk_port_note_drops(dpdk, dpdk_device_drops(&dpdk->device));
		dpdk->countings++;
	}
	dpdk->has_chores = true;
	return rc;
}

static int
open_route(struct port *port, const struct address *peer, struct route **route, struct error *err)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	int rc = dpdk_route_open(&dpdk->network, peer, route, err);

	dpdk->has_chores = true;
	return rc;
}

static void
close_route(UNUSED struct port *port, struct route *route)
{
	dpdk_route_close((struct dpdk_route *)route);
}

const struct port_ops dpdk_port_ops = {
	.bytes = sizeof(struct dpdk_port),
	.open = open_port,
	.close = close_port,
	.check = check,
	.route_open = open_route,
	.route_close = close_route,
	.send = dpdk_port_send,
	.collect_stamps = dpdk_port_collect_stamps,
	.receive = dpdk_port_receive,
	.prepare_wait = dpdk_port_prepare_wait,
	.describe_flows = dpdk_describe_flows,
	.trace_send = dpdk_trace_send,
	.trace_collect = dpdk_trace_collect,
};
