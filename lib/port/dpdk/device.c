/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/device.h"

#include <dirent.h>
#include <glib.h>
#include <stdarg.h>

#include "port/dpdk/eal.h"
#include "port/dpdk/pci.h"

#define QUEUE_DESCRIPTORS 1024
#define POOL_CACHE 256
#define POOL_SPARE 1023 /* for the cache and the bursts in hand */
#define BUFFER_STEP_BYTES 2048

static const struct dpdk_driver plain_driver;
static const struct dpdk_driver *const virtual_drivers[] = {&dpdk_af_packet, &dpdk_af_xdp,
							    &dpdk_memif};

void
dpdk_device_add_devargs(struct dpdk_device *device, const char *format, ...)
{
	size_t used = strlen(device->devargs);
	va_list values;

	va_start(values, format);
	vsnprintf(device->devargs + used, sizeof(device->devargs) - used, format, values);
	va_end(values);
}

static unsigned int
mtu_needed(const struct dpdk_device *device)
{
	return FRAME_IP_BYTES + FRAME_UDP_BYTES + device->settings->payload_bytes;
}

static unsigned int
payload_bytes_in(unsigned int mtu)
{
	return mtu - MIN(mtu, FRAME_IP_BYTES + FRAME_UDP_BYTES);
}

int
dpdk_device_use_link(struct dpdk_device *device, const char *name, enum kernel_role role,
		     struct error *err)
{
	int rc;

	if (name == NULL)
		return error_set(err, EINVAL, "name the interface: %s,iface=eth0", device->devargs);
	rc = kernel_link_read(if_nametoindex(name), &device->link);
	if (rc == -ENODEV)
		return error_set(err, ENODEV, "there is no interface %s: `ip link` lists them",
				 name);
	if (rc == -EPROTONOSUPPORT)
		return error_set(err, -rc, "%s is not an Ethernet interface: use udp:%s", name,
				 name);
	if (rc < 0)
		return error_errno(err, -rc, "cannot ask the kernel about %s", name);
	if ((device->link.flags & IFF_UP) == 0)
		return error_set(err, ENETDOWN, "%s is down: `ip link set %s up`", name, name);
	if (device->link.mtu < mtu_needed(device))
		return error_set(err, EMSGSIZE,
				 "probes need an MTU of %u and %s has %u: lower --probe-size (or "
				 "sonde-pktgen's --size)",
				 mtu_needed(device), name, device->link.mtu);
	device->kernel_role = role;
	return 0;
}

int
dpdk_device_find_socket(const struct dpdk_device *device, int family,
			bool (*matches)(const struct dpdk_device *device, int fd))
{
	DIR *open_files = opendir("/proc/self/fd");
	struct dirent *entry;
	int found = -1;

	if (open_files == NULL)
		return -1;
	while (found < 0 && (entry = readdir(open_files)) != NULL) {
		int fd = strtol(entry->d_name, NULL, 10), domain;

		if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof(int)}) ==
			    0 &&
		    domain == family && matches(device, fd))
			found = fd;
	}
	closedir(open_files);
	return found;
}

static int
prepare(struct dpdk_device *device, struct error *err)
{
	const char *comma = strchr(device->devargs, ',');
	struct rte_kvargs *given;
	int rc;

	if (device->physical)
		return dpdk_pci_check(device->devargs, dpdk_eal_has_hugepages(), err);
	if (device->driver->prepare == NULL)
		return 0;
	given = rte_kvargs_parse(comma != NULL ? comma + 1 : "", device->driver->keys);
	if (given == NULL)
		return error_set(err, EINVAL,
				 "\"%s\" has an argument that neither %s nor Sonde knows: check "
				 "its spelling",
				 device->devargs, device->driver->prefix);
	rc = device->driver->prepare(device, given, err);
	rte_kvargs_free(given);
	return rc;
}

static int
identify(struct dpdk_device *device, struct error *err)
{
	struct rte_eth_dev_info info;
	struct rte_ether_addr mac;
	char name[IF_NAMESIZE];
	int rc = rte_eth_dev_info_get(device->id, &info);

	if (rc == 0)
		rc = rte_eth_macaddr_get(device->id, &mac);
	if (rc != 0)
		return error_set(err, EIO, "the device does not answer: %s",
				 dpdk_complaint(rc).text);
	memcpy(&device->mac, &mac, sizeof(device->mac));
	/* A tap's interface is the far end of its link. */
	if (device->kernel_role == KERNEL_ABSENT && if_indextoname(info.if_index, name) != NULL &&
	    strcmp(info.driver_name, "net_tap") != 0)
		rc = dpdk_device_use_link(device, name, KERNEL_SHARES, err);
	if (device->kernel_role != KERNEL_ABSENT)
		device->mac = device->link.mac;
	if ((device->physical && device->kernel_role == KERNEL_SHARES) ||
	    strstr(info.driver_name, "mlx") != NULL)
		device->driver = &dpdk_bifurcated;
	else if (strcmp(info.driver_name, "net_ice") == 0)
		device->driver = &dpdk_ice;
	return rc == 0 && device->driver->probed != NULL ? device->driver->probed(device, err) : rc;
}

int
dpdk_device_open(struct dpdk_device *device, const struct port_settings *settings,
		 struct error *err)
{
	const char *text = settings->spec.device;
	int rc;

	if (g_str_has_prefix(text, "vdev:"))
		text += strlen("vdev:");
	*device = (struct dpdk_device){
		.driver = &plain_driver,
		.settings = settings,
		.physical = dpdk_device_is_physical(text),
		.socket_fd = -1,
		.large_bytes = settings->large_bytes,
	};
	for (size_t i = 0; i < ARRAY_SIZE(virtual_drivers); i++)
		if (g_str_has_prefix(text, virtual_drivers[i]->prefix))
			device->driver = virtual_drivers[i];
	device->unfinished_checksums = !device->physical;
	/* Virtual drivers claim 1500 at most, but go by the size of their buffers. */
	device->mtu = device->physical ? MAX(mtu_needed(device), RTE_ETHER_MTU) : RTE_ETHER_MTU;
	dpdk_device_add_devargs(device, "%s", text);
	rc = prepare(device, err);
	if (rc == 0)
		rc = dpdk_eal_start(settings, err);
	if (rc == 0)
		rc = dpdk_eal_plug(device->devargs, err);
	if (rc < 0)
		return rc;
	device->id = rc;
	device->plugged = true;
	return identify(device, err);
}

static int
numa_node(const struct dpdk_device *device)
{
	return rte_eal_has_hugepages() ? rte_eth_dev_socket_id(device->id) : SOCKET_ID_ANY;
}

static int
create_pool(const struct dpdk_device *device, unsigned int buffers, unsigned int room_bytes,
	    struct rte_mempool **pool, struct error *err)
{
	static unsigned int serial;
	struct rte_pktmbuf_pool_private layout = {.mbuf_data_room_size =
							  room_bytes + RTE_PKTMBUF_HEADROOM};
	/*
	 * Without hugepages, a buffer that is fit for DMA starts a page of its own. All would then
	 * share a few sets of each cache.
	 */
	unsigned int flags = device->driver->copies ? RTE_MEMPOOL_F_NO_IOVA_CONTIG : 0;
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "sonde%u", serial++);
	*pool = rte_mempool_create(name, buffers + POOL_SPARE,
				   sizeof(struct rte_mbuf) + layout.mbuf_data_room_size, POOL_CACHE,
				   sizeof(layout), rte_pktmbuf_pool_init, &layout, rte_pktmbuf_init,
				   NULL, numa_node(device), flags);
	if (*pool == NULL)
		return error_set(err, ENOMEM, "DPDK has no memory for packets (%s): %s",
				 dpdk_complaint(rte_errno).text,
				 rte_eal_has_hugepages()
					 ? "reserve more hugepages on the NIC's NUMA node"
					 : "add `-m 1024` to the EAL arguments");
	return 0;
}

/* Buffers that also served to receive would bounce between two cores' caches. */
int
dpdk_device_add_raw_pool(struct dpdk_device *device, struct error *err)
{
	return create_pool(device, QUEUE_DESCRIPTORS,
			   RTE_CACHE_LINE_ROUNDUP(dpdk_device_frame_bytes(device)),
			   &device->raw_pool, err);
}

int
dpdk_device_configure(struct dpdk_device *device, struct error *err)
{
	struct rte_eth_conf conf = {.rxmode.mtu = device->mtu};
	uint16_t rx = QUEUE_DESCRIPTORS, tx = QUEUE_DESCRIPTORS;
	/* With room for two tags and the checksum. */
	unsigned int room_bytes = RTE_ALIGN_CEIL(
		MAX(device->mtu, mtu_needed(device)) + RTE_PKTMBUF_HEADROOM, BUFFER_STEP_BYTES);
	struct rte_eth_dev_info info;
	int rc = rte_eth_dev_info_get(device->id, &info);

	/* A driver that has asked for larger buffers has seen to this itself. */
	if (device->rx_room_bytes == 0)
		device->large_bytes = MIN(device->large_bytes, payload_bytes_in(device->mtu));
	if (rc == 0) {
		conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP;
		/* This selects the full transmit function; the others ignore a request to stamp. */
		if (device->physical && device->kernel_role == KERNEL_ABSENT)
			conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
		/* A virtual device would only sum in software, and more slowly than Sonde. */
		if (device->physical) {
			conf.rxmode.offloads |= info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_CHECKSUM;
			conf.txmode.offloads |= info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
		}
		rc = rte_eth_dev_configure(device->id, 1, 1, &conf);
	}
	if (rc != 0)
		return error_set(err, EIO, "cannot configure it with an MTU of %u: %s",
				 conf.rxmode.mtu, dpdk_complaint(rc).text);
	device->stamps_rx = (conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0;
	device->sums_tx = (conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0;

	rte_eth_dev_adjust_nb_rx_tx_desc(device->id, &rx, &tx);
	device->rx_capacity = rx / 2; /* drivers hand descriptors back in batches */
	rc = create_pool(device, MAX(rx, device->driver->rx_buffers) + tx,
			 MAX(room_bytes, device->rx_room_bytes), &device->pool, err);
	if (rc < 0)
		return rc;
	rc = rte_eth_rx_queue_setup(device->id, DPDK_QUEUE, rx, numa_node(device), NULL,
				    device->pool);
	if (rc == 0)
		rc = rte_eth_tx_queue_setup(device->id, DPDK_QUEUE, tx, numa_node(device), NULL);
	if (rc != 0)
		return error_set(err, EIO,
				 "cannot set up its queues (%s): check that nothing else uses the "
				 "device, and what `sonde doctor` says of it",
				 dpdk_complaint(rc).text);
	return 0;
}

int
dpdk_device_run(struct dpdk_device *device, struct error *err)
{
	int rc = rte_eth_dev_start(device->id);

	if (rc != 0)
		return error_set(err, EIO,
				 "cannot start it (%s): see what `sonde doctor` says of it",
				 dpdk_complaint(rc).text);
	return 0;
}

int
dpdk_device_start(struct dpdk_device *device, const struct station *self, bool arp,
		  struct error *err)
{
	int rc;

	if (device->driver->start != NULL)
		return device->driver->start(device, self, arp, err);
	rc = dpdk_device_configure(device, err);
	return rc < 0 ? rc : dpdk_device_run(device, err);
}

struct dpdk_drops
dpdk_device_drops(const struct dpdk_device *device)
{
	struct rte_eth_stats stats;

	if (rte_eth_stats_get(device->id, &stats) != 0)
		return (struct dpdk_drops){0};
	return (struct dpdk_drops){stats.imissed, stats.oerrors};
}

int
dpdk_device_check(struct dpdk_device *device, struct port_status *status, struct error *err)
{
	const char *name = device->link.name;
	struct rte_eth_link link;
	struct kernel_link now;
	int rc;

	if (device->physical && rte_eth_dev_is_removed(device->id))
		return error_set(err, ENODEV, "the device has been removed");
	if (!device->driver->owns_link)
		status->link_up =
			rte_eth_link_get_nowait(device->id, &link) == 0 && link.link_status;
	if (device->driver->check != NULL)
		device->driver->check(device, status);
	status->large_bytes = device->large_bytes;
	if (device->kernel_role == KERNEL_ABSENT)
		return 0;

	rc = kernel_link_read(device->link.index, &now);
	if (rc == -ENODEV)
		return error_set(err, ENODEV, "the interface %s is gone", name);
	if (rc < 0)
		return error_errno(err, -rc, "cannot ask the kernel about %s", name);
	if (memcmp(&now.mac, &device->mac, sizeof(now.mac)) != 0)
		return error_set(err, ESTALE, "the MAC address of %s has changed", name);
	status->large_bytes = MIN(device->large_bytes, payload_bytes_in(now.mtu));
	status->link_up = (now.flags & IFF_RUNNING) != 0;
	if ((now.flags & IFF_UP) == 0)
		snprintf(status->note, sizeof(status->note), "%s is down: `ip link set %s up`",
			 name, name);
	return 0;
}

void
dpdk_device_close(struct dpdk_device *device)
{
	if (device->driver->release != NULL)
		device->driver->release(device);
	if (device->plugged) {
		rte_eth_dev_stop(device->id);
		dpdk_eal_unplug(device->id);
	}
	rte_mempool_free(device->raw_pool);
	if (device->driver->clean_up != NULL)
		device->driver->clean_up(device);
	else
		rte_mempool_free(device->pool);
}
