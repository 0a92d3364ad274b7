/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <linux/ethtool.h>
#include <linux/net_tstamp.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/nic_counters.h"
#include "host/nic_stamps.h"
#include "scratch.h"

TestSuite(nic_counters, .init = scratch_create, .fini = scratch_remove);

#define RDMA_PORT "sys/class/infiniband/mlx5_0/ports/1/"
#define NETDEV "sys/class/net/fake0/"

/* The driver of the interface "fake0". */
static struct driver_stat {
	const char *name;
	uint64_t value;
} stats[8];
static struct ethtool_ts_info stamping;

static void
answer_ethtool(void *request)
{
	uint32_t command = *(uint32_t *)request, count = 0;
	struct ethtool_gstrings *names = request;
	struct ethtool_stats *values = request;

	for (; stats[count].name != NULL; count++)
		if (command == ETHTOOL_GSTRINGS)
			strncpy((char *)names->data + count * ETH_GSTRING_LEN, stats[count].name,
				ETH_GSTRING_LEN);
		else if (command == ETHTOOL_GSTATS)
			values->data[count] = stats[count].value;
	if (command == ETHTOOL_GDRVINFO)
		((struct ethtool_drvinfo *)request)->n_stats = count;
	else if (command == ETHTOOL_GSTRINGS)
		names->len = count;
	else if (command == ETHTOOL_GSTATS)
		values->n_stats = count;
	else
		*(struct ethtool_ts_info *)request = stamping;
}

int
ioctl(int fd, unsigned long request, ...)
{
	struct ifreq *interface;
	va_list arguments;

	va_start(arguments, request);
	interface = va_arg(arguments, struct ifreq *);
	va_end(arguments);
	if (request != SIOCETHTOOL || strcmp(interface->ifr_name, "fake0") != 0)
		return syscall(SYS_ioctl, fd, request, interface);
	answer_ethtool(interface->ifr_data);
	return 0;
}

static const struct nic roce = {.pci = "0000:3b:00.0",
				.netdev = "fake0",
				.rdma = "mlx5_0",
				.rdma_port = 1,
				.link_layer = LINK_ETHERNET};

static struct nic_counters *
open_all(const struct nic *nic)
{
	return nic_counters_open(scratch_path("").text, nic, NIC_COUNTER_BIT(NIC_COUNTERS) - 1);
}

static int64_t
read_one(struct nic_counters *counters, enum nic_counter counter)
{
	struct nic_sample sample;

	nic_counters_read(counters, &sample);
	return nic_sample_has(&sample, counter) ? (int64_t)sample.values[counter] : -1;
}

Test(nic_counters, prefers_the_whole_port_and_sums_the_priorities)
{
	struct nic_counters *counters;

	stats[0] = (struct driver_stat){"rx_bytes", 1};
	stats[1] = (struct driver_stat){"rx_bytes_phy", 9000};
	stats[2] = (struct driver_stat){"rx_prio3_pause", 5};
	stats[3] = (struct driver_stat){"rx_prio3_pause_duration", 700};
	stats[4] = (struct driver_stat){"rx_prio6_pause", 2};
	scratch_write(RDMA_PORT "counters/port_rcv_data", "100\n");
	scratch_write(RDMA_PORT "counters/port_xmit_data", "100\n");
	counters = open_all(&roce);
	cr_assert_eq(read_one(counters, NIC_RX_BYTES), 9000);
	cr_assert_eq(read_one(counters, NIC_TX_BYTES), 400);
	cr_assert_eq(read_one(counters, NIC_RX_PAUSE_FRAMES), 7);
	cr_assert_eq(read_one(counters, NIC_RX_PAUSE_US), 700);
	cr_assert_eq(read_one(counters, NIC_CNP_SENT), -1);
	nic_counters_close(counters);
}

Test(nic_counters, the_kernels_own_bytes_are_no_load_of_an_rdma_card)
{
	struct nic plain = {.pci = "0000:3b:00.0", .netdev = "fake0"};
	struct nic_counters *counters;

	scratch_write(NETDEV "statistics/rx_bytes", "123\n");
	scratch_write(RDMA_PORT "counters/port_rcv_data", "N/A (no PMA)\n");
	counters = open_all(&roce);
	cr_assert_eq(read_one(counters, NIC_RX_BYTES), -1);
	nic_counters_close(counters);
	counters = open_all(&plain);
	cr_assert_eq(read_one(counters, NIC_RX_BYTES), 123);
	scratch_write(NETDEV "statistics/rx_bytes", "456\n");
	cr_assert_eq(read_one(counters, NIC_RX_BYTES), 456);
	nic_counters_close(counters);
}

Test(nic_counters, statistics_that_move_or_vanish_give_no_false_value)
{
	struct nic_counters *counters;

	stats[0] = (struct driver_stat){"rx_bytes_phy", 9000};
	scratch_write(RDMA_PORT "counters/port_rcv_data", "100\n");
	counters = open_all(&roce);
	stats[0] = (struct driver_stat){"rx0_packets", 1};
	stats[1] = (struct driver_stat){"rx_bytes_phy", 9001};
	cr_assert_eq(read_one(counters, NIC_RX_BYTES), -1);
	cr_assert_eq(read_one(counters, NIC_RX_BYTES), 9001);
	stats[0].name = NULL;
	for (int i = 0; i < 300; i++)
		cr_assert_eq(read_one(counters, NIC_RX_BYTES), -1);
	nic_counters_close(counters);
}

Test(nic_counters, a_nic_that_stamps_only_ptp_frames_offers_kernel_receive_stamps)
{
	struct nic_stamps offered;

	stamping = (struct ethtool_ts_info){.so_timestamping = SOF_TIMESTAMPING_TX_HARDWARE |
							       SOF_TIMESTAMPING_RX_HARDWARE,
					    .phc_index = 2,
					    .tx_types = 1 << HWTSTAMP_TX_ON,
					    .rx_filters = 1 << HWTSTAMP_FILTER_PTP_V2_EVENT};
	offered = nic_stamps_offered(&roce, TRANSPORT_UDP);
	cr_assert(offered.tx == STAMP_NIC && offered.rx == STAMP_KERNEL && offered.phc_index == 2);
	stamping.rx_filters |= 1 << HWTSTAMP_FILTER_ALL;
	cr_assert_eq(nic_stamps_offered(&roce, TRANSPORT_UDP).rx, STAMP_NIC);
}
