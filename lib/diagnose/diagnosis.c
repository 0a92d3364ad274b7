/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/diagnosis.h"

#include "base/phrase.h"
#include "base/reply.h"
#include "diagnose/blame.h"

static bool
are_alike(const struct fault *a, const struct fault *b)
{
	return a->scope == SCOPE_PORT && b->scope == SCOPE_PORT && a->host == b->host &&
	       a->kind == b->kind && fault_is_of_network(a);
}

static void
absorb(struct fault *whole, const struct fault *part)
{
	whole->directions |= part->directions;
	whole->edges += part->edges;
	whole->edges_in_reach += part->edges_in_reach;
	whole->edges_out += part->edges_out;
	whole->outage_ns = MAX(whole->outage_ns, part->outage_ns);
	whole->packets += part->packets;
	whole->lost += part->lost;
	whole->exchanges += part->exchanges;
	whole->failed += part->failed;
	whole->rtt_ns = MAX(whole->rtt_ns, part->rtt_ns);
	fault_details_release(part->details);
}

/* The same fault on every one of a host's several ports is the host's. */
static void
gather_by_host(struct inquiry *inquiry)
{
	struct diagnosis *diagnosis = inquiry->diagnosis;

	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		struct fault *first = &diagnosis->faults[i];
		size_t ports = 0, alike = 0, kept = i + 1;

		if (first->scope != SCOPE_PORT)
			continue;
		FOR_EACH_PORT(port, inquiry, first->host)
			ports++;
		for (size_t j = i; j < diagnosis->fault_count; j++)
			alike += are_alike(first, &diagnosis->faults[j]);
		if (ports < 2 || alike < ports)
			continue;
		for (size_t j = i + 1; j < diagnosis->fault_count; j++)
			if (are_alike(first, &diagnosis->faults[j]))
				absorb(first, &diagnosis->faults[j]);
			else
				diagnosis->faults[kept++] = diagnosis->faults[j];
		diagnosis->fault_count = kept;
		first->scope = SCOPE_HOST;
		first->port = EVIDENCE_NONE;
	}
}

/* At a low cadence one stray loss is over the limit, so a longer span must be over it as well. */
static bool
loses_too_much(const struct edge_figures *figures, enum direction way, double max_loss)
{
	double sent = 0, lost = 0;

	if ((double)figures->lost[way] <= max_loss * PACKETS_PER_TRIPLET * (double)figures->sent)
		return false;
	for (unsigned int i = 0; i < figures->path_count; i++) {
		sent += figures->paths[i].flows[way].spans[SPAN_45S].sent;
		lost += figures->paths[i].flows[way].spans[SPAN_45S].lost;
	}
	return sent <= PACKETS_PER_TRIPLET * (double)figures->sent || lost > max_loss * sent;
}

static enum symptom
leftover_symptom(const struct judged_edge *edge, const struct health_limits *limits)
{
	const struct edge_figures *figures = edge->figures;
	int64_t slowest_ns = figures->rtt_ns;

	for (enum direction way = 0; way < DIRECTIONS; way++)
		if (!edge->explained[way] && loses_too_much(figures, way, limits->max_loss))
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

static void
find_faults(struct inquiry *inquiry, struct flows *flows)
{
	struct layout layout;
	struct findings findings = {flows, &layout};

	layout_start(&layout, flows);
	blame_ports_that_are_down(&findings);
	blame_flapping_ports(&findings);
	blame_silent_and_busy_hosts(inquiry);
	blame_causes(&findings, MEASURE_LOSS);
	blame_ports_of_pairs(&findings);
	/* Delay is the fabric's only once every host that could have caused it is ruled out. */
	blame_late_hosts(inquiry);
	discount_delay_at_full_queues(inquiry);
	blame_causes(&findings, MEASURE_DELAY);
	/* A full queue drops large packets first. */
	blame_causes(&findings, MEASURE_LARGE_LOSS);

	findings_join_by_site(&findings);
	blame_wiring(&findings);
	blame_groups(&findings);
	findings_join_by_site(&findings);
	findings_file(&findings);
	gather_by_host(inquiry);
	findings_free(&findings);
	layout_free(&layout);
}

int
diagnose_edges(const struct evidence *evidence, const struct health_limits *limits,
	       struct diagnosis *diagnosis, bool *blamed)
{
	struct inquiry inquiry = {evidence, limits, diagnosis};
	struct flows flows = {0};
	int rc = inquiry_start(&inquiry) ?: flows_start(&flows, &inquiry);

	if (rc == 0)
		find_faults(&inquiry, &flows);
	for (size_t i = 0; rc == 0 && i < evidence->edge_count; i++) {
		enum symptom symptom = leftover_symptom(&inquiry.edges[i], limits);

		if (blamed != NULL)
			blamed[i] = inquiry.edges[i].blamed;
		if (symptom != SYMPTOM_NONE && diagnosis->leftover_count < LEFTOVERS_MAX)
			diagnosis->leftovers[diagnosis->leftover_count++] =
				(struct leftover){i, symptom};
		else if (symptom != SYMPTOM_NONE)
			diagnosis->leftovers_left_out++;
	}
	flows_free(&flows);
	inquiry_free(&inquiry);
	return rc;
}

int
diagnose(const struct evidence *evidence, const struct health_limits *limits,
	 struct diagnosis *diagnosis)
{
	return diagnose_edges(evidence, limits, diagnosis, NULL);
}

json_t *
diagnosis_to_reply(const struct evidence *evidence, const struct diagnosis *diagnosis)
{
	json_t *faults = json_array(), *notes;

	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		struct fault_record record = fault_record_of(evidence, &diagnosis->faults[i]);

		json_array_append_new(faults,
				      fault_to_json(evidence, &diagnosis->faults[i], &record));
	}
	notes = json_array();
	if (evidence->edge_count == 0)
		json_array_append_new(notes, phrase("there are no probes to go by"));
	if (diagnosis->unjudged_edges > 0)
		json_array_append_new(notes,
				      phrase("%zu %s had too few exchanges to judge",
					     diagnosis->unjudged_edges,
					     diagnosis->unjudged_edges == 1 ? "edge" : "edges"));
	if (diagnosis->faults_left_out > 0)
		json_array_append_new(
			notes, phrase("%zu further %s not listed", diagnosis->faults_left_out,
				      diagnosis->faults_left_out == 1 ? "fault is" : "faults are"));
	return reply_of_faults(evidence, diagnosis, faults, notes, evidence->edge_count);
}

json_t *
diagnosis_reply(const struct evidence *evidence, const struct health_limits *limits)
{
	struct diagnosis diagnosis = {0};
	json_t *reply;

	if (diagnose(evidence, limits, &diagnosis) < 0)
		return reply_error("no_memory", "out of memory");
	reply = diagnosis_to_reply(evidence, &diagnosis);
	diagnosis_clear(&diagnosis);
	return reply;
}
