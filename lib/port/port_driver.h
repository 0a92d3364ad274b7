/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port_address.h"
#include "port/port_trace.h"

struct port;

/* What a transport implements. Each operation serves the call of the same name. */
struct port_ops {
	size_t bytes; /* of its own struct, which is zeroed and begins with a struct port */
	/* `close` follows even if this fails. Neither allocates or frees the struct. */
	int (*open)(struct port *port, struct error *err);
	void (*close)(struct port *port);
	int (*check)(struct port *port, struct port_status *status, struct error *err);
	int (*route_open)(struct port *port, const struct address *peer, struct route **route,
			  struct error *err);
	void (*route_close)(struct port *port, struct route *route);
	uint32_t (*send)(struct port *port, const struct packet_out *packets, unsigned int count);
	unsigned int (*collect_stamps)(struct port *port, struct packet_sent sent[PACKET_BURST]);
	unsigned int (*receive)(struct port *port, struct packet_in packets[PACKET_BURST]);
	int64_t (*prepare_wait)(struct port *port);
	void (*finish_wait)(struct port *port, bool ready); /* may be NULL */
	void (*describe_flows)(const struct port *port, struct port_flows *flows);
	bool (*trace_send)(struct port *port, const struct trace_packet *packet);
	unsigned int (*trace_collect)(struct port *port, struct trace_answer *answers,
				      unsigned int room);
};

struct port {
	const struct port_ops *ops;
	struct port_settings settings;
	struct counter counters[PORT_COUNTERS];
	uint8_t *const *send_buffers; /* the transport's, or NULL */
	bool has_backlog;             /* its receive operation keeps this up to date */
	int wait_fd;                  /* readable when packets wait, or -1; the transport owns it */
};

/* Unless the kernel reports a change, port_check() queries the device only this often. */
#define PORT_RECHECK_NS (2 * NS_PER_S)
#define PORT_STAMP_POLL_NS (10 * NS_PER_US)

extern const struct port_ops dpdk_port_ops, verbs_port_ops, udp_port_ops;

#define ROCE_UDP_PORT 4791

struct flow_end address_flow_end(const struct address *address);

void dpdk_library_plan(const struct port_spec *spec);
void dpdk_library_close(void);

static inline void
port_tally(struct port *port, enum port_counter counter, unsigned int amount)
{
	counter_add(&port->counters[counter], amount);
}

static inline int64_t
port_now_ns(const struct port *port)
{
	return local_clock_now(&port->settings.clock);
}

/* Most transmit stamps come within microseconds, so look soon and then ever less often. */
static inline int64_t
port_stamp_wait_ns(const struct port *port, int64_t last_stamped_send_ns)
{
	int64_t waited_ns = port_now_ns(port) - last_stamped_send_ns;

	return MAX(waited_ns, PORT_STAMP_POLL_NS);
}
