/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/clock_history.h"

#include <isa-l/crc.h>
#include <stdio.h>

#include "base/node_name.h"
#include "base/vector.h"
#include "journal/journal_reader.h"
#include "record/record.h"

#define USUAL_WANDER_PPB_PER_S 100

struct reading {
	struct clock_history *history;
	struct byte_map by_name; /* each node's index, plus one */
};

/* What matters here of a `run` record. */
struct daemon_run {
	const char *node, *machine;
	double max_wander_ppb_per_s;
};

static const struct field run_host_fields[] = {
	{FIELD_OF("node", TEXT, struct daemon_run, node)},
	{FIELD_OF("machine", TEXT, struct daemon_run, machine)},
	{0},
};

static const struct field run_settings_fields[] = {
	{FIELD_OF("max_wander", REAL, struct daemon_run, max_wander_ppb_per_s)},
	{0},
};

static struct node_history *
node_named(struct reading *reading, const char *name)
{
	struct clock_history *history = reading->history;
	size_t number = GPOINTER_TO_SIZE(byte_map_get(&reading->by_name, TEXT_KEY(name)));

	if (number == 0) {
		g_strlcpy(APPEND(history->nodes, history->node_count)->name, name, NODE_NAME_SIZE);
		number = history->node_count;
		byte_map_add(&reading->by_name, TEXT_KEY(name), GSIZE_TO_POINTER(number));
	}
	return &history->nodes[number - 1];
}

static int
add_sample(struct samples *samples, struct sample sample, struct error *err)
{
	if (!time_in_range(sample.t_ns) || !time_in_range(sample.ns))
		return error_set(err, EINVAL,
				 "a time is out of range, which is " TIME_RANGE_TEXT
				 "; times are in nanoseconds");
	sample.sequence = samples->count;
	if (sample.uncertainty_ns > TIME_MOST_NS)
		sample.uncertainty_ns = UNCERTAINTY_UNKNOWN;
	*APPEND(samples->all, samples->count) = sample;
	return 0;
}

static int
add_clock(struct reading *reading, const struct clock_record *record, struct error *err)
{
	struct node_history *node = node_named(reading, record->node);
	const struct offset *offset = &record->offset;
	struct sample sample = {record->boot_id, record->timescale_id, offset->t_ns,
				record->cluster_ns, .uncertainty_ns = UNCERTAINTY_UNKNOWN};
	int rc;

	if (!record->has_offset)
		return 0;
	/* Without cluster_ns, the reference's clock is the timescale, and its name the id. */
	if (!record->has_cluster) {
		sample.ns = offset->t_ns - offset->ns;
		sample.timescale_id ^= 1 + crc32_gzip_refl(0, (const uint8_t *)record->reference,
							   strlen(record->reference));
	}
	if (!record->unbounded)
		sample.uncertainty_ns = offset_error_bound_ns(offset);
	rc = add_sample(&node->clock, sample, err);
	if (rc < 0 || record->boot_id != 0 || !*record->reference)
		return rc;

	/* Another tool may write nothing for the reference itself. */
	sample.t_ns -= offset->ns;
	sample.uncertainty_ns = 0;
	return add_sample(&node_named(reading, record->reference)->implied, sample, err);
}

static void
add_run(struct reading *reading, const json_t *json)
{
	struct clock_history *history = reading->history;
	struct daemon_run run = {.max_wander_ppb_per_s = -1};
	struct error ignored;

	/* A malformed field counts as absent. It must not hide the wander, which widens bounds. */
	fields_read(json, run_host_fields, &run, &ignored);
	fields_read(json_object_get(json, "settings"), run_settings_fields, &run, &ignored);
	history->max_wander_ppb_per_s =
		MAX(history->max_wander_ppb_per_s, run.max_wander_ppb_per_s);
	if (run.node && run.machine)
		node_named(reading, run.node)->machines |=
			strcmp(run.machine, "x86_64") == 0 ? MACHINE_X86 : MACHINE_OTHER;
}

static int
add_record(const struct journal_entry *entry, void *context, struct error *err)
{
	struct reading *reading = context;
	struct timescale_record timescale;
	int rc;

	if (entry->kind == ENTRY_CLOCK)
		return add_clock(reading, &entry->clock, err);
	if (entry->kind == ENTRY_WALL) {
		const struct wall_record *wall = &entry->wall;
		struct sample sample = {wall->boot_id, .t_ns = wall->t_ns, .ns = wall->wall_ns,
					.uncertainty_ns = wall->uncertainty_ns,
					.stepped = wall->stepped};

		return add_sample(&node_named(reading, wall->node)->wall, sample, err);
	}
	if (record_is(entry->json, "run")) {
		add_run(reading, entry->json);
		return 0;
	}
	rc = timescale_record_from_json(entry->json, &timescale, err);
	if (rc == 0 && timescale.parent_id != 0) {
		struct timescale_join join = {{timescale.parent_id, timescale.timescale_id},
					      timescale.join_doubt_ns};

		timescale_tree_join(&reading->history->timescales, join);
	}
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
	g_free(node->wall.all);
	g_free(node->clock.all);
	g_free(node->implied.all);
	node->wall = node->clock = node->implied = (struct samples){0};
}

int
clock_history_read(const char *const *paths, struct clock_history *history, struct error *err)
{
	static const char *const types[] = {"clock", "wall", "timescale", "run", NULL};
	struct reading reading = {history};
	int rc;

	*history = (struct clock_history){.max_wander_ppb_per_s = -1};
	rc = journal_read_entries(paths, types, add_record, &reading, err);
	byte_map_clear(&reading.by_name, NULL);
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
		clock_history_make_breakpoints(history, &history->nodes[i]);
		drop_samples(&history->nodes[i]);
	}
	if (history->timescales.join_count > TIMESCALE_JOINS_MAX)
		return error_set(err, EINVAL,
				 "%s has more than the limit of %d changes of timescale; take a "
				 "shorter span with `sonde journal`",
				 paths[0], TIMESCALE_JOINS_MAX);
	return 0;
}

void
clock_history_clear(struct clock_history *history)
{
	for (size_t i = 0; i < history->node_count; i++) {
		drop_samples(&history->nodes[i]);
		g_free(history->nodes[i].breakpoints);
	}
	g_free(history->nodes);
	timescale_tree_clear(&history->timescales);
	*history = (struct clock_history){0};
}

/* The index of the first node whose name is not below `name`. */
static size_t
first_from(const struct clock_history *history, const char *name)
{
	size_t low = 0, high = history->node_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (by_name(&history->nodes[middle], name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool
node_fits(const struct clock_history *history, size_t index, const char *name)
{
	return index < history->node_count && node_names_match(history->nodes[index].name, name);
}

const struct node_history *
clock_history_node(const struct clock_history *history, const char *name)
{
	const struct node_history *nodes = history->nodes;
	size_t bytes = short_name_length(name), at = first_from(history, name);
	bool is_short = name[bytes] == '\0';
	g_autofree char *other_form = NULL;

	if (at < history->node_count && strcmp(nodes[at].name, name) == 0)
		return &nodes[at];
	/* The full names that a short one fits stand together, from "NAME." on. */
	other_form = g_strdup_printf("%.*s%s", (int)bytes, name, is_short ? "." : "");
	at = first_from(history, other_form);
	if (!node_fits(history, at, name) || (is_short && node_fits(history, at + 1, name)))
		return NULL;
	return &nodes[at];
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
