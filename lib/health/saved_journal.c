/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "folders.h"
#include "growing.h"
#include "journal_reader.h"
#include "json_key.h"
#include "phrase.h"
#include "saved_diagnosis.h"
#include "saved_episodes.h"

/* A real fleet has a few an hour. Each takes 2 KB, and a reply with more would help nobody. */
#define EPISODES_MAX 100000

/* One edge record. */
struct sighting {
	int64_t at_ns; /* cluster time or, if it is undated, since its node's first record */
	off_t place;   /* of its struct stored_edge */
};

struct stored_edge {
	size_t link;
	struct link_figures figures; /* the paths that it lacks are not stored */
};

/* What all records of one edge share. */
struct link {
	uint32_t senders[DIRECTIONS];
	int64_t usual_rtt_ns; /* its best in the whole journal */
	size_t taken_until;   /* the end of the last stretch that had it */
};

struct history {
	struct health_limits limits;
	struct evidence names; /* hosts and ports only */
	struct link *links;
	size_t link_count;
	json_t *link_by_ends;
	struct sighting *sightings;
	size_t count;
	FILE *store; /* journals come node by node, and are too large to sort in memory */
	off_t stored_bytes;
	json_t *origins; /* by node: the end of its first record */
	int64_t window_ns;
	bool dated;
	json_t *matrix_reply;
};

static int64_t
time_of(struct history *history, const struct journal_entry *entry)
{
	const struct edge_record *record = &entry->edge;

	history->dated |= entry->logged_ns != RECORD_UNDATED;
	if (entry->logged_ns != RECORD_UNDATED)
		return entry->logged_ns;
	if (json_object_get(history->origins, record->src) == NULL)
		json_object_set_new(history->origins, record->src, json_integer(record->end_ns));
	return record->end_ns - json_integer_value(json_object_get(history->origins, record->src));
}

/* NULL if memory is short. */
static struct link *
link_of(struct history *history, const struct edge_record *record)
{
	const char *const ends[] = {record->src, record->src_port, record->dst, record->dst_port};
	char key[2 * (NODE_NAME_SIZE + PORT_NAME_SIZE)], *end = key;
	const json_t *known;
	struct link *link;

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		end = stpcpy(end, ends[i]) + 1;
	known = json_key_get(history->link_by_ends, key, end - key);
	if (known != NULL)
		return &history->links[json_integer_value(known)];
	if (json_key_set(history->link_by_ends, key, end - key, json_integer(history->link_count)) <
		    0 ||
	    (link = APPEND(history->links, history->link_count)) == NULL)
		return NULL;
	link->senders[FORWARD] = evidence_port(&history->names, record->src, record->src_port);
	link->senders[BACKWARD] = evidence_port(&history->names, record->dst, record->dst_port);
	link->usual_rtt_ns = DELAY_UNKNOWN;
	return history->names.out_of_memory ? NULL : link;
}

static int
take_edge(struct history *history, const struct journal_entry *entry, struct error *err)
{
	const struct edge_record *record = &entry->edge;
	struct stored_edge stored = {.figures = link_figures_of(record, DELAY_UNKNOWN)};
	size_t bytes = (char *)&stored.figures.paths[record->path_count] - (char *)&stored;
	struct link *link = link_of(history, record);
	struct sighting *sighting = APPEND(history->sightings, history->count);

	if (link == NULL || sighting == NULL)
		return error_no_memory(err);
	if (history->store == NULL && (history->store = temporary_file_open(err)) == NULL)
		return -EIO;
	stored.link = link - history->links;
	if (stored.figures.rtt_ns != DELAY_UNKNOWN &&
	    (link->usual_rtt_ns == DELAY_UNKNOWN || stored.figures.rtt_ns < link->usual_rtt_ns))
		link->usual_rtt_ns = stored.figures.rtt_ns;
	*sighting = (struct sighting){time_of(history, entry), history->stored_bytes};
	history->window_ns = MAX(history->window_ns, record->end_ns - record->start_ns);
	history->stored_bytes += (off_t)bytes;
	return fwrite(&stored, bytes, 1, history->store) == 1 ? 0 : temporary_file_failure(err);
}

static int
take_entry(const struct journal_entry *entry, void *context, struct error *err)
{
	struct history *history = context;

	if (history->matrix_reply != NULL || (entry->kind == ENTRY_MATRIX && history->count > 0))
		return error_set(err, EINVAL,
				 "a saved matrix is diagnosed alone; name only one file");
	if (entry->kind == ENTRY_MATRIX)
		return diagnose_matrix(entry->json, history->limits, &history->matrix_reply, err);
	return entry->kind == ENTRY_EDGE ? take_edge(history, entry, err) : 0;
}

static int
compare_sightings(const void *left, const void *right)
{
	const struct sighting *a = left, *b = right;

	if (a->at_ns != b->at_ns)
		return a->at_ns < b->at_ns ? -1 : 1;
	return (a->place > b->place) - (a->place < b->place);
}

/* Two records of one edge can fall into one stretch; the later counts. */
static int
gather_stretch(struct history *history, size_t first, size_t end, struct evidence *evidence,
	       struct error *err)
{
	const struct evidence *names = &history->names;

	for (size_t i = end; i-- > first;) {
		struct stored_edge stored = {0};
		struct evidence_edge edge;
		struct link *link;

		if (pread(fileno(history->store), &stored, sizeof(stored),
			  history->sightings[i].place) <= 0)
			return temporary_file_failure(err);
		link = &history->links[stored.link];
		if (link->taken_until == end)
			continue;
		link->taken_until = end;
		edge.figures = stored.figures;
		edge.figures.usual_rtt_ns = link->usual_rtt_ns;
		memset(edge.figures.paths + edge.figures.path_count, 0,
		       (PATHS_MAX - edge.figures.path_count) * sizeof(*edge.figures.paths));
		for (int way = 0; way < DIRECTIONS; way++) {
			const struct evidence_port *port = &names->ports[link->senders[way]];

			edge.senders[way] =
				evidence_port(evidence, names->hosts[port->host].name, port->name);
		}
		evidence_add_edge(evidence, &edge);
	}
	return evidence->out_of_memory ? error_no_memory(err) : 0;
}

/*
 * A stretch a little longer than a window holds a record of every edge that was running. A rest
 * that is too short for that joins it: alone, its few edges would be blamed for a port's fault.
 */
static size_t
stretch_end(const struct history *history, size_t first)
{
	const struct sighting *sightings = history->sightings;
	size_t end = first, count = history->count;

	while (end < count &&
	       (uint64_t)sightings[end].at_ns - sightings[first].at_ns <= 1.25 * history->window_ns)
		end++;
	if (count - end < history->link_count &&
	    (uint64_t)sightings[count - 1].at_ns - sightings[end - 1].at_ns <
		    (uint64_t)history->window_ns)
		return count;
	return end;
}

static int
diagnose_history(struct history *history, struct episodes *episodes, struct error *err)
{
	const struct sighting *sightings = history->sightings;
	int rc = fflush(history->store) == 0 ? 0 : temporary_file_failure(err);

	if (history->limits.max_loss < 0)
		history->limits.max_loss = MAX_LOSS_DEFAULT;
	qsort(history->sightings, history->count, sizeof(*sightings), compare_sightings);
	for (size_t first = 0, end = 0, i; rc == 0 && first < history->count; first = end) {
		struct evidence evidence = {0};
		json_t *reply, *fault;

		end = stretch_end(history, first);
		rc = gather_stretch(history, first, end, &evidence, err);
		reply = rc == 0 ? diagnosis_reply(&evidence, &history->limits) : NULL;
		json_array_foreach(json_object_get(reply, "faults"), i, fault)
			episodes_add(episodes, fault, sightings[first].at_ns,
				     sightings[end - 1].at_ns);
		json_decref(reply);
		evidence_free(&evidence);
		if (json_array_size(episodes->all) > EPISODES_MAX)
			rc = error_set(err, EINVAL,
				       "more than the limit of %d faults; take a shorter span, or "
				       "raise --threshold or --max-loss",
				       EPISODES_MAX);
	}
	return rc;
}

static int
describe_history(struct history *history, json_t **reply, struct error *err)
{
	struct episodes episodes = {json_array(), json_object(), history->window_ns};
	int rc = diagnose_history(history, &episodes, err);

	if (rc == 0)
		*reply = OBJECT({"status", json_string("success")},
				{"faults", episodes_list(&episodes, history->dated)},
				{"notes", json_array()},
				{"ports", json_integer(history->names.port_count)},
				{"edges", json_integer(history->count)});
	json_decref(episodes.all);
	json_decref(episodes.latest_by_place);
	return rc;
}

int
diagnose_files(const char *const *paths, struct health_limits limits, json_t **reply,
	       struct error *err)
{
	struct history history = {limits, .link_by_ends = json_object(), .origins = json_object()};
	int rc = journal_read_entries(paths, (const char *const[]){"edge", "paths", "matrix", NULL},
				      take_entry, &history, err);

	if (rc == 0 && history.matrix_reply != NULL)
		*reply = json_incref(history.matrix_reply);
	else if (rc == 0 && history.count > 0)
		rc = describe_history(&history, reply, err);
	else if (rc == 0)
		rc = error_set(err, EINVAL,
			       "%s holds no edge records; give what sonde journal or sonde matrix "
			       "--json wrote",
			       paths[0]);
	if (history.store != NULL)
		fclose(history.store);
	json_decref(history.matrix_reply);
	json_decref(history.link_by_ends);
	json_decref(history.origins);
	free(history.sightings);
	free(history.links);
	evidence_free(&history.names);
	return rc;
}
