/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>

#include "base/compare.h"
#include "base/vector.h"
#include "diagnose/weighing.h"

/* A suspect is a rival unless the cause is this much likelier: 150 times. */
#define RIVAL_MARGIN 5.0
#define MANY_FLOWS 500
#define ROUNDS 6
/* Narrower causes cost at least this much more than the one that they replace. */
#define LEAST_COST_OF_SPLITTING 3.0

static void
list_add(struct flow_lists *lists, const struct crossing *crossing, uint32_t suspect)
{
	*APPEND(lists->entries, lists->entry_count) =
		(struct list_entry){suspect, lists->firsts[crossing->flow], crossing->chance};
	lists->firsts[crossing->flow] = lists->entry_count;
}

/* One that may only replace another does without its unsure flows. */
static void
make_cause(struct search *search, uint32_t number)
{
	bool on_trial = search->on_trial != SUSPECT_NONE;
	struct suspect *suspect = &search->suspects[number];
	enum listing *listing = &search->listings[number];
	size_t first = *listing == NOT_LISTED ? 0 : suspect->crossing_count;

	if (*listing != ALL_LISTED && !on_trial)
		search->unsure.add(search->unsure.context, number);
	for (size_t i = first; i < suspect->crossing_count; i++)
		list_add(&search->causes, &suspect->crossings[i], number);
	*listing = MAX(*listing, on_trial ? SURE_LISTED : ALL_LISTED);
	suspect->is_cause = true;
}

/* Far quicker than weighing it. */
static double
find_hope(const struct search *search, const struct suspect *suspect)
{
	double sent = 0, lost = 0;

	for (size_t i = 0; i < suspect->sure_count; i++) {
		sent += search->samples[suspect->crossings[i].flow].sent;
		lost += search->samples[suspect->crossings[i].flow].lost;
	}
	return gain_over_background(sent, lost, search->background_rate) - TWIN_COST;
}

static double
hope_of(const struct search *search, const struct suspect *suspect)
{
	return search->hopes[suspect - search->suspects];
}

/* Of equal bids the first suspect wins, so that a fault keeps its name from call to call. */
struct bid {
	double profit;
	uint32_t suspect;
};

static int
by_falling_profit(gconstpointer left, gconstpointer right, G_GNUC_UNUSED gpointer data)
{
	const struct bid *a = left, *b = right;

	if (a->profit != b->profit)
		return a->profit < b->profit ? 1 : -1;
	return COMPARE(a->suspect, b->suspect);
}

static void
place_bid(GSequence *bids, uint32_t suspect, double profit)
{
	if (profit > 0)
		g_sequence_insert_sorted(
			bids, g_memdup2(&(struct bid){profit, suspect}, sizeof(struct bid)),
			by_falling_profit, NULL);
}

/*
 * Makes causes of the most profitable in the pool, one by one, and leaves only them in it. Returns
 * their profit. A new cause can only lower the others' gains, so few need weighing again.
 * It gives up once their costs alone are over the budget.
 */
static double
grow(struct search *search, GArray *pool, double budget)
{
	g_autoptr(GSequence) bids = g_sequence_new(g_free);
	double total = 0;

	for (guint i = 0; i < pool->len; i++) {
		uint32_t number = g_array_index(pool, uint32_t, i);

		place_bid(bids, number, hope_of(search, &search->suspects[number]));
	}
	g_array_set_size(pool, 0);
	while (!g_sequence_is_empty(bids)) {
		uint32_t number =
			((struct bid *)g_sequence_get(g_sequence_get_begin_iter(bids)))->suspect;
		struct suspect *suspect = &search->suspects[number];
		GSequenceIter *next;
		double profit;

		g_sequence_remove(g_sequence_get_begin_iter(bids));
		if (suspect->is_cause || (profit = suspect_weigh(search, suspect)) <= 0)
			continue;
		next = g_sequence_get_begin_iter(bids);
		if (!g_sequence_iter_is_end(next) &&
		    by_falling_profit(&(struct bid){profit, number}, g_sequence_get(next), NULL) >
			    0) {
			place_bid(bids, number, profit);
			continue;
		}
		if ((budget -= cost_of(search, suspect)) < 0)
			return 0;
		make_cause(search, number);
		g_array_append_val(pool, number);
		total += profit;
		if (suspect->twin != SUSPECT_NONE && suspect->twin != search->on_trial &&
		    !search->suspects[suspect->twin].is_cause)
			place_bid(bids, suspect->twin,
				  suspect_weigh(search, &search->suspects[suspect->twin]));
	}
	return total;
}

/*
 * The other suspects, not causes, that share a bad flow with this one and have between `least` and
 * `most` times its flows.
 */
static GArray *
neighbours_of(struct search *search, uint32_t number, double least, double most, bool barred_too)
{
	const struct suspect *suspect = &search->suspects[number];
	GArray *neighbours = g_array_new(false, false, sizeof(uint32_t));
	double flows = (double)suspect->sure_count;

	search->visits[number] = ++search->visit;
	for (size_t i = 0; i < suspect->sure_count; i++)
		FOR_EACH_ENTRY(entry, &search->accused, suspect->crossings[i].flow) {
			const struct suspect *other = &search->suspects[entry->suspect];

			if (search->visits[entry->suspect] != search->visit && !other->is_cause &&
			    (barred_too || !other->barred || has_twin(search, other)) &&
			    (double)other->sure_count >= least * flows &&
			    (double)other->sure_count <= most * flows)
				g_array_append_val(neighbours, entry->suspect);
			search->visits[entry->suspect] = search->visit;
		}
	return neighbours;
}

/* Fits a cause afresh, and returns its profit. It is dropped if the others make it needless. */
static double
refit(const struct search *search, struct suspect *cause)
{
	double profit;

	cause->is_cause = false;
	profit = suspect_weigh(search, cause);
	cause->is_cause = profit > 0;
	return profit;
}

/*
 * Fits a cause afresh. Drops it if the others have made it needless, or replaces it if narrower
 * ones do better: the first choice of a greedy search is a switch where two of its links are bad.
 * Returns whether the causes have changed.
 */
static bool
reconsider(struct search *search, uint32_t number)
{
	struct suspect *suspect = &search->suspects[number];
	g_autoptr(GArray) others = NULL;
	double profit = refit(search, suspect), misfit;

	if (!suspect->is_cause)
		return true;
	misfit = suspect_misfit(search, suspect);
	if (suspect->sure_count > MANY_FLOWS && misfit < LEAST_COST_OF_SPLITTING)
		return false;
	suspect->is_cause = false;
	search->on_trial = number;
	others = neighbours_of(search, number, 0, 1, false);
	suspect->is_cause = grow(search, others,
				 cost_of(search, suspect) + misfit + RIVAL_MARGIN) <= profit + 1e-6;
	search->on_trial = SUSPECT_NONE;
	for (guint i = 0; i < others->len; i++)
		if (suspect->is_cause)
			search->suspects[g_array_index(others, uint32_t, i)].is_cause = false;
		else
			make_cause(search, g_array_index(others, uint32_t, i));
	return !suspect->is_cause;
}

/* Adds a cause to the list of each wider suspect that has most of its bad flows. */
static void
list_as_part(struct search *search, uint32_t cause, GArray **parts, uint32_t *hits)
{
	const struct suspect *suspect = &search->suspects[cause];
	uint32_t bad = 0;

	search->visit++;
	for (size_t i = 0; i < suspect->sure_count; i++)
		bad += search->samples[suspect->crossings[i].flow].lost > 0;
	for (size_t i = 0; i < suspect->sure_count; i++)
		FOR_EACH_ENTRY(entry, &search->accused, suspect->crossings[i].flow) {
			uint32_t wide = entry->suspect;

			hits[wide] = search->visits[wide] == search->visit ? hits[wide] + 1 : 1;
			search->visits[wide] = search->visit;
			if (hits[wide] != 2 * bad / 3 + 1 ||
			    search->suspects[wide].sure_count <= suspect->sure_count)
				continue;
			parts[wide] = parts[wide] ?: g_array_new(false, false, sizeof(uint32_t));
			g_array_append_val(parts[wide], cause);
		}
}

/* What a cause gains on the flows that only may cross it, and surely cross a wider suspect. */
static double
unsure_gain_within(const struct search *search, const struct suspect *part, uint32_t wide)
{
	double gain = 0;

	for (size_t i = part->sure_count; i < part->crossing_count; i++)
		FOR_EACH_ENTRY(entry, &search->accused, part->crossings[i].flow)
			gain += entry->suspect == wide ? suspect_gain(search, part, i, i + 1) : 0;
	return gain;
}

/* Puts a suspect in the place of the causes within it, if it does better than they all do. */
static bool
try_merging(struct search *search, uint32_t number, GArray *parts)
{
	struct suspect *wide = &search->suspects[number];
	double profit, hopes = 0, rate = wide->rate;

	for (guint i = parts->len; i-- > 0;)
		if (search->suspects[g_array_index(parts, uint32_t, i)].is_cause)
			hopes += hope_of(search,
					 &search->suspects[g_array_index(parts, uint32_t, i)]);
		else
			g_array_remove_index_fast(parts, i);
	if (parts->len == 0 || hope_of(search, wide) < hopes / 2)
		return false;
	if (wide->is_cause)
		g_array_append_val(parts, number);
	for (guint i = 0; i < parts->len; i++)
		search->suspects[g_array_index(parts, uint32_t, i)].is_cause = false;
	profit = suspect_weigh(search, wide);

	wide->rate = rate;
	for (guint i = 0; i < parts->len; i++) {
		struct suspect *part = &search->suspects[g_array_index(parts, uint32_t, i)];

		profit -= suspect_gain(search, part, 0, part->sure_count) +
			  unsure_gain_within(search, part, number) - cost_of(search, part);
		part->is_cause = true;
	}
	if (profit <= 1e-6)
		return false;
	for (guint i = 0; i < parts->len; i++)
		search->suspects[g_array_index(parts, uint32_t, i)].is_cause = false;
	if (suspect_weigh(search, wide) > 0)
		make_cause(search, number);
	return true;
}

/* Causes that were fitted beneath a wider one, since dropped, can share a port's loss among them.
 */
static bool
merge(struct search *search)
{
	g_autofree GArray **parts = g_new0(GArray *, search->suspect_count);
	g_autofree uint32_t *hits = g_new(uint32_t, search->suspect_count);
	bool changed = false;

	for (uint32_t number = 0; number < search->suspect_count; number++)
		if (search->suspects[number].is_cause)
			list_as_part(search, number, parts, hits);
	for (uint32_t number = 0; number < search->suspect_count; number++) {
		g_autoptr(GArray) within = parts[number];

		changed |= within != NULL && try_merging(search, number, within);
	}
	return changed;
}

/* Of the flows that may cross it, it keeps those whose loss is likelier to be its doing than not.
 */
static void
settle(const struct search *search, struct suspect *cause)
{
	size_t kept = cause->sure_count;

	cause->is_cause = false;
	cause->gain = suspect_gain(search, cause, 0, cause->sure_count);
	for (size_t i = cause->sure_count; i < cause->crossing_count; i++) {
		double gain = suspect_gain(search, cause, i, i + 1);

		if (gain > M_LN2) {
			cause->gain += gain;
			cause->crossings[kept++] = cause->crossings[i];
		}
	}
	cause->crossing_count = kept;
	cause->is_cause = true;
}

struct search *
search_run(const struct sample *samples, size_t flow_count, double background_rate,
	   struct suspect *suspects, size_t suspect_count, struct unsure_source unsure)
{
	struct search *search = g_new(struct search, 1);
	g_autoptr(GArray) pool = g_array_new(false, false, sizeof(uint32_t));
	bool changed = true;

	*search = (struct search){
		samples,
		background_rate,
		suspects,
		suspect_count,
		.accused.firsts = g_new0(uint32_t, flow_count),
		.causes.firsts = g_new0(uint32_t, flow_count),
		.unsure = unsure,
		.on_trial = SUSPECT_NONE,
		.listings = g_new0(enum listing, suspect_count),
		.hopes = g_new(double, suspect_count),
		.passings = g_new(double, flow_count),
		.visits = g_new0(uint32_t, suspect_count),
	};
	for (uint32_t number = 0; number < suspect_count; number++) {
		search->hopes[number] = find_hope(search, &suspects[number]);
		for (size_t i = 0; i < suspects[number].sure_count; i++)
			if (samples[suspects[number].crossings[i].flow].lost > 0)
				list_add(&search->accused, &suspects[number].crossings[i], number);
	}

	for (int round = 0; round < ROUNDS && changed; round++) {
		/* Or newcomers would take up what a dropped cause has left of another's loss. */
		FOR_EACH(cause, suspects, suspect_count)
			if (cause->is_cause)
				refit(search, cause);
		g_array_set_size(pool, 0);
		for (uint32_t number = 0; number < suspect_count; number++)
			if (!suspects[number].is_cause && !suspects[number].barred)
				g_array_append_val(pool, number);
		grow(search, pool, INFINITY);
		changed = false;
		for (uint32_t number = 0; number < suspect_count; number++)
			changed |= suspects[number].is_cause && reconsider(search, number);
		/* What a dropped cause leaves must first find its own, or that one would come back.
		 */
		changed = changed || merge(search);
	}
	FOR_EACH(cause, suspects, suspect_count)
		if (cause->is_cause)
			settle(search, cause);
	return search;
}

void
search_destroy(struct search *search)
{
	g_free(search->accused.firsts);
	g_free(search->accused.entries);
	g_free(search->causes.firsts);
	g_free(search->causes.entries);
	g_free(search->listings);
	g_free(search->hopes);
	g_free(search->passings);
	g_free(search->visits);
	g_free(search);
}

/* What a suspect adds to the profit of its twin, which has been weighed but is no cause. */
static double
profit_beside(struct search *search, struct suspect *suspect)
{
	double profit;

	make_cause(search, suspect->twin);
	profit = suspect_weigh(search, suspect);
	search->suspects[suspect->twin].is_cause = false;
	return MAX(profit, 0);
}

void
search_find_rivals(struct search *search, uint32_t cause, GArray *rivals)
{
	/* One that is far wider or narrower cannot fit as well, and wide ones are slow to weigh. */
	struct suspect *suspect = &search->suspects[cause];
	double least = suspect->sure_count > MANY_FLOWS ? 1 / 4.0 : 1 / 64.0;
	g_autoptr(GArray) others = neighbours_of(search, cause, least, 1 / least, true);
	double profit;

	suspect->is_cause = false;
	search->on_trial = cause;
	profit = suspect_gain(search, suspect, 0, suspect->sure_count) - cost_of(search, suspect);
	for (guint i = 0; i < others->len; i++) {
		struct suspect *other = &search->suspects[g_array_index(others, uint32_t, i)];
		/* The two ways of a cable may together carry all that crosses a switch. */
		struct suspect *twin =
			other->twin != SUSPECT_NONE && other->twin != cause &&
					search->visits[other->twin] == search->visit &&
					!has_twin(search, other)
				? &search->suspects[other->twin]
				: NULL;
		double theirs = hope_of(search, other) + (twin != NULL ? hope_of(search, twin) : 0);

		if (theirs < profit / 2 - RIVAL_MARGIN)
			continue;
		suspect_weigh(search, other);
		theirs = other->gain - cost_of(search, other);
		if (twin != NULL && other->rate > 0)
			theirs += profit_beside(search, twin);
		if (theirs > MAX(profit - RIVAL_MARGIN, 0))
			g_array_append_val(rivals, g_array_index(others, uint32_t, i));
	}
	search->on_trial = SUSPECT_NONE;
	suspect->is_cause = true;
}

bool
search_has_other_cause(const struct search *search, uint32_t flow, uint32_t cause)
{
	FOR_EACH_ENTRY(entry, &search->causes, flow)
		if (entry->suspect != cause && search->suspects[entry->suspect].is_cause &&
		    10 * search->suspects[entry->suspect].rate > search->suspects[cause].rate)
			return true;
	return false;
}
