/* SPDX-License-Identifier: BSD-3-Clause */
/* The diagnosis that opens the page, and the fabric with its faults. */
#include <stdlib.h>

#include "base/phrase.h"
#include "base/vector.h"
#include "diagnose/saved_diagnosis.h"
#include "matrix/saved_matrix.h"
#include "report/fabric_drawing.h"
#include "report/report_parts.h"

#define PLACES_SHOWN 100
#define TIMES_SHOWN 5
#define ADDRESSES_SHOWN 4
#define UNEXPLAINED_SHOWN 20

/* All the times that one place was at fault. */
struct place {
	json_t *fault; /* the gravest */
	json_t *times;
	size_t count, order;
	double lasted_ns;
	bool ongoing;
};

struct verdict {
	struct place *places;
	size_t place_count;
	struct name_numbers numbers;
	json_t *sources;
};

int
report_keep_evidence(struct report *report, const struct journal_entry *entry, struct error *err)
{
	int rc;

	if (entry->kind == ENTRY_MATRIX) {
		diagnose_matrix(entry->json, report->limits, &report->matrix_diagnosis,
				&report->matrix_failure);
		report->matrix_failed = json_is_false(json_object_get(entry->json, "passed"));
		return 0;
	}
	if (report->history_failure.text[0] != '\0' ||
	    (entry->kind == ENTRY_OTHER &&
	     !g_strv_contains(saved_history_types, record_type(entry->json))))
		return 0;
	rc = saved_history_add(&report->history, entry, err);
	/* The plots are worth having even if there is no room for the temporary file. */
	if (rc < 0 && rc != -EINVAL)
		report->history_failure = *err;
	return rc == -EINVAL ? rc : 0;
}

static int
gravity_of(const json_t *fault)
{
	static const char *const kinds[] = {"overloaded", "unreachable",   "slow",
					    "miswired",   "low_bandwidth", "mtu",
					    "lossy",      "stalled",       "dead"};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (text_is(fault, "kind", kinds[i]))
			return (int)i;
	return 0;
}

static int
compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;
	double a_loss = number_of(a->fault, "loss_ratio"),
	       b_loss = number_of(b->fault, "loss_ratio");

	if (gravity_of(a->fault) != gravity_of(b->fault))
		return gravity_of(b->fault) - gravity_of(a->fault);
	if (a->lasted_ns != b->lasted_ns)
		return a->lasted_ns > b->lasted_ns ? -1 : 1;
	if (a_loss != b_loss)
		return a_loss > b_loss ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

/* A fault that reaches into the window which begins last was not seen to end. */
static void
add_faults(struct verdict *verdict, const char *source, const json_t *reply, double last_window_ns)
{
	json_t *fault;
	size_t i;

	json_array_foreach(json_object_get(reply, "faults"), i, fault) {
		size_t number =
			name_number(&verdict->numbers, NAME_PARTS(source, text_of(fault, "id"),
								  text_of(fault, "kind")));
		struct place *place;

		if (number == verdict->place_count)
			*APPEND(verdict->places, verdict->place_count) =
				(struct place){fault, json_array(), .order = number};
		place = &verdict->places[number];
		if (number_of(fault, "loss_ratio") > number_of(place->fault, "loss_ratio"))
			place->fault = fault;
		if (json_object_get(fault, "when") == NULL)
			continue;
		if (place->count++ < TIMES_SHOWN)
			json_array_append(place->times, json_object_get(fault, "when"));
		place->lasted_ns += number_of(fault, "last_ns") - number_of(fault, "first_ns");
		place->ongoing |= number_of(fault, "last_ns") > last_window_ns;
	}
}

static json_t *
first_of(const json_t *object, const char *key, size_t most)
{
	const json_t *all = json_object_get(object, key);
	json_t *some = json_array();

	for (size_t i = 0; i < MIN(json_array_size(all), most); i++)
		json_array_append(some, json_array_get(all, i));
	return some;
}

/* What a diagnosis went by, and what it left open; or else why there is none. */
static json_t *
add_source(struct verdict *verdict, const char *name, const json_t *reply,
	   const struct error *failure)
{
	json_t *source =
		OBJECT({"name", json_string(name)}, {"failure", text_or_null(failure->text)},
		       {"edges", field_of(reply, "edges")}, {"ports", field_of(reply, "ports")},
		       {"notes", first_of(reply, "notes", UNEXPLAINED_SHOWN)},
		       {"unexplained", first_of(reply, "unexplained", UNEXPLAINED_SHOWN)},
		       {"unexplained_count",
			json_integer(json_array_size(json_object_get(reply, "unexplained")))});

	json_array_append_new(verdict->sources, source);
	return source;
}

static json_t *
judge_journal(struct report *report, struct verdict *verdict, struct fabric_map **map)
{
	struct saved_history *history = &report->history;
	struct health_limits limits = report->limits;
	json_t *reply = NULL, *source;

	if (limits.max_loss < 0)
		limits.max_loss = MAX_LOSS_DEFAULT;
	if (report->history_failure.text[0] == '\0')
		diagnose_history(history, &limits, SELECT_ALL, report->known, &reply, map,
				 &report->history_failure);
	source = add_source(verdict, "journal", reply, &report->history_failure);
	if (reply == NULL)
		return NULL;
	json_object_set_new(source, "windows", field_of(reply, "edges"));
	json_object_set_new(source, "edges", json_integer(history->edge_count));
	add_faults(verdict, "journal", reply, (double)history->last_window_ns);
	return reply;
}

static json_t *
place_to_json(const struct place *place)
{
	json_t *shown = json_copy(place->fault);

	json_object_del(shown, "members");
	json_object_update_new(
		shown,
		OBJECT({"addresses", first_of(place->fault, "addresses", ADDRESSES_SHOWN)},
		       {"address_count",
			json_integer(json_array_size(json_object_get(place->fault, "addresses")))},
		       {"times", json_incref(place->times)},
		       {"time_count", json_integer(place->count)},
		       {"ongoing", json_boolean(place->ongoing)}));
	return shown;
}

static json_t *
fabric_to_json(const struct report *report, const struct fabric_map *traced, const json_t *faults)
{
	bool by_file = (traced == NULL || traced->switch_count == 0) && report->known != NULL;
	struct fabric_map *made = by_file ? map_of_file(report->known, NULL, NULL) : NULL;
	const struct fabric_map *map = by_file ? made : traced;
	json_t *fabric;

	/* A list of names alone has nothing to draw. */
	if (map == NULL || map->link_count + map->coverage.ports_placed == 0)
		fabric = OBJECT({"planes", json_array()},
				{"has_routes", json_boolean(traced != NULL)});
	else
		json_object_update_new(
			fabric = fabric_drawing(map, faults),
			OBJECT({"by_file", json_boolean(by_file)},
			       {"ports", json_integer(map->port_count)},
			       {"ports_placed", json_integer(map->coverage.ports_placed)},
			       {"routes", json_integer(map->coverage.routes)},
			       {"routes_known", json_integer(map->coverage.routes_known)},
			       {"links", json_integer(map->coverage.links)},
			       {"links_covered", json_integer(map->coverage.links_covered)}));
	map_unref(made);
	return fabric;
}

json_t *
verdict_to_json(struct report *report)
{
	struct verdict verdict = {.sources = json_array()};
	json_auto_t *faults = json_array();
	json_t *journal_diagnosis = NULL, *shown = json_array(), *result;
	struct fabric_map *map = NULL;

	if (report->history.windows.count > 0 || report->history_failure.text[0] != '\0')
		journal_diagnosis = judge_journal(report, &verdict, &map);
	if (report->matrix != NULL) {
		json_object_set_new(add_source(&verdict, "matrix", report->matrix_diagnosis,
					       &report->matrix_failure),
				    "failed", json_boolean(report->matrix_failed));
		add_faults(&verdict, "matrix", report->matrix_diagnosis, 0);
	}

	if (verdict.place_count > 0)
		qsort(verdict.places, verdict.place_count, sizeof(*verdict.places), compare_places);
	for (size_t i = 0; i < verdict.place_count; i++) {
		if (i < PLACES_SHOWN) {
			json_array_append(faults, verdict.places[i].fault);
			json_array_append_new(shown, place_to_json(&verdict.places[i]));
		}
		json_decref(verdict.places[i].times);
	}
	result = OBJECT({"faults", shown}, {"fault_count", json_integer(verdict.place_count)},
			{"sources", verdict.sources},
			{"fabric", fabric_to_json(report, map, faults)});
	json_decref(journal_diagnosis);
	map_unref(map);
	name_numbers_free(&verdict.numbers);
	g_free(verdict.places);
	return result;
}
