/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * time_record record FILE EXCHANGES: records one edge, and prints the nanoseconds of a push and
 *                                    the exchanges written in a second.
 * time_record page FOLDER:           journals a week, and prints the milliseconds that it takes to
 *                                    read a minute of it, and all its clock records.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "journal/journal.h"
#include "journal/journal_page.h"
#include "record/record.h"
#include "recording/recorder.h"
#include "seeded.h"

#define BURST_EXCHANGES 16000
#define WINDOW_NS (4 * NS_PER_S)
#define WEEK_NS (7 * 86400 * NS_PER_S)
#define EPOCH_NS (1790000000 * NS_PER_S)

static void
must(int rc, const struct error *err)
{
	if (rc < 0)
		exit(log_failure(rc, err));
}

static struct exchange
exchange_numbered(uint32_t seq, struct seeded *random)
{
	struct exchange exchange = {.seq = seq, .path = seq % 8, .completed = true};

	exchange.sent_ns = 47845 * NS_PER_S + seq * 100 * NS_PER_US;
	for (int packet = 0; packet < 4; packet++) {
		int64_t near_ns = exchange.sent_ns + packet * 20 * NS_PER_US;
		int64_t delay_ns = 2000 + (int64_t)seeded_exponential(random, 200);
		struct stamp near = {.ns = near_ns, .source = STAMP_KERNEL, .slack_ns = 25},
			     far = near;

		far.ns += 3824 * NS_PER_S + near_ns / 50000 + (packet < 2 ? delay_ns : -delay_ns);
		exchange.passages[packet / 2][packet % 2] =
			packet < 2 ? (struct passage){near, far} : (struct passage){far, near};
	}
	return exchange;
}

static void
time_recording(const char *path, uint32_t count)
{
	static struct exchange burst[BURST_EXCHANGES];
	struct seeded random = seeded_start("time_record", 1);
	int64_t pushing_ns = 0, writing_ns = 0;
	struct recorder *recorder;
	struct error err;
	uint32_t session, done = 0;
	uint64_t written;

	must(recorder_open(&(struct recorder_settings){path}, 1, NULL, &recorder, &err), &err);
	session = recorder_begin(recorder, &(struct edge_session){.src = "n0", .dst = "n1"});
	for (; done < count; done += BURST_EXCHANGES) {
		int64_t began_ns, began_cpu_ns;

		for (uint32_t i = 0; i < BURST_EXCHANGES; i++)
			burst[i] = exchange_numbered(done + i, &random);
		began_ns = clock_ns(CLOCK_MONOTONIC);
		began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		for (uint32_t i = 0; i < BURST_EXCHANGES; i++)
			recorder_push(recorder_lane(recorder, 0), session, &burst[i]);
		pushing_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns;
		while (recorder_counts(recorder).written + recorder_counts(recorder).dropped <
		       done + BURST_EXCHANGES)
			usleep(100);
		writing_ns += clock_ns(CLOCK_MONOTONIC) - began_ns;
	}
	written = recorder_counts(recorder).written;
	recorder_close(recorder);
	printf("%f %f\n", (double)pushing_ns / done, 1e9 * (double)written / (double)writing_ns);
}

static void
journal_a_week(const char *folder)
{
	const struct journal_settings settings = {256 << 20, WEEK_NS};
	struct clock_record clock = {.node = "n1", .reference = "n0", .boot_id = 1, .status = "ok"};
	struct wall_record wall = {.node = "n1", .boot_id = 1};
	json_t *run = run_record_create("n1", 1, false, NULL);
	struct journal *journal;
	struct error err;

	must(journal_open(folder, &settings, run, EPOCH_NS, &journal, &err), &err);
	clock.has_offset = clock.has_cluster = true;
	for (int64_t t_ns = 0; t_ns < WEEK_NS; t_ns += WINDOW_NS) {
		clock.offset.t_ns = wall.t_ns = t_ns;
		clock.cluster_ns = wall.wall_ns = EPOCH_NS + t_ns;
		journal_write(journal, clock_record_to_json(&clock), wall.wall_ns);
		journal_write(journal, wall_record_to_json(&wall), wall.wall_ns);
		while (t_ns % (1000 * WINDOW_NS) == 0 && !journal_idle(journal))
			usleep(100);
	}
	journal_close(journal);
	json_decref(run);
}

static double
reading_ms(struct journal_query query)
{
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	struct journal_page page = {0}, last;
	struct error err;

	query.limit_bytes = 1 << 20;
	while (!page.done) {
		last = page;
		query.cursor = last.cursor;
		must(journal_read_page(&query, &page, &err), &err);
		journal_page_clear(&page);
	}
	return (double)(clock_ns(CLOCK_MONOTONIC) - began_ns) / NS_PER_MS;
}

static void
time_paging(const char *folder)
{
	int64_t since_ns = EPOCH_NS + WEEK_NS * 6 / 10;

	journal_a_week(folder);
	printf("%f ", reading_ms((struct journal_query){.folder = folder,
							.since_ns = since_ns,
							.until_ns = since_ns + 60 * NS_PER_S}));
	printf("%f\n", reading_ms((struct journal_query){
			       .folder = folder, .since_ns = INT64_MIN, .until_ns = INT64_MAX}));
}

int
main(int argc, char **argv)
{
	if (argc == 4 && strcmp(argv[1], "record") == 0)
		time_recording(argv[2], MAX(strtoul(argv[3], NULL, 10), 1));
	else if (argc == 3 && strcmp(argv[1], "page") == 0)
		time_paging(argv[2]);
	else
		return EXIT_BAD_INPUT;
	return EXIT_FINE;
}
