/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <net/if.h>
#include <unistd.h>

#include "fake_nic.h"
#include "port/dpdk/api.h"
#include "rig.h"
#include "scratch.h"

#define ID 0
#define WIRE_FRAMES 256
#define SEND_NS 700
#define CABLE_NS 2000
#define ICE_ANCHOR_NS (4 * NS_PER_MS)
#define ICE_FIRST_WORD_MASK 0xffffff

struct fake_nic fake_nic;

static struct ethdev {
	struct rte_eth_conf conf;
	bool isolated, timesync;
	int field_offset;
	uint64_t field_flag;
	rte_be16_t steered_port;
	/* ice's latch: 32 bits, and the value that is on its way there. */
	uint32_t latched, latching;
	int64_t latching_ns;
	/* The last receive stamp that ice handed over, and when. */
	uint64_t received_ticks;
	int64_t received_ns;
	struct rte_mbuf *wire[WIRE_FRAMES];
	unsigned int wire_first, wire_end;
} ethdev;

void
fake_nic_install(enum fake_model model, const char *kernel_driver)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	char driver[PATH_MAX];

	fake_nic = (struct fake_nic){
		.model = model,
		.oscillator = {now_ns, 86400 * NS_PER_S, 43e-6},
		.phc = {now_ns, clock_ns(CLOCK_REALTIME) + 37 * NS_PER_S, -12e-6},
		.latch_ns = 40 * NS_PER_US,
	};
	snprintf(driver, sizeof(driver), "drivers/%s", kernel_driver);
	scratch_write("pci/" FAKE_PCI_ADDRESS "/iommu_group", "");
	cr_assert_eq(symlink(scratch_write(driver, "").text,
			     scratch_path("pci/" FAKE_PCI_ADDRESS "/driver").text),
		     0);
	setenv("SYSFS_PCI_DEVICES", scratch_path("pci").text, 1);
}

static struct truth *
truth_of(const struct rte_mbuf *mbuf)
{
	uint64_t serial;

	memcpy(&serial, rte_pktmbuf_mtod_offset(mbuf, void *, mbuf->data_len - sizeof(serial)),
	       sizeof(serial));
	return fake_truth(serial);
}

static void
settle_latch(void)
{
	if (clock_ns(CLOCK_MONOTONIC_RAW) >= ethdev.latching_ns)
		ethdev.latched = ethdev.latching;
}

static void
latch_stamp(const struct rte_mbuf *mbuf, int64_t left_ns)
{
	/* Only the full transmit function looks at the flag. */
	if (!ethdev.timesync || (mbuf->ol_flags & RTE_MBUF_F_TX_IEEE1588_TMST) == 0 ||
	    (ethdev.conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) == 0)
		return;
	/* bnxt looks at it only if no checksum is asked for. */
	if (mbuf->ol_flags & RTE_MBUF_F_TX_L4_MASK)
		return;
	if (fake_nic.tx_stamps_to_lose > 0) {
		fake_nic.tx_stamps_to_lose--;
		return;
	}
	settle_latch();
	ethdev.latching = fake_nic_ticks_at(left_ns);
	ethdev.latching_ns = left_ns + fake_nic.latch_ns;
}

static bool
reaches_queue(const struct rte_mbuf *mbuf)
{
	const struct rte_udp_hdr *udp =
		rte_pktmbuf_mtod_offset(mbuf, const struct rte_udp_hdr *,
					sizeof(struct rte_ether_hdr) + sizeof(struct rte_ipv4_hdr));

	return mbuf->data_len > RIG_PAYLOAD_BYTES &&
	       (!ethdev.isolated || udp->dst_port == ethdev.steered_port);
}

static void
stamp_arrival(struct rte_mbuf *mbuf, uint64_t ticks)
{
	mbuf->ol_flags = 0;
	if ((ethdev.conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP) == 0 ||
	    fake_nic.model == FAKE_BNXT)
		return;
	if (fake_nic.rx_stamps_to_garble > 0) {
		fake_nic.rx_stamps_to_garble--;
		ticks -= 30 * NS_PER_MS;
	}
	*RTE_MBUF_DYNFIELD(mbuf, ethdev.field_offset, uint64_t *) = fake_nic.next_rx_ticks ?: ticks;
	fake_nic.next_rx_ticks = 0;
	mbuf->ol_flags = ethdev.field_flag;
}

/* As a NIC does it: whatever is in the field is summed with the datagram. */
static void
finish_checksum(struct rte_mbuf *mbuf)
{
	size_t offset = mbuf->l2_len + mbuf->l3_len;
	struct rte_udp_hdr *udp = rte_pktmbuf_mtod_offset(mbuf, void *, offset);

	if ((mbuf->ol_flags & RTE_MBUF_F_TX_L4_MASK) != RTE_MBUF_F_TX_UDP_CKSUM)
		return;
	cr_assert(ethdev.conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM &&
		  mbuf->ol_flags & RTE_MBUF_F_TX_IPV4);
	udp->dgram_cksum = (uint16_t)~rte_raw_cksum(udp, mbuf->data_len - offset) ?: UINT16_MAX;
	fake_nic.checksums++;
}

static uint16_t
transmit(UNUSED void *queue, struct rte_mbuf **mbufs, uint16_t count)
{
	count = MIN(count, WIRE_FRAMES - (ethdev.wire_end - ethdev.wire_first));
	for (uint16_t i = 0; i < count; i++) {
		struct truth *truth = truth_of(mbufs[i]);

		truth->left_ns = fake_spend(SEND_NS);
		truth->arrived_ns = fake_spend(CABLE_NS);
		truth->nic_left_ns = fake_nic_ticks_at(truth->left_ns);
		truth->nic_arrived_ns = fake_nic_ticks_at(truth->arrived_ns);
		finish_checksum(mbufs[i]);
		latch_stamp(mbufs[i], truth->left_ns);
		stamp_arrival(mbufs[i], truth->nic_arrived_ns);
		if (reaches_queue(mbufs[i]))
			ethdev.wire[ethdev.wire_end++ % WIRE_FRAMES] = mbufs[i];
		else
			rte_pktmbuf_free(mbufs[i]);
	}
	return count;
}

static uint64_t
extend_by_ice_clock(uint32_t low_bits)
{
	uint64_t now = fake_nic_ticks_at(fake_nic_sample());

	return now + (int32_t)(low_bits - (uint32_t)now);
}

/* ice looks at its clock only after a pause. Otherwise it takes any step back for a wrap. */
static void
extend_ice_arrival(struct rte_mbuf *mbuf)
{
	uint64_t *field = RTE_MBUF_DYNFIELD(mbuf, ethdev.field_offset, uint64_t *);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);

	if (now_ns - ethdev.received_ns > ICE_ANCHOR_NS)
		ethdev.received_ticks = extend_by_ice_clock(*field);
	else
		ethdev.received_ticks += (uint32_t)(*field - ethdev.received_ticks);
	ethdev.received_ns = now_ns;
	*field = ethdev.received_ticks;
}

static uint16_t
receive(UNUSED void *queue, struct rte_mbuf **mbufs, uint16_t most)
{
	uint16_t count = MIN(most, ethdev.wire_end - ethdev.wire_first);

	for (uint16_t i = 0; i < count; i++) {
		mbufs[i] = ethdev.wire[ethdev.wire_first++ % WIRE_FRAMES];
		if (fake_nic.model == FAKE_ICE)
			extend_ice_arrival(mbufs[i]);
	}
	return count;
}

int
rte_dev_probe(const char *devargs)
{
	fake_nic.probes++;
	fake_nic.probed = strstr(devargs, "3b:00.0") != NULL;
	ethdev = (struct ethdev){.latched = 12345, .latching = 12345};
	return fake_nic.probed ? 0 : -ENODEV;
}

int
rte_dev_remove(UNUSED struct rte_device *dev)
{
	fake_nic.probed = false;
	return 0;
}

const char *
rte_dev_name(UNUSED const struct rte_device *dev)
{
	return FAKE_PCI_ADDRESS;
}

uint64_t
rte_eth_find_next_owned_by(uint16_t port_id, UNUSED const uint64_t owner_id)
{
	return fake_nic.probed && port_id == ID ? ID : RTE_MAX_ETHPORTS;
}

int
rte_eth_dev_info_get(UNUSED uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
	*dev_info = (struct rte_eth_dev_info){
		.driver_name = fake_nic.model == FAKE_ICE ? "net_ice" : "fake",
		.if_index = fake_nic.model == FAKE_MLX5 ? if_nametoindex(FAKE_INTERFACE) : 0,
		.rx_offload_capa = fake_nic.model == FAKE_IGB ? 0 : RTE_ETH_RX_OFFLOAD_TIMESTAMP,
		.tx_offload_capa = RTE_ETH_TX_OFFLOAD_MULTI_SEGS | RTE_ETH_TX_OFFLOAD_UDP_CKSUM,
	};
	return 0;
}

int
rte_eth_macaddr_get(UNUSED uint16_t port_id, struct rte_ether_addr *mac_addr)
{
	*mac_addr = (struct rte_ether_addr){{2, 0, 0, 0, 0, 1}};
	return 0;
}

int
rte_eth_dev_configure(UNUSED uint16_t port_id, UNUSED uint16_t nb_rx_queue,
		      UNUSED uint16_t nb_tx_queue, const struct rte_eth_conf *eth_conf)
{
	char command[64];

	ethdev.conf = *eth_conf;
	ethdev.conf.rxmode.mtu = eth_conf->rxmode.mtu ?: RTE_ETHER_MTU;
	snprintf(command, sizeof(command), "ip link set " FAKE_INTERFACE " mtu %u",
		 ethdev.conf.rxmode.mtu);
	return fake_nic.model != FAKE_MLX5 || rig_shell(command) ? 0 : -EINVAL;
}

int
rte_eth_dev_adjust_nb_rx_tx_desc(UNUSED uint16_t port_id, uint16_t *nb_rx_desc,
				 UNUSED uint16_t *nb_tx_desc)
{
	*nb_rx_desc = WIRE_FRAMES;
	return 0;
}

int
rte_eth_rx_queue_setup(UNUSED uint16_t port_id, UNUSED uint16_t rx_queue_id,
		       UNUSED uint16_t nb_rx_desc, UNUSED unsigned int socket_id,
		       UNUSED const struct rte_eth_rxconf *rx_conf, struct rte_mempool *mb_pool)
{
	unsigned int frame_bytes = ethdev.conf.rxmode.mtu + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN;

	if (frame_bytes + RTE_PKTMBUF_HEADROOM > rte_pktmbuf_data_room_size(mb_pool))
		return -ENOSPC;
	return rte_mbuf_dyn_rx_timestamp_register(&ethdev.field_offset, &ethdev.field_flag);
}

int
rte_eth_tx_queue_setup(UNUSED uint16_t port_id, UNUSED uint16_t tx_queue_id,
		       UNUSED uint16_t nb_tx_desc, UNUSED unsigned int socket_id,
		       UNUSED const struct rte_eth_txconf *tx_conf)
{
	return 0;
}

int
rte_flow_isolate(UNUSED uint16_t port_id, int set, UNUSED struct rte_flow_error *error)
{
	rte_errno = fake_nic.started ? EBUSY : ENOTSUP;
	if (fake_nic.started || fake_nic.refuses_isolation)
		return -rte_errno;
	ethdev.isolated = set;
	return 0;
}

struct rte_flow *
rte_flow_create(UNUSED uint16_t port_id, const struct rte_flow_attr *attr,
		const struct rte_flow_item pattern[], const struct rte_flow_action actions[],
		UNUSED struct rte_flow_error *error)
{
	rte_errno = ENODEV;
	if (!fake_nic.started)
		return NULL;
	cr_assert(attr->ingress && attr->group == 0);
	cr_assert_eq(actions[0].type, RTE_FLOW_ACTION_TYPE_QUEUE);
	for (; pattern->type != RTE_FLOW_ITEM_TYPE_END; pattern++) {
		const struct rte_flow_item_udp *spec = pattern->spec, *mask = pattern->mask;

		if (pattern->type == RTE_FLOW_ITEM_TYPE_UDP && mask->hdr.dst_port == UINT16_MAX)
			ethdev.steered_port = spec->hdr.dst_port;
	}
	fake_nic.took_host_traffic |= ethdev.steered_port == 0;
	return (struct rte_flow *)&ethdev;
}

int
rte_eth_dev_start(UNUSED uint16_t port_id)
{
	static void *queues[1], *no_callbacks[1];

	rte_eth_fp_ops[ID].rx_pkt_burst = receive;
	rte_eth_fp_ops[ID].tx_pkt_burst = transmit;
	rte_eth_fp_ops[ID].rxq.data = rte_eth_fp_ops[ID].txq.data = queues;
	rte_eth_fp_ops[ID].rxq.clbk = rte_eth_fp_ops[ID].txq.clbk = (void *)no_callbacks;
	fake_nic.started = true;
	fake_nic.took_host_traffic |= fake_nic.model == FAKE_MLX5 && !ethdev.isolated;
	return 0;
}

int
rte_eth_dev_stop(UNUSED uint16_t port_id)
{
	fake_nic.started = false;
	return 0;
}

int
rte_eth_dev_is_removed(UNUSED uint16_t port_id)
{
	return fake_nic.removed;
}

int
rte_eth_link_get_nowait(UNUSED uint16_t port_id, struct rte_eth_link *link)
{
	link->link_status = !fake_nic.link_down;
	return 0;
}

int
rte_eth_stats_get(UNUSED uint16_t port_id, struct rte_eth_stats *stats)
{
	*stats = (struct rte_eth_stats){.imissed = fake_nic.missed};
	return 0;
}

int
rte_eth_timesync_enable(UNUSED uint16_t port_id)
{
	if (fake_nic.model == FAKE_MLX5)
		return -ENOTSUP;
	ethdev.timesync = fake_nic.started;
	return 0;
}

int
rte_eth_timesync_read_time(UNUSED uint16_t port_id, struct timespec *time)
{
	*time = ns_timespec(ethdev.timesync ? fake_nic_ticks_at(fake_nic_sample()) : 0);
	return 0;
}

/* ice succeeds whether or not the latch has anything new, and reads it a word at a time. */
int
rte_eth_timesync_read_tx_timestamp(UNUSED uint16_t port_id, struct timespec *timestamp)
{
	uint32_t first_word;

	if (fake_nic.model != FAKE_ICE)
		return -EINVAL;
	settle_latch();
	first_word = ethdev.latched & ICE_FIRST_WORD_MASK;
	fake_spend(10 * NS_PER_US);
	settle_latch();
	*timestamp = ns_timespec(
		extend_by_ice_clock((ethdev.latched & ~ICE_FIRST_WORD_MASK) | first_word));
	return 0;
}

int
rte_eth_read_clock(UNUSED uint16_t port_id, uint64_t *clock)
{
	if (fake_nic.model != FAKE_MLX5 || !fake_nic.real_time || !fake_nic.bar_access)
		return -ENOTSUP;
	*clock = fake_nic_ticks_at(fake_nic_sample());
	return 0;
}
