/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/api.h"
#include "port/dpdk/kernel_net.h"
#include "port/dpdk/pmd/memif_view.h"
#include "port/dpdk/pmd/packet_ring.h"
#include "port/dpdk/pmd/poll_gate.h"

/* One running Ethernet device with one queue each way, whatever its driver's habits. */

#define DPDK_QUEUE 0
#define DPDK_DEVARGS_SIZE (PORT_DEVICE_SIZE + 256)

enum kernel_role {
	KERNEL_ABSENT,   /* bound to vfio, or virtual with no interface */
	KERNEL_SHARES,   /* the host goes on using the interface */
	KERNEL_EXCLUDED, /* the host keeps the link up, but gets none of its frames */
};

struct dpdk_device {
	const struct dpdk_driver *driver;
	const struct port_settings *settings;
	struct rte_mempool *pool;
	struct rte_mempool *raw_pool; /* a generator's, for sending alone */
	struct poll_gate gate;        /* open while the queues may be used */
	uint16_t id;
	bool plugged;
	bool physical;
	bool stamps_rx; /* the timestamp offload is on, which proves nothing */
	struct mac mac;
	enum kernel_role kernel_role;
	struct kernel_link link; /* unless KERNEL_ABSENT */
	int socket_fd;           /* the driver's own, which is readable when frames wait; or -1 */
	uint64_t socket_drops;
	unsigned int rx_capacity;        /* its receive queue holds at least this many frames */
	char devargs[DPDK_DEVARGS_SIZE]; /* what EAL is given */
	struct memif_view memif_view;    /* behind the gate */
	struct packet_ring packet_ring;
	void *driver_state;
};

/* Running counts. */
struct dpdk_drops {
	uint64_t rx_overflows;
	uint64_t tx_failures; /* of frames that the driver had accepted */
};

struct dpdk_health {
	bool link_up;
	char note[160];
};

/* What some drivers need beyond the ethdev calls. Any operation may be missing. */
struct dpdk_driver {
	const char *prefix; /* of its devices' names */
	const char *const *keys;
	/* Before probing; it may rewrite `devargs`. */
	int (*prepare)(struct dpdk_device *device, const struct rte_kvargs *given,
		       struct error *err);
	/* In place of dpdk_device_run(). `arp` says whether ARP frames are wanted too. */
	int (*start)(struct dpdk_device *device, const struct station *self, bool arp,
		     struct error *err);
	/* Adds what ethdev does not report. */
	void (*check)(struct dpdk_device *device, struct dpdk_health *health);
	/* The overflows that ethdev leaves out. With this, counting drops never blocks. */
	uint64_t (*count_overflows)(struct dpdk_device *device);
	/* Before the device is stopped, however far it got. */
	void (*release)(struct dpdk_device *device);
	/* After it is gone, in place of freeing the pool. */
	void (*clean_up)(struct dpdk_device *device);
	bool copies; /* a CPU moves its frames, into and out of plain mbufs of the port's own pool
		      */
	unsigned int rx_buffers; /* how many it holds on to, if not the usual number */
};

extern const struct dpdk_driver dpdk_af_packet, dpdk_af_xdp, dpdk_memif, dpdk_bifurcated;

/* Probes the device. Close it even after a failure. `settings` must outlive it. */
int dpdk_device_open(struct dpdk_device *device, const struct port_settings *settings,
		     struct error *err);
int dpdk_device_start(struct dpdk_device *device, const struct station *self, bool arp,
		      struct error *err);
void dpdk_device_close(struct dpdk_device *device);

int dpdk_device_add_raw_pool(struct dpdk_device *device, struct error *err);

/* Fails if the device is gone. */
int dpdk_device_check(struct dpdk_device *device, struct dpdk_health *health, struct error *err);

/* For the poll core if the driver has count_overflows(), and else for the control thread. */
struct dpdk_drops dpdk_device_count_drops(struct dpdk_device *device);

/* --- For drivers --- */

int dpdk_device_configure(struct dpdk_device *device, struct error *err);

/* Starts a configured device and opens its gate. */
int dpdk_device_run(struct dpdk_device *device, struct error *err);

/* Reads `link`, which must be up and have room for a probe. */
int dpdk_device_use_link(struct dpdk_device *device, const char *name, enum kernel_role role,
			 struct error *err);

void dpdk_device_add_devargs(struct dpdk_device *device, const char *format, ...) PRINTF_LIKE(2);

/* Drivers do not say which socket is theirs: this finds one that `matches`, or returns -1. */
int dpdk_device_find_socket(const struct dpdk_device *device, int family,
			    bool (*matches)(const struct dpdk_device *device, int fd));

/* Of the longest frame that the port sends. */
static inline unsigned int
dpdk_device_frame_bytes(const struct dpdk_device *device)
{
	return FRAME_HEADERS_MAX + device->settings->payload_bytes;
}
