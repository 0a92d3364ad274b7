/* SPDX-License-Identifier: BSD-3-Clause */
#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/segment.h"
#include "fixture.h"
#include "seeded.h"

TestSuite(attach, .init = fixture_start, .fini = fixture_stop);

static void
overwrite(off_t offset, const void *bytes, size_t size)
{
	int fd = open(scratch_path(SEGMENT_FILE).text, O_WRONLY);

	cr_assert_eq(pwrite(fd, bytes, size, offset), (ssize_t)size);
	close(fd);
}

static void
stop_publisher(void)
{
	publisher_close(publisher);
	publisher = NULL;
}

static void
expect_picked_up(void)
{
	open_publisher();
	cr_expect_gt(read_while_publishing(exact_time(raw_now(), CLUSTER_OFFSET_NS)).cluster_ns,
		     CLUSTER_OFFSET_NS);
}

static void
expect_refused_then_replaced(int result)
{
	struct sonde *other;

	cr_expect_eq(sonde_open(scratch_path("").text, &other), result);
	cr_expect_null(other);
	expect_picked_up();
}

Test(attach, restart_keeps_readers_and_history)
{
	int64_t stamp = raw_now();
	struct sonde_time time;

	publish_exact(stamp, 5);
	stop_publisher();
	cr_expect_eq(sonde_now(reader, &time), -ESTALE);
	expect_picked_up();
	cr_assert_eq(sonde_convert(reader, SONDE_CLOCK_LOCAL, stamp, &time), 0);
	cr_expect_eq(time.cluster_ns, stamp + 5);
}

Test(attach, removed_file)
{
	stop_publisher();
	cr_assert_eq(unlink(scratch_path(SEGMENT_FILE).text), 0);
	expect_refused_then_replaced(-ENOENT);
}

Test(attach, truncated_file)
{
	stop_publisher();
	cr_assert_eq(truncate(scratch_path(SEGMENT_FILE).text, sizeof(struct segment) - 1), 0);
	expect_refused_then_replaced(-EBADMSG);
}

Test(attach, foreign_file)
{
	stop_publisher();
	overwrite(0, "#!", 2);
	expect_refused_then_replaced(-EBADMSG);
}

Test(attach, later_version)
{
	stop_publisher();
	overwrite(offsetof(struct segment, version), &(uint32_t){SEGMENT_VERSION + 1}, 4);
	expect_refused_then_replaced(-EPROTONOSUPPORT);
}

Test(attach, another_boot)
{
	stop_publisher();
	overwrite(offsetof(struct segment, boot_id), "x", 1);
	expect_refused_then_replaced(-ESTALE);
}

Test(attach, damage_gives_no_wrong_time)
{
	struct seeded random = seeded_start("damage", 1);
	size_t first = offsetof(struct segment, generation), refused = 0;
	int64_t start_ns = raw_now();

	for (int i = 0; i < 100; i++)
		publish_exact(start_ns + i, 1000 * i);
	stop_publisher();
	for (int trial = 0; trial < 300; trial++) {
		uint64_t junk = seeded_next(&random);

		overwrite(first + seeded_below(&random, trial < 290 ? 17000 : 200), &junk, 1);
		for (int i = 0; i < 100; i++) {
			struct sonde_time time;

			if (sonde_convert(reader, SONDE_CLOCK_LOCAL, start_ns + i, &time) < 0)
				refused++;
			else if (time.cluster_ns != start_ns + 1001 * i)
				cr_assert_fail("trial %d, model %d", trial, i);
		}
	}
	cr_expect_gt(refused, 0);
	expect_picked_up();
}

Test(attach, all_may_read_and_only_the_daemon_write)
{
	struct stat status;

	stop_publisher();
	cr_assert_eq(chmod(scratch_path(SEGMENT_FILE).text, 0666), 0);
	umask(077);
	expect_picked_up();
	cr_assert_eq(stat(scratch_path(SEGMENT_FILE).text, &status), 0);
	cr_expect_eq(status.st_mode & ALLPERMS, 0644);
}

Test(attach, child_born_into_a_time_namespace)
{
	int64_t stamp = raw_now();
	struct sonde_time time;
	FILE *offsets;
	int status;

	publish_exact(stamp - 1000, 5);
	cr_assert_eq(sonde_convert(reader, SONDE_CLOCK_LOCAL, stamp, &time), 0);
	if (unshare(CLONE_NEWTIME) < 0)
		cr_skip_test("time namespaces need root");
	offsets = fopen("/proc/self/timens_offsets", "w");
	fputs("monotonic 0 100\n", offsets);
	cr_assert_eq(fclose(offsets), 0);

	if (fork() == 0)
		_exit(sonde_convert(reader, SONDE_CLOCK_LOCAL, stamp + 100, &time) < 0 ||
		      time.cluster_ns != stamp + 5);
	wait(&status);
	cr_expect_eq(status, 0);
}
