/* SPDX-License-Identifier: BSD-3-Clause */
#include "stability/phase_files.h"

#include <math.h>
#include <stdlib.h>

#include "base/hostlist.h"
#include "base/map.h"
#include "base/nanotime.h"
#include "base/node_name.h"
#include "base/vector.h"
#include "journal/journal_reader.h"
#include "stability/phase_column.h"

struct node_offsets {
	struct offset_sample *samples;
	size_t count;
	bool chosen;
};

static void
free_offsets(void *offsets)
{
	g_free(((struct node_offsets *)offsets)->samples);
	g_free(offsets);
}

static int
take_clock(const struct journal_entry *entry, void *by_node, struct error *err UNUSED)
{
	const struct clock_record *record = &entry->clock;
	struct node_offsets *offsets;

	if (!clock_record_is_measured(record))
		return 0;
	if ((offsets = g_hash_table_lookup(by_node, record->node)) == NULL) {
		offsets = g_new0(struct node_offsets, 1);
		g_hash_table_insert(by_node, g_strdup(record->node), offsets);
	}
	*APPEND(offsets->samples, offsets->count) = offset_sample_of(record);
	return 0;
}

/* Returns 1 for a journal, whose offsets go into `by_node`, and 0 for a column. */
static int
read_path(const char *path, const struct phase_settings *settings, struct phase_set *set,
	  GHashTable *by_node, struct error *err)
{
	static const char *const types[] = {"clock", NULL};
	struct named_phase *series;
	struct input *input;
	int rc;

	if (g_file_test(path, G_FILE_TEST_IS_DIR))
		return journal_read_entries((const char *const[]){path, NULL}, types, take_clock,
					    by_node, err)
			       ?: 1;
	if ((rc = input_open(path, &input, err)) < 0)
		return rc;
	if (input_kind_of(input) != INPUT_TABLE) {
		rc = journal_read_input(input, types, take_clock, by_node, err) ?: 1;
	} else {
		series = APPEND(set->series, set->count);
		*series = (struct named_phase){g_strdup(path), {settings->tau0_ns ?: NS_PER_S}};
		rc = phase_read_column(input, settings->column, &series->phase, err);
	}
	input_close(input);
	return rc;
}

static int
choose_node(const char *wanted, void *by_node, struct error *err)
{
	struct node_offsets *offsets = g_hash_table_lookup(by_node, wanted);
	GHashTableIter nodes;
	void *name, *other;

	g_hash_table_iter_init(&nodes, by_node);
	while (offsets == NULL && g_hash_table_iter_next(&nodes, &name, &other))
		offsets = node_names_match(name, wanted) ? other : NULL;
	if (offsets == NULL)
		return error_set(err, EINVAL,
				 "--nodes: the journal has no offset of %s; the reference itself "
				 "has none",
				 wanted);
	offsets->chosen = true;
	return 0;
}

static int
by_name(const void *a, const void *b)
{
	return strverscmp(a, b);
}

static int
add_nodes(GHashTable *by_node, const struct phase_settings *settings, struct phase_set *set,
	  struct error *err)
{
	g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(by_node), by_name);
	int rc;

	if (names == NULL)
		return error_set(err, EINVAL,
				 "no readings, and no `clock` record with an offset from the "
				 "reference; gather the other nodes' records with `sonde journal`");
	if (settings->nodes != NULL &&
	    (rc = hostlist_expand(settings->nodes, choose_node, by_node, err)) < 0)
		return rc;

	for (const GList *name = names; name != NULL; name = name->next) {
		struct node_offsets *offsets = g_hash_table_lookup(by_node, name->data);
		struct named_phase *series;
		double tau0_ns;

		if (settings->nodes != NULL && !offsets->chosen)
			continue;
		qsort(offsets->samples, offsets->count, sizeof(*offsets->samples),
		      offset_sample_compare);
		series = APPEND(set->series, set->count);
		series->name = g_strdup(name->data);
		series->phase = phase_of_offsets(offsets->samples, offsets->count);
		tau0_ns = (double)series->phase.tau0_ns;
		if (settings->tau0_ns > 0 && tau0_ns > 0 &&
		    fabs((double)settings->tau0_ns / tau0_ns - 1) > PHASE_SPACING_TOLERANCE)
			return error_set(err, EINVAL,
					 "the records of %s are %s apart; leave out --tau0",
					 series->name, duration_text(series->phase.tau0_ns).text);
	}
	return 0;
}

int
phase_files_read(const char *const *paths, const struct phase_settings *settings,
		 struct phase_set *set, struct error *err)
{
	g_autoptr(GHashTable) by_node = name_map_create(free_offsets);
	const char *journal = NULL;

	for (; *paths != NULL; paths++) {
		int rc = read_path(*paths, settings, set, by_node, err);

		if (rc < 0)
			return rc;
		journal = rc == 1 ? *paths : journal;
		if (journal != NULL && set->count > 0)
			return error_set(err, EINVAL,
					 "%s is read as a journal and %s as a column of readings; "
					 "give one kind at a time",
					 journal, set->series[0].name);
	}
	set->of_nodes = journal != NULL;
	if (set->of_nodes ? settings->column > 0 : settings->nodes != NULL)
		return error_set(err, EINVAL, "%s, and no file is one",
				 set->of_nodes ? "--column is for tables"
					       : "--nodes is for journals");
	return set->of_nodes ? add_nodes(by_node, settings, set, err) : 0;
}

void
phase_set_clear(struct phase_set *set)
{
	for (size_t i = 0; i < set->count; i++) {
		g_free(set->series[i].name);
		phase_clear(&set->series[i].phase);
	}
	g_free(set->series);
}
