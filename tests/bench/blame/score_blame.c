/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * score_blame links TIERS FIRST_SEED CASES LOSS_RATIO SECONDS CALLS
 *     The coverage, then a line of scores for the diagnosis and for each threshold of voting.
 * score_blame time HOSTS
 *     The milliseconds of CPU time that diagnoses take.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/vector.h"
#include "diagnose/link_status.h"
#include "link_trial.h"
#include "overview/live_diagnosis.h"

#define CASES_PER_FABRIC 20
#define TIMINGS 3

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

/* The evidence as the reference holds it: each host's part, packed. */
static struct snapshot
snapshot_of(const struct clos *clos)
{
	const struct evidence *evidence = &clos->evidence;
	unsigned int rails = clos->settings.model.rails;
	g_autofree struct link_status *statuses = g_new0(struct link_status, evidence->host_count);
	g_autoptr(GPtrArray) figures =
		g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	struct snapshot snapshot = {DIAGNOSIS_PARTS, "n0"};

	for (size_t i = 0; i < evidence->edge_count; i++) {
		const uint32_t *ends = evidence->edges[i].senders;
		struct link_status *status = &statuses[ends[FORWARD] / rails];

		g_ptr_array_add(figures, edge_figures_pack(evidence->edges[i].figures));
		*APPEND(status->edges, status->edge_count) = (struct probed_edge){
			ends[FORWARD] % rails, evidence->hosts[ends[BACKWARD] / rails].name, NULL,
			blob_of(figures->pdata[i])};
	}
	for (size_t host = 0; host < evidence->host_count; host++) {
		struct link_status *status = &statuses[host];

		status->stalled_ratio = evidence->hosts[host].stalled_ratio;
		for (size_t port = host * rails; port < (host + 1) * rails; port++) {
			struct port_facts *facts = APPEND(status->ports, status->port_count);

			facts->link = PORT_LINK_UP;
			g_strlcpy(facts->name, evidence->ports[port].name, sizeof(facts->name));
			g_strlcpy(facts->rail, evidence->ports[port].rail, sizeof(facts->rail));
		}
		*APPEND(snapshot.hosts, snapshot.count) = (struct snapshot_host){
			evidence->hosts[host].name, host, .attendance = ATTENDANCE_HEARD,
			.parts[STATUS_LINKS] = fields_pack(link_status_fields, status)};
		g_free(status->ports);
		g_free(status->edges);
	}
	return snapshot;
}

/* A line has the time of blame alone, that from reports to reply, and the faults of the fabric. */
static void
time_diagnoses(struct clos *clos, const char *name, struct seeded *random)
{
	static const struct health_limits limits = {0, MAX_LOSS_DEFAULT};
	static struct diagnosis diagnosis;
	struct snapshot snapshot;

	clos_run(clos, 60, random);
	clos_observe(clos, 60, random);
	snapshot = snapshot_of(clos);
	for (int i = 0; i < (clos->map != NULL ? TIMINGS : 1); i++) {
		double start_ms = cpu_ms(), blamed_ms;
		size_t found = 0;
		json_t *reply;

		diagnose(&clos->evidence, &limits, &diagnosis);
		blamed_ms = cpu_ms();
		reply = live_diagnosis(&snapshot, &limits, clos->map);
		for (size_t j = 0; j < diagnosis.fault_count; j++)
			found += diagnosis.faults[j].kind != FAULT_OVERLOADED;
		if (json_array_size(json_object_get(reply, "faults")) != diagnosis.fault_count)
			abort();
		printf("%s %f %f %zu\n", name, blamed_ms - start_ms, cpu_ms() - blamed_ms, found);
		json_decref(reply);
	}
	snapshot_free(&snapshot);
}

static void
time_fleet(unsigned int hosts)
{
	struct clos_settings settings = three_tiers(hosts);
	struct seeded random = {1};
	struct clos *clos = clos_create(&settings, &random);
	struct clos_fault spine = {ON_SWITCH, clos->settings.model.leaves, 1, .until_s = INFINITY};

	time_diagnoses(clos, "sound", &random);
	while (clos->fault_count < LINKS_PLANTED_MAX)
		clos->faults[clos->fault_count++] = (struct clos_fault){
			ON_LINK, clos->links[seeded_below(&random, clos->link_count)], 0.01,
			.until_s = INFINITY};
	time_diagnoses(clos, "links", &random);
	clos->fault_count = 1;
	clos->faults[0] = spine;
	time_diagnoses(clos, "spine", &random);
	clos_destroy(clos);

	settings.routes = ROUTES_NONE;
	clos = clos_create(&settings, &random);
	spine.loss_ratio = 0.05;
	clos->faults[clos->fault_count++] = spine;
	time_diagnoses(clos, "untraced", &random);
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
