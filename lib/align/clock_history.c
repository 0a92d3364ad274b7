/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/clock_history.h"

#include <isa-l/crc.h>
#include <stdio.h>

#include "base/vector.h"
#include "journal/journal_reader.h"
#include "record/record.h"

#define USUAL_WANDER_PPB_PER_S 100
/* A failover every minute for a week. The way between two timescales may be this long. */
#define JOINS_MAX 10000

struct reading {
	struct clock_history *history;
	json_t *index_by_name;
};

static struct node_history *
node_named(struct reading *reading, const char *name)
{
	struct clock_history *history = reading->history;
	json_t *index = json_object_get(reading->index_by_name, name);
	struct node_history *node;

	if (index)
		return &history->nodes[json_integer_value(index)];
	if (json_object_set_new(reading->index_by_name, name, json_integer(history->node_count)) <
	    0)
		return NULL;
	node = APPEND(history->nodes, history->node_count);
	if (node)
		snprintf(node->name, sizeof(node->name), "%s", name);
	return node;
}

static int
add_sample(struct samples *samples, struct sample sample, struct error *err)
{
	struct sample *added;

	if (!time_in_range(sample.t_ns) || !time_in_range(sample.ns))
		return error_set(err, EINVAL,
				 "a time is out of range, which is " TIME_RANGE_TEXT
				 "; times are in nanoseconds");
	sample.sequence = samples->count;
	if (sample.uncertainty_ns > TIME_MOST_NS)
		sample.uncertainty_ns = UNCERTAINTY_UNKNOWN;
	added = APPEND(samples->all, samples->count);
	if (!added)
		return error_no_memory(err);
	*added = sample;
	return 0;
}

static int
add_wall(struct reading *reading, const struct wall_record *record, struct error *err)
{
	struct node_history *node = node_named(reading, record->node);
	struct sample sample = {record->boot_id, .t_ns = record->t_ns, .ns = record->wall_ns,
				.uncertainty_ns = record->uncertainty_ns,
				.stepped = record->stepped};

	return node ? add_sample(&node->wall, sample, err) : error_no_memory(err);
}

/*
 * Without cluster_ns, the reference's local clock serves as cluster time, and names the timescale.
 */
static struct sample
sample_of(const struct clock_record *record)
{
	const struct offset *offset = &record->offset;
	struct sample sample = {record->boot_id, record->timescale_id, offset->t_ns,
				record->cluster_ns, .uncertainty_ns = UNCERTAINTY_UNKNOWN};

	if (!record->has_cluster) {
		sample.ns = offset->t_ns - offset->ns;
		sample.timescale_id ^= 1 + crc32_gzip_refl(0, (const uint8_t *)record->reference,
							   strlen(record->reference));
	}
	if (!record->unbounded)
		sample.uncertainty_ns = offset_error_bound_ns(offset);
	return sample;
}

static int
add_clock(struct reading *reading, const struct clock_record *record, struct error *err)
{
	struct node_history *node = node_named(reading, record->node);
	struct sample sample;
	int rc;

	if (!node)
		return error_no_memory(err);
	if (!record->has_offset)
		return 0;
	sample = sample_of(record);
	rc = add_sample(&node->clock, sample, err);
	if (rc < 0 || record->boot_id != 0 || !*record->reference)
		return rc;

	/* Another tool may write nothing for the reference itself. */
	node = node_named(reading, record->reference);
	sample.t_ns -= record->offset.ns;
	sample.uncertainty_ns = 0;
	return node ? add_sample(&node->implied, sample, err) : error_no_memory(err);
}

static int
add_run(struct reading *reading, const json_t *run, struct error *err)
{
	struct clock_history *history = reading->history;
	const json_t *wander = json_object_get(json_object_get(run, "settings"), "max_wander");
	const char *name = json_string_value(json_object_get(run, "node"));
	const char *machine = json_string_value(json_object_get(run, "machine"));
	struct node_history *node;

	if (json_is_number(wander))
		history->max_wander_ppb_per_s =
			MAX(history->max_wander_ppb_per_s, json_number_value(wander));
	if (!name || !machine)
		return 0;
	node = node_named(reading, name);
	if (!node)
		return error_no_memory(err);
	node->machines |= strcmp(machine, "x86_64") == 0 ? MACHINE_X86 : MACHINE_OTHER;
	return 0;
}

static int
add_record(const struct journal_entry *entry, void *context, struct error *err)
{
	struct reading *reading = context;
	struct clock_history *history = reading->history;
	const json_t *json = entry->json;
	struct timescale_record timescale;
	int rc;

	if (entry->kind == ENTRY_CLOCK)
		return add_clock(reading, &entry->clock, err);
	if (entry->kind == ENTRY_WALL)
		return add_wall(reading, &entry->wall, err);
	if (record_is(json, "run"))
		return add_run(reading, json, err);
	rc = timescale_record_from_json(json, &timescale, err);
	if (rc == 0 && timescale.parent_id != 0 &&
	    !clock_history_join(
		    history, (struct timescale_join){{timescale.parent_id, timescale.timescale_id},
						     timescale.join_doubt_ns}))
		return error_no_memory(err);
	return rc;
}

static int
by_name(const void *a, const void *b)
{
	return strverscmp(a, b); /* a node starts with its name */
}

static void
drop_samples(struct node_history *node)
{
	free(node->wall.all);
	free(node->clock.all);
	free(node->implied.all);
	node->wall = node->clock = node->implied = (struct samples){0};
}

int
clock_history_read(const char *const *paths, struct clock_history *history, struct error *err)
{
	static const char *const types[] = {"clock", "wall", "timescale", "run", NULL};
	struct reading reading = {history, json_object()};
	int rc;

	*history = (struct clock_history){.max_wander_ppb_per_s = -1};
	rc = journal_read_entries(paths, types, add_record, &reading, err);
	json_decref(reading.index_by_name);
	if (rc < 0)
		return rc;
	if (history->node_count == 0)
		return error_set(err, EINVAL,
				 "%s holds no clock or wall records; get them with `sonde journal`",
				 paths[0]);
	if (history->max_wander_ppb_per_s < 0)
		history->max_wander_ppb_per_s = USUAL_WANDER_PPB_PER_S;

	qsort(history->nodes, history->node_count, sizeof(*history->nodes), by_name);
	for (size_t i = 0; i < history->node_count; i++) {
		if (!clock_history_link_breakpoints(history, &history->nodes[i]))
			return error_no_memory(err);
		drop_samples(&history->nodes[i]);
	}
	if (history->timescales.join_count > JOINS_MAX)
		return error_set(err, EINVAL,
				 "%s has more than the limit of %d changes of timescale; take a "
				 "shorter span with `sonde journal`",
				 paths[0], JOINS_MAX);
	return 0;
}

void
clock_history_clear(struct clock_history *history)
{
	for (size_t i = 0; i < history->node_count; i++) {
		drop_samples(&history->nodes[i]);
		free(history->nodes[i].breakpoints);
	}
	free(history->nodes);
	timescale_tree_clear(&history->timescales);
	*history = (struct clock_history){0};
}

const struct node_history *
clock_history_node(const struct clock_history *history, const char *name)
{
	return bsearch(name, history->nodes, history->node_count, sizeof(*history->nodes), by_name);
}

struct node_names
clock_history_names(const struct clock_history *history)
{
	struct node_names names = {""};
	size_t length = 0, i = 0;

	for (; i < history->node_count && length < sizeof(names.text) - NODE_NAME_SIZE - 40; i++)
		length +=
			sprintf(names.text + length, "%s%s", i ? ", " : "", history->nodes[i].name);
	if (i < history->node_count)
		sprintf(names.text + length, " and %zu more", history->node_count - i);
	return names;
}

bool
clock_history_join(struct clock_history *history, struct timescale_join join)
{
	if (history->timescales.join_count > JOINS_MAX)
		return true; /* clock_history_read() refuses it */
	return timescale_tree_join(&history->timescales, join);
}
