/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/journal_clock.h"

#include "base/phrase.h"

#define READ_TRIES 4
#define READ_QUICK_NS 2000

struct wall_lookup
journal_clock_lookup(const struct daemon *daemon, int64_t wall_ns)
{
	return (struct wall_lookup){.folder = daemon->config.state_dir,
				    .node = daemon->config.name,
				    .boot_id = daemon->boot_id,
				    .clock = daemon->config.clock,
				    .wall_ns = wall_ns};
}

int64_t
journal_clock_start(struct daemon *daemon)
{
	int64_t raw_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	struct wall_lookup lookup = journal_clock_lookup(daemon, clock_ns(CLOCK_REALTIME));
	struct wall_offset last;

	/* A first timescale starts from the wall clock as --simulate-clock falsifies it. */
	if (!journal_last_wall_offset(&lookup, &last))
		last.offset_ns = local_clock_from_raw(&daemon->config.clock, raw_ns) - raw_ns;
	daemon->wall_offset_ns = last.offset_ns;
	return clock_ns(CLOCK_REALTIME) + last.offset_ns;
}

struct wall_offset
journal_clock_offset(struct daemon *daemon)
{
	int64_t before_ns, wall_ns, took_ns;
	int tries = 0;

	do {
		before_ns = daemon_now(daemon);
		wall_ns = clock_ns(CLOCK_REALTIME);
		took_ns = daemon_now(daemon) - before_ns;
	} while (took_ns > READ_QUICK_NS && ++tries < READ_TRIES);
	if (node_time(daemon->node)->state != TIME_NONE)
		daemon->wall_offset_ns =
			node_best_time_ns(daemon->node, before_ns + took_ns / 2) - wall_ns;
	return (struct wall_offset){wall_ns, daemon->wall_offset_ns};
}

int64_t
journal_clock_now(struct daemon *daemon)
{
	struct wall_offset now = journal_clock_offset(daemon);

	return now.wall_ns + now.offset_ns;
}

void
journal_clock_describe(struct daemon *daemon, json_t *time)
{
	json_object_set_new(time, "wall_offset_ns",
			    integer_if(node_time(daemon->node)->state != TIME_NONE,
				       journal_clock_offset(daemon).offset_ns));
}
