/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_episodes.h"

#include "base/nanotime.h"
#include "base/vector.h"

/* A fault that is not an outage comes and goes with the load, and with chance near its limit. */
#define RECURS_WITHIN_NS (300 * NS_PER_S)
/* Faint loss is summed over several windows, so its beginning and end are no more exact. */
#define LOSS_REACH_WINDOWS 10
#define DELAY_LASTS_NS (3 * NS_PER_S)
/* With fewer completed in a window, one moment's delay can be the median. */
#define EXCHANGES_FOR_ONE_WINDOW 8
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

static int
compare_places(const struct fault *a, const struct fault *b)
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
	*APPEND(episodes->all, episodes->count) =
		(struct episode){*fault, first_ns, last_ns, .count = 1};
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
}

static bool
has_port(const struct evidence *names, const struct fault *wide, uint32_t port)
{
	if (port == EVIDENCE_NONE)
		return false;
	if (wide->scope == SCOPE_FABRIC)
		return strcmp(names->ports[port].name, names->ports[wide->port].name) == 0;
	if (wide->scope == SCOPE_HOST)
		return names->ports[port].host == wide->host;
	return port == wide->port || port == wide->peer_port;
}

/* For a wide fault that is a link, a switch or a group. */
static bool
lies_behind(const struct fault *narrow, const struct fault *wide)
{
	const struct fault_details *inner = narrow->details, *outer = wide->details;

	if (narrow->scope == SCOPE_HOST || narrow->scope == SCOPE_FABRIC)
		return false;
	if (narrow->scope == SCOPE_PORT) {
		for (size_t i = 0; outer->member_count > 1 && i < outer->member_count; i++)
			if (outer->members[i] == narrow->port)
				return true;
		return false;
	}
	if (narrow->scope < SCOPE_LINK)
		return fault_affects(wide, narrow->port) &&
		       (narrow->peer_port == EVIDENCE_NONE ||
			fault_affects(wide, narrow->peer_port));
	if (narrow->scope == wide->scope)
		return strcmp(inner->identity, outer->identity) == 0;
	if (narrow->scope == SCOPE_GROUP)
		return fault_affects(wide, inner->members[0]);
	return narrow->scope == SCOPE_LINK && wide->scope == SCOPE_SWITCH &&
	       (strcmp(inner->from, outer->at) == 0 || strcmp(inner->to, outer->at) == 0);
}

static bool
lies_within(const struct evidence *names, const struct fault *narrow, const struct fault *wide)
{
	if (wide->scope >= SCOPE_LINK)
		return lies_behind(narrow, wide);
	if (narrow->scope == SCOPE_GROUP)
		return wide->peer_port == EVIDENCE_NONE &&
		       (wide->scope == SCOPE_FABRIC || narrow->details->member_count == 1) &&
		       has_port(names, wide, narrow->details->members[0]);
	if (narrow->scope == SCOPE_FABRIC)
		return wide->scope == SCOPE_FABRIC && narrow->port == wide->port;
	if (narrow->scope == SCOPE_HOST)
		return wide->scope == SCOPE_HOST && narrow->host == wide->host;
	if (wide->peer_port != EVIDENCE_NONE)
		return has_port(names, wide, narrow->port) &&
		       has_port(names, wide, narrow->peer_port);
	return has_port(names, wide, narrow->port) || has_port(names, wide, narrow->peer_port);
}

/* A few flows may fit another link or switch as well as they fit the one that fails on them all. */
static bool
is_fringe_of(const struct episode *narrow, const struct episode *wide)
{
	const struct fault_details *details = narrow->fault.details;

	if (narrow->fault.scope < SCOPE_LINK || wide->fault.scope < SCOPE_LINK ||
	    details->alternative_count == 0 || narrow->fault.kind > wide->fault.kind ||
	    narrow->fault.bad_flows >= wide->fault.bad_flows)
		return false;
	for (size_t i = 0; i < details->affected_count; i++)
		if (!fault_affects(&wide->fault, details->affected[i]))
			return false;
	return true;
}

/*
 * Edges' windows are not aligned, so a port's fault begins and ends as a fault of some of its
 * pairs, and an outage as loss.
 */
static bool
absorbs(const struct episodes *episodes, const struct episode *wide, const struct episode *narrow)
{
	int64_t slack_ns = 2 * episodes->window_ns;
	bool brief = narrow->last_ns - narrow->first_ns <= slack_ns;
	enum fault_kind kind = narrow->fault.kind;
	bool both_lossy = kind == FAULT_LOSSY && wide->fault.kind == FAULT_LOSSY;
	int64_t reach_ns = both_lossy ? LOSS_REACH_WINDOWS * episodes->window_ns : slack_ns;

	if (compare_places(&wide->fault, &narrow->fault) == 0 || wide->absorbed ||
	    narrow->first_ns < wide->first_ns - reach_ns ||
	    narrow->last_ns > wide->last_ns + reach_ns)
		return false;
	if (brief && is_fringe_of(narrow, wide))
		return true;
	if (!lies_within(&episodes->history->names, &narrow->fault, &wide->fault))
		return false;
	/* A stalled host absorbs a brief outage, but none with proven loss in some direction. */
	if (!fault_is_of_network(&wide->fault))
		return wide->fault.kind == FAULT_STALLED && kind == FAULT_DEAD && brief &&
		       narrow->fault.directions == 0;
	/* A full queue delays, and drops large packets or any, by turns. */
	if (wide->fault.scope == SCOPE_LINK && narrow->fault.scope == SCOPE_LINK)
		return kind < wide->fault.kind;
	if (kind < FAULT_LOSSY || wide->fault.kind < FAULT_LOSSY ||
	    !fault_is_of_network(&narrow->fault))
		return kind == wide->fault.kind;
	/* A lossy fault is not the cause of one that fails over five times as often. */
	if (wide->fault.kind == FAULT_LOSSY && narrow->fault.failed >= 3 * LOST_PACKETS_TO_JUDGE &&
	    narrow->fault.failed * wide->fault.exchanges >
		    5 * wide->fault.failed * narrow->fault.exchanges)
		return false;
	return kind <= wide->fault.kind ||
	       (brief && narrow->fault.peer_port != EVIDENCE_NONE && wide->count == 1);
}

static int
by_beginning(const void *left, const void *right)
{
	const struct episode *a = left, *b = right;

	if (a->first_ns != b->first_ns)
		return a->first_ns < b->first_ns ? -1 : 1;
	return compare_places(&a->fault, &b->fault);
}

/* Compares each episode only with those that are under way at about the time that it begins. */
static void
mark_absorbed(struct episodes *episodes)
{
	g_autofree size_t *near = g_new(size_t, episodes->count);
	size_t near_count = 0, next = 0;
	int64_t slack_ns = LOSS_REACH_WINDOWS * episodes->window_ns;

	for (size_t i = 0; i < episodes->count; i++) {
		struct episode *episode = &episodes->all[i];

		while (next < episodes->count &&
		       episodes->all[next].first_ns - slack_ns <= episode->first_ns)
			near[near_count++] = next++;
		for (size_t j = 0; j < near_count && !episode->absorbed;) {
			if (episodes->all[near[j]].last_ns + slack_ns < episode->first_ns)
				near[j] = near[--near_count];
			else
				episode->absorbed =
					absorbs(episodes, &episodes->all[near[j++]], episode);
		}
	}
}

/* A fault that comes and goes becomes one, unless it is an outage. */
static void
join_recurrences(struct episodes *episodes)
{
	struct episodes joined = {episodes->history, episodes->window_ns, episodes->step_ns};

	for (size_t i = 0; i < episodes->count; i++) {
		const struct episode *episode = &episodes->all[i];
		bool is_outage =
			episode->fault.kind >= FAULT_DEAD && episode->fault.scope != SCOPE_PATH;
		struct episode *earlier;
		size_t *latest;

		if (episode->absorbed)
			continue;
		latest = latest_at(&joined, &episode->fault);
		if (*latest >= joined.count || is_outage ||
		    episode->first_ns - joined.all[*latest].last_ns > RECURS_WITHIN_NS) {
			*latest = joined.count;
			*APPEND(joined.all, joined.count) = *episode;
			fault_details_acquire(episode->fault.details);
			continue;
		}
		earlier = &joined.all[*latest];
		earlier->count += episode->first_ns - earlier->last_ns > 2 * episodes->window_ns;
		earlier->last_ns = MAX(earlier->last_ns, episode->last_ns);
		take_graver(earlier, &episode->fault);
	}
	episodes_free(episodes);
	*episodes = joined;
}

static json_t *
episode_to_json(const struct episodes *episodes, const struct episode *episode)
{
	const struct saved_history *history = episodes->history;
	struct fault_record record = fault_record_of(&history->names, &episode->fault);
	char times[48] = "";

	record.has_span = true;
	record.first_ns = episode->first_ns;
	record.last_ns = episode->last_ns;
	record.windows = (episode->last_ns - episode->first_ns - 1) / episodes->window_ns + 1;
	record.count = episode->count;
	if (episode->count > 1)
		snprintf(times, sizeof(times), "%zu times ", episode->count);
	if (history->dated)
		snprintf(record.when, sizeof(record.when), "%sfrom %.19sZ to %.19sZ", times,
			 unix_time_text(saved_history_wall_ns(history, episode->first_ns)).text,
			 unix_time_text(saved_history_wall_ns(history, episode->last_ns)).text);
	else
		snprintf(record.when, sizeof(record.when),
			 "%sfrom %.0f s to %.0f s after the first record", times,
			 MAX(episode->first_ns, 0) / 1e9, episode->last_ns / 1e9);
	return fault_to_json(&history->names, &episode->fault, &record);
}

json_t *
episodes_list(struct episodes *episodes)
{
	json_t *faults = json_array();

	/* Delay that does not last is no fault. */
	for (size_t i = 0; i < episodes->count; i++) {
		struct episode *episode = &episodes->all[i];
		int64_t least_ns = DELAY_LASTS_NS;

		if (episode->fault.exchanges - episode->fault.failed < EXCHANGES_FOR_ONE_WINDOW)
			least_ns = MAX(least_ns, episodes->window_ns + episodes->step_ns + 1);
		episode->absorbed = episode->fault.kind == FAULT_SLOW &&
				    episode->last_ns - episode->first_ns < least_ns;
	}

	if (episodes->count > 0)
		qsort(episodes->all, episodes->count, sizeof(*episodes->all), by_beginning);
	mark_absorbed(episodes);
	join_recurrences(episodes);
	mark_absorbed(episodes);
	for (size_t i = 0; i < episodes->count; i++)
		if (!episodes->all[i].absorbed)
			json_array_append_new(faults, episode_to_json(episodes, &episodes->all[i]));
	return faults;
}
