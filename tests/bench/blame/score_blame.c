/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * score_blame links TIERS FIRST_SEED CASES LOSS_RATIO SECONDS CALLS
 *     Prints the coverage, then a line of scores for the diagnosis and for each threshold of
 * voting. score_blame time HOSTS Prints the milliseconds of diagnoses with three lossy links, and
 * with a dead spine.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "link_trial.h"

#define CASES_PER_FABRIC 20
#define TIMINGS 5

static void
print_score(const struct score *score)
{
	printf("%zu %zu %zu %zu %zu\n", score->planted, score->named, score->named_at_end,
	       score->findings, score->right);
}

static void
score_links(char **words)
{
	const struct clos_settings settings =
		words[0][0] == '2' ? two_tiers(512) : three_tiers(512);
	unsigned long first_seed = strtoul(words[1], NULL, 10), cases = strtoul(words[2], NULL, 10);
	struct link_trial trial = {strtod(words[3], NULL), strtod(words[4], NULL),
				   strtoul(words[5], NULL, 10)};
	struct scores scores = {0};
	struct clos *clos = NULL;
	double least_coverage = 1;

	trial.vote_span = trial.length_s <= 20 ? SPAN_20S : SPAN_180S;
	for (unsigned long i = 0; i < cases; i++) {
		struct seeded random = {first_seed + i};

		random.state = seeded_next(&random);
		if (i % CASES_PER_FABRIC == 0) {
			g_clear_pointer(&clos, clos_destroy);
			clos = clos_create(&settings, &random);
			least_coverage = MIN(least_coverage, clos_coverage(clos));
		}
		link_trial_run(&trial, clos, &random, &scores);
	}
	g_clear_pointer(&clos, clos_destroy);
	printf("%f\n", least_coverage);
	print_score(&scores.blame);
	for (int i = 0; i < VOTE_THRESHOLDS; i++)
		print_score(&scores.voting[i]);
}

static double
cpu_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Each line also has the number of faults of the fabric that were found, and that were planted. */
static void
time_diagnoses(struct clos *clos, const char *name, struct seeded *random)
{
	static struct diagnosis diagnosis;

	clos_run(clos, 60, random);
	clos_observe(clos, 60, random);
	for (int i = 0; i < TIMINGS; i++) {
		double start_ms = cpu_ms(), spent_ms;
		size_t found = 0;

		diagnose(&clos->evidence, &(struct health_limits){0, MAX_LOSS_DEFAULT}, &diagnosis);
		spent_ms = cpu_ms() - start_ms;
		for (size_t j = 0; j < diagnosis.fault_count; j++)
			found += diagnosis.faults[j].kind != FAULT_OVERLOADED;
		printf("%s %f %zu %zu\n", name, spent_ms, found, clos->fault_count);
	}
}

static void
time_fleet(unsigned int hosts)
{
	const struct clos_settings settings = three_tiers(hosts);
	struct seeded random = {1};
	struct clos *clos = clos_create(&settings, &random);

	while (clos->fault_count < CLOS_FAULTS_MAX)
		clos->faults[clos->fault_count++] = (struct clos_fault){
			ON_LINK, clos->links[seeded_below(&random, clos->link_count)], 0.01,
			.until_s = INFINITY};
	time_diagnoses(clos, "links", &random);
	clos->fault_count = 1;
	clos->faults[0] =
		(struct clos_fault){ON_SWITCH, clos->settings.model.leaves, 1, .until_s = INFINITY};
	time_diagnoses(clos, "spine", &random);
	clos_destroy(clos);
}

int
main(int argc, char **argv)
{
	if (argc == 8 && strcmp(argv[1], "links") == 0)
		score_links(argv + 2);
	else if (argc == 3 && strcmp(argv[1], "time") == 0)
		time_fleet(strtoul(argv[2], NULL, 10));
	else
		return 2;
	return 0;
}
