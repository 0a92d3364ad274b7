/* SPDX-License-Identifier: BSD-3-Clause */
#include "link_trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static struct clos_settings
busy_fleet(struct model model)
{
	return (struct clos_settings){model, .unknown_ratio = 0.1, .busy_ratio = 0.02,
				      .background_loss = 2e-5};
}

struct clos_settings
two_tiers(unsigned int hosts)
{
	return busy_fleet((struct model){hosts, 8, .hosts_per_leaf = 32, .spines = 32});
}

struct clos_settings
three_tiers(unsigned int hosts)
{
	/* Full bisection: a spine has a core for each leaf of its pod. */
	return busy_fleet((struct model){hosts, 8, .hosts_per_leaf = 16, .spines = 16, .pods = 4,
					 .cores = 8 * hosts / 16 / 4});
}

bool
fault_is_link(const struct clos *clos, const struct fault *fault, uint32_t link)
{
	struct ip_address entered = model_address(&clos->settings.model, link);

	return fault->scope == SCOPE_LINK && fault->directions == FAULT_OUT &&
	       fault->details->address_count > 0 &&
	       ip_equal(&fault->details->addresses[fault->details->address_count - 1], &entered);
}

/* By the link's number less the first's. A route has two more links, to its hosts. */
static float *
count_votes(const struct clos *clos, const enum span *span)
{
	float *votes = g_new0(float, clos->links[clos->link_count - 1] - clos->links[0] + 1);

	for (size_t i = 0; i < clos->flow_count; i++) {
		const struct model_route *route = &clos->flows[i].route;
		const struct edge_figures *figures =
			clos->evidence.edges[i / DIRECTIONS / MODEL_PATHS].figures;
		const struct flow_figures *flow =
			&figures->paths[i / DIRECTIONS % MODEL_PATHS].flows[i % DIRECTIONS];

		if (!clos->flows[i].traced || (span != NULL && flow->spans[*span].lost == 0))
			continue;
		for (unsigned int hop = 1; hop < route->count; hop++)
			votes[route->links[hop] - clos->links[0]] +=
				span != NULL ? 1 / (float)(route->count + 1) : 1;
	}
	return votes;
}

double
clos_coverage(const struct clos *clos)
{
	const struct model *model = &clos->settings.model;
	g_autofree float *flows = count_votes(clos, NULL);
	double covered = 0;

	for (size_t i = 0; i < clos->link_count; i++)
		covered += flows[clos->links[i] - clos->links[0]] >= MAP_FLOWS_ENOUGH;
	return covered /
	       (DIRECTIONS * model->spines * (model->leaves + model->pods * model->cores));
}

static void
plant(const struct link_trial *trial, struct clos *clos, struct seeded *random)
{
	size_t wanted = trial->loss_ratio > 0 ? 1 + seeded_below(random, LINKS_PLANTED_MAX) : 0;

	for (clos->fault_count = 0; clos->fault_count < wanted;) {
		uint32_t link = clos->links[seeded_below(random, clos->link_count)];
		bool taken = false;

		/* A cable's two directions differ in the last bit. */
		for (size_t i = 0; i < clos->fault_count; i++)
			taken |= clos->faults[i].at / 2 == link / 2;
		if (!taken)
			clos->faults[clos->fault_count++] = (struct clos_fault){
				ON_LINK, link, trial->loss_ratio, .until_s = INFINITY};
	}
}

/* Each of these two returns a bit for each planted fault that it names exactly. */
static unsigned int
score_blame(const struct clos *clos, GHashTable *ids, struct score *score)
{
	static struct diagnosis diagnosis;
	unsigned int named = 0;

	if (diagnose(&clos->evidence, &(struct health_limits){0, MAX_LOSS_DEFAULT}, &diagnosis) < 0)
		abort();
	for (size_t i = 0; i < diagnosis.fault_count; i++) {
		const struct fault *fault = &diagnosis.faults[i];
		bool right = false;

		if (fault->kind == FAULT_OVERLOADED &&
		    clos->evidence.hosts[fault->host].stalled_ratio > 0)
			continue;
		for (size_t j = 0; j < clos->fault_count; j++)
			if (fault->kind == FAULT_LOSSY &&
			    fault_is_link(clos, fault, clos->faults[j].at)) {
				right = true;
				named |= (fault->details->alternative_count == 0) << j;
			}
		if (!g_hash_table_add(
			    ids, g_memdup2(&(uint64_t){fault_id(&clos->evidence, fault) + right},
					   sizeof(uint64_t))))
			continue;
		score->findings++;
		score->right += right;
		if (!right) {
			struct fault_record record = fault_record_of(&clos->evidence, fault);

			fprintf(stderr, "wrong: %s: %s: %s\n", record.kind, record.summary,
				record.evidence);
		}
	}
	diagnosis_clear(&diagnosis);
	return named;
}

static unsigned int
score_voting(const struct clos *clos, const float *votes, float threshold)
{
	unsigned int named = 0;

	for (size_t j = 0; j < clos->fault_count; j++)
		named |= (votes[clos->faults[j].at - clos->links[0]] >= threshold) << j;
	return named;
}

static float
threshold_of(int number)
{
	return (float)(1 + number) / 8 - 1e-3F;
}

static void
take_call(struct score *score, unsigned int *ever, unsigned int named, bool last, size_t planted)
{
	*ever |= named;
	if (!last)
		return;
	score->planted += planted;
	score->named += __builtin_popcount(*ever);
	score->named_at_end += __builtin_popcount(named);
}

void
link_trial_run(const struct link_trial *trial, struct clos *clos, struct seeded *random,
	       struct scores *scores)
{
	g_autoptr(GHashTable) ids =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	g_autofree float *most_votes = g_new0(float, clos->link_count);
	unsigned int by_blame = 0, by_voting[VOTE_THRESHOLDS] = {0};

	plant(trial, clos, random);
	clos_run(clos, trial->length_s, random);
	for (unsigned int call = 1; call <= trial->calls; call++) {
		g_autofree float *votes = NULL;
		bool last = call == trial->calls;

		clos_observe(clos, trial->length_s * call / trial->calls, random);
		take_call(&scores->blame, &by_blame, score_blame(clos, ids, &scores->blame), last,
			  clos->fault_count);
		votes = count_votes(clos, &trial->vote_span);
		for (size_t i = 0; i < clos->link_count; i++)
			most_votes[i] = MAX(most_votes[i], votes[clos->links[i] - clos->links[0]]);
		for (int i = 0; i < VOTE_THRESHOLDS; i++)
			take_call(&scores->voting[i], &by_voting[i],
				  score_voting(clos, votes, threshold_of(i)), last,
				  clos->fault_count);
	}
	for (int i = 0; i < VOTE_THRESHOLDS; i++) {
		scores->voting[i].right += __builtin_popcount(by_voting[i]);
		for (size_t link = 0; link < clos->link_count; link++)
			scores->voting[i].findings += most_votes[link] >= threshold_of(i);
	}
}
