/* SPDX-License-Identifier: BSD-3-Clause */
/* net_af_xdp, on an interface of its own. */

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/if_link.h>
#include <linux/if_xdp.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>
#include <xdp/libxdp.h>

#include "port/dpdk/device.h"
#include "port/dpdk/pmd/own_mappings.h"

#define FILL_RING_BUFFERS 4096
#define SOCKET_RINGS 4

struct xdp_state {
	int link_fd;
	struct stat socket;
	/* Once the port is closed: */
	unsigned int link_index;
	struct rte_mempool *pool;
	LIST_ENTRY(xdp_state) entry;
};

/*
 * The kernel lets go of a closed socket's queue a little later, and until then a NIC may write to
 * its buffers. So they are kept until the interface is gone, or its queue has been bound again.
 */
static LIST_HEAD(, xdp_state) retired;

static void
free_retired(unsigned int rebound_index)
{
	struct xdp_state *state = LIST_FIRST(&retired), *next;
	struct kernel_link link;

	for (; state != NULL; state = next) {
		next = LIST_NEXT(state, entry);
		if (state->link_index != rebound_index &&
		    kernel_link_read(state->link_index, &link) != -ENODEV)
			continue;
		LIST_REMOVE(state, entry);
		rte_mempool_free(state->pool);
		g_free(state);
	}
}

static int
prepare(struct dpdk_device *device, const struct rte_kvargs *given, struct error *err)
{
	const char *name = rte_kvargs_get(given, "iface");
	int rc = dpdk_device_use_link(device, name, KERNEL_EXCLUDED, err);
	uint32_t program = 0;
	int fd;

	if (rc < 0)
		return rc;
	if (kernel_link_in_use(&device->link))
		return error_set(
			err, EBUSY,
			"af_xdp takes a whole queue, so it needs an interface of its own, and "
			"the host uses %s: use net_af_packet0,iface=%s",
			device->link.name, device->link.name);
	if (kernel_link_rx_queues(&device->link) > 1 && rte_kvargs_count(given, "start_queue") == 0)
		return error_set(
			err, EINVAL,
			"af_xdp would see one of the queues of %s: `ethtool -L %s combined 1`, "
			"or steer probes to one and name it with start_queue",
			device->link.name, device->link.name);
	fd = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return error_errno(err, errno, "af_xdp needs root and a kernel with XDP sockets");
	close(fd);
	libbpf_set_print(NULL);
	libxdp_set_print(NULL);
	/* libxdp's dispatcher is pinned in bpffs, where it would outlast the process. */
	setenv("LIBXDP_SKIP_DISPATCHER", "1", 0);
	/* The driver would detach it on closing, whoever it belongs to (DPDK 26.07 too). */
	if (bpf_xdp_query_id(device->link.index, 0, &program) == 0 && program != 0)
		return error_set(err, EBUSY,
				 "%s already has an XDP program: if nothing needs it, "
				 "`ip link set %s xdp off`",
				 name, name);
	return 0;
}

/*
 * The driver attaches its program to the interface, where it would outlast a crash. Not fixed as of
 * DPDK 26.07. Held by a BPF link instead, it goes when this process does. Returns the link.
 */
static int
hold_program(unsigned int link_index)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, attached);
	LIBBPF_OPTS(bpf_link_create_opts, options);
	int rc = bpf_xdp_query(link_index, 0, &attached);
	int program = rc < 0 ? rc : bpf_prog_get_fd_by_id(attached.prog_id);

	if (program < 0)
		return program;
	options.flags = attached.skb_prog_id != 0 ? XDP_FLAGS_SKB_MODE : XDP_FLAGS_DRV_MODE;
	rc = bpf_xdp_detach(link_index, options.flags, NULL);
	if (rc == 0)
		rc = bpf_link_create(program, link_index, BPF_XDP, &options);
	close(program);
	return rc;
}

/* An XDP socket does not tell where it is bound, so each is marked once its port has found it. */
static bool
is_unclaimed(UNUSED const struct dpdk_device *device, int fd)
{
	return fcntl(fd, F_GETOWN) == 0;
}

static int
start(struct dpdk_device *device, UNUSED const struct station *self, UNUSED bool arp,
      struct error *err)
{
	struct xdp_state *state = g_new0(struct xdp_state, 1);
	int rc;

	device->driver_state = state;
	state->link_fd = -1;
	rc = dpdk_device_configure(device, err);
	if (rc < 0)
		return rc;
	free_retired(device->link.index);
	device->socket_fd = dpdk_device_find_socket(device, AF_XDP, is_unclaimed);
	fcntl(device->socket_fd, F_SETOWN, getpid());
	fstat(device->socket_fd, &state->socket);
	state->link_fd = hold_program(device->link.index);
	if (state->link_fd < 0)
		return error_errno(err, -state->link_fd,
				   "af_xdp needs root and Linux 5.9 to hold its program on %s",
				   device->link.name);
	return dpdk_device_run(device, err);
}

/* The driver leaves out frames that found the ring full. Not fixed as of DPDK 26.07. */
static struct dpdk_drops
count_drops(struct dpdk_device *device)
{
	struct dpdk_drops drops = dpdk_device_drops(device);
	struct xdp_statistics counts = {0};

	getsockopt(device->socket_fd, SOL_XDP, XDP_STATISTICS, &counts,
		   &(socklen_t){sizeof(counts)});
	drops.rx_overflows += counts.rx_ring_full;
	return drops;
}

static void
release(struct dpdk_device *device)
{
	const struct xdp_state *state = device->driver_state;

	if (state != NULL && state->link_fd >= 0)
		close(state->link_fd);
}

static void
clean_up(struct dpdk_device *device)
{
	struct xdp_state *state = device->driver_state;
	struct own_mapping rings[SOCKET_RINGS];
	struct stat now;

	if (device->socket_fd < 0) {
		rte_mempool_free(device->pool);
		g_free(state);
		return;
	}
	/*
	 * Debian's DPDK 22.11.11 miscounts the users of the socket's memory on closing, so the
	 * socket stays open and keeps the queue. 22.11.4, 23.11 and 26.07 do not have the fault.
	 */
	if (fstat(device->socket_fd, &now) == 0 && now.st_dev == state->socket.st_dev &&
	    now.st_ino == state->socket.st_ino) {
		for (unsigned int i = own_mappings_find(&now, rings, SOCKET_RINGS); i-- > 0;)
			munmap(rings[i].start, rings[i].bytes);
		close(device->socket_fd);
	}
	state->link_index = device->link.index;
	state->pool = device->pool;
	LIST_INSERT_HEAD(&retired, state, entry);
	free_retired(0);
}

const struct dpdk_driver dpdk_af_xdp = {
	.prefix = "net_af_xdp",
	.prepare = prepare,
	.start = start,
	.count_drops = count_drops,
	.release = release,
	.clean_up = clean_up,
	.rx_buffers = FILL_RING_BUFFERS,
};
