/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/map/cable_watch.h"

#include <limits.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>

#include "base/vector.h"
#include "fabric/cabling.h"
#include "host/port_choice.h"
#include "sonded/control/loop_worker.h"
#include "sonded/dataplane/ports.h"
#include "sonded/services/map/neighbour_table.h"

#define FRAMES_PER_TICK 64
#define LOOK_PERIOD_NS (2 * NS_PER_S)
#define ASKED_PORTS_MAX 16 /* each asks for every other's neighbour */

/* One turn of the worker. */
struct look {
	int lldp_fd;
	unsigned int port_count;
	struct look_port {
		char netdev[NIC_NAME_SIZE], addressed[NIC_NAME_SIZE]; /* which may be its VLAN */
		bool in_trouble;
		unsigned int interface, crossed_with; /* the results */
	} ports[PORTS_MAX];
};

struct watched_port {
	char netdev[NIC_NAME_SIZE];
	unsigned int interface, crossed_with;
	uint64_t reopenings;
	struct lldp_sender heard;
	int64_t expires_ns;
};

struct cable_watch {
	const struct dataplane *plane;
	const struct port_watch *health;
	struct loop_worker worker;
	struct look look;
	int64_t look_due_ns;
	struct watched_port ports[PORTS_MAX];
};

static void
listen_for_lldp(int fd, unsigned int interface)
{
	/* The nearest bridge's group, which no switch forwards. */
	struct packet_mreq group = {(int)interface,
				    PACKET_MR_MULTICAST,
				    ETH_ALEN,
				    {0x01, 0x80, 0xc2, 0x00, 0x00, 0x0e}};

	if (fd >= 0 && interface != 0)
		setsockopt(fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &group, sizeof(group));
}

static void
find_crossed_ports(struct look *look)
{
	const struct neighbour *missed[ASKED_PORTS_MAX];
	unsigned int interfaces[PORTS_MAX], missed_count = 0, troubled = 0;
	size_t count;

	for (unsigned int i = 0; i < look->port_count; i++)
		troubled += look->ports[i].in_trouble;
	if (troubled < 2)
		return;
	for (unsigned int i = 0; i < look->port_count; i++)
		interfaces[i] = if_nametoindex(look->ports[i].addressed);

	g_autofree struct neighbour *all = neighbours_read(interfaces, look->port_count, &count);

	for (unsigned int i = 0; i < look->port_count && count > 0; i++) {
		if (!look->ports[i].in_trouble)
			continue;
		look->ports[i].crossed_with = cabling_crossed(all, count, i);
		if (missed_count < ASKED_PORTS_MAX &&
		    (missed[missed_count] = cabling_missed(all, count, i)) != NULL)
			missed_count++;
	}
	for (unsigned int asker = 0; asker < missed_count; asker++)
		for (unsigned int i = 0; i < missed_count; i++)
			if (i != asker)
				neighbour_ask(interfaces[missed[asker]->port], &missed[i]->address);
}

static void
take_look(void *context)
{
	struct look *look = &((struct cable_watch *)context)->look;

	FOR_EACH(port, look->ports, look->port_count) {
		unsigned int interface = if_nametoindex(port->netdev);

		if (interface != port->interface)
			listen_for_lldp(look->lldp_fd, interface);
		port->interface = interface;
	}
	find_crossed_ports(look);
}

static void
on_look(void *context)
{
	struct cable_watch *watch = context;

	for (unsigned int i = 0; i < watch->look.port_count; i++) {
		watch->ports[i].interface = watch->look.ports[i].interface;
		watch->ports[i].crossed_with = watch->look.ports[i].crossed_with;
	}
}

static bool
has_link(const struct daemon_port *port)
{
	return daemon_port_is_open(port) && port->status.link_up;
}

/* Returns whether there is anything new to find. */
static bool
prepare_look(struct cable_watch *watch)
{
	const struct dataplane *plane = watch->plane;
	unsigned int troubled = 0;
	bool changed = false;

	watch->look.port_count = plane->port_count;
	for (unsigned int i = 0; i < plane->port_count; i++) {
		const struct daemon_port *port = &plane->ports[i];
		const struct nic *nic = port_spec_nic(&plane->nics, &port->spec);
		struct look_port *wanted = &watch->look.ports[i];
		struct watched_port *known = &watch->ports[i];

		*wanted =
			(struct look_port){.interface = known->interface, .crossed_with = UINT_MAX};
		if (nic == NULL || nic->link_layer == LINK_INFINIBAND ||
		    nic->link_layer == LINK_LOOPBACK)
			continue;
		g_strlcpy(wanted->netdev, nic->netdev, sizeof(wanted->netdev));
		g_strlcpy(wanted->addressed, nic->upper[0] != '\0' ? nic->upper : nic->netdev,
			  sizeof(wanted->addressed));
		wanted->in_trouble = has_link(port) &&
				     port_watch_health(watch->health, i)->state != PORT_HEALTHY;
		troubled += wanted->in_trouble;
		changed |= known->crossed_with != UINT_MAX ||
			   known->reopenings != port->reopenings ||
			   strcmp(known->netdev, wanted->netdev) != 0;
		known->reopenings = port->reopenings;
		memcpy(known->netdev, wanted->netdev, sizeof(known->netdev));
	}
	return changed || troubled >= 2;
}

static void
read_lldp(struct cable_watch *watch, int64_t now_ns)
{
	for (int i = 0; i < FRAMES_PER_TICK; i++) {
		uint8_t frame[ETH_DATA_LEN];
		struct sockaddr_ll from = {0};
		struct lldp_sender sender;
		ssize_t bytes = recvfrom(watch->look.lldp_fd, frame, sizeof(frame), 0,
					 (struct sockaddr *)&from, &(socklen_t){sizeof(from)});

		if (bytes < 0)
			return;
		if (!lldp_read(frame, bytes, &sender))
			continue;
		for (unsigned int k = 0; k < watch->plane->port_count; k++) {
			if (watch->ports[k].interface != (unsigned int)from.sll_ifindex)
				continue;
			watch->ports[k].heard = sender;
			watch->ports[k].expires_ns = now_ns + sender.lifetime_s * NS_PER_S;
		}
	}
}

static void
tick(void *state, int64_t now_ns)
{
	struct cable_watch *watch = state;

	if (watch->look.lldp_fd >= 0)
		read_lldp(watch, now_ns);
	/* A cable that was pulled may come back from another switch. */
	for (unsigned int i = 0; i < watch->plane->port_count; i++)
		if (now_ns >= watch->ports[i].expires_ns || !has_link(&watch->plane->ports[i]))
			watch->ports[i].heard = (struct lldp_sender){0};
	if (now_ns < watch->look_due_ns || worker_pending(watch->worker.worker) > 0)
		return;
	watch->look_due_ns = now_ns + LOOK_PERIOD_NS;
	if (prepare_look(watch))
		worker_submit(watch->worker.worker, &(struct task){take_look, on_look, watch});
}

struct port_cabling
cable_watch_port(const struct cable_watch *watch, unsigned int number)
{
	const struct watched_port *port = &watch->ports[number];
	struct port_cabling cabling = {port->heard.chassis};

	g_strlcpy(cabling.system_name, port->heard.name, sizeof(cabling.system_name));
	if (port->crossed_with < watch->plane->port_count)
		g_strlcpy(cabling.crossed_with, watch->plane->ports[port->crossed_with].spec.name,
			  sizeof(cabling.crossed_with));
	return cabling;
}

static void
stop(void *state)
{
	struct cable_watch *watch = state;

	loop_worker_stop(&watch->worker);
	g_free(watch);
}

int
cable_watch_start(struct services *services, const struct dataplane *plane,
		  const struct port_watch *health, struct cable_watch **started, struct error *err)
{
	struct cable_watch *watch = *started = g_new0(struct cable_watch, 1);

	watch->plane = plane;
	watch->health = health;
	watch->look_due_ns = INT64_MIN;
	for (unsigned int i = 0; i < PORTS_MAX; i++)
		watch->ports[i].crossed_with = UINT_MAX;
	watch->look.lldp_fd = services->setup->lldp_fd;
	services_add(services, &(struct service){watch, stop, tick});
	return loop_worker_start(&watch->worker, services->setup->loop, "sonde-cables", NULL, err);
}
