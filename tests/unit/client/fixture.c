/* SPDX-License-Identifier: BSD-3-Clause */
#include "fixture.h"

#include <unistd.h>

struct publisher *publisher;
struct sonde *reader;

void
open_publisher(void)
{
	struct error err;

	cr_assert_eq(publisher_open(scratch_path("").text, &publisher, &err), 0, "%s", err.text);
}

void
fixture_start(void)
{
	scratch_create();
	open_publisher();
	cr_assert_eq(sonde_open(scratch_path("").text, &reader), 0);
}

void
fixture_stop(void)
{
	sonde_close(reader);
	publisher_close(publisher);
	scratch_remove();
}

struct published_time
exact_time(int64_t t_ns, int64_t offset_ns)
{
	return (struct published_time){
		.state = SONDE_IN_SYNC,
		.timescale_id = 1,
		.reference = "gpu01",
		.model = {.t_ns = t_ns, .ns = offset_ns, .lo_ns = offset_ns, .hi_ns = offset_ns},
		.expires_raw_ns = TIME_NEVER,
	};
}

void
publish_exact(int64_t from_ns, int64_t offset_ns)
{
	struct published_time time = exact_time(from_ns, offset_ns);

	publisher_time(publisher, from_ns, &time);
}

struct sonde_time
read_while_publishing(struct published_time time)
{
	int64_t deadline_ns = raw_now() + 30 * NS_PER_S;
	struct sonde_time now;

	for (;; usleep(1000)) {
		publisher_time(publisher, raw_now(), &time);
		if (sonde_now(reader, &now) != -ESTALE)
			return now;
		cr_assert_lt(raw_now(), deadline_ns);
	}
}
