/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/fault.h"

#include <math.h>

#include "base/compare.h"
#include "base/phrase.h"

static const char *const kind_names[] = {"unreachable", "overloaded", "miswired", "slow",   "mtu",
					 "lossy",       "flapping",   "dead",     "stalled"};
static const char *const scope_names[] = {"host",   "port", "pair",   "path",
					  "fabric", "link", "switch", "group"};
static const char *const direction_names[] = {"", "in", "out", "both"};

#define FIELD(member, kind) FIELD_OF(#member, kind, struct fault_record, member)

static const struct field path_number[] = {{ELEMENT_OF(INTEGER, uint8_t)}, {0}};

const struct field fault_record_fields[] = {
	{FIELD(id, ID)},
	{FIELD(kind, TEXT)},
	{FIELD(scope, TEXT)},
	{FIELD(node, TEXT)},
	{FIELD(port, TEXT)},
	{FIELD(peer, TEXT)},
	{FIELD(peer_port, TEXT)},
	{FIELD_OF("switch", TEXT, struct fault_record, at)},
	{FIELD(from, TEXT)},
	{FIELD(to, TEXT)},
	{FIELD(rail, TEXT)},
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
	{0},
};

struct fault_details *
fault_details_create(void)
{
	return g_rc_box_new0(struct fault_details);
}

struct fault_details *
fault_details_acquire(struct fault_details *details)
{
	return details != NULL ? g_rc_box_acquire(details) : NULL;
}

static void
clear_details(void *block)
{
	struct fault_details *details = block;
	void *const parts[] = {details->name,    details->evidence,  details->identity,
			       details->at,      details->from,      details->to,
			       details->rail,    details->addresses, details->alternatives,
			       details->members, details->affected,  details->crossed};

	for (size_t i = 0; i < details->alternative_count; i++)
		g_free(details->alternatives[i]);
	for (size_t i = 0; i < details->crossed_count; i++)
		g_free(details->crossed[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		g_free(parts[i]);
}

void
fault_details_release(struct fault_details *details)
{
	if (details != NULL)
		g_rc_box_release_full(details, clear_details);
}

void
diagnosis_clear(struct diagnosis *diagnosis)
{
	for (size_t i = 0; i < diagnosis->fault_count; i++)
		fault_details_release(diagnosis->faults[i].details);
	diagnosis->fault_count = diagnosis->faults_left_out = diagnosis->unjudged_edges = 0;
	diagnosis->leftover_count = diagnosis->leftovers_left_out = 0;
}

static const struct fault_details *
details_of(const struct fault *fault)
{
	static const struct fault_details none;

	return fault->details ?: &none;
}

bool
fault_affects(const struct fault *fault, uint32_t port)
{
	const struct fault_details *details = details_of(fault);

	return details->affected_count > 0 &&
	       bsearch(&port, details->affected, details->affected_count, sizeof(port),
		       compare_uint32s) != NULL;
}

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

static uint64_t
hash_text(uint64_t hash, const char *text)
{
	/* FNV-1a, with the NUL. An id must not depend on the process, as a keyed hash would. */
	do
		hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
	while (*text++ != '\0');
	return hash;
}

uint64_t
fault_id(const struct evidence *evidence, const struct fault *fault)
{
	bool by_place = fault_is_of_network(fault) && fault->scope != SCOPE_PATH;
	uint64_t hash = hash_text(UINT64_C(0xcbf29ce484222325), scope_names[fault->scope]);

	hash = hash_text(hash, by_place ? "" : kind_names[fault->kind]);
	if (details_of(fault)->identity != NULL)
		return hash_text(hash, fault->details->identity);
	if (fault->scope == SCOPE_HOST)
		return hash_text(hash, evidence->hosts[fault->host].name);
	/* A sum, since a pair is the same from either end. */
	return hash_text(hash_text(hash, node_name(evidence, fault->port)),
			 port_name(evidence, fault->port)) +
	       hash_text(hash_text(hash, node_name(evidence, fault->peer_port)),
			 port_name(evidence, fault->peer_port));
}

const char *
fault_arrow(unsigned int directions)
{
	static const char *const arrows[] = {" - ", " <- ", " -> ", " <-> "};

	return arrows[directions];
}

static void
write_summary(GString *out, const struct evidence *evidence, const struct fault *fault)
{
	static const char *const ways[] = {"", ", inbound", ", outbound", ", both ways"};

	if (details_of(fault)->name != NULL) {
		g_string_append(out, fault->details->name);
		g_string_append(out, fault->scope != SCOPE_LINK ? ways[fault->directions] : "");
		return;
	}
	if (fault->scope == SCOPE_FABRIC)
		g_string_append(out, "the whole rail of ");
	if (fault->scope == SCOPE_HOST)
		g_string_append_printf(out, "host %s", evidence->hosts[fault->host].name);
	else
		write_port(out, evidence, fault->port);
	if (fault->peer_port != EVIDENCE_NONE) {
		g_string_append(out, fault_arrow(fault->directions));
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
	return fault_is_of_network(fault) && fault->report == NULL && fault->kind != FAULT_FLAPPING;
}

/* The main point of the evidence: what was seen. */
static void
write_finding(GString *out, const struct fault *fault)
{
	bool by_flows = fault->scope >= SCOPE_LINK;

	if (details_of(fault)->evidence != NULL)
		g_string_append(out, fault->details->evidence);
	else if (fault->kind == FAULT_OVERLOADED)
		write_overload(out, fault);
	else if (!fault_is_of_network(fault))
		write_silence(out, fault);
	else if (fault->report != NULL)
		g_string_append_printf(out, "%s: %s",
				       by_flows ? "the hosts themselves report"
						: "the host itself reports",
				       fault->report);
	else if (fault->kind == FAULT_SLOW)
		g_string_append_printf(
			out, "the median round trip is up to %.1f us, against a limit of %.1f us",
			fault->rtt_ns / 1e3, fault->slow_from_ns / 1e3);
	else if (fault->kind == FAULT_MTU)
		g_string_append_printf(out, "%.0f of %.0f full-size probes were lost", fault->lost,
				       fault->packets);
	else if (fault->kind == FAULT_LOSSY || fault->scope == SCOPE_PATH || by_flows)
		g_string_append_printf(out, "%.0f of %.0f packets were lost (%.2f%%)", fault->lost,
				       fault->packets, 100 * fault->lost / fault->packets);
	else
		g_string_append_printf(out, "%.0f of %.0f exchanges failed", fault->failed,
				       fault->exchanges);
	if (is_measured(fault) && by_flows && fault->span_ns > 0)
		g_string_append_printf(out, " in the last %.0f s", fault->span_ns / 1e9);
	if (is_measured(fault) && by_flows && fault->flows > fault->bad_flows)
		g_string_append_printf(out, ", on %zu of the %zu flows that cross it",
				       fault->bad_flows, fault->flows);
	else if (is_measured(fault) && by_flows)
		g_string_append_printf(out, ", on %zu flows", fault->bad_flows);
	else if (is_measured(fault) && fault->peer_port == EVIDENCE_NONE)
		g_string_append_printf(out, ", on %zu of its %zu edges", fault->edges,
				       fault->edges_in_reach);
}

static bool
is_certain(const struct fault *fault)
{
	return fault->uncertainty == NULL && details_of(fault)->alternative_count == 0;
}

static void
write_remarks(GString *out, const struct fault *fault)
{
	const struct fault_details *details = details_of(fault);

	if (fault->kind == FAULT_MTU)
		g_string_append(out, "; small ones pass, so an MTU on the way is too low");
	if (fault->scope == SCOPE_PATH)
		g_string_append(out, "; the other paths do better");
	else if (fault->scope == SCOPE_PAIR && is_certain(fault))
		g_string_append(out, "; both ports do better with other peers");
	if (fault->kind == FAULT_LOSSY && fault->queued)
		g_string_append_printf(out,
				       "; a median round trip of %.1f us points to a full queue",
				       fault->rtt_ns / 1e3);
	if (fault->scope == SCOPE_PAIR && fault->directions == FAULT_OUT &&
	    fault->way_back_untested)
		g_string_append(out, "; the way back could not be tried, and may be dead too");
	if (is_measured(fault) && fault->directions == 0 && fault->scope != SCOPE_FABRIC &&
	    fault->scope <= SCOPE_LINK)
		g_string_append(out, "; the data do not tell the direction");
	if (fault->kind == FAULT_DEAD && fault->outage_ns > 0)
		g_string_append_printf(out, "; it was out for about %.1f s",
				       fault->outage_ns / 1e9);
	for (enum fault_kind kind = FAULT_SLOW; kind <= FAULT_DEAD; kind++)
		if (fault->lesser_kinds >> kind & 1)
			g_string_append_printf(out, "; it also shows as %s", kind_names[kind]);
	if (fault->uncertainty != NULL)
		g_string_append_printf(out, "; %s", fault->uncertainty);
	for (size_t i = 0; i < details->alternative_count; i++)
		g_string_append_printf(out, "%s%s",
				       i == 0 ? "; the data cannot tell it from " : ", or ",
				       details->alternatives[i]);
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
		.id = fault_id(evidence, fault),
		.certain = is_certain(fault),
		.loss_ratio = NAN,
		.rtt_p50_ns = fault->rtt_ns,
		.outage_ns = fault->kind == FAULT_DEAD ? fault->outage_ns : 0,
		.edges = fault->edges,
	};

	SET_TEXT(kind, kind_names[fault->kind]);
	SET_TEXT(scope, scope_names[fault->scope]);
	SET_TEXT(direction, direction_names[fault->directions]);
	SET_TEXT(at, details_of(fault)->at ?: "");
	SET_TEXT(from, details_of(fault)->from ?: "");
	SET_TEXT(to, details_of(fault)->to ?: "");
	SET_TEXT(rail, details_of(fault)->rail ?: "");
	if (fault->scope < SCOPE_FABRIC) {
		SET_TEXT(node, evidence->hosts[fault->host].name);
		SET_TEXT(port, port_name(evidence, fault->port));
	}
	SET_TEXT(peer, node_name(evidence, fault->peer_port));
	SET_TEXT(peer_port, port_name(evidence, fault->peer_port));
	for (unsigned int i = 0; i < PATHS_MAX; i++)
		if (fault->paths >> i & 1)
			record.paths[record.path_count++] = i;
	if (fault->kind >= FAULT_MTU && fault->kind <= FAULT_DEAD && fault->packets > 0)
		record.loss_ratio = MIN(fault->lost / fault->packets, 1);

	write_summary(out, evidence, fault);
	SET_TEXT(summary, out->str);
	write_finding(g_string_truncate(out, 0), fault);
	write_remarks(out, fault);
	SET_TEXT(evidence, out->str);
	return record;
}

static json_t *
five_tuple_to_json(const struct evidence *evidence, const struct five_tuple *tuple)
{
	return OBJECT({"src", text_or_null(node_name(evidence, tuple->sender))},
		      {"src_port", text_or_null(port_name(evidence, tuple->sender))},
		      {"dst", text_or_null(node_name(evidence, tuple->receiver))},
		      {"dst_port", text_or_null(port_name(evidence, tuple->receiver))},
		      {"path", json_integer(tuple->path)}, {"protocol", json_string("udp")},
		      {"src_address", text_or_null(ip_text(&tuple->src).text)},
		      {"src_udp_port", json_integer(tuple->src_udp_port)},
		      {"dst_address", text_or_null(ip_text(&tuple->dst).text)},
		      {"dst_udp_port", json_integer(tuple->dst_udp_port)},
		      {"flow_label", integer_if(tuple->flow_label != 0, tuple->flow_label)});
}

static json_t *
new_list(json_t *object, const char *key)
{
	json_t *list = json_array();

	json_object_set_new(object, key, list);
	return list;
}

json_t *
fault_to_json(const struct evidence *evidence, const struct fault *fault,
	      const struct fault_record *record)
{
	const struct fault_details *details = details_of(fault);
	json_t *object = fields_to_json(fault_record_fields, record);
	json_t *addresses = new_list(object, "addresses"), *members = new_list(object, "members");
	json_t *alternatives = new_list(object, "alternatives"), *flows = new_list(object, "flows");

	for (size_t i = 0; i < details->address_count; i++)
		json_array_append_new(addresses, json_string(ip_text(&details->addresses[i]).text));
	for (size_t i = 0; i < details->member_count; i++)
		json_array_append_new(
			members,
			OBJECT({"node", text_or_null(node_name(evidence, details->members[i]))},
			       {"port", text_or_null(port_name(evidence, details->members[i]))}));
	for (size_t i = 0; i < details->alternative_count; i++)
		json_array_append_new(alternatives, text_or_null(details->alternatives[i]));
	for (size_t i = 0; i < details->tuple_count; i++)
		json_array_append_new(flows, five_tuple_to_json(evidence, &details->tuples[i]));
	return object;
}

static json_t *
leftover_to_json(const struct evidence *evidence, const struct leftover *leftover)
{
	const struct kept_edge *edge = &evidence->edges[leftover->edge];
	const struct edge_figures *figures = edge->figures;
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
