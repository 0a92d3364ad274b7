/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/link_flaps.h"

#include "base/map.h"
#include "base/nanotime.h"
#include "base/phrase.h"

/* Hosts learn of a loss, and report it, up to this far apart. */
#define SKEW_NS (3 * NS_PER_S)
/* An outage that few flows show may be missed in a round. */
#define OVER_AFTER_NS (1500 * NS_PER_MS)
/* As many as a diagnosis lists. */
#define HELD_LINKS_MAX 256

struct link {
	json_t *fault; /* as its latest drop was best seen */
	struct flap_history history;
	bool is_out, has_lasted; /* a drop that has yet to be counted; it was not a short one */
	int64_t began_ns, seen_ns;
	double loss_ratio;  /* the highest in that drop */
	int64_t covered_ns; /* what is seen before this may still be that drop */
};

struct switch_outage {
	int64_t shows_until_ns;
	double loss_ratio; /* the highest */
};

struct link_flaps {
	struct flap_limits limits;
	GHashTable *links;    /* by their faults' ids, as text */
	GHashTable *switches; /* by name: the latest outage */
};

static void
free_link(void *link)
{
	json_decref(((struct link *)link)->fault);
	g_free(link);
}

struct link_flaps *
link_flaps_create(const struct flap_limits *limits)
{
	return g_memdup2(
		&(struct link_flaps){*limits, name_map_create(free_link), name_map_create(g_free)},
		sizeof(struct link_flaps));
}

void
link_flaps_destroy(struct link_flaps *flaps)
{
	g_hash_table_unref(flaps->links);
	g_hash_table_unref(flaps->switches);
	g_free(flaps);
}

static struct link *
link_of(struct link_flaps *flaps, const json_t *fault)
{
	struct link *link = g_hash_table_lookup(flaps->links, text_of(fault, "id"));

	if (link == NULL) {
		link = g_new(struct link, 1);
		*link = (struct link){json_deep_copy(fault), .covered_ns = INT64_MIN};
		g_hash_table_insert(flaps->links, g_strdup(text_of(fault, "id")), link);
	}
	return link;
}

static bool
is_held(const struct link *link, int64_t now_ns)
{
	return flap_history_hold_left_ns(&link->history, now_ns) > 0;
}

static json_t *
flapping_fault(const struct link *link)
{
	json_t *fault = json_deep_copy(link->fault);
	char text[FLAP_TEXT_SIZE];

	flap_history_describe(&link->history, text);
	json_object_del(fault, "outage_ns");
	json_object_update_new(fault, OBJECT({"kind", json_string("flapping")},
					     {"evidence", json_string(text)},
					     {"loss_ratio", json_null()}));
	return fault;
}

/* Where the data cannot tell two links apart, the one that has dropped before is taken. */
static struct link *
known_alternative(const struct link_flaps *flaps, const json_t *outage)
{
	const json_t *alternative;
	GHashTableIter each;
	struct link *link;
	size_t i;

	if (g_hash_table_contains(flaps->links, text_of(outage, "id")))
		return NULL;
	json_array_foreach(json_object_get(outage, "alternatives"), i, alternative) {
		g_hash_table_iter_init(&each, flaps->links);
		while (g_hash_table_iter_next(&each, NULL, (void **)&link)) {
			const char *from = text_of(link->fault, "from");
			const char *to = text_of(link->fault, "to");
			g_autofree char *up = g_strdup_printf("link %s - %s", from, to);
			g_autofree char *down = g_strdup_printf("link %s - %s", to, from);

			if (g_strv_contains((const char *[]){up, down, NULL},
					    json_string_value(alternative) ?: ""))
				return link;
		}
	}
	return NULL;
}

static bool
is_better(const json_t *outage, const struct link *link)
{
	if (flag_of(outage, "certain") != flag_of(link->fault, "certain"))
		return flag_of(outage, "certain");
	return link->seen_ns < link->began_ns ||
	       number_of(outage, "edges") >= number_of(link->fault, "edges");
}

static void
see_link(struct link_flaps *flaps, const json_t *outage, int64_t span_ns, int64_t now_ns)
{
	struct link *known = known_alternative(flaps, outage);
	struct link *link = known ?: link_of(flaps, outage);
	bool lasts = json_object_get(outage, "outage_ns") == NULL;
	/* A span may reach an eighth further back than its length. */
	int64_t shows_until_ns = now_ns + span_ns + span_ns / 8 + SKEW_NS;

	if (!link->is_out && now_ns >= link->covered_ns) {
		link->is_out = true;
		link->has_lasted = false;
		link->began_ns = now_ns;
		link->loss_ratio = 0;
		link->covered_ns = shows_until_ns + span_ns * 6 / 10;
	}
	if (lasts)
		link->covered_ns = MAX(link->covered_ns, shows_until_ns);
	link->has_lasted |= lasts;
	link->loss_ratio = MAX(link->loss_ratio, number_of(outage, "loss_ratio"));
	if (known == NULL && link->is_out && is_better(outage, link)) {
		json_decref(link->fault);
		link->fault = json_deep_copy(outage);
	}
	link->seen_ns = now_ns;
	flap_history_still_out(&link->history, now_ns);
}

static void
see_switch(struct link_flaps *flaps, const json_t *outage, int64_t span_ns, int64_t now_ns)
{
	const struct switch_outage *last =
		g_hash_table_lookup(flaps->switches, text_of(outage, "switch"));
	struct switch_outage seen = {now_ns + span_ns + SKEW_NS, number_of(outage, "loss_ratio")};

	if (last != NULL && last->shows_until_ns >= now_ns)
		seen.loss_ratio = MAX(seen.loss_ratio, last->loss_ratio);
	g_hash_table_insert(flaps->switches, g_strdup(text_of(outage, "switch")),
			    g_memdup2(&seen, sizeof(seen)));
}

/* A link's drop may be laid on its switch for a round, but then the switch loses far less. */
static bool
was_its_switch(const struct link_flaps *flaps, const struct link *link, const char *end)
{
	const struct switch_outage *outage =
		g_hash_table_lookup(flaps->switches, text_of(link->fault, end));

	return outage != NULL && outage->shows_until_ns >= link->began_ns &&
	       outage->loss_ratio > 0.6 * link->loss_ratio;
}

static bool
has_end(const struct link *link, const char *name)
{
	return text_is(link->fault, "from", name) || text_is(link->fault, "to", name);
}

/*
 * Until all hosts have reported a drop, it may be laid on the next link of its paths. A true one
 * shows for a whole span.
 */
static bool
was_its_neighbour(const struct link_flaps *flaps, const struct link *link, int64_t span_ns)
{
	const struct link *other;
	GHashTableIter each;

	if (link->seen_ns - link->began_ns > span_ns / 2)
		return false;
	g_hash_table_iter_init(&each, flaps->links);
	while (g_hash_table_iter_next(&each, NULL, (void **)&other))
		if (other->seen_ns - other->began_ns > link->seen_ns - link->began_ns &&
		    other->seen_ns >= link->began_ns - SKEW_NS &&
		    (has_end(other, text_of(link->fault, "from")) ||
		     has_end(other, text_of(link->fault, "to"))))
			return true;
	return false;
}

/* Returns whether that makes a drop. */
static bool
end_outage(struct link_flaps *flaps, struct link *link, int64_t span_ns, int64_t now_ns)
{
	if (!link->is_out || (now_ns - link->seen_ns < OVER_AFTER_NS && now_ns < link->covered_ns))
		return false;
	link->is_out = false;
	if (was_its_switch(flaps, link, "from") || was_its_switch(flaps, link, "to") ||
	    was_its_neighbour(flaps, link, span_ns))
		return false;
	flap_history_add_drop(&link->history, &flaps->limits, now_ns);
	return true;
}

static void
tell(const struct link *link, int64_t span_ns, int64_t now_ns, link_news_sink *sink, void *context)
{
	json_auto_t *drops = fields_to_json(flap_history_fields, &link->history);
	json_auto_t *flapping = is_held(link, now_ns) ? flapping_fault(link) : NULL;
	int64_t outage_ns = link->has_lasted ? link->seen_ns - link->began_ns - span_ns
					     : (int64_t)number_of(link->fault, "outage_ns");

	if (flapping != NULL)
		sink(context, &(struct link_news){flapping, drops, now_ns, now_ns});
	else
		sink(context, &(struct link_news){link->fault, drops, link->began_ns,
						  link->began_ns + MAX(outage_ns, 0)});
}

void
link_flaps_round(struct link_flaps *flaps, const json_t *outages, int64_t span_ns, int64_t now_ns,
		 link_news_sink *sink, void *context)
{
	const json_t *outage;
	GHashTableIter each;
	struct link *link;
	size_t i;

	json_array_foreach(outages, i, outage)
		if (text_is(outage, "scope", "link"))
			see_link(flaps, outage, span_ns, now_ns);
		else
			see_switch(flaps, outage, span_ns, now_ns);

	g_hash_table_iter_init(&each, flaps->links);
	while (g_hash_table_iter_next(&each, NULL, (void **)&link))
		if (end_outage(flaps, link, span_ns, now_ns) || is_held(link, now_ns))
			tell(link, span_ns, now_ns, sink, context);
		else if (now_ns >= link->covered_ns &&
			 flap_history_is_spent(&link->history, now_ns) &&
			 now_ns - link->history.quiet_since_ns > flaps->limits.hold_ns)
			g_hash_table_iter_remove(&each);
}

void
link_flaps_restore(struct link_flaps *flaps, const struct incident *incident, int64_t now_ns)
{
	struct flap_history stored = {0};
	struct error ignored;
	struct link *link;

	/* A new reference may see only the end of a switch's outage, and that on some links. */
	if (text_is(incident->fault, "scope", "switch") &&
	    text_is(incident->fault, "kind", "dead") && incident->open)
		see_switch(flaps, incident->fault, SKEW_NS, now_ns);
	if (incident->drops == NULL ||
	    fields_read(incident->drops, flap_history_fields, &stored, &ignored) < 0)
		return;
	flap_history_shift(&stored, 0, now_ns);
	link = link_of(flaps, incident->fault);
	if (stored.quiet_since_ns > link->history.quiet_since_ns)
		link->history = stored;
}

json_t *
link_flaps_clear(struct link_flaps *flaps, uint64_t fault_id, int64_t now_ns)
{
	json_auto_t *id = id_to_json(fault_id);
	struct link *link = g_hash_table_lookup(flaps->links, json_string_value(id) ?: "");

	if (link == NULL || !is_held(link, now_ns))
		return NULL;
	/* The time makes this outrank the stored histories. */
	link->history = (struct flap_history){.quiet_since_ns = now_ns};
	link->is_out = false;
	return fields_to_json(flap_history_fields, &link->history);
}

json_t *
link_flaps_held(const struct link_flaps *flaps, int64_t now_ns)
{
	GList *ids = g_list_sort(g_hash_table_get_keys(flaps->links), (GCompareFunc)strcmp);
	json_t *held = json_array();

	for (const GList *id = ids; id != NULL; id = id->next) {
		const struct link *link = g_hash_table_lookup(flaps->links, id->data);

		if (is_held(link, now_ns) && json_array_size(held) < HELD_LINKS_MAX)
			json_array_append_new(held, flapping_fault(link));
	}
	g_list_free(ids);
	return held;
}

json_t *
faults_with_held_links(const json_t *faults, const json_t *held)
{
	json_auto_t *by_id = json_object();
	json_t *all = json_array(), *fault;
	const char *id;
	size_t i;

	json_array_foreach(held, i, fault)
		json_object_set(by_id, text_of(fault, "id"), fault);
	json_array_foreach(faults, i, fault) {
		if (text_is(fault, "kind", "dead"))
			json_object_del(by_id, text_of(fault, "id"));
		if (json_object_get(by_id, text_of(fault, "id")) == NULL)
			json_array_append(all, fault);
	}
	json_object_foreach(by_id, id, fault)
		json_array_append(all, fault);
	return all;
}
