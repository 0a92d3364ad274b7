/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording/recorder.h"
#include "recording/recording.h"
#include "scratch.h"
#include "seeded.h"

#define EXCHANGES_MAX 2000
#define SESSIONS_MAX 4
#define HEADER "src,dst,seq,part,tx_ns,rx_ns\n"

struct heard {
	struct recorded_session recorded;
	struct exchange exchanges[EXCHANGES_MAX];
	size_t count;
	bool ended;
};

static struct heard heard[SESSIONS_MAX];
static size_t heard_count;
static struct error err;

TestSuite(recording, .init = scratch_create, .fini = scratch_remove);

static int
begin(UNUSED void *context, const struct recorded_session *recorded, void **session,
      UNUSED struct error *unused)
{
	cr_assert_lt(heard_count, SESSIONS_MAX);
	heard[heard_count].recorded = *recorded;
	*session = &heard[heard_count++];
	return 0;
}

static void
add(void *session, const struct exchange *exchange)
{
	struct heard *to = session;

	to->exchanges[to->count++ % EXCHANGES_MAX] = *exchange;
}

static void
end(void *session, UNUSED bool whole)
{
	((struct heard *)session)->ended = true;
}

static int
read_path(struct path path)
{
	memset(heard, 0, sizeof(heard));
	heard_count = 0;
	return recording_read((const char *[]){path.text, NULL},
			      &(struct recording_sink){NULL, begin, add, end}, &err);
}

static void
read_text(const char *text)
{
	cr_assert_eq(read_path(scratch_write("s.csv", text)), 0, "%s", err.text);
}

static struct stamp
random_stamp(struct seeded *random)
{
	struct stamp stamp = {.source = seeded_below(random, STAMP_NIC + 1)};

	if (stamp_taken(&stamp)) {
		stamp.ns = (int64_t)seeded_next(random) >> (2 + seeded_below(random, 62));
		stamp.slack_ns = seeded_chance(random, 0.5) ? seeded_next(random) : 0;
	}
	if (stamp.source == STAMP_NIC) {
		stamp.nic_ns = (int64_t)seeded_next(random) >> 1;
		stamp.nic_slack_ns = seeded_next(random);
		stamp.nic_epoch = seeded_next(random);
	}
	return stamp;
}

static struct exchange
random_exchange(struct seeded *random)
{
	struct exchange exchange = {
		.sent_ns = (int64_t)seeded_next(random) >> 2,
		.seq = seeded_next(random),
		.path = seeded_below(random, PATHS_MAX),
		.completed = seeded_chance(random, 0.5),
		.lost = {seeded_below(random, 3), seeded_next(random)},
		.dropped = {seeded_next(random), seeded_below(random, 3)},
	};

	for (int packet = 0; packet < 4 && seeded_chance(random, 0.9); packet++)
		exchange.passages[packet / 2][packet % 2] =
			(struct passage){random_stamp(random), random_stamp(random)};
	return exchange;
}

static bool
same_stamp(const struct stamp *a, const struct stamp *b)
{
	return a->source == b->source && a->ns == b->ns && a->slack_ns == b->slack_ns &&
	       a->nic_ns == b->nic_ns && a->nic_slack_ns == b->nic_slack_ns &&
	       a->nic_epoch == b->nic_epoch;
}

static bool
same_exchange(const struct exchange *a, const struct exchange *b)
{
	bool same = a->sent_ns == b->sent_ns && a->seq == b->seq && a->path == b->path &&
		    a->completed == b->completed && !memcmp(a->lost, b->lost, sizeof(a->lost)) &&
		    !memcmp(a->dropped, b->dropped, sizeof(a->dropped));

	for (int i = 0; i < 4; i++)
		same &= same_stamp(&a->passages[i / 2][i % 2].tx, &b->passages[i / 2][i % 2].tx) &&
			same_stamp(&a->passages[i / 2][i % 2].rx, &b->passages[i / 2][i % 2].rx);
	return same;
}

static struct recorder *
open_named(const char *name, int64_t size_bytes, unsigned lanes)
{
	struct path path = scratch_path(name);
	const struct recorder_settings settings = {path.text, size_bytes};
	struct recorder *recorder;

	cr_assert_eq(recorder_open(&settings, lanes, NULL, &recorder, &err), 0, "%s", err.text);
	return recorder;
}

static struct recorder *
open_recorder(unsigned lanes)
{
	return open_named("s.csv", 0, lanes);
}

Test(recording, every_exchange_comes_back_as_it_was)
{
	static const struct edge_session edges[] = {
		{"=a,\"", "b", "dpdk:net_memif0,role=server", "udp:lo", 1, UINT64_MAX, true},
		{"=a,\"", "=a,\"", "udp:eth0", "udp:eth1", 1, 1, false},
	};
	static struct exchange sent[2][EXCHANGES_MAX];
	struct seeded random = seeded_start("recording", 2);
	struct recorder *recorder = open_recorder(1);
	uint32_t sessions[] = {recorder_begin(recorder, &edges[0]), 0};

	sessions[1] = recorder_begin(recorder, &edges[1]);
	for (int i = 0; i < 2 * EXCHANGES_MAX; i++) {
		sent[i % 2][i / 2] = random_exchange(&random);
		recorder_push(recorder_lane(recorder, 0), sessions[i % 2], &sent[i % 2][i / 2]);
	}
	recorder_close(recorder);
	cr_assert_eq(read_path(scratch_path("s.csv")), 0, "%s", err.text);
	for (int s = 0; s < 2; s++) {
		cr_assert_arr_eq(&heard[s].recorded.edge, &edges[s],
				 offsetof(struct edge_session, simulated) + 1);
		cr_assert(heard[s].ended && heard[s].count == EXCHANGES_MAX);
		for (int i = 0; i < EXCHANGES_MAX; i++)
			cr_assert(same_exchange(&heard[s].exchanges[i], &sent[s][i]), "%d %d", s,
				  i);
	}
}

Test(recording, an_ended_session_is_written_whole_and_then_forgotten, .init = cr_redirect_stderr)
{
	int64_t deadline_us = g_get_monotonic_time() + 60 * G_TIME_SPAN_SECOND;
	struct recorder *recorder = open_recorder(1);
	struct recorder_lane *lane = recorder_lane(recorder, 0);
	uint32_t busy = recorder_begin(recorder, &(struct edge_session){"a", "b"});
	uint32_t idle = recorder_begin(recorder, &(struct edge_session){"a", "c"});

	for (int i = 0; i < EXCHANGES_MAX; i++)
		recorder_push(lane, busy, &(struct exchange){.seq = i});
	recorder_end(recorder, busy);
	recorder_end(recorder, idle);
	/* Once its names are gone, a session's exchanges are refused. */
	while (recorder_counts(recorder).dropped == 0) {
		cr_assert_lt(g_get_monotonic_time(), deadline_us);
		recorder_push(lane, idle, &(struct exchange){0});
		g_usleep(5000);
	}
	recorder_close(recorder);
	cr_assert_eq(read_path(scratch_path("s.csv")), 0, "%s", err.text);
	cr_assert_eq(heard[0].count, EXCHANGES_MAX);
}

Test(recording, a_restart_continues_a_torn_file_with_a_new_session)
{
	for (int run = 1; run <= 2; run++) {
		struct recorder *recorder = open_recorder(2);
		uint32_t session = recorder_begin(
			recorder, &(struct edge_session){"a", "b", "p", "q", run, 1, false});
		FILE *file;

		recorder_push(recorder_lane(recorder, 1), session, &(struct exchange){.seq = run});
		recorder_close(recorder);
		file = fopen(scratch_path("s.csv").text, "a");
		fputs("a,b,7,1,12", file);
		fclose(file);
	}
	cr_redirect_stderr();
	cr_assert_eq(read_path(scratch_path("s.csv")), 0, "%s", err.text);
	cr_assert(heard_count == 2 && heard[0].count == 1 && heard[1].count == 1);
	cr_assert_eq(heard[1].recorded.edge.boot_id, 2);
}

static off_t
record_run(const char *name, int64_t size_bytes, uint64_t boot_id, int exchanges)
{
	struct recorder *recorder = open_named(name, size_bytes, 1);
	uint32_t session =
		recorder_begin(recorder, &(struct edge_session){"a", "b", "p", "q", boot_id});
	struct stat status;

	for (int i = 0; i < exchanges; i++)
		recorder_push(recorder_lane(recorder, 0), session, &(struct exchange){.seq = i});
	recorder_close(recorder);
	cr_assert_eq(stat(scratch_path(name).text, &status), 0);
	return status.st_size;
}

Test(recording, a_packed_file_is_continued_less_its_torn_frame)
{
	off_t bytes = record_run("s.csv.zst", 0, 1, 100);

	cr_assert_lt(bytes, record_run("s.csv", 0, 1, 100) / 3);
	bytes = record_run("s.csv.zst", 0, 2, 1);
	cr_assert_eq(truncate(scratch_path("s.csv.zst").text, bytes - 5), 0);
	record_run("s.csv.zst", 0, 3, 7);
	cr_assert_eq(read_path(scratch_path("s.csv.zst")), 0, "%s", err.text);
	cr_assert(heard_count == 2 && heard[0].count == 100 && heard[1].count == 7);
	cr_assert_eq(heard[1].recorded.edge.boot_id, 3);
}

Test(recording, it_ends_whole_at_its_size, .init = cr_redirect_stderr)
{
	off_t bytes = record_run("s.csv", 3000, 1, 10);

	cr_assert_eq(record_run("s.csv", bytes + 50, 2, 100), bytes);
	cr_assert_eq(read_path(scratch_path("s.csv")), 0, "%s", err.text);
	cr_assert(heard_count == 1 && heard[0].count == 10);
	fclose(stderr);
	cr_assert_gt(fread(err.text, 1, sizeof(err.text) - 1, cr_get_redirected_stderr()), 0);
	cr_assert_not_null(strstr(err.text, "reached --record-size"), "%s", err.text);
}

Test(recording, another_file_is_left_alone)
{
	struct path path = scratch_write("s.csv", "precious\n");
	struct recorder *recorder;
	struct stat status;

	cr_assert_eq(
		recorder_open(&(struct recorder_settings){path.text}, 1, NULL, &recorder, &err),
		-EINVAL);
	cr_assert(stat(path.text, &status) == 0 && status.st_size == 9);
}

Test(recording, a_stalled_disk_drops_and_counts, .init = cr_redirect_stderr)
{
	struct recorder *recorder;
	uint32_t session;
	int fifo;

	cr_assert_eq(mkfifo(scratch_path("s.csv").text, 0600), 0);
	fifo = open(scratch_path("s.csv").text, O_RDONLY | O_NONBLOCK);
	recorder = open_recorder(1);
	session = recorder_begin(recorder, &(struct edge_session){.src = "a", .dst = "b"});
	for (int i = 0; i < 100000; i++)
		recorder_push(recorder_lane(recorder, 0), session, &(struct exchange){.seq = i});
	cr_assert_gt(recorder_counts(recorder).dropped, 50000);
	close(fifo);
	recorder_close(recorder);
	fclose(stderr);
	cr_assert_gt(fread(err.text, 1, sizeof(err.text) - 1, cr_get_redirected_stderr()), 0);
	cr_assert_not_null(strstr(err.text, " of 100000 exchanges"), "%s", err.text);
}

Test(recording, packets_join_by_seq_across_blocks)
{
	read_text(HEADER "b,a,0,1,100,5100\nb,a,0,2,120,5120\nb,a,1,1,900,\nb,a,1,2,920,5920\n"
			 "a,b,0,2,5220,220\na,b,0,1,5200,200\na,b,1,1,6000,1000\na,b,1,2,,1020\n");
	cr_assert_eq(heard_count, 1);
	cr_assert_str_eq(heard[0].recorded.edge.src, "b");
	cr_assert_eq(heard[0].count, 2);
	cr_assert(heard[0].exchanges[0].completed && !heard[0].exchanges[1].completed);
	cr_assert_eq(heard[0].exchanges[0].passages[BACKWARD][1].rx.ns, 220);
	cr_assert_eq(heard[0].exchanges[1].sent_ns, 900);
	cr_assert(heard[0].exchanges[1].lost[FORWARD] == 1 &&
		  !heard[0].exchanges[1].lost[BACKWARD]);
}

Test(recording, packets_without_seq_join_by_time)
{
	read_text("src,dst,tx_ns,rx_ns\na,b,100,5100\na,b,200,\na,b,300,5300\na,b,400,5400\n"
		  "b,a,5110,120\nb,a,5310,320\nb,a,5410,\n");
	cr_assert_eq(heard[0].count, 4);
	cr_assert_eq(heard[0].exchanges[0].passages[BACKWARD][0].rx.ns, 120);
	cr_assert_eq(heard[0].exchanges[2].passages[BACKWARD][0].rx.ns, 320);
	cr_assert_eq(heard[0].exchanges[3].lost[BACKWARD], 1);
}

Test(recording, numbers_are_read_exactly_in_every_safe_form)
{
	const char *const forms[] = {
		"1234567",  " 1234567 ",    "+1234567",  "1234567.0", "\"1,234,567\"",
		"'1234567", "=\"1234567\"", "1 234 567", "1.234.567", "\"1,234,567.00\"",
	};

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		char text[128];

		snprintf(text, sizeof(text), HEADER "a,b,0,1,%s,NaN\n", forms[i]);
		read_text(text);
		cr_assert_eq(heard[0].exchanges[0].sent_ns, 1234567, "%s", forms[i]);
		cr_assert_eq(heard[0].exchanges[0].lost[FORWARD], 1);
	}
}

Test(recording, what_is_wrong_is_named_by_line)
{
	const char *const cases[][2] = {
		{"", "is empty"},
		{"src,dst,tx_ns\n", "no header with rx_ns"},
		{"src,dst,tx_ns,rx_ns,TX_NS\n", ":1: two columns are named tx_ns"},
		{HEADER "\na,b,0,1,1.79E+18,5\n", ":3: tx_ns \"1.79E+18\" has been rounded"},
		{HEADER "a,b,0,1,1790000000123456768.0,5\n", "has been rounded"},
		{HEADER "a,b,0,1,1.5,5\n", ":2: tx_ns \"1.5\" is not a whole number"},
		{HEADER "a,b,0,1,\"1,234\",5\n", "is not a whole number"},
		{HEADER "a,b,0,1,\"12\"3,5\n", "is not a whole number"},
		{HEADER "a,b,0,1,1,99999999999999999999\n",
		 "rx_ns \"99999999999999999999\" must be"},
		{HEADER "a,b,0,3,1,5\n", "part \"3\" must be from 1 to 2"},
		{HEADER "a,b,0,1,1,234,567\n", "more cells"},
		{HEADER "a,b,0\n", "ends before its tx_ns"},
		{HEADER "a,b,0,1,1,5\n\"a,b,0,1,1,5\n\n", ":3: a quote opens"},
		{HEADER ",b,0,1,1,5\n", "src must be"},
		{HEADER "a,\xe9,0,1,1,5\n", "dst is not UTF-8"},
		{HEADER "a,a,0,1,1,5\n", "both a"},
		{HEADER "a,b,0,1,1,5\na,b,1,1,9000000000,5\nb,a,0,1,7,9\n",
		 ":4: the rows of a and b"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_assert_eq(read_path(scratch_write("s.csv", cases[i][0])), -EINVAL, "%s",
			     cases[i][0]);
		cr_assert_not_null(strstr(err.text, cases[i][1]), "%s", err.text);
		cr_assert(heard_count == 0 || heard[0].ended);
	}
}
