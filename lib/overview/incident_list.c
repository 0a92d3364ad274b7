/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/incident_list.h"

#include "base/compare.h"
#include "base/hostlist.h"
#include "base/map.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "diagnose/fault_span.h"

/* So that the reply fits a control message. */
#define REPLY_BYTES_MAX (2 << 20)
#define BYTES_PER_EPISODE 96
/* Drops count towards flapping for so long. */
#define DAY_NS (86400 * NS_PER_S)

#define FIELD(member, kind) FIELD_OF(#member, kind, struct incident_request, member)

const struct field incident_request_fields[] = {
	{FIELD(since_ns, INTEGER)},
	{FIELD(until_ns, INTEGER)},
	{FIELD(nodes, JSON), .unset = UNSET_OMITTED},
	{0},
};

struct episode {
	const struct stored_incident *stored;
	uint64_t fault_id;
	const char *listed_as; /* a kind */
	int64_t first_ns, last_ns;
};

/* A run of episodes that is listed as one fault. */
struct fold {
	const struct episode *episodes;
	size_t count;
	const struct stored_incident *telling; /* the one that describes it */
	int64_t last_ns;
};

static int
add_name(const char *name, void *names, UNUSED struct error *err)
{
	g_hash_table_add(names, g_strdup(name));
	return 0;
}

static int
read_names(const json_t *nodes, GHashTable *names, struct error *err)
{
	const json_t *name;
	size_t i;

	if (json_is_string(nodes))
		return hostlist_expand(json_string_value(nodes), add_name, names, err);
	json_array_foreach(nodes, i, name)
		if (json_is_string(name))
			add_name(json_string_value(name), names, err);
	return i > 0 && g_hash_table_size(names) > 0
		       ? 0
		       : error_set(err, EINVAL,
				   "\"nodes\" must be a hostlist or an array of names");
}

/* Many incidents share a hostlist, so each is expanded once. */
static bool
concerns(const char *hosts, GHashTable *names, GHashTable *verdicts)
{
	void *verdict;

	if (!g_hash_table_lookup_extended(verdicts, hosts, NULL, &verdict)) {
		verdict = hosts_meet(hosts, names) ? verdicts : NULL;
		g_hash_table_insert(verdicts, (void *)hosts, verdict);
	}
	return verdict != NULL;
}

static int
by_place_and_time(const void *left, const void *right)
{
	const struct episode *a = left, *b = right;

	return COMPARE(a->fault_id, b->fault_id) ?: COMPARE(a->first_ns, b->first_ns);
}

static int
by_kind_and_time(const void *left, const void *right)
{
	const struct episode *a = left, *b = right;

	return strcmp(a->listed_as, b->listed_as) ?: COMPARE(a->first_ns, b->first_ns);
}

/* Of one place's episodes, by time. The drops that made it flapping are no faults of their own. */
static void
join_drops_to_flapping(struct episode *episodes, size_t count)
{
	const struct episode *flapping = NULL;

	for (struct episode *each = episodes + count; each-- > episodes;)
		if (strcmp(each->listed_as, "flapping") == 0)
			flapping = each;
		else if (flapping != NULL && flapping->first_ns - each->last_ns < DAY_NS &&
			 strcmp(each->listed_as, "dead") == 0)
			each->listed_as = flapping->listed_as;
}

static struct fold *
fold_episodes(struct episode *episodes, size_t count, size_t *fold_count)
{
	struct fold *folds = NULL, *fold = NULL;

	if (count > 0)
		qsort(episodes, count, sizeof(*episodes), by_place_and_time);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && episodes[end].fault_id == episodes[first].fault_id)
			end++;
		join_drops_to_flapping(episodes + first, end - first);
		qsort(episodes + first, end - first, sizeof(*episodes), by_kind_and_time);
		for (const struct episode *each = episodes + first; each < episodes + end; each++) {
			if (each == episodes + first || each->listed_as != each[-1].listed_as) {
				fold = APPEND(folds, *fold_count);
				*fold = (struct fold){each, 0, each->stored, each->last_ns};
			}
			fold->count++;
			fold->last_ns = MAX(fold->last_ns, each->last_ns);
			if (each->stored->head.kind == each->listed_as &&
			    (!fold->telling->head.open ||
			     fold->telling->head.kind != each->listed_as))
				fold->telling = each->stored;
		}
	}
	return folds;
}

/* NULL if its record is damaged. */
static json_t *
fold_to_json(const struct incident_store *store, const struct fold *fold)
{
	json_auto_t *record = incident_store_read(store, fold->telling);
	json_t *fault = json_incref(json_object_get(record, "fault"));
	int64_t wall_offset_ns = fold->telling->head.wall_offset_ns;
	struct fault_span span = {0};

	if (fault == NULL)
		return NULL;
	for (size_t i = 0; i < fold->count; i++)
		fault_span_add(&span, fold->episodes[i].first_ns, fold->episodes[i].last_ns);
	fault_span_write(&span, fault);
	json_object_set_new(fault, "open", json_boolean(fold->telling->head.open));
	json_object_set_new(
		fault, "when",
		fault_span_words(
			&span, span.first_ns - fold->episodes[0].stored->head.wall_offset_ns,
			fold->telling->head.open ? TIME_NEVER : span.last_ns - wall_offset_ns));
	return fault;
}

static int
latest_first(const void *left, const void *right)
{
	const struct fold *a = left, *b = right;

	return COMPARE(b->last_ns, a->last_ns) ?: by_place_and_time(a->episodes, b->episodes);
}

static int
by_beginning(const void *left, const void *right)
{
	const struct fold *a = left, *b = right;

	return COMPARE(a->episodes->first_ns, b->episodes->first_ns) ?: latest_first(a, b);
}

/* Moves the latest that fit a reply to the front, in order of beginning. Returns how many. */
static size_t
choose_folds(struct fold *folds, size_t count)
{
	size_t chosen = 0, bytes = 0;

	if (count == 0)
		return 0;
	qsort(folds, count, sizeof(*folds), latest_first);
	for (; chosen < MIN(count, LISTED_FAULTS_MAX) && bytes < REPLY_BYTES_MAX; chosen++)
		bytes += folds[chosen].telling->bytes +
			 BYTES_PER_EPISODE * MIN(folds[chosen].count, SPAN_EPISODES_KEPT);
	qsort(folds, chosen, sizeof(*folds), by_beginning);
	return chosen;
}

static json_t *
reply_of(const struct incident_store *store, const struct incident_request *request,
	 struct episode *episodes, size_t episode_count)
{
	struct store_facts facts = incident_store_facts(store);
	size_t count = 0, chosen, unread = 0;
	g_autofree struct fold *folds = fold_episodes(episodes, episode_count, &count);
	json_t *faults = json_array(), *notes = json_array();

	chosen = choose_folds(folds, count);
	for (size_t i = 0; i < chosen; i++)
		unread += json_array_append_new(faults, fold_to_json(store, &folds[i])) < 0;
	if (chosen < count)
		json_array_append_new(
			notes, phrase("%zu faults that were last seen by %.19sZ are not listed; "
				      "take a shorter span, or fewer nodes",
				      count - chosen,
				      unix_time_text(folds[chosen].last_ns -
						     folds[chosen].telling->head.wall_offset_ns)
					      .text));
	if (unread > 0)
		json_array_append_new(
			notes,
			phrase("%zu of the records in " INCIDENTS_FILE " cannot be read", unread));
	if (request->since_ns < facts.dropped_before_ns)
		json_array_append_new(notes, phrase("incidents that ended before %.19sZ of cluster "
						    "time are no longer kept; see "
						    "--incidents-size",
						    unix_time_text(facts.dropped_before_ns).text));
	return OBJECT({"status", json_string("success")}, {"faults", faults},
		      {"left_out", json_integer(count - chosen)},
		      {"partial", json_boolean(json_array_size(notes) > 0)}, {"notes", notes});
}

json_t *
incident_list(const struct incident_store *store, const struct incident_request *request,
	      int64_t open_until_ns)
{
	g_autoptr(GHashTable) names = name_map_create(NULL),
			      verdicts = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) index = incident_store_index(store);
	g_autofree struct episode *episodes = NULL;
	struct error err;
	size_t count = 0;

	if (request->nodes != NULL && read_names(request->nodes, names, &err) < 0)
		return reply_bad_request(&err);
	for (guint i = 0; i < index->len; i++) {
		const struct stored_incident *stored = index->pdata[i];
		const struct incident *head = &stored->head;
		int64_t last_ns = head->open ? MAX(head->last_ns, open_until_ns) : head->last_ns;

		if (head->first_ns <= request->until_ns &&
		    (head->open || last_ns >= request->since_ns) &&
		    (request->nodes == NULL || concerns(head->hosts, names, verdicts)))
			*APPEND(episodes, count) = (struct episode){
				stored, head->fault_id, head->kind, head->first_ns, last_ns};
	}
	return reply_of(store, request, episodes, count);
}
