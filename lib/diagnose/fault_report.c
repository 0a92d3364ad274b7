/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/phrase.h"
#include "base/request.h"
#include "diagnose/diagnosis.h"

const char *const fault_kind_names[] = {"unreachable", "overloaded", "slow", "lossy",
					"dead",        "stalled",    NULL};
static const char *const scope_names[] = {"host", "port", "pair", "path", "fabric"};
static const char *const direction_names[] = {NULL, "in", "out", "both"};

static const char *
node_name(const struct evidence *evidence, uint32_t port)
{
	return port != EVIDENCE_NONE ? evidence->hosts[evidence->ports[port].host].name : NULL;
}

static const char *
port_name(const struct evidence *evidence, uint32_t port)
{
	return port != EVIDENCE_NONE ? evidence->ports[port].name : NULL;
}

static void
write_port(FILE *out, const struct evidence *evidence, uint32_t port)
{
	const char *name = port_name(evidence, port);

	fprintf(out, "%s%s%s", node_name(evidence, port), name[0] != '\0' ? " " : "", name);
}

static void
write_summary(FILE *out, const struct evidence *evidence, const struct fault *fault)
{
	static const char *const arrows[] = {" - ", " <- ", " -> ", " <-> "};
	static const char *const ways[] = {"", ", inbound", ", outbound", ", both ways"};

	if (fault->scope == SCOPE_FABRIC)
		fputs("the whole rail of ", out);
	if (fault->scope == SCOPE_HOST)
		fprintf(out, "host %s", evidence->hosts[fault->host].name);
	else
		write_port(out, evidence, fault->port);
	if (fault->peer_port != EVIDENCE_NONE) {
		fputs(arrows[fault->directions], out);
		write_port(out, evidence, fault->peer_port);
	} else {
		fputs(ways[fault->directions], out);
	}
	for (unsigned int i = 0; i < PATHS_MAX; i++)
		if (fault->paths >> i & 1)
			fprintf(out, ", path %u", i);
}

static void
write_silence(FILE *out, const struct fault *fault)
{
	if (fault->unheard_hosts > 0) {
		fprintf(out, "it gets no answer from any of the %zu other nodes",
			fault->unheard_hosts);
		if (fault->report != NULL)
			fprintf(out, ", for example: %s", fault->report);
		else
			fputs(", so it suspects itself: look at its own links and its control "
			      "address",
			      out);
	} else if (fault->cause_known) {
		fputs(fault->report, out);
	} else if (fault->kind == FAULT_UNREACHABLE) {
		fprintf(out, "%s, yet it answers probes: look at the management network",
			fault->report);
	} else {
		fprintf(out,
			"%s%s: its daemon is stopped or stalled, or the host is off or cut off, so "
			"the "
			"fabric is not blamed",
			fault->report ?: "it has fallen silent",
			fault->edges > 0 ? ", nor do probes get an answer" : "");
	}
}

static void
write_overload(FILE *out, const struct fault *fault)
{
	if (fault->stalled_ratio > 0)
		fprintf(out, "its poll core was kept from running for %.0f%% of the time%s",
			100 * fault->stalled_ratio,
			fault->lost > 0 ? "; " : ": give the daemon more CPU, or other --cores");
	if (fault->lost > 0)
		fprintf(out,
			"%.0f of %.0f packets reached the host, which was too slow to take them",
			fault->lost, fault->packets);
	else if (fault->stalled_ratio == 0)
		fprintf(out, "%.0f of %.0f exchanges on %zu edges failed, with no packet lost",
			fault->failed, fault->exchanges, fault->edges);
}

static void
write_network_evidence(FILE *out, const struct fault *fault)
{
	if (fault->report != NULL) {
		fprintf(out, "the host itself reports: %s", fault->report);
		return;
	}
	if (fault->kind == FAULT_SLOW)
		fprintf(out, "the median round trip is up to %.1f us, against a limit of %.1f us",
			fault->rtt_ns / 1e3, fault->slow_from_ns / 1e3);
	else if (fault->kind == FAULT_LOSSY && fault->scope != SCOPE_PATH)
		fprintf(out, "%.0f of %.0f packets were lost (%.2f%%)", fault->lost, fault->packets,
			100 * fault->lost / fault->packets);
	else
		fprintf(out, "%.0f of %.0f exchanges failed", fault->failed, fault->exchanges);
	if (fault->peer_port == EVIDENCE_NONE)
		fprintf(out, ", on %zu of its %zu edges", fault->edges, fault->edges_in_reach);
	if (fault->scope == SCOPE_PATH)
		fputs("; the other paths do better", out);
	else if (fault->scope == SCOPE_PAIR && fault->doubt == NULL)
		fputs("; both ports do better with other peers", out);
	if (fault->kind == FAULT_LOSSY && fault->rtt_ns > fault->slow_from_ns)
		fprintf(out, "; a median round trip of %.1f us points to a full queue",
			fault->rtt_ns / 1e3);
	if (fault->scope == SCOPE_PAIR && fault->directions == FAULT_OUT &&
	    fault->way_back_untested)
		fputs("; the way back could not be tried, and may be dead too", out);
	if (fault->directions == 0 && fault->scope != SCOPE_FABRIC)
		fputs("; the data do not tell the direction", out);
}

static void
write_evidence(FILE *out, UNUSED const struct evidence *evidence, const struct fault *fault)
{
	if (fault_is_of_network(fault))
		write_network_evidence(out, fault);
	else if (fault->kind == FAULT_OVERLOADED)
		write_overload(out, fault);
	else
		write_silence(out, fault);
	if (fault->kind == FAULT_DEAD && fault->outage_ns > 0)
		fprintf(out, "; it was out for about %.1f s", fault->outage_ns / 1e9);
	if (fault->doubt != NULL)
		fprintf(out, "; %s", fault->doubt);
}

static json_t *
written(void (*write)(FILE *, const struct evidence *, const struct fault *),
	const struct evidence *evidence, const struct fault *fault)
{
	char text[768] = "";
	FILE *out = fmemopen(text, sizeof(text) - 1, "w");

	if (out != NULL) {
		write(out, evidence, fault);
		fclose(out);
	}
	return text_or_null(text);
}

static json_t *
list_paths(uint32_t paths)
{
	json_t *list = paths != 0 ? json_array() : json_null();

	for (unsigned int i = 0; i < PATHS_MAX; i++)
		if (paths >> i & 1)
			json_array_append_new(list, json_integer(i));
	return list;
}

json_t *
fault_to_json(const struct evidence *evidence, const struct fault *fault)
{
	bool placed = fault->scope != SCOPE_FABRIC;
	bool has_ratio = fault->kind == FAULT_LOSSY && fault->packets > 0;
	const struct named_value fields[] = {
		{"kind", json_string(fault_kind_names[fault->kind])},
		{"scope", json_string(scope_names[fault->scope])},
		{"node", text_or_null(placed ? evidence->hosts[fault->host].name : NULL)},
		{"port", text_or_null(placed ? port_name(evidence, fault->port) : NULL)},
		{"peer", text_or_null(node_name(evidence, fault->peer_port))},
		{"peer_port", text_or_null(port_name(evidence, fault->peer_port))},
		{"direction", text_or_null(direction_names[fault->directions])},
		{"paths", list_paths(fault->paths)},
		{"certain", json_boolean(fault->doubt == NULL)},
		{"loss_ratio",
		 real_if(has_ratio, has_ratio ? MIN(fault->lost / fault->packets, 1) : 0)},
		{"rtt_p50_ns", integer_if(fault->rtt_ns != DELAY_UNKNOWN, fault->rtt_ns)},
		{"outage_ns", fault->kind == FAULT_DEAD && fault->outage_ns > 0
				      ? json_integer(fault->outage_ns)
				      : NULL},
		{"edges", json_integer(fault->edges)},
		{"summary", written(write_summary, evidence, fault)},
		{"evidence", written(write_evidence, evidence, fault)},
		{0},
	};

	return object_of(fields);
}

static json_t *
describe_leftover(const struct edge_figures *link, enum symptom symptom)
{
	double failed = (double)(link->sent + link->unconfirmed - link->completed);
	int64_t slowest_ns = link->rtt_ns;

	if (symptom == SYMPTOM_LOSSY)
		return phrase("%.0f packets were lost forward and %.0f backward, in %.0f exchanges",
			      (double)link->lost[FORWARD], (double)link->lost[BACKWARD],
			      (double)link->sent);
	if (symptom != SYMPTOM_SLOW)
		return phrase("%.0f of %.0f exchanges failed, %s", failed,
			      (double)(link->sent + link->unconfirmed),
			      symptom == SYMPTOM_LATE ? "though the network lost no packet"
						      : "and the far end has not told why");
	for (unsigned int i = 0; i < link->path_count; i++)
		slowest_ns = MAX(slowest_ns, link->paths[i].rtt_ns);
	return phrase("the median round trip is up to %.1f us", slowest_ns / 1e3);
}

json_t *
leftover_to_json(const struct evidence *evidence, const struct leftover *leftover)
{
	const struct evidence_edge *edge = &evidence->edges[leftover->edge];
	const char *kind = leftover->symptom == SYMPTOM_LOSSY  ? "lossy"
			   : leftover->symptom == SYMPTOM_SLOW ? "slow"
							       : "unanswered";

	return OBJECT({"kind", json_string(kind)},
		      {"src", text_or_null(node_name(evidence, edge->senders[FORWARD]))},
		      {"src_port", text_or_null(port_name(evidence, edge->senders[FORWARD]))},
		      {"dst", text_or_null(node_name(evidence, edge->senders[BACKWARD]))},
		      {"dst_port", text_or_null(port_name(evidence, edge->senders[BACKWARD]))},
		      {"evidence", describe_leftover(&edge->figures, leftover->symptom)});
}

static json_t *
list_notes(const struct evidence *evidence, const struct diagnosis *diagnosis)
{
	json_t *notes = json_array();

	if (evidence->edge_count == 0)
		json_array_append_new(notes, phrase("there are no probes to go by"));
	if (diagnosis->unjudged_edges > 0)
		json_array_append_new(notes, phrase("%zu edges had too few exchanges to judge",
						    diagnosis->unjudged_edges));
	if (diagnosis->leftovers_left_out > 0)
		json_array_append_new(notes, phrase("%zu further unexplained edges are not listed",
						    diagnosis->leftovers_left_out));
	if (diagnosis->faults_left_out > 0)
		json_array_append_new(notes, phrase("%zu further faults are not listed",
						    diagnosis->faults_left_out));
	return notes;
}

json_t *
diagnosis_reply(const struct evidence *evidence, const struct health_limits *limits)
{
	struct diagnosis diagnosis;
	json_t *faults, *unexplained;

	if (diagnose(evidence, limits, &diagnosis) < 0)
		return reply_error("no_memory", "out of memory");
	faults = json_array();
	for (size_t i = 0; i < diagnosis.fault_count; i++)
		json_array_append_new(faults, fault_to_json(evidence, &diagnosis.faults[i]));
	unexplained = json_array();
	for (size_t i = 0; i < diagnosis.leftover_count; i++)
		json_array_append_new(unexplained,
				      leftover_to_json(evidence, &diagnosis.leftovers[i]));
	return OBJECT({"status", json_string("success")}, {"faults", faults},
		      {"unexplained", unexplained}, {"notes", list_notes(evidence, &diagnosis)},
		      {"ports", json_integer(evidence->port_count)},
		      {"edges", json_integer(evidence->edge_count)});
}
