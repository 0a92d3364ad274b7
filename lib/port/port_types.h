/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/counter.h"
#include "base/local_clock.h"
#include "base/packet.h"
#include "host/port_spec.h"

/* What passes between a port and its user. port.h has the calls. */

#define PORT_ADDRESS_BYTES 64

/* How peers reach a port. They swap these in greetings; only lib/port looks inside. */
struct port_address {
	uint8_t bytes[PORT_ADDRESS_BYTES];
};

struct port_settings {
	struct port_spec spec;
	struct local_clock clock;
	double max_wander_ppb_per_s;
	unsigned int paths;         /* ECMP paths wanted, 1 to PATHS_MAX */
	unsigned int payload_bytes; /* of its usual datagrams */
	/* Others may be this long, if the link allows. On arrival they may be cut to payload_bytes.
	 */
	unsigned int large_bytes;
	bool sleeps;               /* its poll core will wait in poll(2) */
	const char *eal_arguments; /* for DPDK, or NULL; only the first DPDK port's are used */
};

enum port_counter {
	PORT_TX_PACKETS,
	PORT_RX_PACKETS,
	PORT_TX_REFUSED,       /* the queue was full, or the send failed */
	PORT_TX_NO_NEIGHBOUR,  /* the next hop's MAC address is not known yet */
	PORT_TX_STAMP_MISSING, /* it never came, or came too late */
	PORT_TX_STAMP_STALE,   /* it was another packet's */
	PORT_RX_STAMP_MISSING,
	PORT_STAMP_ACROSS_STEP, /* its clock stepped between the reads on either side of it */
	PORT_RX_OVERFLOW,       /* this host was too slow to take it; verbs can only estimate */
	PORT_RX_NOT_OURS,       /* other traffic on a shared interface */
	PORT_RX_TRUNCATED,
	PORT_RX_BAD_HEADER,
	PORT_RX_BAD_CHECKSUM,
	PORT_RX_FRAGMENT,
	PORT_COUNTERS,
};

/* As telemetry names them. */
extern const char *const port_counter_names[PORT_COUNTERS];

struct port_status {
	struct port_address address; /* it can change, as when InfiniBand assigns a new LID */
	bool link_up;
	bool kernel_has_address;     /* it is one of the host's own IP addresses */
	bool drops_own_packets;      /* the kernel discards what comes here from such an address */
	enum stamp_source tx_stamps; /* proven by real packets; STAMP_NONE until then */
	enum stamp_source rx_stamps;
	unsigned int paths;               /* how many it really tells apart */
	unsigned int large_bytes;         /* as in its settings, or what the link's MTU allows */
	int64_t stamp_interval_ns;        /* the least time between stamped sends, or 0 */
	int64_t nic_clock_uncertainty_ns; /* of the NIC clock's cross-timestamps, or -1 */
	char note[256]; /* what an operator should know, such as why it fell back */
};
