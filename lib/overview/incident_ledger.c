/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/incident_ledger.h"

#include "base/nanotime.h"
#include "base/phrase.h"
#include "fleet/random_id.h"

/* A fault may be missing for so long while an outage begins or ends. */
#define LINGER_NS (5 * NS_PER_S)
/* One near its limit comes and goes by chance. */
#define FLICKER_NS (15 * NS_PER_S)
/* How long a new reference waits for late hosts, before it ends what it has not seen itself. */
#define TAKEOVER_NS (30 * NS_PER_S)
/* Daemons that have restarted may need their longest span to prove a fault again. */
#define PROOF_NS (180 * NS_PER_S)
#define AWAY_MAX_NS (3600 * NS_PER_S)
#define CHECKPOINT_MIN_NS (60 * NS_PER_S)
#define CHECKPOINT_MAX_NS (3600 * NS_PER_S)
/* `hosts` has them all. */
#define MEMBERS_KEPT 64

/* The latest episode at one place. */
struct entry {
	struct incident incident; /* it owns `fault` and `drops`; no id until it has opened */
	int64_t seen_ns;          /* the last round that had it */
	int64_t written_ns;       /* the last_ns that is stored */
	int64_t resumable_ns;     /* if the fault shows before this, it never really ended */
	bool is_inherited;        /* and not yet seen by this reference */
	bool is_changed, is_news;
};

struct incident_ledger {
	const struct ledger_actions *actions;
	void *context;
	GHashTable *entries; /* by fault_id */
	struct link_flaps *links;
	int64_t began_ns, now_ns;
};

static void
free_entry(void *entry)
{
	json_decref(((struct entry *)entry)->incident.fault);
	json_decref(((struct entry *)entry)->incident.drops);
	g_free(entry);
}

static void
write_incident(const struct incident_ledger *ledger, struct incident *incident, bool is_news)
{
	incident->revision++;
	incident->kind = text_of(incident->fault, "kind");
	incident->hosts = text_of(incident->fault, "hosts");
	ledger->actions->write(ledger->context, incident, is_news);
}

static void
write_entry(const struct incident_ledger *ledger, struct entry *entry)
{
	write_incident(ledger, &entry->incident, entry->is_news);
	entry->written_ns = entry->incident.last_ns;
	entry->is_changed = entry->is_news = false;
}

struct incident_ledger *
ledger_create(const struct flap_limits *limits, const struct ledger_actions *actions, void *context,
	      int64_t now_ns)
{
	struct incident_ledger *ledger = g_new(struct incident_ledger, 1);

	*ledger = (struct incident_ledger){
		actions, context,
		g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_entry),
		link_flaps_create(limits), now_ns};
	return ledger;
}

void
ledger_destroy(struct incident_ledger *ledger)
{
	GHashTableIter each;
	struct entry *entry;

	g_hash_table_iter_init(&each, ledger->entries);
	while (g_hash_table_iter_next(&each, NULL, (void **)&entry))
		if (entry->incident.open && entry->incident.last_ns > entry->written_ns)
			write_entry(ledger, entry);
	g_hash_table_unref(ledger->entries);
	link_flaps_destroy(ledger->links);
	g_free(ledger);
}

static struct entry *
add_entry(struct incident_ledger *ledger, const struct incident *incident)
{
	struct entry *entry = g_new(struct entry, 1);

	*entry = (struct entry){*incident, .resumable_ns = INT64_MIN};
	g_hash_table_replace(ledger->entries, &entry->incident.fault_id, entry);
	return entry;
}

static bool
is_silence(const json_t *fault)
{
	return text_is(fault, "kind", "stalled") || text_is(fault, "kind", "unreachable");
}

void
ledger_recall(struct incident_ledger *ledger, const struct incident *stored, int64_t now_ns)
{
	struct entry *entry = g_hash_table_lookup(ledger->entries, &stored->fault_id);
	struct incident copy = *stored;

	link_flaps_restore(ledger->links, stored, now_ns);
	if (!stored->open)
		return;
	if (entry == NULL || entry->incident.id == 0) {
		copy.fault = json_deep_copy(stored->fault);
		copy.drops = json_deep_copy(stored->drops);
		entry = add_entry(ledger, &copy);
		entry->seen_ns = now_ns;
		entry->written_ns = stored->last_ns;
		entry->is_inherited = true;
		entry->resumable_ns = is_silence(copy.fault) ? INT64_MIN : now_ns + PROOF_NS;
	} else if (entry->incident.id != stored->id) {
		/* Its reference was lost before it could tell. Episodes that touch count as one. */
		copy.open = false;
		if (entry->incident.open)
			copy.last_ns = MAX(copy.last_ns, entry->incident.first_ns);
		write_incident(ledger, &copy, true);
	} else if (stored->last_ns > entry->written_ns ||
		   stored->revision >= entry->incident.revision + entry->incident.open) {
		entry->incident.last_ns = MAX(entry->incident.last_ns, stored->last_ns);
		entry->incident.revision = MAX(entry->incident.revision, stored->revision);
		write_entry(ledger, entry);
	}
}

static int
gravity_of(const json_t *fault)
{
	static const char *const kinds[] = {"slow", "mtu", "lossy", "dead", "flapping"};

	for (int i = 0; i < (int)ARRAY_SIZE(kinds); i++)
		if (text_is(fault, "kind", kinds[i]))
			return i;
	return -1;
}

/* The first and last rounds catch only part of a fault, so its gravest round describes it. */
static bool
is_graver(const json_t *fault, const json_t *kept)
{
	if (gravity_of(fault) != gravity_of(kept))
		return gravity_of(fault) > gravity_of(kept);
	if (text_is(fault, "kind", "flapping"))
		return true;
	if (flag_of(fault, "certain") != flag_of(kept, "certain"))
		return flag_of(fault, "certain");
	if (number_of(fault, "edges") != number_of(kept, "edges"))
		return number_of(fault, "edges") > number_of(kept, "edges");
	return number_of(fault, "loss_ratio") > number_of(kept, "loss_ratio");
}

static void
describe(struct entry *entry, const json_t *fault)
{
	json_t *copy = json_deep_copy(fault), *members = json_object_get(copy, "members");

	while (json_array_size(members) > MEMBERS_KEPT)
		json_array_remove(members, json_array_size(members) - 1);
	entry->is_news |= !text_is(entry->incident.fault, "kind", text_of(fault, "kind"));
	json_decref(entry->incident.fault);
	entry->incident.fault = copy;
}

static void
set_drops(struct entry *entry, const json_t *drops)
{
	entry->is_changed |= !json_equal(json_object_get(drops, "drops_ns"),
					 json_object_get(entry->incident.drops, "drops_ns"));
	json_decref(entry->incident.drops);
	entry->incident.drops = json_deep_copy(drops);
}

static void
see(void *context, const struct link_news *seen)
{
	struct incident_ledger *ledger = context;
	uint64_t fault_id = id_from_json(json_object_get(seen->fault, "id"));
	struct entry *entry = g_hash_table_lookup(ledger->entries, &fault_id);
	bool has_ended = entry != NULL && entry->incident.id != 0 && !entry->incident.open;

	if (entry == NULL ||
	    (has_ended && seen->first_ns > MAX(entry->resumable_ns, entry->incident.last_ns))) {
		entry = add_entry(ledger, &(struct incident){.fault_id = fault_id,
							     .first_ns = seen->first_ns,
							     .last_ns = seen->last_ns});
	} else if (has_ended) {
		entry->incident.open = entry->is_news = true;
	}
	if (entry->incident.fault == NULL || is_graver(seen->fault, entry->incident.fault))
		describe(entry, seen->fault);
	if (seen->drops != NULL)
		set_drops(entry, seen->drops);
	entry->incident.first_ns = MIN(entry->incident.first_ns, seen->first_ns);
	entry->incident.last_ns = MAX(entry->incident.last_ns, seen->last_ns);
	entry->seen_ns = ledger->now_ns;
	entry->is_inherited = false;
	entry->resumable_ns = INT64_MIN;
}

/* While a fault begins or ends, parts of it are named for some seconds. Those are no incidents. */
static int64_t
time_to_open_ns(const struct incident *incident)
{
	const json_t *fault = incident->fault;
	bool at_host = text_is(fault, "scope", "port") || text_is(fault, "scope", "host");

	if (incident->drops != NULL || text_is(fault, "kind", "flapping"))
		return 0;
	if (!flag_of(fault, "certain") || !(at_host || text_is(fault, "scope", "switch")))
		return LINGER_NS;
	return at_host && text_is(fault, "kind", "dead") ? 0 : 2 * NS_PER_S;
}

/* Returns false if it is to be forgotten. */
static bool
consider_opening(struct entry *entry, const struct ledger_round *round)
{
	struct incident *incident = &entry->incident;
	/* Where rounds are rare, one must do. */
	int64_t lasted_ns =
		incident->last_ns - incident->first_ns + MAX(round->period_ns - NS_PER_S, 0);

	if (lasted_ns < time_to_open_ns(incident))
		return round->now_ns - entry->seen_ns < LINGER_NS;
	if (round->has_recalled_all) {
		incident->id = random_id();
		incident->open = entry->is_news = true;
	}
	return true;
}

/* Of the two hosts, the one of which least is known. */
static enum attendance
attendance_at(const struct incident_ledger *ledger, const json_t *fault)
{
	enum attendance worst = ATTENDANCE_HEARD;

	for (const char *const *key = (const char *[]){"node", "peer", NULL}; *key != NULL; key++)
		if (worst == ATTENDANCE_HEARD && text_of(fault, *key)[0] != '\0')
			worst = ledger->actions->attendance_of(ledger->context,
							       text_of(fault, *key));
	return worst;
}

/* For one that this round lacks. Returns false if it is to be forgotten. */
static bool
consider_ending(const struct incident_ledger *ledger, struct entry *entry,
		const struct ledger_round *round)
{
	struct incident *incident = &entry->incident;
	enum attendance attendance = attendance_at(ledger, incident->fault);
	int64_t now_ns = round->now_ns;

	/* A port is not mended by its daemon's going away. */
	if (attendance != ATTENDANCE_HEARD && !is_silence(incident->fault) &&
	    now_ns - incident->last_ns < AWAY_MAX_NS &&
	    (incident->open || now_ns < entry->resumable_ns))
		entry->resumable_ns = now_ns + PROOF_NS;
	if (!incident->open)
		return now_ns - LINGER_NS < MAX(entry->resumable_ns, entry->seen_ns + FLICKER_NS);
	if (now_ns - entry->seen_ns < LINGER_NS || attendance == ATTENDANCE_NO_NEWS ||
	    (entry->is_inherited && round->is_partial && now_ns - ledger->began_ns < TAKEOVER_NS))
		return true;
	incident->open = false;
	entry->is_news = true;
	if (!is_silence(incident->fault) && !text_is(incident->fault, "kind", "dead") &&
	    !text_is(incident->fault, "kind", "flapping"))
		entry->resumable_ns = MAX(entry->resumable_ns, entry->seen_ns + FLICKER_NS);
	return true;
}

/* If the whole fleet goes down, an incident ends at its last record. */
static bool
needs_checkpoint(const struct entry *entry)
{
	int64_t age_ns = entry->written_ns - entry->incident.first_ns;

	return entry->incident.last_ns - entry->written_ns >=
	       CLAMPED(age_ns / 8, CHECKPOINT_MIN_NS, CHECKPOINT_MAX_NS);
}

void
ledger_take_round(struct incident_ledger *ledger, const struct ledger_round *round)
{
	const json_t *fault;
	GHashTableIter each;
	struct entry *entry;
	size_t i;

	ledger->now_ns = round->now_ns;
	link_flaps_round(ledger->links, round->outages, round->span_ns, round->now_ns, see, ledger);
	json_array_foreach(round->faults, i, fault)
		see(ledger, &(struct link_news){fault, NULL, round->now_ns, round->now_ns});

	g_hash_table_iter_init(&each, ledger->entries);
	while (g_hash_table_iter_next(&each, NULL, (void **)&entry)) {
		bool is_kept = true;

		/* Cluster time steps back only when a new timescale is founded. */
		entry->seen_ns = MIN(entry->seen_ns, round->now_ns);
		if (entry->incident.id == 0)
			is_kept = consider_opening(entry, round);
		else if (entry->seen_ns != round->now_ns)
			is_kept = consider_ending(ledger, entry, round);
		if (!is_kept)
			g_hash_table_iter_remove(&each);
		else if (entry->incident.id != 0 &&
			 (entry->is_news || entry->is_changed || needs_checkpoint(entry)))
			write_entry(ledger, entry);
	}
}

json_t *
ledger_held_links(const struct incident_ledger *ledger, int64_t now_ns)
{
	return link_flaps_held(ledger->links, now_ns);
}

bool
ledger_clear_link(struct incident_ledger *ledger, uint64_t fault_id, int64_t now_ns)
{
	json_auto_t *drops = link_flaps_clear(ledger->links, fault_id, now_ns);
	struct entry *entry = g_hash_table_lookup(ledger->entries, &fault_id);

	if (drops == NULL || entry == NULL)
		return drops != NULL;
	set_drops(entry, drops);
	if (entry->incident.id != 0) {
		entry->incident.open = false;
		entry->incident.last_ns = MAX(entry->incident.last_ns, now_ns);
		entry->resumable_ns = INT64_MIN;
		entry->is_news = true;
		write_entry(ledger, entry);
	}
	return true;
}
