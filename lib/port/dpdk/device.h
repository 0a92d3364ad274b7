/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/driver.h"
#include "port/dpdk/kernel_net.h"

/* One running Ethernet device with one queue each way. */

#define DPDK_QUEUE 0
#define DPDK_DEVARGS_SIZE (PORT_DEVICE_SIZE + 256)

enum kernel_role {
	KERNEL_ABSENT,   /* bound to vfio, or virtual with no interface */
	KERNEL_SHARES,   /* the host goes on using the interface */
	KERNEL_EXCLUDED, /* the host keeps the link up, but gets none of its frames */
};

struct dpdk_device {
	const struct dpdk_driver *driver;
	void *driver_state;
	const struct port_settings *settings;
	struct rte_mempool *pool;
	struct rte_mempool *raw_pool; /* a generator's, for sending alone */
	uint16_t id;
	bool plugged;
	bool physical;
	bool stamps_rx;            /* the timestamp offload is on, which proves nothing */
	bool sums_tx;              /* the NIC finishes UDP checksums */
	bool unfinished_checksums; /* as in struct station */
	struct mac mac;
	enum kernel_role kernel_role;
	struct kernel_link link;         /* unless KERNEL_ABSENT */
	int socket_fd;                   /* the driver's own, readable when frames wait; or -1 */
	unsigned int mtu;                /* to configure */
	unsigned int large_bytes;        /* of the longest payload that its buffers hold */
	unsigned int rx_room_bytes;      /* an mbuf must hold at least this much */
	unsigned int rx_capacity;        /* its receive queue holds at least this many frames */
	char devargs[DPDK_DEVARGS_SIZE]; /* what EAL is given */
};

/* Probes the device. Close it even after a failure. `settings` must outlive it. */
int dpdk_device_open(struct dpdk_device *device, const struct port_settings *settings,
		     struct error *err);
int dpdk_device_start(struct dpdk_device *device, const struct station *self, bool arp,
		      struct error *err);
void dpdk_device_close(struct dpdk_device *device);

int dpdk_device_add_raw_pool(struct dpdk_device *device, struct error *err);

/* Fills in the link's state, and perhaps a note. Fails if the device is gone. */
int dpdk_device_check(struct dpdk_device *device, struct port_status *status, struct error *err);

/* As ethdev counts them. For a NIC this may take a firmware command. */
struct dpdk_drops dpdk_device_drops(const struct dpdk_device *device);

/* --- For drivers --- */

int dpdk_device_configure(struct dpdk_device *device, struct error *err);
int dpdk_device_run(struct dpdk_device *device, struct error *err);

/* Reads `link`, which must be up and have room for a probe. */
int dpdk_device_use_link(struct dpdk_device *device, const char *name, enum kernel_role role,
			 struct error *err);

void dpdk_device_add_devargs(struct dpdk_device *device, const char *format, ...) PRINTF_LIKE(2);

/* Drivers do not say which socket is theirs: this finds one that `matches`, or returns -1. */
int dpdk_device_find_socket(const struct dpdk_device *device, int family,
			    bool (*matches)(const struct dpdk_device *device, int fd));

/* Of the longest stamped frame that the port sends. */
static inline unsigned int
dpdk_device_frame_bytes(const struct dpdk_device *device)
{
	return FRAME_HEADERS_MAX + device->settings->payload_bytes;
}
