/* SPDX-License-Identifier: BSD-3-Clause */
#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "host/sysfs.h"
#include "sched/throttle/resource.h"

#define FULL_INTERVAL_NS NS_PER_S
/* A link's speed seldom changes, and reading it takes the rtnl lock. */
#define SPEED_INTERVAL_NS (10 * NS_PER_S)

struct resource_reader {
	const char *root;
	struct resource resource;
	size_t index;
	double gbps;
	int64_t speed_due_ns;
	struct nic_counters *cheap_counters, *all_counters;
	glob_t memory_files;
};

/* Each control group counts its own tasks and its monitoring groups', for each L3 cache. */
static void
find_memory_files(const char *root, glob_t *files)
{
	glob(sysfs_path(root, "/sys/fs/resctrl/{,*/}mon_data/mon_L3_*/mbm_total_bytes").text,
	     GLOB_BRACE, NULL, files);
}

bool
memory_is_counted(const char *root)
{
	glob_t files = {0};

	find_memory_files(root, &files);

	bool is_counted = files.gl_pathc > 0;

	globfree(&files);
	return is_counted;
}

/* Opens the file each time, since it may have been replaced. */
static bool
read_count(const char *path, uint64_t *count)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	char text[64] = "", *start, *end;

	if (fd < 0)
		return false;

	ssize_t length = read(fd, text, sizeof(text) - 1);

	close(fd);
	start = text + strspn(text, " \t");
	if (length <= 0 || !isdigit((unsigned char)*start))
		return false;
	errno = 0;
	*count = strtoull(start, &end, 10);
	/* Scripts that count in floating point write "1500.0". */
	if (*end == '.')
		end += 1 + strspn(end + 1, "0123456789");
	return errno == 0 && end[strspn(end, " \t\r\n")] == '\0';
}

static bool
read_memory(const glob_t *files, uint64_t *total)
{
	for (size_t i = 0; i < files->gl_pathc; i++) {
		uint64_t count;

		if (!read_count(files->gl_pathv[i], &count))
			return false;
		*total += count;
	}
	return files->gl_pathc > 0;
}

static double
link_gbps(const char *root, const struct nic *nic)
{
	struct sysfs_path folder = sysfs_path(root, "/sys/class/net/%s", nic->netdev);
	int64_t mbps = nic->netdev[0] != '\0' ? sysfs_integer(folder.text, "speed", 0) : 0;

	if (mbps > 0 || nic->rdma[0] == '\0')
		return (double)MAX(mbps, 0) / 1000;
	folder = sysfs_path(root, "/sys/class/infiniband/%s/ports/%u", nic->rdma, nic->rdma_port);
	return strtod(sysfs_line(folder.text, "rate").text, NULL);
}

void
resource_reader_discover(struct resource_reader *reader)
{
	const struct nic *nic = &reader->resource.nic;
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (reader->resource.kind == RESOURCE_MEMORY) {
		globfree(&reader->memory_files);
		reader->memory_files = (glob_t){0};
		find_memory_files(reader->root, &reader->memory_files);
	}
	if (reader->resource.kind != RESOURCE_NIC)
		return;
	if (reader->cheap_counters == NULL)
		reader->cheap_counters =
			nic_counters_open(reader->root, nic, NIC_LOAD_PART_COUNTERS);
	if (reader->all_counters == NULL)
		reader->all_counters = nic_counters_open(
			reader->root, nic,
			NIC_LOAD_COUNTERS | NIC_LOAD_PART_COUNTERS | NIC_CONGESTION_COUNTERS);
	if (reader->resource.gbps == 0 && (reader->gbps == 0 || now_ns >= reader->speed_due_ns)) {
		reader->gbps = link_gbps(reader->root, nic);
		reader->speed_due_ns = now_ns + SPEED_INTERVAL_NS;
	}
}

struct resource_reader *
resource_reader_open(const struct resource_list *list, size_t index)
{
	const struct resource *resource = &list->resources[index];
	struct resource_reader *reader = g_new(struct resource_reader, 1);

	*reader = (struct resource_reader){list->root, *resource, index, resource->gbps};
	reader->resource.path = g_strdup(resource->path);
	return reader;
}

void
resource_reader_close(struct resource_reader *reader)
{
	nic_counters_close(reader->cheap_counters);
	nic_counters_close(reader->all_counters);
	globfree(&reader->memory_files);
	g_free(reader->resource.path);
	g_free(reader);
}

static void
read_counts(struct resource_reader *reader, bool is_full, struct load_sample *sample)
{
	const struct resource *resource = &reader->resource;
	struct nic_counters *counters = is_full ? reader->all_counters : reader->cheap_counters;
	uint64_t *count = &sample->counts.values[SINGLE_COUNT];
	int64_t before_ns = clock_ns(CLOCK_MONOTONIC);

	*sample = (struct load_sample){
		.resource = reader->index, .gbps = reader->gbps, .is_full = is_full};
	if (counters != NULL)
		nic_counters_read(counters, &sample->counts);
	else if (!is_full &&
		 (resource->kind == RESOURCE_FILE ? read_count(resource->path, count)
						  : read_memory(&reader->memory_files, count)))
		sample->counts.known = NIC_COUNTER_BIT(SINGLE_COUNT);
	sample->took_ns = clock_ns(CLOCK_MONOTONIC) - before_ns;
	sample->t_ns = before_ns + sample->took_ns / 2;
}

void
resource_reader_read(struct resource_reader *reader, struct load_sample *sample)
{
	read_counts(reader, false, sample);
}

int64_t
resource_reader_read_full(struct resource_reader *reader, struct load_sample *sample)
{
	resource_reader_discover(reader);
	read_counts(reader, true, sample);

	bool brings_only_speed = reader->all_counters != NULL && reader->gbps > 0 &&
				 !nic_counters_use_driver_stats(reader->all_counters) &&
				 (sample->counts.known & NIC_CONGESTION_COUNTERS) == 0;

	return brings_only_speed ? SPEED_INTERVAL_NS : FULL_INTERVAL_NS;
}
