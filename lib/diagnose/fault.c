/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/fault.h"

#include <math.h>

#include "base/phrase.h"

static const char *const kind_names[] = {"unreachable", "overloaded", "slow",
					 "lossy",       "dead",       "stalled"};
static const char *const scope_names[] = {"host", "port", "pair", "path", "fabric"};
static const char *const direction_names[] = {"", "in", "out", "both"};

#define FIELD(member, kind) FIELD_OF(#member, kind, struct fault_record, member)
#define OF_SPAN KNOWN_IF(struct fault_record, has_span), .unset = UNSET_OMITTED

static const struct field path_number[] = {{ELEMENT_OF(INTEGER, uint8_t)}, {0}};

const struct field fault_record_fields[] = {
	{FIELD(kind, TEXT)},
	{FIELD(scope, TEXT)},
	{FIELD(node, TEXT)},
	{FIELD(port, TEXT)},
	{FIELD(peer, TEXT)},
	{FIELD(peer_port, TEXT)},
	{FIELD(direction, TEXT)},
	{ARRAY_OF("paths", path_number, struct fault_record, paths, path_count),
	 .unset = UNSET_NULL},
	{FIELD(certain, FLAG)},
	{FIELD(loss_ratio, REAL)},
	{FIELD(rtt_p50_ns, INTEGER), .unset = UNSET_NEGATIVE},
	{FIELD(outage_ns, INTEGER), .unset = UNSET_OMITTED},
	{FIELD(edges, INTEGER)},
	{FIELD(summary, TEXT)},
	{FIELD(evidence, TEXT)},
	{FIELD(first_ns, INTEGER), OF_SPAN},
	{FIELD(last_ns, INTEGER), OF_SPAN},
	{FIELD(windows, INTEGER), OF_SPAN},
	{FIELD(count, INTEGER), OF_SPAN},
	{FIELD(when, TEXT), OF_SPAN},
	{0},
};

static const char *
node_name(const struct evidence *evidence, uint32_t port)
{
	return port != EVIDENCE_NONE ? evidence->hosts[evidence->ports[port].host].name : "";
}

static const char *
port_name(const struct evidence *evidence, uint32_t port)
{
	return port != EVIDENCE_NONE ? evidence->ports[port].name : "";
}

static void
write_port(GString *out, const struct evidence *evidence, uint32_t port)
{
	const char *name = port_name(evidence, port);

	g_string_append_printf(out, "%s%s%s", node_name(evidence, port), name[0] != '\0' ? " " : "",
			       name);
}

static void
write_summary(GString *out, const struct evidence *evidence, const struct fault *fault)
{
	static const char *const arrows[] = {" - ", " <- ", " -> ", " <-> "};
	static const char *const ways[] = {"", ", inbound", ", outbound", ", both ways"};

	if (fault->scope == SCOPE_FABRIC)
		g_string_append(out, "the whole rail of ");
	if (fault->scope == SCOPE_HOST)
		g_string_append_printf(out, "host %s", evidence->hosts[fault->host].name);
	else
		write_port(out, evidence, fault->port);
	if (fault->peer_port != EVIDENCE_NONE) {
		g_string_append(out, arrows[fault->directions]);
		write_port(out, evidence, fault->peer_port);
	} else {
		g_string_append(out, ways[fault->directions]);
	}
	for (unsigned int i = 0; i < PATHS_MAX; i++)
		if (fault->paths >> i & 1)
			g_string_append_printf(out, ", path %u", i);
}

static void
write_silence(GString *out, const struct fault *fault)
{
	if (fault->unheard_hosts > 0) {
		g_string_append_printf(out, "it gets no answer from any of the %zu other nodes",
				       fault->unheard_hosts);
		if (fault->report != NULL)
			g_string_append_printf(out, ", for example: %s", fault->report);
		else
			g_string_append(out, ", so it suspects itself: look at its own links and "
					     "its control address");
	} else if (fault->cause_known) {
		g_string_append(out, fault->report);
	} else if (fault->kind == FAULT_UNREACHABLE) {
		g_string_append_printf(out,
				       "%s, yet it answers probes: look at the management network",
				       fault->report);
	} else {
		g_string_append_printf(
			out,
			"%s%s: its daemon is stopped or stalled, or the host is off or cut off, so "
			"the fabric is not blamed",
			fault->report ?: "it has fallen silent",
			fault->edges > 0 ? ", nor do probes get an answer" : "");
	}
}

static void
write_overload(GString *out, const struct fault *fault)
{
	if (fault->stalled_ratio > 0)
		g_string_append_printf(
			out, "its poll core was kept from running for %.0f%% of the time%s",
			100 * fault->stalled_ratio,
			fault->lost > 0 ? "; " : ": give the daemon more CPU, or other --cores");
	if (fault->lost > 0)
		g_string_append_printf(
			out,
			"%.0f of %.0f packets reached the host, which was too slow to take them",
			fault->lost, fault->packets);
	else if (fault->stalled_ratio == 0)
		g_string_append_printf(
			out, "%.0f of %.0f exchanges on %zu edges failed, with no packet lost",
			fault->failed, fault->exchanges, fault->edges);
}

/* A fault of the fabric that probes found, and not one that its host reported. */
static bool
is_measured(const struct fault *fault)
{
	return fault_is_of_network(fault) && fault->report == NULL;
}

/* The main point of the evidence: what was seen. */
static void
write_finding(GString *out, const struct fault *fault)
{
	if (fault->kind == FAULT_OVERLOADED)
		write_overload(out, fault);
	else if (!fault_is_of_network(fault))
		write_silence(out, fault);
	else if (fault->report != NULL)
		g_string_append_printf(out, "the host itself reports: %s", fault->report);
	else if (fault->kind == FAULT_SLOW)
		g_string_append_printf(
			out, "the median round trip is up to %.1f us, against a limit of %.1f us",
			fault->rtt_ns / 1e3, fault->slow_from_ns / 1e3);
	else if (fault->kind == FAULT_LOSSY && fault->scope != SCOPE_PATH)
		g_string_append_printf(out, "%.0f of %.0f packets were lost (%.2f%%)", fault->lost,
				       fault->packets, 100 * fault->lost / fault->packets);
	else
		g_string_append_printf(out, "%.0f of %.0f exchanges failed", fault->failed,
				       fault->exchanges);
	if (is_measured(fault) && fault->peer_port == EVIDENCE_NONE)
		g_string_append_printf(out, ", on %zu of its %zu edges", fault->edges,
				       fault->edges_in_reach);
}

static void
write_remarks(GString *out, const struct fault *fault)
{
	if (fault->scope == SCOPE_PATH)
		g_string_append(out, "; the other paths do better");
	else if (fault->scope == SCOPE_PAIR && fault->uncertainty == NULL)
		g_string_append(out, "; both ports do better with other peers");
	if (fault->kind == FAULT_LOSSY && fault->rtt_ns > fault->slow_from_ns)
		g_string_append_printf(out,
				       "; a median round trip of %.1f us points to a full queue",
				       fault->rtt_ns / 1e3);
	if (fault->scope == SCOPE_PAIR && fault->directions == FAULT_OUT &&
	    fault->way_back_untested)
		g_string_append(out, "; the way back could not be tried, and may be dead too");
	if (is_measured(fault) && fault->directions == 0 && fault->scope != SCOPE_FABRIC)
		g_string_append(out, "; the data do not tell the direction");
	if (fault->kind == FAULT_DEAD && fault->outage_ns > 0)
		g_string_append_printf(out, "; it was out for about %.1f s",
				       fault->outage_ns / 1e9);
	if (fault->uncertainty != NULL)
		g_string_append_printf(out, "; %s", fault->uncertainty);
}

void
fault_reason(const struct evidence *evidence, const struct fault *fault, char *text, size_t size)
{
	g_autoptr(GString) out = g_string_new(kind_names[fault->kind]);

	write_summary(g_string_append(out, ": "), evidence, fault);
	write_finding(g_string_append(out, ": "), fault);
	g_strlcpy(text, out->str, size);
}

#define SET_TEXT(member, text) g_strlcpy(record.member, text, sizeof(record.member))

struct fault_record
fault_record_of(const struct evidence *evidence, const struct fault *fault)
{
	g_autoptr(GString) out = g_string_new(NULL);
	struct fault_record record = {
		.certain = fault->uncertainty == NULL,
		.loss_ratio = NAN,
		.rtt_p50_ns = fault->rtt_ns,
		.outage_ns = fault->kind == FAULT_DEAD ? fault->outage_ns : 0,
		.edges = fault->edges,
	};

	SET_TEXT(kind, kind_names[fault->kind]);
	SET_TEXT(scope, scope_names[fault->scope]);
	SET_TEXT(direction, direction_names[fault->directions]);
	if (fault->scope != SCOPE_FABRIC) {
		SET_TEXT(node, evidence->hosts[fault->host].name);
		SET_TEXT(port, port_name(evidence, fault->port));
	}
	SET_TEXT(peer, node_name(evidence, fault->peer_port));
	SET_TEXT(peer_port, port_name(evidence, fault->peer_port));
	for (unsigned int i = 0; i < PATHS_MAX; i++)
		if (fault->paths >> i & 1)
			record.paths[record.path_count++] = i;
	if (fault->kind == FAULT_LOSSY && fault->packets > 0)
		record.loss_ratio = MIN(fault->lost / fault->packets, 1);

	write_summary(out, evidence, fault);
	SET_TEXT(summary, out->str);
	write_finding(g_string_truncate(out, 0), fault);
	write_remarks(out, fault);
	SET_TEXT(evidence, out->str);
	return record;
}

static json_t *
leftover_to_json(const struct evidence *evidence, const struct leftover *leftover)
{
	const struct evidence_edge *edge = &evidence->edges[leftover->edge];
	const struct edge_figures *figures = &edge->figures;
	uint64_t exchanges = figures->sent + figures->unconfirmed;
	int64_t slowest_ns = figures->rtt_ns;
	const char *kind;
	json_t *finding;

	if (leftover->symptom == SYMPTOM_LOSSY) {
		kind = "lossy";
		finding = phrase(
			"%.0f packets were lost forward and %.0f backward, in %.0f exchanges",
			(double)figures->lost[FORWARD], (double)figures->lost[BACKWARD],
			(double)figures->sent);
	} else if (leftover->symptom == SYMPTOM_SLOW) {
		for (unsigned int i = 0; i < figures->path_count; i++)
			slowest_ns = MAX(slowest_ns, figures->paths[i].rtt_ns);
		kind = "slow";
		finding = phrase("the median round trip is up to %.1f us", slowest_ns / 1e3);
	} else {
		kind = "unanswered";
		finding = phrase("%.0f of %.0f exchanges failed, %s",
				 (double)(exchanges - figures->completed), (double)exchanges,
				 leftover->symptom == SYMPTOM_LATE
					 ? "though the network lost no packet"
					 : "and the far end has not told why");
	}
	return OBJECT({"kind", json_string(kind)},
		      {"src", text_or_null(node_name(evidence, edge->senders[FORWARD]))},
		      {"src_port", text_or_null(port_name(evidence, edge->senders[FORWARD]))},
		      {"dst", text_or_null(node_name(evidence, edge->senders[BACKWARD]))},
		      {"dst_port", text_or_null(port_name(evidence, edge->senders[BACKWARD]))},
		      {"evidence", finding});
}

json_t *
reply_of_faults(const struct evidence *evidence, const struct diagnosis *diagnosis, json_t *faults,
		json_t *notes, size_t edge_count)
{
	json_t *unexplained = json_array();

	for (size_t i = 0; i < diagnosis->leftover_count; i++)
		json_array_append_new(unexplained,
				      leftover_to_json(evidence, &diagnosis->leftovers[i]));
	if (diagnosis->leftovers_left_out > 0)
		json_array_append_new(notes, phrase("%zu further unexplained edges are not listed",
						    diagnosis->leftovers_left_out));
	return OBJECT({"status", json_string("success")}, {"faults", faults},
		      {"unexplained", unexplained}, {"notes", notes},
		      {"ports", json_integer(evidence->port_count)},
		      {"edges", json_integer(edge_count)});
}
