/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/port.h"

#define DYNAMIC_PORTS_FIRST 49152
#define DYNAMIC_PORTS 16384

static void
close_port(struct port *port)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);

	rte_pktmbuf_free_bulk(dpdk->received, dpdk->received_count);
	for (; dpdk->held_first != dpdk->held_end; dpdk->held_first++)
		rte_pktmbuf_free(dpdk->held[dpdk->held_first % DPDK_FRAMES_HELD].mbuf);
	dpdk_stamps_close(&dpdk->stamps);
	dpdk_device_close(&dpdk->device);
	dpdk_network_close(&dpdk->network);
	free(dpdk);
}

void
dpdk_port_count_drops(struct dpdk_port *dpdk)
{
	struct counter *overflows = &dpdk->port.counters[PORT_RX_OVERFLOW];

	dpdk->countings++;

	struct dpdk_drops drops = dpdk_device_count_drops(&dpdk->device);

	counter_set(overflows, MAX(drops.rx_overflows, counter_read(overflows)));
	counter_set(&dpdk->tx_failures, MAX(drops.tx_failures, counter_read(&dpdk->tx_failures)));
	dpdk->countings++;
}

static int
check(struct port *port, struct port_status *status, struct error *err)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	struct dpdk_health health;
	int rc = dpdk_device_check(&dpdk->device, &health, err);

	status->address = dpdk_network_address(&dpdk->network);
	status->kernel_has_address = dpdk->network.resolution == RESOLVE_BY_KERNEL;
	status->link_up = health.link_up;
	status->paths = port->settings.paths;
	snprintf(status->note, sizeof(status->note), "%s", health.note);
	if (rc == 0)
		rc = dpdk_network_check(&dpdk->network, status->note, sizeof(status->note), err);
	if (rc == 0)
		rc = dpdk_stamps_check(&dpdk->stamps, status, err);
	/* memif's gate tells the same, and sooner. */
	dpdk->link_down = !health.link_up && dpdk->device.driver != &dpdk_memif;
	if (rc == 0 && dpdk->device.driver->count_overflows == NULL)
		dpdk_port_count_drops(dpdk);
	dpdk->has_chores = true;
	return rc;
}

static int
open_route(struct port *port, const struct port_address *peer, struct route **route,
	   struct error *err)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	struct dpdk_route *made = NULL;
	int rc = dpdk_route_open(&dpdk->network, peer, &made, err);

	*route = (struct route *)made;
	dpdk->has_chores = true;
	return rc;
}

static void
close_route(UNUSED struct port *port, struct route *route)
{
	dpdk_route_close((struct dpdk_route *)route);
}

static unsigned int
wait_fds(const struct port *port, int fds[PORT_WAIT_FDS_MAX])
{
	fds[0] = dpdk_port_of(port)->device.socket_fd;
	return fds[0] >= 0;
}

static void
finish_wait(UNUSED struct port *port, UNUSED uint32_t ready)
{
	/* Looking at the queue costs no system call, so there is nothing to save. */
}

static const struct port_ops dpdk_ops = {
	.close = close_port,
	.check = check,
	.route_open = open_route,
	.route_close = close_route,
	.wait_fds = wait_fds,
	.send = dpdk_port_send,
	.collect_stamps = dpdk_port_collect_stamps,
	.receive = dpdk_port_receive,
	.prepare_wait = dpdk_port_prepare_wait,
	.finish_wait = finish_wait,
};

/* Switches hash on the source port. Answers go to the peer's own port, so these need no socket. */
static void
choose_source_ports(struct dpdk_port *dpdk)
{
	in_port_t own = dpdk->network.self.udp_port;

	dpdk->source_ports[0] = own;
	for (unsigned int path = 1; path < PATHS_MAX; path++)
		dpdk->source_ports[path] =
			htons(DYNAMIC_PORTS_FIRST + (ntohs(own) + path) % DYNAMIC_PORTS);
}

static int
bring_up(struct dpdk_port *dpdk, struct error *err)
{
	struct dpdk_device *device = &dpdk->device;
	struct dpdk_network *network = &dpdk->network;
	int rc = dpdk_device_open(device, &dpdk->port.settings, err);

	if (rc == 0)
		rc = dpdk_network_open(network, device, err);
	if (rc == 0)
		rc = dpdk_device_start(device, &network->self,
				       network->resolution == RESOLVE_BY_ARP, err);
	if (rc == 0)
		rc = dpdk_stamps_open(&dpdk->stamps, &dpdk->port, device, err);
	choose_source_ports(dpdk);
	return rc;
}

int
dpdk_port_open(const struct port_settings *settings, struct port **port, struct error *err)
{
	struct dpdk_port *dpdk = calloc(1, sizeof(*dpdk));
	int rc;

	if (dpdk == NULL)
		return error_no_memory(err);
	dpdk->port.ops = &dpdk_ops;
	dpdk->port.settings = *settings;
	dpdk->network.reservation_fd = -1;
	rc = bring_up(dpdk, err);
	if (rc < 0) {
		close_port(&dpdk->port);
		return rc;
	}
	*port = &dpdk->port;
	return 0;
}
