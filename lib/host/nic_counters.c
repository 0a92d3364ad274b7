/* SPDX-License-Identifier: BSD-3-Clause */
#include "nic_counters.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ethtool_query.h"
#include "sysfs.h"

#define READS_BETWEEN_SEARCHES 100
#define SUMMED_STATS_MAX 8 /* one for each priority */

const char *const nic_counter_names[NIC_COUNTERS] = {
	[NIC_RX_BYTES] = "rx_bytes",
	[NIC_TX_BYTES] = "tx_bytes",
	[NIC_RX_PAUSE_FRAMES] = "rx_pause_frames",
	[NIC_TX_PAUSE_FRAMES] = "tx_pause_frames",
	[NIC_RX_PAUSE_US] = "rx_pause_us",
	[NIC_TX_WAIT_TICKS] = "tx_wait_ticks",
	[NIC_ECN_MARKED] = "ecn_marked",
	[NIC_CNP_SENT] = "cnp_sent",
	[NIC_CNP_HANDLED] = "cnp_handled",
	[NIC_ALLOWANCE_EXCEEDED] = "allowance_exceeded",
	[NIC_RX_DISCARDS] = "rx_discards",
	[NIC_TX_DISCARDS] = "tx_discards",
	[NIC_OUT_OF_BUFFER] = "out_of_buffer",
	[NIC_OUT_OF_SEQUENCE] = "out_of_sequence",
	[NIC_ACK_TIMEOUTS] = "ack_timeouts",
	[NIC_RX_ERRORS] = "rx_errors",
	[NIC_TX_ERRORS] = "tx_errors",
	[NIC_SYMBOL_ERRORS] = "symbol_errors",
	[NIC_LINK_RECOVERIES] = "link_recoveries",
	[NIC_LINK_DOWNS] = "link_downs",
};

enum place {
	DRIVER_STATS,   /* `ethtool -S`: the sum of the names that match a pattern */
	RDMA_FILE,      /* under the RDMA port's folder */
	RDMA_WORD_FILE, /* the same, counting four bytes at a time */
	NETDEV_FILE,
	NETDEV_FILE_UNLESS_BYPASSED, /* it misses whatever an RDMA NIC moves past the kernel */
};

/* For each counter, the best comes first. */
static const struct candidate {
	enum nic_counter counter;
	enum place place;
	const char *name;
} candidates[] = {
	{NIC_RX_BYTES, DRIVER_STATS, "rx_bytes_phy"},
	{NIC_RX_BYTES, DRIVER_STATS, "rx_vport_*cast_bytes"}, /* a VF: Ethernet and RDMA */
	{NIC_RX_BYTES, RDMA_WORD_FILE, "counters/port_rcv_data"},
	{NIC_RX_BYTES, RDMA_FILE, "hw_counters/rx_bytes"},
	{NIC_RX_BYTES, NETDEV_FILE_UNLESS_BYPASSED, "statistics/rx_bytes"},
	{NIC_TX_BYTES, DRIVER_STATS, "tx_bytes_phy"},
	{NIC_TX_BYTES, DRIVER_STATS, "tx_vport_*cast_bytes"},
	{NIC_TX_BYTES, RDMA_WORD_FILE, "counters/port_xmit_data"},
	{NIC_TX_BYTES, RDMA_FILE, "hw_counters/tx_bytes"},
	{NIC_TX_BYTES, NETDEV_FILE_UNLESS_BYPASSED, "statistics/tx_bytes"},
	{NIC_RX_PAUSE_FRAMES, DRIVER_STATS, "rx_prio[0-7]_pause"},
	{NIC_RX_PAUSE_FRAMES, DRIVER_STATS, "rx_pause_ctrl_phy"},
	{NIC_TX_PAUSE_FRAMES, DRIVER_STATS, "tx_prio[0-7]_pause"},
	{NIC_TX_PAUSE_FRAMES, DRIVER_STATS, "tx_pause_ctrl_phy"},
	{NIC_RX_PAUSE_US, DRIVER_STATS, "rx_prio[0-7]_pause_duration"},
	{NIC_RX_PAUSE_US, DRIVER_STATS, "rx_global_pause_duration"},
	{NIC_TX_WAIT_TICKS, RDMA_FILE, "counters/port_xmit_wait"},
	{NIC_ECN_MARKED, RDMA_FILE, "hw_counters/np_ecn_marked_roce_packets"},
	{NIC_CNP_SENT, RDMA_FILE, "hw_counters/np_cnp_sent"},
	{NIC_CNP_HANDLED, RDMA_FILE, "hw_counters/rp_cnp_handled"},
	{NIC_ALLOWANCE_EXCEEDED, DRIVER_STATS, "@(bw_in|bw_out|pps)_allowance_exceeded"},
	{NIC_RX_DISCARDS, DRIVER_STATS, "rx_discards_phy"},
	{NIC_RX_DISCARDS, NETDEV_FILE, "statistics/rx_missed_errors"},
	{NIC_TX_DISCARDS, DRIVER_STATS, "tx_discards_phy"},
	{NIC_TX_DISCARDS, RDMA_FILE, "counters/port_xmit_discards"},
	{NIC_TX_DISCARDS, NETDEV_FILE, "statistics/tx_dropped"},
	{NIC_OUT_OF_BUFFER, RDMA_FILE, "hw_counters/out_of_buffer"},
	{NIC_OUT_OF_SEQUENCE, RDMA_FILE, "hw_counters/out_of_sequence"},
	{NIC_ACK_TIMEOUTS, RDMA_FILE, "hw_counters/local_ack_timeout_err"},
	{NIC_RX_ERRORS, DRIVER_STATS, "rx_crc_errors_phy"},
	{NIC_RX_ERRORS, RDMA_FILE, "counters/port_rcv_errors"},
	{NIC_RX_ERRORS, NETDEV_FILE, "statistics/rx_errors"},
	{NIC_TX_ERRORS, NETDEV_FILE, "statistics/tx_errors"},
	{NIC_SYMBOL_ERRORS, DRIVER_STATS, "rx_symbol_err_phy"},
	{NIC_SYMBOL_ERRORS, RDMA_FILE, "counters/symbol_error"},
	{NIC_LINK_RECOVERIES, RDMA_FILE, "counters/link_error_recovery"},
	{NIC_LINK_DOWNS, DRIVER_STATS, "link_down_events_phy"},
	{NIC_LINK_DOWNS, RDMA_FILE, "counters/link_downed"},
	{NIC_LINK_DOWNS, NETDEV_FILE, "carrier_down_count"},
};

struct source {
	const struct candidate *candidate; /* NULL if none was found */
	int fd;                            /* -1 unless it is a file */
	uint32_t stats[SUMMED_STATS_MAX];
	unsigned int stat_count;
};

struct nic_counters {
	struct nic nic;
	struct sysfs_path netdev_folder, rdma_folder;
	uint32_t wanted;
	struct source sources[NIC_COUNTERS];
	int socket;
	struct ethtool_stats *stats; /* NULL unless a source needs it */
	uint32_t stat_count;
	unsigned int failed_reads;
};

static uint32_t
count_stats(const struct nic_counters *counters)
{
	struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};

	return ethtool_query(counters->socket, counters->nic.netdev, &info) == 0 ? info.n_stats : 0;
}

/* The kernel ignores the buffer's size, and a change of channels can add thousands of entries. */
static void *
allocate_stat_table(size_t header_bytes, uint32_t count, size_t entry_bytes)
{
	return calloc(1, header_bytes + (count + (size_t)16384) * entry_bytes);
}

static struct ethtool_gstrings *
read_stat_names(struct nic_counters *counters)
{
	struct ethtool_gstrings *names;

	/* An IPoIB netdev's statistics are those of IP traffic, not the port's. */
	if (counters->nic.link_layer == LINK_INFINIBAND)
		return NULL;
	counters->stat_count = count_stats(counters);
	if (counters->stat_count == 0)
		return NULL;
	names = allocate_stat_table(sizeof(*names), counters->stat_count, ETH_GSTRING_LEN);
	if (names == NULL)
		return NULL;
	names->cmd = ETHTOOL_GSTRINGS;
	names->string_set = ETH_SS_STATS;
	if (ethtool_query(counters->socket, counters->nic.netdev, names) == 0 &&
	    names->len == counters->stat_count)
		return names;
	free(names);
	return NULL;
}

static bool
find_stats(struct source *source, const struct ethtool_gstrings *names, const char *pattern)
{
	for (uint32_t i = 0; names != NULL && i < names->len; i++) {
		char name[ETH_GSTRING_LEN + 1] = "";

		memcpy(name, names->data + (size_t)i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
		if (source->stat_count < SUMMED_STATS_MAX &&
		    fnmatch(pattern, name, FNM_EXTMATCH) == 0)
			source->stats[source->stat_count++] = i;
	}
	return source->stat_count > 0;
}

/* A counter that the firmware lacks reads "N/A (no PMA)". */
static bool
read_file(int fd, uint64_t *value)
{
	char text[32] = "", *end;

	if (pread(fd, text, sizeof(text) - 1, 0) <= 0)
		return false;
	*value = strtoull(text, &end, 10);
	return end > text;
}

static bool
find_file(const struct nic_counters *counters, struct source *source,
	  const struct candidate *candidate)
{
	const struct nic *nic = &counters->nic;
	bool of_rdma = candidate->place == RDMA_FILE || candidate->place == RDMA_WORD_FILE;
	const char *folder = of_rdma ? counters->rdma_folder.text : counters->netdev_folder.text;
	uint64_t value;

	if ((of_rdma ? nic->rdma : nic->netdev)[0] == '\0' ||
	    (candidate->place == NETDEV_FILE_UNLESS_BYPASSED && nic->rdma_port > 0 &&
	     nic->pci[0] != '\0'))
		return false;
	source->fd = open(sysfs_path(folder, "/%s", candidate->name).text, O_RDONLY | O_CLOEXEC);
	if (source->fd >= 0 && !read_file(source->fd, &value)) {
		close(source->fd);
		source->fd = -1;
	}
	return source->fd >= 0;
}

static void
close_sources(struct nic_counters *counters)
{
	for (size_t i = 0; i < NIC_COUNTERS; i++) {
		struct source *source = &counters->sources[i];

		if (source->fd >= 0)
			close(source->fd);
		*source = (struct source){.candidate = source->candidate, .fd = -1};
	}
	free(counters->stats);
	counters->stats = NULL;
}

/* A counter stays with the source that it first had: another's value would look like a jump. */
static void
find_sources(struct nic_counters *counters)
{
	struct ethtool_gstrings *names = read_stat_names(counters);
	bool needs_stats = false;

	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		const struct candidate *candidate = &candidates[i];
		struct source *source = &counters->sources[candidate->counter];

		if (!(counters->wanted & NIC_COUNTER_BIT(candidate->counter)) ||
		    (source->candidate != NULL && source->candidate != candidate))
			continue;
		if (candidate->place == DRIVER_STATS ? find_stats(source, names, candidate->name)
						     : find_file(counters, source, candidate))
			source->candidate = candidate;
		needs_stats |= source->stat_count > 0;
	}
	if (needs_stats)
		counters->stats = allocate_stat_table(sizeof(*counters->stats),
						      counters->stat_count, sizeof(uint64_t));
	free(names);
}

struct nic_counters *
nic_counters_open(const char *root, const struct nic *nic, uint32_t wanted)
{
	struct nic_counters *counters = calloc(1, sizeof(*counters));

	if (counters == NULL)
		return NULL;
	counters->nic = *nic;
	counters->wanted = wanted;
	counters->netdev_folder = sysfs_path(root, "/sys/class/net/%s", nic->netdev);
	counters->rdma_folder =
		sysfs_path(root, "/sys/class/infiniband/%s/ports/%u", nic->rdma, nic->rdma_port);
	counters->socket = ethtool_open();
	for (size_t i = 0; i < NIC_COUNTERS; i++)
		counters->sources[i].fd = -1;
	find_sources(counters);
	return counters;
}

void
nic_counters_close(struct nic_counters *counters)
{
	if (counters == NULL)
		return;
	close_sources(counters);
	if (counters->socket >= 0)
		close(counters->socket);
	free(counters);
}

/* Once the number of statistics has changed, their positions mean nothing. */
static bool
read_stats(struct nic_counters *counters)
{
	if (counters->stats == NULL || count_stats(counters) != counters->stat_count)
		return false;
	counters->stats->cmd = ETHTOOL_GSTATS;
	counters->stats->n_stats = counters->stat_count;
	return ethtool_query(counters->socket, counters->nic.netdev, counters->stats) == 0 &&
	       counters->stats->n_stats == counters->stat_count;
}

static bool
read_source(const struct source *source, const struct ethtool_stats *stats, uint64_t *value)
{
	if (source->candidate->place == DRIVER_STATS) {
		for (unsigned int i = 0; stats != NULL && i < source->stat_count; i++)
			*value += stats->data[source->stats[i]];
		return stats != NULL && source->stat_count > 0;
	}
	if (!read_file(source->fd, value))
		return false;
	*value *= source->candidate->place == RDMA_WORD_FILE ? 4 : 1;
	return true;
}

void
nic_counters_read(struct nic_counters *counters, struct nic_sample *sample)
{
	const struct ethtool_stats *stats = read_stats(counters) ? counters->stats : NULL;
	bool failed = false;

	*sample = (struct nic_sample){0};
	for (size_t i = 0; i < NIC_COUNTERS; i++) {
		if (counters->sources[i].candidate == NULL)
			continue;
		if (read_source(&counters->sources[i], stats, &sample->values[i]))
			sample->known |= NIC_COUNTER_BIT(i);
		else
			failed = true;
	}
	if (!failed && sample->known != 0) {
		counters->failed_reads = 0;
	} else if (counters->failed_reads++ % READS_BETWEEN_SEARCHES == 0) {
		close_sources(counters);
		find_sources(counters);
	}
}
