/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Faults follow one another closely, so each has the last ones in its history. Every call is
 * scored: it may say nothing while the fabric changes, but it never names a sound part.
 */
#include <criterion/criterion.h>
#include <math.h>

#include "link_trial.h"
#include "random_world.h"

#define QUICK_WORLDS 1
#define QUICK_CUTS 40
#define EPISODES 6
#define NAMED_WITHIN_S 20
/* Reports are late, and a fault's last seconds must be seen to be better than those before. */
#define CLEARED_WITHIN_S 25

struct planted {
	enum fault_kind kind;
	double named_s, cleared_s; /* 0 until then */
};

struct world {
	uint64_t seed;
	struct seeded *random;
	struct clos *clos;
	struct planted planted[CLOS_FAULTS_MAX];
	double end_s;
	struct diagnosis diagnosis;
};

struct tally {
	size_t calls, wrong, planted, named, gaps;
	double naming_s, clearing_s;
};

/* A switch is known by the addresses at which links enter it. */
static bool
has_address_of(const struct clos *clos, const struct fault *fault, uint32_t at)
{
	for (size_t i = 0; i < clos->flow_count; i++) {
		const struct model_route *route = &clos->flows[i].route;

		for (unsigned int hop = 1; hop < route->count; hop++) {
			struct ip_address entered;

			if (route->switches[hop] != at)
				continue;
			entered = model_address(&clos->settings.model, route->links[hop]);
			for (size_t j = 0; j < fault->details->address_count; j++)
				if (ip_equal(&fault->details->addresses[j], &entered))
					return true;
		}
	}
	return false;
}

static bool
is_at(const struct clos *clos, const struct fault *fault, const struct clos_fault *planted)
{
	struct ip_address entered = model_address(&clos->settings.model, planted->at);

	if (planted->place == ON_PORT)
		return fault->scope == SCOPE_PORT && fault->port == planted->at;
	if (planted->place != ON_LINK)
		return fault->scope == SCOPE_SWITCH && has_address_of(clos, fault, planted->at);
	for (size_t i = 0; fault->scope == SCOPE_LINK && i < fault->details->address_count; i++)
		if (ip_equal(&fault->details->addresses[i], &entered))
			return true;
	return false;
}

static void
add_fault(struct world *world, double from_s, double until_s)
{
	struct clos *clos = world->clos;
	const struct model *model = &clos->settings.model;
	struct seeded *random = world->random;
	struct clos_fault fault = {ON_LINK, clos->links[seeded_below(random, clos->link_count)],
				   0.02, .from_s = from_s, .until_s = until_s};
	enum fault_kind kind = FAULT_LOSSY;

	switch (seeded_below(random, 9)) {
	case 0:
		fault.loss_ratio = 1;
		break;
	case 1:
	case 2:
		fault.place = ON_SWITCH;
		fault.at = model->leaves + seeded_below(random, model->spines);
		fault.loss_ratio = seeded_chance(random, 0.7) ? 1 : 0.1;
		break;
	case 3:
		fault.place = ON_UPLINKS;
		fault.at = seeded_below(random, model->leaves);
		fault.loss_ratio = 1;
		break;
	case 4:
		fault.loss_ratio = 0;
		fault.delay_ns = 1e7;
		kind = FAULT_SLOW;
		break;
	case 5:
		fault.loss_ratio = 0;
		fault.swallows_large = true;
		kind = FAULT_MTU;
		break;
	default:
		break;
	}
	world->planted[clos->fault_count].kind = fault.loss_ratio == 1 ? FAULT_DEAD : kind;
	clos->faults[clos->fault_count++] = fault;
}

/* Two at once must not hide each other, so they share few paths. */
static bool
are_apart(const struct clos *clos, const struct clos_fault *a, const struct clos_fault *b)
{
	size_t both = 0, firsts = 0, seconds = 0;

	for (size_t i = 0; i < clos->flow_count; i += DIRECTIONS) {
		bool first = clos_crosses(clos, a, i) || clos_crosses(clos, a, i + 1);
		bool second = clos_crosses(clos, b, i) || clos_crosses(clos, b, i + 1);

		firsts += first;
		seconds += second;
		both += first && second;
	}
	return 3 * both < MIN(firsts, seconds);
}

static void
plant(struct world *world)
{
	struct clos *clos = world->clos;
	double now_s = 0;

	for (int episode = 0; episode < EPISODES; episode++) {
		double until_s = now_s + seeded_uniform(world->random, 8, 30);

		add_fault(world, now_s, until_s);
		if (seeded_chance(world->random, 0.4)) {
			add_fault(world, now_s, until_s);
			if (!are_apart(clos, &clos->faults[clos->fault_count - 2],
				       &clos->faults[clos->fault_count - 1]))
				clos->faults[--clos->fault_count] = (struct clos_fault){0};
		}
		now_s = until_s + seeded_uniform(world->random, 2, 12);
	}
	world->end_s = now_s + 210;
	clos_run(clos, world->end_s, world->random);
}

static void
tell(const struct world *world, double now_s, const char *what)
{
	const struct clos *clos = world->clos;

	fprintf(stderr, "SONDE_SEED=%lu, %u hosts, at %.0f s: %s\n", world->seed,
		clos->settings.model.hosts, now_s, what);
	for (size_t i = 0; i < clos->fault_count && clos->faults[i].from_s < now_s; i++) {
		const struct clos_fault *fault = &clos->faults[i];
		struct ip_address entered = model_address(&clos->settings.model, fault->at);

		fprintf(stderr, "  %.0f to %.0f s: place %d, %u (%s), kind %d, loses %g\n",
			fault->from_s, fault->until_s, fault->place, fault->at,
			ip_text(&entered).text, world->planted[i].kind, fault->loss_ratio);
	}
}

/* A place that is out again and again may count as lossy. */
static bool
follows_an_outage(const struct clos *clos, const struct clos_fault *fault)
{
	for (const struct clos_fault *other = clos->faults; other->from_s < fault->from_s; other++)
		if (other->loss_ratio == 1 && other->until_s > fault->from_s - 45 &&
		    !are_apart(clos, other, fault))
			return true;
	return false;
}

/* Even a finding that is uncertain, or of mere paths, counts as wrong. So does lossy for dead. */
static void
score_call(struct world *world, double now_s, struct tally *tally)
{
	const struct clos *clos = world->clos;
	bool named[CLOS_FAULTS_MAX] = {0};

	tally->calls++;
	for (size_t i = 0; i < world->diagnosis.fault_count; i++) {
		const struct fault *fault = &world->diagnosis.faults[i];
		bool right = fault->kind == FAULT_OVERLOADED;

		for (size_t j = 0; j < clos->fault_count; j++) {
			const struct clos_fault *planted = &clos->faults[j];

			if (now_s < planted->from_s ||
			    now_s > planted->until_s + CLEARED_WITHIN_S ||
			    !is_at(clos, fault, planted))
				continue;
			right |= fault->kind != FAULT_LOSSY || planted->loss_ratio < 1 ||
				 planted->period_s > 0 || follows_an_outage(clos, planted);
			named[j] = true;
		}
		if (!right) {
			struct fault_record record = fault_record_of(&clos->evidence, fault);
			g_autofree char *text = g_strdup_printf("wrong: %s%s: %s: %s", record.kind,
								record.certain ? "" : "?",
								record.summary, record.evidence);

			tell(world, now_s, text);
			tally->wrong++;
		}
	}
	for (size_t j = 0; j < clos->fault_count; j++) {
		struct planted *planted = &world->planted[j];

		if (named[j]) {
			planted->named_s = planted->named_s ?: now_s;
			planted->cleared_s = now_s + 1;
		}
		tally->gaps += !named[j] && planted->named_s > 0 && now_s < clos->faults[j].until_s;
	}
}

static struct world *
world_create(struct seeded *random)
{
	struct world *world = g_new0(struct world, 1);
	struct clos_settings settings = {{12, 1, .hosts_per_leaf = 3, .spines = 4}};

	world->seed = random->state;
	world->random = random;
	if (seeded_chance(random, 0.3))
		settings = (struct clos_settings){{48, 1, .hosts_per_leaf = 8, .spines = 8},
						  .unknown_ratio = 0.1,
						  .busy_ratio = 0.02};
	settings.background_loss = seeded_chance(random, 0.5) ? 2e-5 : 0;
	world->clos = clos_create(&settings, random);
	plant(world);
	return world;
}

static void
world_destroy(struct world *world)
{
	diagnosis_clear(&world->diagnosis);
	clos_destroy(world->clos);
	g_free(world);
}

static void
call_between(struct world *world, double from_s, double until_s, struct tally *tally)
{
	for (int second = 1; second < until_s; second += second < world->end_s - 150 ? 1 : 5) {
		clos_observe(world->clos, second, world->random);
		if (second < from_s)
			continue;
		cr_assert_eq(diagnose(&world->clos->evidence,
				      &(struct health_limits){0, MAX_LOSS_DEFAULT},
				      &world->diagnosis),
			     0);
		score_call(world, second, tally);
	}
}

static void
try_world(struct seeded *random, struct tally *tally)
{
	struct world *world = world_create(random);
	const struct clos *clos = world->clos;

	call_between(world, 0, world->end_s, tally);
	for (size_t i = 0; i < clos->fault_count; i++) {
		const struct planted *planted = &world->planted[i];
		const struct clos_fault *fault = &clos->faults[i];

		if (fault->until_s - fault->from_s < NAMED_WITHIN_S)
			continue;
		tally->planted++;
		if (planted->named_s == 0 || planted->named_s > fault->from_s + NAMED_WITHIN_S) {
			tell(world, fault->from_s + NAMED_WITHIN_S, "not named in time");
			continue;
		}
		tally->named++;
		tally->naming_s += planted->named_s - fault->from_s;
		tally->clearing_s += planted->cleared_s - fault->until_s;
	}
	world_destroy(world);
}

Test(fault_succession, no_call_names_a_sound_part)
{
	struct seeded random = seeded_start("successions of faults", 1);
	struct tally tally = {0};

	for (unsigned long i = random_world_count(QUICK_WORLDS); i > 0; i--)
		try_world(&random, &tally);
	fprintf(stderr,
		"successions: %zu wrong findings in %zu calls; %zu of %zu faults named in time, "
		"after "
		"%.1f s on average, then missed by %zu calls, and cleared after %.1f s\n",
		tally.wrong, tally.calls, tally.named, tally.planted,
		tally.naming_s / (double)tally.named, tally.gaps,
		tally.clearing_s / (double)tally.named);
	cr_assert_eq(tally.wrong, 0);
	cr_assert_eq(tally.named, tally.planted);
}

/* Each of these once showed another kind of mistake. */
Test(fault_succession, hard_worlds)
{
	static const uint64_t seeds[] = {
		UINT64_C(6503096071811124073),  /* two links of a leaf that swallow large packets */
		UINT64_C(16089342441220200838), /* the last losses of two links fit a third */
		UINT64_C(5761516453020885429), /* strays, as an old fault leaves the longest span */
		UINT64_C(16975051566360199726), /* an outage begins on a mended link's flows */
		UINT64_C(2625955845210950038),  /* old faults on a few paths of one pair */
	};
	struct tally tally = {0};

	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		try_world(&(struct seeded){seeds[i]}, &tally);
	cr_assert_eq(tally.wrong, 0);
}

/* The first hosts to report the cut have whole triplets lost both before and now. */
Test(fault_succession, a_cut_leaf_after_its_ports_outages_is_no_bad_pair)
{
	struct seeded random = seeded_start("outages, then a cut", 1);
	struct tally tally = {0};

	for (unsigned long i = random_world_count(QUICK_CUTS); i > 0; i--) {
		struct clos_settings settings = {{16, 1, .hosts_per_leaf = 4, .spines = 4}};
		struct world *world = g_new(struct world, 1);
		double cut_s = seeded_uniform(&random, 28, 36);
		struct clos *clos;

		*world = (struct world){random.state, &random, .end_s = INFINITY};
		clos = world->clos = clos_create(&settings, &random);
		clos->faults[clos->fault_count++] = (struct clos_fault){
			ON_PORT, 0, 1, .until_s = 16, .period_s = 3.5, .on_s = 1};
		clos->faults[clos->fault_count++] = (struct clos_fault){
			ON_UPLINKS, 0, 1, .from_s = cut_s, .until_s = cut_s + 3};
		clos_run(clos, cut_s + 8, &random);
		call_between(world, cut_s, cut_s + 8, &tally);
		world_destroy(world);
	}
	cr_assert(tally.calls > 0 && tally.wrong == 0, "%zu of %zu", tally.wrong, tally.calls);
}

static void
try_moment(uint64_t seed, double from_s, double until_s)
{
	struct seeded random = {seed};
	struct world *world = world_create(&random);
	struct tally tally = {0};

	call_between(world, from_s, until_s, &tally);
	world_destroy(world);
	cr_assert(tally.calls > 0 && tally.wrong == 0);
}

/* Five of them meet on one link, while the last 20 s have hardly any others. */
Test(fault_succession, strays_are_held_against_the_lasting_background)
{
	try_moment(UINT64_C(11454030003811244500), 0, 10);
}

/* The search first lays both on the whole rail, which takes a part of the spine's loss. */
Test(fault_succession, a_lossy_spine_beside_a_dead_link_stays_whole)
{
	try_moment(UINT64_C(9148157740993839354), 92, 103);
}
