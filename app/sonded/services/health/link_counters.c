/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/health/link_counters.h"

#include "host/port_choice.h"
#include "sonded/control/loop_worker.h"

/* Just short of four ticks. It is for counts that the kernel keeps, which cost next to nothing. */
#define QUICK_PERIOD_NS (950 * NS_PER_MS)

struct link_counters {
	const struct dataplane *plane;
	struct health_monitor *monitor;
	struct loop_worker reader;
	int64_t round_ns;
	/* The reader's, while it has a task: */
	struct counted_port {
		struct nic nic;
		struct nic_counters *counters; /* NULL until they have been opened */
		bool is_due, is_new;
		int64_t due_ns;
		struct nic_sample sample;
	} ports[PORTS_MAX];
};

static void
read_ports(void *context)
{
	struct link_counters *all = context;

	for (struct counted_port *port = all->ports; port < all->ports + PORTS_MAX; port++) {
		if (!port->is_due)
			continue;
		if (port->is_new) {
			nic_counters_close(port->counters);
			port->counters = nic_counters_open(NULL, &port->nic, DROP_WATCH_COUNTERS);
		}
		nic_counters_read(port->counters, &port->sample);
	}
}

static void
pass_samples_on(void *context)
{
	struct link_counters *all = context;
	int64_t now_ns = local_now(all->plane->setup);

	for (unsigned int i = 0; i < PORTS_MAX; i++) {
		struct counted_port *port = &all->ports[i];

		if (!port->is_due)
			continue;
		if (port->is_new)
			health_monitor_take_counters(all->monitor, i, &(struct nic_sample){0},
						     now_ns);
		health_monitor_take_counters(all->monitor, i, &port->sample, now_ns);
		port->is_due = port->is_new = false;
		/* These take firmware commands, and the driver's statistics the rtnl lock too. */
		if (port->nic.rdma[0] != '\0' || nic_counters_use_driver_stats(port->counters))
			port->due_ns = now_ns + DROP_WATCH_SAMPLE_NS - QUICK_PERIOD_NS;
	}
}

void
link_counters_tick(struct link_counters *all, int64_t now_ns)
{
	const struct dataplane *plane = all->plane;
	bool any_due = false;

	if (now_ns - all->round_ns < QUICK_PERIOD_NS || worker_pending(all->reader.worker) > 0)
		return;
	all->round_ns = now_ns;
	for (unsigned int i = 0; i < plane->port_count; i++) {
		const struct nic *nic = port_spec_nic(&plane->nics, &plane->ports[i].spec);
		struct counted_port *port = &all->ports[i];

		if (nic == NULL)
			continue;
		if (port->counters == NULL || strcmp(nic->netdev, port->nic.netdev) != 0 ||
		    strcmp(nic->rdma, port->nic.rdma) != 0 || nic->rdma_port != port->nic.rdma_port)
			*port = (struct counted_port){*nic, port->counters, .is_new = true,
						      .due_ns = now_ns};
		any_due |= port->is_due = now_ns >= port->due_ns;
	}
	if (any_due)
		worker_submit(all->reader.worker, &(struct task){read_ports, pass_samples_on, all});
}

int
link_counters_start(const struct dataplane *plane, struct health_monitor *monitor,
		    struct link_counters **started, struct error *err)
{
	struct link_counters *all = *started = g_new0(struct link_counters, 1);

	all->plane = plane;
	all->monitor = monitor;
	all->round_ns = local_now(plane->setup) - QUICK_PERIOD_NS;
	return loop_worker_start(&all->reader, plane->setup->loop, "sonde-links", NULL, err);
}

void
link_counters_stop(struct link_counters *all)
{
	if (all == NULL)
		return;
	loop_worker_stop(&all->reader);
	for (unsigned int i = 0; i < PORTS_MAX; i++)
		nic_counters_close(all->ports[i].counters);
	g_free(all);
}
