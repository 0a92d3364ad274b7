/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <string.h>

#include "journal_reader.h"
#include "nanotime.h"
#include "phrase.h"
#include "request.h"
#include "saved_diagnosis.h"

struct sighting {
	int64_t at_ns; /* cluster time or, without `logged_ns`, time since its node's first record
			*/
	size_t edge;   /* its place in the history */
};

struct history {
	struct evidence all;
	struct sighting *sightings;
	size_t room;
	json_t *origins; /* by node: the end of its first record */
	int64_t window_ns;
	bool dated;
};

static int64_t
time_of(struct history *history, const json_t *json, const struct edge_record *record)
{
	const json_t *logged = json_object_get(json, "logged_ns");
	uint64_t origin_ns;

	history->dated |= json_is_integer(logged);
	if (json_is_integer(logged))
		return json_integer_value(logged);
	if (json_object_get(history->origins, record->src) == NULL)
		json_object_set_new(history->origins, record->src, json_integer(record->end_ns));
	origin_ns = json_integer_value(json_object_get(history->origins, record->src));
	return record->end_ns - origin_ns;
}

static int
take_record(const json_t *json, void *context, struct error *err)
{
	struct history *history = context;
	size_t edge = history->all.edge_count;
	struct edge_record record;
	int rc = edge_record_from_json(json, &record, err);

	if (rc < 0)
		return rc;
	if (edge == history->room) {
		void *larger =
			reallocarray(history->sightings, 2 * edge + 64, sizeof(struct sighting));

		if (larger == NULL)
			return error_no_memory(err);
		history->sightings = larger;
		history->room = 2 * edge + 64;
	}
	history->sightings[edge] = (struct sighting){time_of(history, json, &record), edge};
	history->window_ns =
		MAX(history->window_ns, (int64_t)((uint64_t)record.end_ns - record.start_ns));
	evidence_add_record(&history->all, &record, DELAY_UNKNOWN);
	return history->all.out_of_memory ? error_no_memory(err) : 0;
}

static int
compare_sightings(const void *left, const void *right)
{
	const struct sighting *a = left, *b = right;

	return (a->at_ns > b->at_ns) - (a->at_ns < b->at_ns);
}

struct edge_key {
	char text[24];
};

static struct edge_key
key_of(const struct evidence_edge *edge)
{
	struct edge_key key;

	snprintf(key.text, sizeof(key.text), "%u %u", edge->senders[FORWARD],
		 edge->senders[BACKWARD]);
	return key;
}

/* An edge's usual round trip is its best in the whole journal. */
static void
find_usual_delays(struct evidence *all)
{
	json_t *best = json_object();

	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < all->edge_count; i++) {
			struct link_figures *link = &all->edges[i].figures;
			struct edge_key key = key_of(&all->edges[i]);
			const json_t *known = json_object_get(best, key.text);

			if (known != NULL)
				link->usual_rtt_ns = json_integer_value(known);
			if (link->rtt_ns != DELAY_UNKNOWN &&
			    (known == NULL || link->rtt_ns < link->usual_rtt_ns))
				json_object_set_new(best, key.text, json_integer(link->rtt_ns));
		}
	json_decref(best);
}

/* Two records of one edge can fall into one stretch; the later counts. */
static json_t *
diagnose_stretch(const struct history *history, size_t first, size_t end,
		 const struct health_limits *limits)
{
	const struct evidence *all = &history->all;
	struct evidence evidence = {0};
	json_t *taken = json_object(), *reply;

	while (end-- > first) {
		struct evidence_edge edge = all->edges[history->sightings[end].edge];

		if (json_object_get(taken, key_of(&edge).text) != NULL)
			continue;
		json_object_set_new(taken, key_of(&edge).text, json_true());
		for (int way = 0; way < DIRECTIONS; way++) {
			const struct evidence_port *port = &all->ports[edge.senders[way]];

			edge.senders[way] =
				evidence_port(&evidence, all->hosts[port->host].name, port->name);
		}
		evidence_add_edge(&evidence, &edge);
	}
	reply = diagnosis_reply(&evidence, limits);
	json_decref(taken);
	evidence_free(&evidence);
	return reply;
}

static bool
same_field(const json_t *a, const json_t *b, const char *field)
{
	return json_equal(json_object_get(a, field), json_object_get(b, field));
}

static bool
same_place(const json_t *a, const json_t *b)
{
	return same_field(a, b, "scope") && same_field(a, b, "node") && same_field(a, b, "port") &&
	       same_field(a, b, "peer") && same_field(a, b, "peer_port");
}

static int64_t
time_field(const json_t *fault, const char *field)
{
	return json_integer_value(json_object_get(fault, field));
}

/* Of a fault's windows, the first and last catch only part of it; the gravest one describes it. */
static double
gravity(const json_t *fault)
{
	int kind = 0;
	struct error err;

	request_choice(fault, "kind", fault_kind_names, &kind, &err);
	return 4 * kind + 2 * !json_is_null(json_object_get(fault, "direction")) +
	       number_of(fault, "loss_ratio");
}

static void
note_fault(json_t *episodes, json_t *fault, int64_t from_ns, int64_t until_ns, int64_t window_ns)
{
	json_t *episode = NULL;

	for (size_t i = json_array_size(episodes); i-- > 0 && episode == NULL;)
		if (same_place(json_array_get(episodes, i), fault))
			episode = json_array_get(episodes, i);
	if (episode == NULL || (double)from_ns - time_field(episode, "last_ns") > 2.0 * window_ns) {
		json_array_append(episodes, episode = fault);
		json_object_set_new(episode, "first_ns", json_integer(from_ns));
	} else if (gravity(fault) > gravity(episode)) {
		json_object_update(episode, fault);
	}
	json_object_set_new(episode, "last_ns", json_integer(until_ns));
	json_object_set_new(episode, "windows", json_integer(time_field(episode, "windows") + 1));
}

static bool
involves(const json_t *fault, const char *node)
{
	return text_is(fault, "node", node) || text_is(fault, "peer", node);
}

/* Windows are not aligned, so a port's fault begins and ends as a fault of some of its pairs. */
static bool
is_fringe(const json_t *episodes, const json_t *brief, int64_t window_ns)
{
	const json_t *other;
	size_t i;

	if (time_field(brief, "windows") > 1)
		return false;
	json_array_foreach(episodes, i, other)
		if (time_field(other, "windows") > 1 && text_of(other, "peer")[0] == '\0' &&
		    involves(brief, text_of(other, "node")) &&
		    number_of(brief, "first_ns") - number_of(other, "last_ns") <= window_ns &&
		    number_of(other, "first_ns") - number_of(brief, "last_ns") <= window_ns)
			return true;
	return false;
}

static json_t *
list_episodes(const struct history *history, json_t *episodes)
{
	json_t *faults = json_array(), *episode;
	size_t i;

	json_array_foreach(episodes, i, episode)
		if (!is_fringe(episodes, episode, history->window_ns))
			json_array_append(faults, episode);
	json_array_foreach(faults, i, episode) {
		int64_t first_ns = time_field(episode, "first_ns"),
			last_ns = time_field(episode, "last_ns");

		json_object_set_new(episode, "when",
				    history->dated
					    ? phrase("from %.19sZ to %.19sZ",
						     unix_time_text(first_ns).text,
						     unix_time_text(last_ns).text)
					    : phrase("from %.0f s to %.0f s after the first record",
						     first_ns / 1e9, last_ns / 1e9));
	}
	json_decref(episodes);
	return faults;
}

/* A stretch a little longer than a window holds a record of every edge that was running. */
static json_t *
diagnose_history(struct history *history, const struct health_limits *limits)
{
	size_t count = history->all.edge_count, i;
	const struct sighting *sightings = history->sightings;
	json_t *episodes = json_array(), *fault;

	find_usual_delays(&history->all);
	qsort(history->sightings, count, sizeof(*sightings), compare_sightings);
	for (size_t first = 0, end = 0; first < count; first = end) {
		json_t *reply;

		while (end < count && (uint64_t)sightings[end].at_ns - sightings[first].at_ns <=
					      1.25 * history->window_ns)
			end++;
		reply = diagnose_stretch(history, first, end, limits);
		json_array_foreach(json_object_get(reply, "faults"), i, fault)
			note_fault(episodes, fault, sightings[first].at_ns,
				   sightings[end - 1].at_ns, history->window_ns);
		json_decref(reply);
	}
	return OBJECT({"status", json_string("success")},
		      {"faults", list_episodes(history, episodes)}, {"notes", json_array()},
		      {"ports", json_integer(history->all.port_count)},
		      {"edges", json_integer(count)});
}

int
diagnose_journal(const char *const *paths, const struct health_limits *limits, json_t **reply,
		 struct error *err)
{
	struct history history = {.origins = json_object()};
	int rc = journal_read(paths, (const char *const[]){"edge", NULL}, take_record, &history,
			      err);

	if (rc >= 0 && history.all.edge_count == 0)
		rc = error_set(err, EINVAL,
			       "%s holds no edge records; give what sonde journal or sonde matrix "
			       "--json wrote",
			       paths[0]);
	if (rc >= 0)
		*reply = diagnose_history(&history, limits);
	json_decref(history.origins);
	free(history.sightings);
	evidence_free(&history.all);
	return MIN(rc, 0);
}
