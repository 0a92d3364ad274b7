/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/diagnosis.h"

#include "base/phrase.h"
#include "base/reply.h"
#include "diagnose/blame.h"

static bool
are_alike(const struct fault *a, const struct fault *b)
{
	return a->scope == SCOPE_PORT && b->scope == SCOPE_PORT && a->host == b->host &&
	       a->kind == b->kind;
}

/* The same fault on every one of a host's several ports is the host's. */
static void
gather_by_host(struct inquiry *inquiry)
{
	struct diagnosis *diagnosis = inquiry->diagnosis;

	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		struct fault *first = &diagnosis->faults[i];
		size_t ports = 0, alike = 0, kept = i + 1;

		FOR_EACH_PORT(port, inquiry, first->host)
			ports++;
		for (size_t j = i; j < diagnosis->fault_count; j++)
			alike += are_alike(first, &diagnosis->faults[j]);
		if (ports < 2 || alike < ports)
			continue;
		for (size_t j = i + 1; j < diagnosis->fault_count; j++)
			if (are_alike(first, &diagnosis->faults[j]))
				fault_absorb(first, &diagnosis->faults[j]);
			else
				diagnosis->faults[kept++] = diagnosis->faults[j];
		diagnosis->fault_count = kept;
		first->scope = SCOPE_HOST;
		first->port = EVIDENCE_NONE;
	}
}

static enum symptom
leftover_symptom(const struct judged_edge *edge, const struct health_limits *limits)
{
	const struct edge_figures *figures = edge->figures;
	int64_t slowest_ns = figures->rtt_ns;

	for (enum direction way = 0; way < DIRECTIONS; way++)
		if (!edge->explained[way] && !edge->paths_explained &&
		    figures->lost[way] >
			    limits->max_loss * PACKETS_PER_TRIPLET * (double)figures->sent)
			return SYMPTOM_LOSSY;
	if (edge->blamed)
		return SYMPTOM_NONE;
	if (edge->symptoms.unanswered)
		return SYMPTOM_UNKNOWN;
	if (edge->symptoms.ways[FORWARD] == SYMPTOM_LATE)
		return SYMPTOM_LATE;
	/* As a matrix does, a limit that was given holds for every path. */
	for (unsigned int i = 0; limits->threshold_ns > 0 && i < figures->path_count; i++)
		slowest_ns = MAX(slowest_ns, figures->paths[i].rtt_ns);
	return slowest_ns > edge->symptoms.plainly_slow_ns ? SYMPTOM_SLOW : SYMPTOM_NONE;
}

int
diagnose_edges(const struct evidence *evidence, const struct health_limits *limits,
	       struct diagnosis *diagnosis, bool *blamed)
{
	struct inquiry inquiry = {evidence, limits, diagnosis};

	if (inquiry_start(&inquiry) < 0) {
		inquiry_free(&inquiry);
		return -ENOMEM;
	}
	blame_ports_that_are_down(&inquiry);
	blame_silent_and_busy_hosts(&inquiry);
	blame_network(&inquiry, SYMPTOM_DEAD);
	blame_network(&inquiry, SYMPTOM_LOSSY);
	/* Delay is the fabric's only once every host that could have caused it is ruled out. */
	blame_late_hosts(&inquiry);
	discount_delay_at_full_queues(&inquiry);
	blame_network(&inquiry, SYMPTOM_SLOW);
	for (enum symptom symptom = SYMPTOM_DEAD; symptom >= SYMPTOM_SLOW; symptom--)
		blame_paths(&inquiry, symptom);
	gather_by_host(&inquiry);

	for (size_t i = 0; i < evidence->edge_count; i++) {
		enum symptom symptom = leftover_symptom(&inquiry.edges[i], limits);

		if (blamed != NULL)
			blamed[i] = inquiry.edges[i].blamed;
		if (symptom != SYMPTOM_NONE && diagnosis->leftover_count < LEFTOVERS_MAX)
			diagnosis->leftovers[diagnosis->leftover_count++] =
				(struct leftover){i, symptom};
		else if (symptom != SYMPTOM_NONE)
			diagnosis->leftovers_left_out++;
	}
	inquiry_free(&inquiry);
	return 0;
}

int
diagnose(const struct evidence *evidence, const struct health_limits *limits,
	 struct diagnosis *diagnosis)
{
	return diagnose_edges(evidence, limits, diagnosis, NULL);
}

json_t *
diagnosis_reply(const struct evidence *evidence, const struct health_limits *limits)
{
	struct diagnosis diagnosis;
	json_t *faults, *notes;

	if (diagnose(evidence, limits, &diagnosis) < 0)
		return reply_error("no_memory", "out of memory");
	faults = json_array();
	for (size_t i = 0; i < diagnosis.fault_count; i++) {
		struct fault_record record = fault_record_of(evidence, &diagnosis.faults[i]);

		json_array_append_new(faults, fields_to_json(fault_record_fields, &record));
	}
	notes = json_array();
	if (evidence->edge_count == 0)
		json_array_append_new(notes, phrase("there are no probes to go by"));
	if (diagnosis.unjudged_edges > 0)
		json_array_append_new(notes, phrase("%zu edges had too few exchanges to judge",
						    diagnosis.unjudged_edges));
	if (diagnosis.faults_left_out > 0)
		json_array_append_new(notes, phrase("%zu further faults are not listed",
						    diagnosis.faults_left_out));
	return reply_of_faults(evidence, &diagnosis, faults, notes, evidence->edge_count);
}
