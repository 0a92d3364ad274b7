/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_absorption.h"

#include "base/nanotime.h"
#include "base/vector.h"

/* Faint loss is summed over several windows, so its beginning and end are no more exact. */
#define LOSS_REACH_WINDOWS 10
#define DELAY_LASTS_NS (3 * NS_PER_S)
/* With fewer completed in a window, one moment's delay can be the median. */
#define EXCHANGES_FOR_ONE_WINDOW 8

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

static bool
crosses(const struct fault_details *link, const char *name)
{
	for (size_t i = 0; i < link->crossed_count; i++)
		if (strcmp(link->crossed[i], name) == 0)
			return true;
	return false;
}

static bool
ends_at(const struct fault_details *link, const char *name)
{
	return strcmp(link->from, name) == 0 || strcmp(link->to, name) == 0;
}

/* Whether all the bad flows of a link go through another link, or a switch further off. */
static bool
goes_through(const struct fault *narrow, const struct fault *wide)
{
	const struct fault_details *link = narrow->details, *other = wide->details;

	if (narrow->scope != SCOPE_LINK || wide->scope == SCOPE_GROUP)
		return false;
	if (wide->scope == SCOPE_SWITCH)
		return crosses(link, other->at);
	return (crosses(link, other->from) || ends_at(link, other->from)) &&
	       (crosses(link, other->to) || ends_at(link, other->to));
}

/* A few flows may fit another link or switch as well as they fit the one that fails on them all. */
static bool
is_fringe_of(const struct episode *narrow, const struct episode *wide)
{
	const struct fault_details *details = narrow->fault.details;

	if (narrow->fault.scope < SCOPE_LINK || wide->fault.scope < SCOPE_LINK ||
	    narrow->fault.kind > wide->fault.kind ||
	    narrow->fault.bad_flows >= wide->fault.bad_flows)
		return false;
	/* It may even fit better, while the windows of the other flows do not show the fault. */
	if (goes_through(&narrow->fault, &wide->fault))
		return true;
	if (details->alternative_count == 0)
		return false;
	for (size_t i = 0; i < details->affected_count; i++)
		if (!fault_affects(&wide->fault, details->affected[i]))
			return false;
	return true;
}

/*
 * A fault of under two windows may fill none of them. The share of packets that it seems to lose on
 * an edge then depends on what else was sent in the window, which a starved prober varies widely.
 */
static bool
are_one_short_loss(const struct episodes *episodes, const struct episode *wide,
		   const struct episode *narrow)
{
	return wide->fault.scope <= SCOPE_PORT && narrow->fault.scope == SCOPE_PAIR &&
	       narrow->fault.kind == FAULT_LOSSY &&
	       MAX(wide->last_ns, narrow->last_ns) - MIN(wide->first_ns, narrow->first_ns) <=
		       4 * episodes->window_ns;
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
	/* A switch that is named for a step, as its own fault begins, hides no link's long one. */
	bool outlasts =
		narrow->fault.scope == SCOPE_LINK &&
		narrow->last_ns - narrow->first_ns > wide->last_ns - wide->first_ns + slack_ns;
	int64_t reach_ns =
		both_lossy && !outlasts ? LOSS_REACH_WINDOWS * episodes->window_ns : slack_ns;

	if (fault_places_compare(&wide->fault, &narrow->fault) == 0 || wide->absorbed ||
	    narrow->first_ns < wide->first_ns - reach_ns ||
	    narrow->last_ns > wide->last_ns + reach_ns)
		return false;
	if (brief && is_fringe_of(narrow, wide))
		return true;
	if (!lies_within(&episodes->history->names, &narrow->fault, &wide->fault))
		return false;
	/* The port's last pairs may have joined a group for a moment. */
	if (narrow->fault.scope == SCOPE_PORT && wide->fault.scope == SCOPE_GROUP &&
	    wide->fault.details->scattered &&
	    narrow->last_ns - narrow->first_ns > wide->last_ns - wide->first_ns)
		return false;
	/* A stalled or busy host absorbs a brief outage, but none with proven loss in some
	 * direction. */
	if (!fault_is_of_network(&wide->fault))
		return (wide->fault.kind == FAULT_STALLED ||
			wide->fault.kind == FAULT_OVERLOADED) &&
		       kind == FAULT_DEAD && brief && narrow->fault.directions == 0;
	/* A full queue delays, and drops large packets or any, by turns. */
	if (wide->fault.scope == SCOPE_LINK && narrow->fault.scope == SCOPE_LINK)
		return kind < wide->fault.kind;
	if (kind < FAULT_LOSSY || wide->fault.kind < FAULT_LOSSY ||
	    !fault_is_of_network(&narrow->fault))
		return kind == wide->fault.kind;
	/*
	 * A lossy fault is not the cause of one that loses over five times as much. Its exchanges
	 * would not tell, since they are those of whole edges, the narrow one's among them.
	 */
	if (wide->fault.kind == FAULT_LOSSY && narrow->fault.failed >= 3 * LOST_PACKETS_TO_JUDGE &&
	    narrow->fault.lost * wide->fault.packets > 5 * wide->fault.lost * narrow->fault.packets)
		return are_one_short_loss(episodes, wide, narrow);
	return kind <= wide->fault.kind ||
	       (brief && narrow->fault.peer_port != EVIDENCE_NONE && wide->times.count <= 1);
}

/* Whether each time that the episode was seen is explained by one of those near it. */
static bool
each_sighting_is_explained(const struct episodes *episodes, const struct episode *episode,
			   const size_t *near, size_t near_count,
			   bool (*explains)(const struct episodes *episodes,
					    const struct episode *part, const struct episode *wide))
{
	const struct fault_span *sightings = &episode->sightings;

	if (sightings->count == 0 || sightings->count > SPAN_EPISODES_KEPT)
		return false;
	FOR_EACH(seen, sightings->latest, sightings->count) {
		const struct episode part = {episode->fault, seen->first_ns, seen->last_ns};
		bool explained = false;

		for (size_t i = 0; i < near_count && !explained; i++)
			explained = explains(episodes, &part, &episodes->all[near[i]]);
		if (!explained)
			return false;
	}
	return true;
}

static bool
is_part_of(const struct episodes *episodes, const struct episode *part, const struct episode *wide)
{
	return (wide->fault.kind == FAULT_DEAD || wide->fault.kind == FAULT_MTU) &&
	       absorbs(episodes, wide, part);
}

/* What shows as faults begin and end can be so close in time as to make one long episode. */
static bool
is_explained_in_parts(const struct episodes *episodes, const struct episode *episode,
		      const size_t *near, size_t near_count)
{
	return episode->times.count == 0 && episode->sightings.count >= 2 &&
	       each_sighting_is_explained(episodes, episode, near, near_count, is_part_of);
}

static bool
touches_port(const struct evidence *names, const struct fault *fault, uint32_t port)
{
	return fault->scope >= SCOPE_LINK ? fault_affects(fault, port)
					  : has_port(names, fault, port);
}

static bool
share_a_port(const struct evidence *names, const struct fault *narrow, const struct fault *wide)
{
	if (narrow->scope < SCOPE_LINK)
		return touches_port(names, wide, narrow->port) ||
		       touches_port(names, wide, narrow->peer_port);
	FOR_EACH(port, narrow->details->affected, narrow->details->affected_count)
		if (touches_port(names, wide, *port))
			return true;
	return false;
}

/* Whether `part` lies where only some edges' windows show `wide`, or up to outside_ns beyond. */
static bool
is_in_fringe(const struct episodes *episodes, const struct episode *part,
	     const struct episode *wide, int64_t outside_ns)
{
	int64_t inside_ns = episodes->window_ns + episodes->step_ns;

	return (part->first_ns >= wide->first_ns - outside_ns &&
		part->last_ns <= wide->first_ns + inside_ns) ||
	       (part->first_ns >= wide->last_ns - inside_ns &&
		part->last_ns <= wide->last_ns + outside_ns);
}

static bool
is_scattered(const struct fault *fault)
{
	return fault->scope >= SCOPE_LINK && fault->details->scattered;
}

static bool
is_loss(const struct fault *fault)
{
	return fault->kind >= FAULT_LOSSY && fault_is_of_network(fault);
}

/*
 * As a fault begins and ends, the few edges that show it make patterns by chance. Those have no
 * place at all, or last for a step or two, where even a moment's real outage shows for a window.
 */
static bool
is_fringe_pattern(const struct episodes *episodes, const struct episode *part,
		  const struct episode *wide)
{
	int64_t length_ns = part->last_ns - part->first_ns;
	int64_t steps_in_window = (episodes->window_ns - 1) / episodes->step_ns + 1;
	bool is_fleeting = length_ns < episodes->window_ns ||
			   (length_ns < episodes->window_ns + episodes->step_ns &&
			    part->fault.kind == FAULT_LOSSY);

	if (!is_loss(&wide->fault) || is_scattered(&wide->fault) ||
	    !share_a_port(&episodes->history->names, &part->fault, &wide->fault))
		return false;
	if (is_scattered(&part->fault))
		return is_in_fringe(episodes, part, wide, episodes->window_ns + episodes->step_ns);
	return is_fleeting && length_ns < wide->last_ns - wide->first_ns &&
	       part->fault.lost < wide->fault.lost &&
	       is_in_fringe(episodes, part, wide, steps_in_window * episodes->step_ns);
}

static bool
is_made_of_fringes(const struct episodes *episodes, const struct episode *episode,
		   const size_t *near, size_t near_count)
{
	const struct fault *fault = &episode->fault;

	return is_loss(fault) && fault->report == NULL && fault->scope != SCOPE_HOST &&
	       fault->scope != SCOPE_FABRIC &&
	       each_sighting_is_explained(episodes, episode, near, near_count, is_fringe_pattern);
}

static bool
is_explained(const struct episodes *episodes, const struct episode *episode, const size_t *near,
	     size_t near_count)
{
	for (size_t i = 0; i < near_count; i++)
		if (absorbs(episodes, &episodes->all[near[i]], episode))
			return true;
	return is_explained_in_parts(episodes, episode, near, near_count);
}

/* Compares each episode only with those that are under way at about the time that it begins. */
static void
mark_absorbed(struct episodes *episodes,
	      bool (*is_absorbed)(const struct episodes *episodes, const struct episode *episode,
				  const size_t *near, size_t near_count))
{
	g_autofree size_t *near = g_new(size_t, episodes->count);
	size_t near_count = 0, next = 0;
	int64_t slack_ns = LOSS_REACH_WINDOWS * episodes->window_ns;

	for (size_t i = 0; i < episodes->count; i++) {
		struct episode *episode = &episodes->all[i];

		while (next < episodes->count &&
		       episodes->all[next].first_ns - slack_ns <= episode->first_ns)
			near[near_count++] = next++;
		for (size_t j = near_count; j-- > 0;)
			if (episodes->all[near[j]].last_ns + slack_ns < episode->first_ns)
				near[j] = near[--near_count];
		episode->absorbed =
			episode->absorbed || is_absorbed(episodes, episode, near, near_count);
	}
}

static bool
is_passing_delay(const struct episodes *episodes, const struct episode *episode)
{
	const struct fault *fault = &episode->fault;
	int64_t least_ns = DELAY_LASTS_NS;

	/* A group may be all that shows of a link whose windows have yet to agree. */
	if (fault->exchanges - fault->failed < EXCHANGES_FOR_ONE_WINDOW ||
	    fault->scope == SCOPE_GROUP)
		least_ns = MAX(least_ns, episodes->window_ns + episodes->step_ns + 1);
	return fault->kind == FAULT_SLOW && episode->last_ns - episode->first_ns < least_ns;
}

void
episodes_absorb_fleeting(struct episodes *episodes)
{
	FOR_EACH(episode, episodes->all, episodes->count)
		episode->absorbed = is_passing_delay(episodes, episode);
	mark_absorbed(episodes, is_made_of_fringes);
}

void
episodes_absorb_explained(struct episodes *episodes)
{
	mark_absorbed(episodes, is_explained);
}
