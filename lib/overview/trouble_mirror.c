/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/trouble_mirror.h"

#include "base/map.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "overview/trouble_report.h"

#define BLIND_AFTER_NS (3 * NS_PER_S)
/* For a host that a report no longer lists. Users see "unreachable", as in the reply to `fleet`. */
#define HEALTH_AWAY (HEALTH_NO_NEWS + 1)

struct known_host {
	int health; /* enum host_health; HEALTH_NO_NEWS only until there is any */
	uint64_t ports_digest;
	json_t *trouble; /* its last change, unless it is healthy or away */
	uint64_t listed; /* the last report that listed it */
	bool lacks_news; /* in that one */
};

struct trouble_mirror {
	change_sink *sink;
	void *context;
	struct report_mark mark;
	uint64_t report_count;
	int64_t current_ns; /* when it was last known to be up to date */
	const char *gap;    /* the reason for one that is open */
	GHashTable *hosts;  /* by name */
	json_t *faults;     /* by identity */
};

const struct field report_mark_fields[] = {
	{FIELD_OF("series", ID, struct report_mark, series)},
	{FIELD_OF("version", INTEGER, struct report_mark, version)},
	{0},
};

static void
free_host(void *host)
{
	json_decref(((struct known_host *)host)->trouble);
	g_free(host);
}

struct trouble_mirror *
trouble_mirror_create(change_sink *sink, void *context, int64_t now_ns)
{
	struct trouble_mirror *mirror = g_new(struct trouble_mirror, 1);

	*mirror = (struct trouble_mirror){sink, context, .current_ns = now_ns,
					  .hosts = name_map_create(free_host),
					  .faults = json_object()};
	return mirror;
}

void
trouble_mirror_destroy(struct trouble_mirror *mirror)
{
	g_hash_table_destroy(mirror->hosts);
	json_decref(mirror->faults);
	g_free(mirror);
}

struct report_mark
trouble_mirror_mark(const struct trouble_mirror *mirror)
{
	return mirror->mark;
}

/* A copy of the object, with one more field. */
static json_t *
with_field(const json_t *object, const char *key, json_t *value)
{
	json_t *copy = json_copy((json_t *)object);

	json_object_set_new(copy, key, value);
	return copy;
}

static json_t *
gap_change(const char *event, const char *reason)
{
	return OBJECT({"event", json_string(event)}, {"reason", json_string(reason)});
}

static void
begin_gap(struct trouble_mirror *mirror, const char *reason)
{
	if (mirror->gap != NULL)
		return;
	mirror->gap = reason;
	mirror->sink(mirror->context, "gap", gap_change("began", reason));
}

static json_t *
health_name(int health)
{
	if (health == HEALTH_NO_NEWS)
		return json_null();
	return json_string(host_health_names[health == HEALTH_AWAY ? HEALTH_UNREACHABLE : health]);
}

static void
change_health(struct trouble_mirror *mirror, struct known_host *known,
	      const struct listed_host *host)
{
	json_t *ports = json_array(), *change;
	bool is_trouble = host->health != PORT_HEALTHY && host->health != HEALTH_AWAY;

	for (size_t i = 0; i < host->port_count; i++)
		json_array_append_new(ports, fields_to_json(ailing_port_fields, &host->ports[i]));
	if (host->port_count == 0 && host->ports_digest != 0)
		g_clear_pointer(&ports, json_decref);
	change = OBJECT({"node", json_string(host->name)}, {"health", health_name(host->health)},
			{"previous", health_name(known->health)},
			{"reason", text_or_null(host->reason)}, {"ports", ports ?: json_null()});
	json_decref(known->trouble);
	known->trouble = is_trouble ? with_field(change, "previous", json_null()) : NULL;
	known->health = host->health;
	known->ports_digest = host->ports_digest;
	if (mirror->report_count > 1)
		mirror->sink(mirror->context, "health", g_steal_pointer(&change));
	json_decref(change);
}

static void
take_hosts(struct trouble_mirror *mirror, const struct host_list *list)
{
	GHashTableIter each;
	void *name, *value;

	for (size_t i = 0; i < list->count; i++) {
		const struct listed_host *host = &list->hosts[i];
		struct known_host *known = g_hash_table_lookup(mirror->hosts, host->name);

		if (known == NULL && g_hash_table_size(mirror->hosts) == MEMBERS_MAX)
			continue;
		if (known == NULL) {
			known = g_memdup2(&(struct known_host){HEALTH_NO_NEWS}, sizeof(*known));
			g_hash_table_insert(mirror->hosts, g_strdup(host->name), known);
		}
		known->listed = mirror->report_count;
		known->lacks_news = host->health == HEALTH_NO_NEWS;
		if (!known->lacks_news &&
		    (known->health != host->health || known->ports_digest != host->ports_digest))
			change_health(mirror, known, host);
	}
	for (g_hash_table_iter_init(&each, mirror->hosts);
	     g_hash_table_iter_next(&each, &name, &value);) {
		struct known_host *known = value;

		if (known->listed == mirror->report_count || known->health == HEALTH_AWAY)
			continue;
		known->lacks_news = false;
		change_health(mirror, known,
			      &(struct listed_host){name, "it has left the fleet", HEALTH_AWAY});
	}
}

static bool
lacks_news(const struct trouble_mirror *mirror, const char *name)
{
	const struct known_host *known = g_hash_table_lookup(mirror->hosts, name);

	return known != NULL && known->lacks_news;
}

static void
take_faults(struct trouble_mirror *mirror, const json_t *faults)
{
	json_auto_t *before = mirror->faults;
	const char *identity;
	json_t *fault;
	size_t i;

	mirror->faults = json_object();
	json_array_foreach(faults, i, fault) {
		g_autofree char *key = fault_identity(fault);

		if (json_is_object(fault))
			json_object_set(mirror->faults, key, fault);
	}
	/* A diagnosis leaves out a host without news, which does not mend its faults. */
	json_object_foreach(before, identity, fault) {
		if (json_object_get(mirror->faults, identity) != NULL)
			continue;
		if (lacks_news(mirror, text_of(fault, "node")) ||
		    lacks_news(mirror, text_of(fault, "peer")))
			json_object_set(mirror->faults, identity, fault);
		else
			mirror->sink(mirror->context, "fault",
				     with_field(fault, "event", json_string("cleared")));
	}
	json_object_foreach(mirror->faults, identity, fault)
		if (mirror->report_count > 1 && json_object_get(before, identity) == NULL)
			mirror->sink(mirror->context, "fault",
				     with_field(fault, "event", json_string("opened")));
}

static void
take_report(struct trouble_mirror *mirror, struct report_mark mark, const struct host_list *list,
	    const json_t *faults)
{
	if (mirror->report_count++ > 0 && mark.series != mirror->mark.series)
		begin_gap(mirror, "the reference has changed");
	else if (mirror->report_count > 1 && mark.version != mirror->mark.version + 1)
		begin_gap(mirror, "this node fell behind the reference");
	mirror->mark = mark;
	take_hosts(mirror, list);
	take_faults(mirror, faults);
}

void
trouble_mirror_take(struct trouble_mirror *mirror, const json_t *reply, int64_t now_ns)
{
	bool is_first = mirror->report_count == 0, valid = true;
	struct report_mark mark = {0};
	struct error err;

	if (fields_read(reply, report_mark_fields, &mark, &err) < 0 || mark.series == 0)
		return;
	if (mark.series != mirror->mark.series || mark.version != mirror->mark.version) {
		struct host_list list = {0};

		valid = fields_unpack(payload_of(reply), host_list_fields, &list);
		if (valid)
			take_report(mirror, mark, &list, json_object_get(reply, "faults"));
		fields_free(host_list_fields, &list);
	}
	if (!valid)
		return;

	const char *gap = g_steal_pointer(&mirror->gap);

	mirror->current_ns = now_ns;
	if (is_first)
		trouble_mirror_replay(mirror, mirror->sink, mirror->context);
	if (gap != NULL)
		mirror->sink(mirror->context, "gap", gap_change("ended", gap));
}

void
trouble_mirror_tick(struct trouble_mirror *mirror, int64_t now_ns)
{
	if (now_ns - mirror->current_ns >= BLIND_AFTER_NS)
		begin_gap(mirror, "no reference tells of the fleet");
}

void
trouble_mirror_replay(const struct trouble_mirror *mirror, change_sink *sink, void *context)
{
	const char *identity;
	GHashTableIter each;
	json_t *fault;
	void *value;

	for (g_hash_table_iter_init(&each, mirror->hosts);
	     g_hash_table_iter_next(&each, NULL, &value);) {
		const struct known_host *known = value;

		if (known->trouble != NULL)
			sink(context, "health", with_field(known->trouble, "initial", json_true()));
	}
	json_object_foreach(mirror->faults, identity, fault) {
		json_t *change = with_field(fault, "event", json_string("opened"));

		json_object_set_new(change, "initial", json_true());
		sink(context, "fault", change);
	}
	if (mirror->gap != NULL)
		sink(context, "gap", gap_change("began", mirror->gap));
}
