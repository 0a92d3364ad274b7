/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/journal_io.h"

#include "base/phrase.h"

#define READ_TRIES 4
#define READ_QUICK_NS 2000

struct wall_lookup
journal_clock_lookup(const struct journal_io *io, int64_t wall_ns)
{
	return (struct wall_lookup){.folder = io->setup->config.state_dir,
				    .node = io->setup->config.name,
				    .boot_id = io->setup->boot_id,
				    .clock = io->setup->config.clock,
				    .wall_ns = wall_ns};
}

int64_t
journal_clock_start(struct journal_io *io)
{
	int64_t raw_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	struct wall_lookup lookup = journal_clock_lookup(io, clock_ns(CLOCK_REALTIME));
	struct wall_offset last;

	/* A first timescale starts from the wall clock as --simulate-clock falsifies it. */
	if (!journal_last_wall_offset(&lookup, &last))
		last.offset_ns = local_clock_from_raw(&io->setup->config.clock, raw_ns) - raw_ns;
	io->wall_offset_ns = last.offset_ns;
	return clock_ns(CLOCK_REALTIME) + last.offset_ns;
}

struct wall_offset
journal_clock_offset(struct journal_io *io)
{
	int64_t before_ns, wall_ns, took_ns;
	int tries = 0;

	do {
		before_ns = local_now(io->setup);
		wall_ns = clock_ns(CLOCK_REALTIME);
		took_ns = local_now(io->setup) - before_ns;
	} while (took_ns > READ_QUICK_NS && ++tries < READ_TRIES);
	if (node_time(io->node)->state != TIME_NONE)
		io->wall_offset_ns = node_best_time_ns(io->node, before_ns + took_ns / 2) - wall_ns;
	return (struct wall_offset){wall_ns, io->wall_offset_ns};
}

int64_t
journal_clock_now(struct journal_io *io)
{
	struct wall_offset now = journal_clock_offset(io);

	return now.wall_ns + now.offset_ns;
}

void
journal_clock_describe(struct journal_io *io, json_t *time)
{
	json_object_set_new(time, "wall_offset_ns",
			    integer_if(node_time(io->node)->state != TIME_NONE,
				       journal_clock_offset(io).offset_ns));
}

/*
 * A window may have waited for the outcomes of its exchanges, and a reading of the wall clock for
 * the control core. Readers take the latter's date less its reading for the clocks' offset.
 */
static const json_t *
local_date_of(const json_t *record)
{
	if (record_is(record, "edge"))
		return json_object_get(record, "end_ns");
	return record_is(record, "wall") ? json_object_get(record, "t_ns") : NULL;
}

void
journal_io_write(struct journal_io *io, json_t *record)
{
	const json_t *date = local_date_of(record);
	int64_t now_ns;

	io->on_record(io->context, record);
	now_ns = journal_clock_now(io);
	/* In this order, being held up between the two reads can only make the date early. */
	if (date != NULL)
		now_ns -= MAX(local_now(io->setup) - json_integer_value(date), 0);
	journal_write(io->journal, record, now_ns);
}
