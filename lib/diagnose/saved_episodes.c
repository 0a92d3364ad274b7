/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_episodes.h"

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"

/* A fault that is not an outage comes and goes with the load, and with chance near its limit. */
#define RECURS_WITHIN_NS (300 * NS_PER_S)
/* A place is listed once if it has so many episodes, or three within this time. */
#define EPISODES_TO_FOLD 10
#define THREE_WITHIN_NS (90 * NS_PER_S)
#define NO_EPISODE SIZE_MAX

void
episodes_free(struct episodes *episodes)
{
	for (size_t i = 0; i < episodes->count; i++)
		fault_details_release(episodes->all[i].fault.details);
	g_free(episodes->all);
	byte_map_clear(&episodes->latest, g_free);
}

/* A pair is the same from either end, and whichever of its paths are bad. */
struct place {
	uint32_t kind, host, ports[2];
};

static struct place
place_of(const struct fault *fault)
{
	bool paired = fault->peer_port != EVIDENCE_NONE;

	if (fault->scope >= SCOPE_LINK)
		return (struct place){fault->kind | fault->scope << 8,
				      g_str_hash(fault->details->identity)};
	return (struct place){
		fault->kind | (fault->scope == SCOPE_FABRIC) << 8,
		paired ? EVIDENCE_NONE : fault->host,
		{MIN(fault->port, fault->peer_port), MAX(fault->port, fault->peer_port)}};
}

int
fault_places_compare(const struct fault *a, const struct fault *b)
{
	const struct place places[] = {place_of(a), place_of(b)};

	return memcmp(&places[0], &places[1], sizeof(places[0]));
}

/* The index of the latest episode at the fault's place, or NO_EPISODE. */
static size_t *
latest_at(struct episodes *episodes, const struct fault *fault)
{
	struct place place = place_of(fault);
	size_t *latest = byte_map_get(&episodes->latest, VALUE_KEY(place));

	if (latest == NULL) {
		latest = g_new(size_t, 1);
		*latest = NO_EPISODE;
		byte_map_add(&episodes->latest, VALUE_KEY(place), latest);
	}
	return latest;
}

/* A fault's first and last steps catch only part of it, so its gravest step describes it. */
static void
take_graver(struct episode *episode, const struct fault *fault)
{
	struct fault *kept = &episode->fault;
	int64_t outage_ns = MAX(fault->outage_ns, kept->outage_ns);
	bool graver;

	if (fault->edges != kept->edges)
		graver = fault->edges > kept->edges;
	else if ((fault->directions != 0) != (kept->directions != 0))
		graver = fault->directions != 0;
	else
		graver = fault->lost > kept->lost || fault->stalled_ratio > kept->stalled_ratio;
	if (graver) {
		fault_details_acquire(fault->details);
		fault_details_release(kept->details);
		*kept = *fault;
	}
	kept->outage_ns = outage_ns;
}

void
episodes_add_span(struct episodes *episodes, const struct fault *fault, int64_t first_ns,
		  int64_t last_ns)
{
	*APPEND(episodes->all, episodes->count) = (struct episode){*fault, first_ns, last_ns};
	fault_details_acquire(fault->details);
}

void
episodes_add(struct episodes *episodes, const struct fault *fault, uint64_t step, int64_t from_ns)
{
	uint64_t steps_unseen_max = 2 * episodes->window_ns / episodes->step_ns;
	size_t *latest = latest_at(episodes, fault);

	if (*latest == NO_EPISODE ||
	    step - episodes->all[*latest].last_step > steps_unseen_max + 1) {
		*latest = episodes->count;
		episodes_add_span(episodes, fault, from_ns, from_ns);
	}
	take_graver(&episodes->all[*latest], fault);
	episodes->all[*latest].last_step = step;
	episodes->all[*latest].last_ns = from_ns + episodes->step_ns;
	fault_span_add(&episodes->all[*latest].sightings, from_ns, from_ns + episodes->step_ns);
}

static int
by_beginning(const void *left, const void *right)
{
	const struct episode *a = left, *b = right;

	if (a->first_ns != b->first_ns)
		return a->first_ns < b->first_ns ? -1 : 1;
	return fault_places_compare(&a->fault, &b->fault);
}

void
episodes_sort(struct episodes *episodes)
{
	if (episodes->count > 0)
		qsort(episodes->all, episodes->count, sizeof(*episodes->all), by_beginning);
}

void
episodes_join_recurrences(struct episodes *episodes)
{
	struct episodes joined = {episodes->history, episodes->window_ns, episodes->step_ns};

	for (size_t i = 0; i < episodes->count; i++) {
		const struct episode *episode = &episodes->all[i];
		bool is_outage =
			episode->fault.kind >= FAULT_DEAD && episode->fault.scope != SCOPE_PATH;
		struct episode *earlier;
		size_t *latest;
		bool is_apart;

		if (episode->absorbed)
			continue;
		latest = latest_at(&joined, &episode->fault);
		if (*latest >= joined.count || is_outage ||
		    episode->first_ns - joined.all[*latest].last_ns > RECURS_WITHIN_NS) {
			*latest = joined.count;
			*APPEND(joined.all, joined.count) = *episode;
			fault_span_add(&joined.all[*latest].times, episode->first_ns,
				       episode->last_ns);
			fault_details_acquire(episode->fault.details);
			continue;
		}
		earlier = &joined.all[*latest];
		is_apart = episode->first_ns - earlier->last_ns > 2 * episodes->window_ns;
		fault_span_add(&earlier->times, is_apart ? episode->first_ns : earlier->last_ns,
			       episode->last_ns);
		earlier->last_ns = MAX(earlier->last_ns, episode->last_ns);
		take_graver(earlier, &episode->fault);
	}
	episodes_free(episodes);
	*episodes = joined;
}

void
episodes_choose(struct episodes *episodes, const struct saved_choice *choice)
{
	for (size_t i = 0; i < episodes->count; i++) {
		struct episode *episode = &episodes->all[i];

		episode->first_ns = MAX(episode->first_ns, choice->since_ns);
		episode->last_ns = MIN(episode->last_ns, choice->until_ns);
		episode->absorbed |=
			episode->first_ns >= episode->last_ns ||
			!choice_has_fault(choice, &episodes->history->names, &episode->fault);
	}
}

/* The hosts at the ends of a link's, a switch's or a group's bad flows. */
static json_t *
affected_nodes(const struct evidence *names, const struct fault_details *details)
{
	json_auto_t *set = json_object();
	json_t *nodes = json_array(), *node;
	const char *name;

	for (size_t i = 0; details != NULL && i < details->affected_count; i++) {
		name = names->hosts[names->ports[details->affected[i]].host].name;
		json_object_set_new(set, name, text_or_null(name));
	}
	json_object_foreach(set, name, node)
		json_array_append(nodes, node);
	return nodes;
}

/* Makes one fault of episodes at one place, and marks them all as absorbed. */
static json_t *
fold(const struct episodes *episodes, struct episode *const *all, size_t count)
{
	const struct saved_history *history = episodes->history;
	struct fault_span span = {0};
	struct fault_record record;
	int64_t windows = 0;
	json_t *fault, *when;

	for (size_t i = 0; i < count; i++) {
		take_graver(all[0], &all[i]->fault);
		fault_span_join(&span, &all[i]->times);
		windows += (all[i]->last_ns - all[i]->first_ns - 1) / episodes->window_ns + 1;
		all[i]->absorbed = true;
	}
	if (history->dated)
		when = fault_span_words(&span, saved_history_wall_ns(history, span.first_ns),
					saved_history_wall_ns(history, span.last_ns));
	else
		when = fault_span_words_undated(&span);
	if (history->dated && history->wall_offset_count == 0) {
		json_auto_t *dates = when;

		when = phrase("%s of cluster time", json_string_value(dates));
	}
	record = fault_record_of(&history->names, &all[0]->fault);
	fault = fault_to_json(&history->names, &all[0]->fault, &record);
	fault_span_write(&span, fault);
	json_object_update_new(
		fault,
		OBJECT({"windows", json_integer(windows)}, {"when", when},
		       {"affected_nodes", affected_nodes(&history->names, all[0]->fault.details)}));
	return fault;
}

static bool
keeps_failing(const GPtrArray *alike)
{
	const struct episode *const *all = (const struct episode *const *)alike->pdata;
	bool does = alike->len >= EPISODES_TO_FOLD;

	for (guint i = 2; !does && i < alike->len; i++)
		does = all[i]->first_ns - all[i - 2]->first_ns <= THREE_WITHIN_NS;
	return does;
}

json_t *
episodes_list(struct episodes *episodes)
{
	struct groups by_place = {0};
	json_t *faults = json_array();

	for (size_t i = 0; i < episodes->count; i++) {
		struct place place = place_of(&episodes->all[i].fault);

		if (!episodes->all[i].absorbed)
			groups_add(&by_place, VALUE_KEY(place), &episodes->all[i]);
	}
	for (size_t i = 0; i < episodes->count; i++) {
		struct episode *episode = &episodes->all[i];
		struct place place = place_of(&episode->fault);
		const GPtrArray *alike = groups_get(&by_place, VALUE_KEY(place));

		if (episode->absorbed)
			continue;
		json_array_append_new(
			faults,
			keeps_failing(alike)
				? fold(episodes, (struct episode **)alike->pdata, alike->len)
				: fold(episodes, &episode, 1));
	}
	groups_clear(&by_place);
	return faults;
}
