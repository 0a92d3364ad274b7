/* SPDX-License-Identifier: BSD-3-Clause */
/* net_af_packet on an interface that the host goes on using. */

#include <glib.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/seccomp.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"
#include "port/dpdk/clocks.h"
#include "port/dpdk/pmd/af_packet_stamps.h"

#define DEFAULT_SLOT_BYTES 2048
#define DEFAULT_SLOTS 512
#define RING_BYTES_MAX (256 << 20)
#define SLOT_HEADER_BYTES 128
#define SEND_BUFFER_BYTES (16 << 20)

#define LOAD(size, offset) BPF_STMT(BPF_LD | BPF_##size | BPF_ABS, offset)
#define IF_EQUAL(value, then_skip, else_skip)                                                      \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, then_skip, else_skip)
#define RETURN(value) BPF_STMT(BPF_RET | BPF_K, value)

static bool
is_bound_to_link(const struct dpdk_device *device, int fd)
{
	struct sockaddr_ll name = {0};
	int version = 0;

	getsockopt(fd, SOL_PACKET, PACKET_VERSION, &version, &(socklen_t){sizeof(version)});
	getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof(name)});
	return version == TPACKET_V2 && name.sll_ifindex == (int)device->link.index;
}

static uint64_t
size_given(const struct rte_kvargs *given, const char *key, unsigned int otherwise)
{
	const char *text = rte_kvargs_get(given, key);

	return text != NULL ? MIN(strtoull(text, NULL, 10), UINT32_MAX) : otherwise;
}

/* Room for the link's MTU, unless the user has laid out some of the ring. */
static uint64_t
usual_slot_bytes(const struct dpdk_device *device, const struct rte_kvargs *given,
		 unsigned int least)
{
	unsigned int slot = MAX(rte_align32pow2(least), DEFAULT_SLOT_BYTES);
	unsigned int large =
		SLOT_HEADER_BYTES + FRAME_HEADERS_MAX + MIN(device->large_bytes, device->link.mtu);

	if (large <= slot ||
	    rte_kvargs_count(given, "blocksz") + rte_kvargs_count(given, "framecnt") > 0)
		return slot;
	return MIN(rte_align32pow2(large), RTE_ALIGN_CEIL(large, (unsigned int)getpagesize()));
}

/*
 * The driver takes its slots to lie end to end, which the kernel's do only if they fill blocks.
 * Not fixed as of DPDK 26.07.
 */
static int
lay_out_ring(struct dpdk_device *device, const struct rte_kvargs *given, struct error *err)
{
	struct af_packet *state = device->driver_state;
	unsigned int least = dpdk_device_frame_bytes(device) + SLOT_HEADER_BYTES;
	uint64_t slot = size_given(given, "framesz", usual_slot_bytes(device, given, least));
	uint64_t block = size_given(given, "blocksz", MAX(slot, (uint64_t)getpagesize()));
	uint64_t slots = size_given(given, "framecnt", DEFAULT_SLOTS);

	if (slot < least)
		return error_set(
			err, EINVAL,
			"framesz is too small for a probe: give at least %u, or leave it out",
			least);
	if (block == 0 || block % slot != 0 || slots == 0 || slots * slot % block != 0 ||
	    slots * slot > RING_BYTES_MAX)
		return error_set(err, EINVAL,
				 "frames of framesz must fill blocks of blocksz, and framecnt of "
				 "them whole blocks of at most %d MiB in all: leave the three out",
				 RING_BYTES_MAX >> 20);
	if (rte_kvargs_count(given, "framesz") == 0)
		dpdk_device_add_devargs(device, ",framesz=%" PRIu64, slot);
	if (rte_kvargs_count(given, "blocksz") == 0)
		dpdk_device_add_devargs(device, ",blocksz=%" PRIu64, block);
	state->slots = slots;
	device->large_bytes =
		MIN(device->large_bytes, slot - SLOT_HEADER_BYTES - FRAME_HEADERS_MAX);
	/* Until DPDK 26.03 the driver copies a whole slot, whatever room the mbuf has. */
	state->slot_bytes = device->rx_room_bytes = slot;
	return 0;
}

static int
prepare(struct dpdk_device *device, const struct rte_kvargs *given, struct error *err)
{
	int rc = dpdk_device_use_link(device, rte_kvargs_get(given, "iface"), KERNEL_SHARES, err);
	int fd;

	device->driver_state = g_new0(struct af_packet, 1);
	if (rc < 0)
		return rc;
	if (strcmp(rte_kvargs_get(given, "qpairs") ?: "1", "1") != 0)
		return error_set(err, EINVAL, "a port polls one queue: leave out qpairs");
	/* Until DPDK 25.03 both would join one fanout group, and get each other's frames. */
	if (dpdk_device_find_socket(device, AF_PACKET, is_bound_to_link) >= 0)
		return error_set(err, EBUSY,
				 "another af_packet port has %s: use udp:%s for this one",
				 device->link.name, device->link.name);
	fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return error_errno(err, errno,
				   "af_packet needs CAP_NET_RAW: run as root, or use udp:%s",
				   device->link.name);
	close(fd);
	return lay_out_ring(device, given, err);
}

/*
 * The socket gets a copy of every frame, and a busy host's would crowd the probes out. This keeps
 * what is ours or too broken to tell; the kernel has already set any VLAN tag aside.
 */
static int
attach_filter(int fd, const struct station *self, bool arp)
{
	struct sock_filter code[] = {
		LOAD(B, SKF_AD_OFF + SKF_AD_PKTTYPE),
		IF_EQUAL(PACKET_OUTGOING, 16, 0),
		LOAD(H, offsetof(struct ether_header, ether_type)),
		IF_EQUAL(ETHERTYPE_ARP, arp ? 13 : 14, 0),
		IF_EQUAL(ETHERTYPE_IP, 0, 13),
		LOAD(W, ETH_HLEN + offsetof(struct iphdr, daddr)),
		IF_EQUAL(ntohl(self->ip), 0, 11),
		LOAD(B, ETH_HLEN + offsetof(struct iphdr, protocol)),
		IF_EQUAL(IPPROTO_ICMP, arp ? 8 : 9, 0), /* whoever does ARP has the address */
		IF_EQUAL(IPPROTO_UDP, 0, 8),
		LOAD(H, ETH_HLEN + offsetof(struct iphdr, frag_off)),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, IP_OFFMASK, 6, 0),
		BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, ETH_HLEN), /* the IP header's length */
		BPF_STMT(BPF_MISC | BPF_TXA, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FRAME_IP_BYTES, 0, 2),
		BPF_STMT(BPF_LD | BPF_H | BPF_IND, ETH_HLEN + sizeof(in_port_t)),
		IF_EQUAL(ntohs(self->udp_port), 0, 1),
		RETURN(UINT16_MAX),
		RETURN(0),
	};
	const struct sock_fprog filter = {.len = ARRAY_SIZE(code), .filter = code};

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter));
}

struct launch {
	struct dpdk_device *device;
	struct error *err;
	int rc;
};

/*
 * Starting a port "restores" its MAC address and promiscuous flag, and this driver does so on the
 * host's interface. That flushes the host's neighbours, static ones too, and takes CAP_NET_ADMIN.
 * So it is started on a thread of its own, for which those two ioctls succeed and do nothing.
 * Not fixed as of DPDK 26.07.
 */
static void *
run_without_touching_link(void *argument)
{
	struct sock_filter code[] = {
		LOAD(W, offsetof(struct seccomp_data, nr)),
		IF_EQUAL(SYS_ioctl, 0, 4),
		LOAD(W,
		     offsetof(struct seccomp_data, args[1]) + (BYTE_ORDER == BIG_ENDIAN ? 4 : 0)),
		IF_EQUAL(SIOCSIFHWADDR, 1, 0),
		IF_EQUAL(SIOCSIFFLAGS, 0, 1),
		RETURN(SECCOMP_RET_ERRNO | 0),
		RETURN(SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = {.len = ARRAY_SIZE(code), .filter = code};
	struct launch *launch = argument;

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
		launch->rc = error_errno(launch->err, errno,
					 "af_packet needs seccomp to leave %s alone: use udp:%s",
					 launch->device->link.name, launch->device->link.name);
	else
		launch->rc = dpdk_device_run(launch->device, launch->err);
	return NULL;
}

static int
start(struct dpdk_device *device, const struct station *self, bool arp, struct error *err)
{
	const struct af_packet *state = device->driver_state;
	struct launch launch = {.device = device, .err = err};
	int fd = dpdk_device_find_socket(device, AF_PACKET, is_bound_to_link);
	int bytes = SEND_BUFFER_BYTES, rc;
	pthread_t thread;

	if (fd < 0 || attach_filter(fd, self, arp) < 0)
		return error_set(err, EIO, "cannot filter the driver's socket: is /proc mounted?");
	device->socket_fd = fd;
	/* With its ring full, the driver blocks unless the socket has room (26.07 too). */
	if (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof(bytes)) < 0)
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
	/* What overflowed before the filter was not ours. */
	getsockopt(fd, SOL_PACKET, PACKET_STATISTICS, &(struct tpacket_stats){0},
		   &(socklen_t){sizeof(struct tpacket_stats)});
	rc = dpdk_device_configure(device, err);
	if (rc == 0)
		rc = af_packet_stamps_open(device, err);
	if (rc < 0)
		return rc;
	device->rx_capacity = MIN(device->rx_capacity, state->slots);
	device->stamps_rx = true;
	rc = thread_start(&thread, "sonde-launch", run_without_touching_link, &launch, err);
	if (rc < 0)
		return rc;
	pthread_join(thread, NULL);
	return launch.rc;
}

static void
add_clocks(struct dpdk_device *device, struct dpdk_clocks *clocks)
{
	dpdk_clocks_add(clocks, device, correlator_wall);
}

/* The driver counts overflows only from DPDK 25.03 on. Each goes to whoever asks first. */
static struct dpdk_drops
count_drops(struct dpdk_device *device)
{
	struct af_packet *state = device->driver_state;
	struct dpdk_drops drops = dpdk_device_drops(device);
	struct tpacket_stats since_last = {0};

	getsockopt(device->socket_fd, SOL_PACKET, PACKET_STATISTICS, &since_last,
		   &(socklen_t){sizeof(since_last)});
	state->overflows += since_last.tp_drops;
	drops.rx_overflows += state->overflows;
	return drops;
}

static void
check(struct dpdk_device *device, UNUSED struct port_status *status)
{
	int pending;

	/* A link that went down leaves an error, which would end every wait at once. */
	getsockopt(device->socket_fd, SOL_SOCKET, SO_ERROR, &pending,
		   &(socklen_t){sizeof(pending)});
}

static void
release(struct dpdk_device *device)
{
	if (device->driver_state != NULL)
		af_packet_stamps_close(device->driver_state);
	g_free(device->driver_state);
}

const struct dpdk_driver dpdk_af_packet = {
	.prefix = "net_af_packet",
	.keys = (const char *const[]){"iface", "qpairs", "blocksz", "framesz", "framecnt",
				      "qdisc_bypass", "fanout_mode", NULL},
	.prepare = prepare,
	.start = start,
	.add_clocks = add_clocks,
	.check = check,
	.release = release,
	.rx_burst = af_packet_rx_burst,
	.send = af_packet_send,
	.prepare_wait = af_packet_fetch_reports,
	.count_drops = count_drops,
	.sends_kernel_stamps = true,
	.copies = true,
};
