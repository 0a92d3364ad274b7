/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/nic_counters.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/ethtool_query.h"
#include "host/sysfs.h"

#define READS_BETWEEN_SEARCHES_MAX 128
#define SUMMED_STATS_MAX 9 /* one for each priority, and the link's */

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
	[NIC_RX_RDMA_BYTES] = "rx_rdma_bytes",
	[NIC_TX_RDMA_BYTES] = "tx_rdma_bytes",
	[NIC_RX_KERNEL_BYTES] = "rx_kernel_bytes",
	[NIC_TX_KERNEL_BYTES] = "tx_kernel_bytes",
};

enum place {
	DRIVER_STATS,   /* `ethtool -S`: the sum of the names that match a pattern */
	RDMA_FILE,      /* under the RDMA port's folder */
	RDMA_WORD_FILE, /* the same, counting four bytes at a time */
	NETDEV_FILE,
	NETDEV_FILE_UNLESS_BYPASSED, /* it misses whatever an RDMA NIC moves past the kernel */
	NETDEV_FILE_BESIDE_RDMA,     /* the same, but of use where that is counted too */
};

/* For each counter, the best comes first. */
static const struct candidate {
	enum nic_counter counter;
	enum place place;
	const char *name;
	/* A file to add, or statistics to take if they are higher. It may be missing. */
	const char *second_name;
} candidates[] = {
	/* A virtual function may list the port's bytes, and leave them at 0. */
	{NIC_RX_BYTES, DRIVER_STATS, "rx_bytes_phy", "rx_vport_*cast_bytes"},
	{NIC_RX_BYTES, DRIVER_STATS, "rx_vport_*cast_bytes"},
	{NIC_RX_BYTES, DRIVER_STATS, "rx_bytes.nic"},
	{NIC_RX_BYTES, RDMA_WORD_FILE, "counters/port_rcv_data"},
	{NIC_RX_BYTES, RDMA_FILE, "hw_counters/rx_bytes"},
	{NIC_RX_BYTES, RDMA_FILE, "hw_counters/ip4InOctets", "hw_counters/ip6InOctets"},
	{NIC_RX_BYTES, NETDEV_FILE_UNLESS_BYPASSED, "statistics/rx_bytes"},
	{NIC_TX_BYTES, DRIVER_STATS, "tx_bytes_phy", "tx_vport_*cast_bytes"},
	{NIC_TX_BYTES, DRIVER_STATS, "tx_vport_*cast_bytes"},
	{NIC_TX_BYTES, DRIVER_STATS, "tx_bytes.nic"},
	{NIC_TX_BYTES, RDMA_WORD_FILE, "counters/port_xmit_data"},
	{NIC_TX_BYTES, RDMA_FILE, "hw_counters/tx_bytes"},
	{NIC_TX_BYTES, RDMA_FILE, "hw_counters/ip4OutOctets", "hw_counters/ip6OutOctets"},
	{NIC_TX_BYTES, NETDEV_FILE_UNLESS_BYPASSED, "statistics/tx_bytes"},
	{NIC_RX_PAUSE_FRAMES, DRIVER_STATS, "rx_prio[0-7]_pause"},
	{NIC_RX_PAUSE_FRAMES, DRIVER_STATS, "rx_pause_ctrl_phy"},
	{NIC_RX_PAUSE_FRAMES, DRIVER_STATS, "@(rx_priority_[0-7]_xoff|link_xoff_rx).nic"},
	{NIC_TX_PAUSE_FRAMES, DRIVER_STATS, "tx_prio[0-7]_pause"},
	{NIC_TX_PAUSE_FRAMES, DRIVER_STATS, "tx_pause_ctrl_phy"},
	{NIC_TX_PAUSE_FRAMES, DRIVER_STATS, "@(tx_priority_[0-7]_xoff|link_xoff_tx).nic"},
	{NIC_RX_PAUSE_US, DRIVER_STATS, "rx_prio[0-7]_pause_duration"},
	{NIC_RX_PAUSE_US, DRIVER_STATS, "rx_global_pause_duration"},
	{NIC_TX_WAIT_TICKS, RDMA_FILE, "counters/port_xmit_wait"},
	{NIC_ECN_MARKED, RDMA_FILE, "hw_counters/np_ecn_marked_roce_packets"},
	{NIC_CNP_SENT, RDMA_FILE, "hw_counters/np_cnp_sent"},
	{NIC_CNP_SENT, RDMA_FILE, "hw_counters/cnpSent"},
	{NIC_CNP_HANDLED, RDMA_FILE, "hw_counters/rp_cnp_handled"},
	{NIC_CNP_HANDLED, RDMA_FILE, "hw_counters/cnpHandled"},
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
	{NIC_RX_RDMA_BYTES, RDMA_WORD_FILE, "counters/port_rcv_data"},
	{NIC_RX_RDMA_BYTES, RDMA_FILE, "hw_counters/rx_bytes"},
	{NIC_RX_RDMA_BYTES, RDMA_FILE, "hw_counters/ip4InOctets", "hw_counters/ip6InOctets"},
	{NIC_TX_RDMA_BYTES, RDMA_WORD_FILE, "counters/port_xmit_data"},
	{NIC_TX_RDMA_BYTES, RDMA_FILE, "hw_counters/tx_bytes"},
	{NIC_TX_RDMA_BYTES, RDMA_FILE, "hw_counters/ip4OutOctets", "hw_counters/ip6OutOctets"},
	{NIC_RX_KERNEL_BYTES, NETDEV_FILE_BESIDE_RDMA, "statistics/rx_bytes"},
	{NIC_TX_KERNEL_BYTES, NETDEV_FILE_BESIDE_RDMA, "statistics/tx_bytes"},
};

/* What one of a candidate's names stands for. */
struct part {
	int fd; /* -1 unless it is a file */
	uint32_t stats[SUMMED_STATS_MAX];
	unsigned int stat_count;
};

struct source {
	const struct candidate *candidate; /* NULL if none was found */
	struct part first, second;
};

struct nic_counters {
	struct nic nic;
	struct sysfs_path netdev_folder, rdma_folder;
	uint32_t wanted;
	struct source sources[NIC_COUNTERS];
	int socket;                  /* -1 if no wanted counter could be among the statistics */
	struct ethtool_stats *stats; /* NULL unless a source needs it */
	uint32_t stat_count;
	unsigned int failed_reads;
};

/* The kernel ignores the buffer's size, and a change of channels can add thousands of entries. */
static void *
allocate_stat_table(size_t header_bytes, uint32_t count, size_t entry_bytes)
{
	return g_malloc0(header_bytes + (count + (size_t)16384) * entry_bytes);
}

static struct ethtool_gstrings *
read_stat_names(struct nic_counters *counters)
{
	struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
	struct ethtool_gstrings *names;

	/* An IPoIB netdev's statistics are those of IP traffic, not the port's. */
	if (counters->socket < 0 || counters->nic.link_layer == LINK_INFINIBAND)
		return NULL;
	counters->stat_count = ethtool_query(counters->socket, counters->nic.netdev, &info) == 0
				       ? info.n_stats
				       : 0;
	if (counters->stat_count == 0)
		return NULL;
	names = allocate_stat_table(sizeof(*names), counters->stat_count, ETH_GSTRING_LEN);
	names->cmd = ETHTOOL_GSTRINGS;
	names->string_set = ETH_SS_STATS;
	if (ethtool_query(counters->socket, counters->nic.netdev, names) == 0 &&
	    names->len == counters->stat_count)
		return names;
	g_free(names);
	return NULL;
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
find_part(const struct nic_counters *counters, const struct ethtool_gstrings *names,
	  enum place place, const char *name, struct part *part)
{
	const struct nic *nic = &counters->nic;
	bool is_of_rdma = place == RDMA_FILE || place == RDMA_WORD_FILE;
	bool is_bypassed = nic->rdma_port > 0 && nic->pci[0] != '\0';
	const char *folder = is_of_rdma ? counters->rdma_folder.text : counters->netdev_folder.text;
	uint64_t value;

	if (name == NULL || (is_of_rdma ? nic->rdma : nic->netdev)[0] == '\0' ||
	    (place == NETDEV_FILE_UNLESS_BYPASSED && is_bypassed))
		return false;
	/* InfiniBand's own counts include IPoIB. */
	if (place == NETDEV_FILE_BESIDE_RDMA && is_bypassed &&
	    (nic->link_layer == LINK_INFINIBAND ||
	     counters->sources[NIC_TX_RDMA_BYTES].candidate == NULL))
		return false;

	if (place == DRIVER_STATS) {
		for (uint32_t i = 0; names != NULL && i < names->len; i++) {
			char stat[ETH_GSTRING_LEN + 1] = "";

			memcpy(stat, names->data + (size_t)i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
			if (part->stat_count < SUMMED_STATS_MAX &&
			    fnmatch(name, stat, FNM_EXTMATCH) == 0)
				part->stats[part->stat_count++] = i;
		}
		return part->stat_count > 0;
	}

	part->fd = open(sysfs_path(folder, "/%s", name).text, O_RDONLY | O_CLOEXEC);
	if (part->fd >= 0 && !read_file(part->fd, &value)) {
		close(part->fd);
		part->fd = -1;
	}
	return part->fd >= 0;
}

static void
close_sources(struct nic_counters *counters)
{
	for (size_t i = 0; i < NIC_COUNTERS; i++) {
		struct source *source = &counters->sources[i];

		if (source->first.fd >= 0)
			close(source->first.fd);
		if (source->second.fd >= 0)
			close(source->second.fd);
		source->first = source->second = (struct part){.fd = -1};
	}
	g_clear_pointer(&counters->stats, g_free);
}

/* A counter stays with the source that it first had: another's value would look like a jump. */
static void
find_sources(struct nic_counters *counters)
{
	g_autofree struct ethtool_gstrings *names = read_stat_names(counters);
	bool needs_stats = false;

	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		const struct candidate *candidate = &candidates[i];
		struct source *source = &counters->sources[candidate->counter];

		if (!(counters->wanted & NIC_COUNTER_BIT(candidate->counter)) ||
		    (source->candidate != NULL && source->candidate != candidate))
			continue;
		if (!find_part(counters, names, candidate->place, candidate->name, &source->first))
			continue;
		find_part(counters, names, candidate->place, candidate->second_name,
			  &source->second);
		source->candidate = candidate;
		needs_stats |= candidate->place == DRIVER_STATS;
	}
	if (needs_stats)
		counters->stats = allocate_stat_table(sizeof(*counters->stats),
						      counters->stat_count, sizeof(uint64_t));
}

struct nic_counters *
nic_counters_open(const char *root, const struct nic *nic, uint32_t wanted)
{
	struct nic_counters *counters = g_new0(struct nic_counters, 1);

	counters->nic = *nic;
	counters->wanted = wanted;
	counters->netdev_folder = sysfs_path(root, "/sys/class/net/%s", nic->netdev);
	counters->rdma_folder =
		sysfs_path(root, "/sys/class/infiniband/%s/ports/%u", nic->rdma, nic->rdma_port);
	counters->socket = (wanted & ~NIC_LOAD_PART_COUNTERS) != 0 ? ethtool_open() : -1;
	for (size_t i = 0; i < NIC_COUNTERS; i++)
		counters->sources[i].first.fd = counters->sources[i].second.fd = -1;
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
	g_free(counters);
}

static uint64_t
sum_stats(const struct part *part, const struct ethtool_stats *stats)
{
	uint64_t sum = 0;

	for (unsigned int i = 0; i < part->stat_count; i++)
		sum += stats->data[part->stats[i]];
	return sum;
}

static bool
read_source(const struct source *source, const struct ethtool_stats *stats, uint64_t *value)
{
	uint64_t second = 0;

	if (source->candidate->place == DRIVER_STATS) {
		if (stats == NULL || source->first.stat_count == 0)
			return false;
		*value = MAX(sum_stats(&source->first, stats), sum_stats(&source->second, stats));
		return true;
	}
	if (!read_file(source->first.fd, value) ||
	    (source->second.fd >= 0 && !read_file(source->second.fd, &second)))
		return false;
	*value = (*value + second) * (source->candidate->place == RDMA_WORD_FILE ? 4 : 1);
	return true;
}

void
nic_counters_read(struct nic_counters *counters, struct nic_sample *sample)
{
	struct ethtool_stats *stats = counters->stats;
	bool failed = false;

	if (stats != NULL) {
		stats->cmd = ETHTOOL_GSTATS;
		stats->n_stats = counters->stat_count;
		/* Once the number of statistics has changed, their positions mean nothing. */
		if (ethtool_query(counters->socket, counters->nic.netdev, stats) < 0 ||
		    stats->n_stats != counters->stat_count)
			stats = NULL;
	}

	*sample = (struct nic_sample){0};
	for (size_t i = 0; i < NIC_COUNTERS; i++) {
		if (counters->sources[i].candidate == NULL)
			continue;
		if (read_source(&counters->sources[i], stats, &sample->values[i]))
			sample->known |= NIC_COUNTER_BIT(i);
		else
			failed = true;
	}

	/* The sources are sought again after 1, 2, 4... failures, and then at a fixed period. */
	counters->failed_reads = failed || sample->known == 0 ? counters->failed_reads + 1 : 0;
	if (__builtin_popcount(counters->failed_reads) == 1 ||
	    counters->failed_reads % READS_BETWEEN_SEARCHES_MAX == READS_BETWEEN_SEARCHES_MAX - 1) {
		close_sources(counters);
		find_sources(counters);
	}
}

bool
nic_counters_use_driver_stats(const struct nic_counters *counters)
{
	return counters->stats != NULL;
}
