/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/bandwidth_blame.h"

#include "base/compare.h"
#include "base/phrase.h"
#include "base/rate_text.h"
#include "base/vector.h"
#include "diagnose/fault.h"
#include "matrix/matrix_grid.h"

#define CLEARLY_FASTER 1.5
#define PORTS_FOR_A_RAIL 3

struct judged_pair {
	uint32_t ports[ROLES];
	double gbps, min_gbps;
	bool low, explained;
};

/* A port as a sender, or as a receiver. */
struct side {
	unsigned int pairs, low_pairs;
	unsigned int lone_partners; /* of its low pairs that are unexplained: those with no other */
	double best_gbps, min_gbps; /* of its fastest pair */
	double best_low_gbps;
	double partners_gbps; /* the most that a partner of a low pair carries with anybody */
	bool blamed;
};

struct finding {
	struct fault fault;
	double shortfall; /* the rate over its limit */
	size_t order;
	GString *text;
};

struct inquest {
	struct evidence *evidence;
	struct judged_pair *pairs, *pairs_end;
	struct side (*sides)[ROLES]; /* by port */
	struct finding *findings;
	size_t finding_count;
};

void
bandwidth_blame_add(struct bandwidth_blame *blame, struct evidence *evidence,
		    const struct cell_row *row)
{
	if (row->has_gbps && row->has_min_gbps)
		*APPEND(blame->pairs, blame->pair_count) =
			(struct judged_pair){{evidence_port(evidence, row->src, row->src_port),
					      evidence_port(evidence, row->dst, row->dst_port)},
					     row->has_alone_gbps ? row->alone_gbps : row->gbps,
					     row->min_gbps,
					     row->bandwidth == BANDWIDTH_LOW};
}

void
bandwidth_blame_free(struct bandwidth_blame *blame)
{
	g_free(blame->pairs);
}

static struct side *
side_of(const struct inquest *inquest, const struct judged_pair *pair, enum role role)
{
	return &inquest->sides[pair->ports[role]][role];
}

static struct finding *
add_finding(struct inquest *inquest, enum fault_scope scope, uint32_t port)
{
	struct finding *finding = APPEND(inquest->findings, inquest->finding_count);

	*finding = (struct finding){fault_create(FAULT_SLOW, scope), 1, inquest->finding_count,
				    g_string_new(NULL)};
	finding->fault.port = port;
	finding->fault.host = inquest->evidence->ports[port].host;
	return finding;
}

/* "it sends at most 19.1 Mb/s, against a limit of 5 Gb/s" */
static void
add_rate(struct finding *finding, const char *words, double gbps, double min_gbps)
{
	finding->shortfall = MIN(finding->shortfall, min_gbps > 0 ? gbps / min_gbps : 0);
	g_string_append_printf(finding->text, "%s%s %s, against a limit of %s",
			       finding->text->len > 0 ? "; " : "", words, rate_text(gbps).text,
			       rate_text(min_gbps).text);
}

/* A pair that was CPU-bound does not clear it, unless that was clearly faster than the low ones. */
static bool
is_never_fast(const struct side *side)
{
	return side->low_pairs == side->pairs ||
	       (side->best_gbps < side->min_gbps &&
		side->best_gbps < CLEARLY_FASTER * side->best_low_gbps);
}

static void
weigh_sides(struct inquest *inquest)
{
	for (const struct judged_pair *pair = inquest->pairs; pair < inquest->pairs_end; pair++)
		for (enum role role = 0; role < ROLES; role++) {
			struct side *side = side_of(inquest, pair, role);

			side->pairs++;
			side->low_pairs += pair->low;
			side->best_low_gbps = MAX(side->best_low_gbps, pair->low * pair->gbps);
			if (pair->gbps >= side->best_gbps) {
				side->best_gbps = pair->gbps;
				side->min_gbps = pair->min_gbps;
			}
		}
	for (const struct judged_pair *pair = inquest->pairs; pair < inquest->pairs_end; pair++)
		for (enum role role = 0; pair->low && role < ROLES; role++) {
			struct side *side = side_of(inquest, pair, role);
			double partner_gbps = side_of(inquest, pair, !role)->best_gbps;

			side->partners_gbps = MAX(side->partners_gbps, partner_gbps);
			side->blamed |= is_never_fast(side) && partner_gbps > side->best_gbps &&
					partner_gbps >= MIN(pair->min_gbps,
							    CLEARLY_FASTER * side->best_gbps);
		}
}

static bool
is_open(const struct inquest *inquest, const struct judged_pair *pair)
{
	return pair->low && !pair->explained && !side_of(inquest, pair, SENDER)->blamed &&
	       !side_of(inquest, pair, RECEIVER)->blamed;
}

/* As an incast's server: its partners meet nobody else, and one cause is likelier than many. */
static void
blame_common_ends(struct inquest *inquest)
{
	for (const struct judged_pair *pair = inquest->pairs; pair < inquest->pairs_end; pair++)
		for (enum role role = 0; is_open(inquest, pair) && role < ROLES; role++)
			side_of(inquest, pair, role)->lone_partners +=
				side_of(inquest, pair, !role)->pairs == 1;
	for (size_t port = 0; port < inquest->evidence->port_count; port++)
		for (enum role role = 0; role < ROLES; role++) {
			struct side *side = &inquest->sides[port][role];

			side->blamed |= side->lone_partners >= 2 && is_never_fast(side);
		}
}

static void
find_port(struct inquest *inquest, uint32_t port, const struct port_row *row)
{
	const struct side *sides = inquest->sides[port];
	bool collapses = row->incast_gbps < row->incast_min_gbps;
	double partners_gbps = 0;
	struct finding *finding;

	if (!sides[SENDER].blamed && !sides[RECEIVER].blamed && !collapses)
		return;
	finding = add_finding(inquest, SCOPE_PORT, port);
	for (enum role role = 0; role < ROLES; role++) {
		const struct side *side = &sides[role];

		if (!side->blamed)
			continue;
		finding->fault.directions |= role == SENDER ? FAULT_OUT : FAULT_IN;
		finding->fault.edges += side->pairs;
		add_rate(finding, role == SENDER ? "it sends at most" : "it receives at most",
			 side->best_gbps, side->min_gbps);
		if (side->partners_gbps > CLEARLY_FASTER * side->best_gbps)
			partners_gbps = MAX(partners_gbps, side->partners_gbps);
	}
	if (!collapses && MAX(sides[SENDER].blamed * sides[SENDER].pairs,
			      sides[RECEIVER].blamed * sides[RECEIVER].pairs) < 2)
		finding->fault.uncertainty = "it met only one peer, so it may be the path";
	if (collapses) {
		finding->fault.directions |= FAULT_IN;
		add_rate(finding, "from all its senders at once it receives", row->incast_gbps,
			 row->incast_min_gbps);
	}
	if (row->nic.link_gbps > 0)
		g_string_append_printf(finding->text, "; its link's rate is %s",
				       rate_text(row->nic.link_gbps).text);
	if (partners_gbps > 0)
		g_string_append_printf(finding->text, "; its partners reach %s with others",
				       rate_text(partners_gbps).text);
}

/* Low pairs whose ports are no better with anybody else. */
static void
find_rail(struct inquest *inquest, const char *rail)
{
	g_autoptr(GHashTable) ports = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) pairs = g_ptr_array_new();
	const struct judged_pair *best = NULL;
	struct finding *finding;
	char words[64];

	for (struct judged_pair *pair = inquest->pairs; pair < inquest->pairs_end; pair++) {
		if (!is_open(inquest, pair) || !is_never_fast(side_of(inquest, pair, SENDER)) ||
		    !is_never_fast(side_of(inquest, pair, RECEIVER)) ||
		    strcmp(inquest->evidence->ports[pair->ports[SENDER]].rail, rail) != 0)
			continue;
		g_ptr_array_add(pairs, pair);
		for (enum role role = 0; role < ROLES; role++)
			g_hash_table_add(ports, GUINT_TO_POINTER(pair->ports[role] + 1));
		best = best == NULL || pair->gbps > best->gbps ? pair : best;
	}
	if (best == NULL || g_hash_table_size(ports) < PORTS_FOR_A_RAIL)
		return;
	for (size_t i = 0; i < pairs->len; i++)
		((struct judged_pair *)pairs->pdata[i])->explained = true;
	finding = add_finding(inquest, SCOPE_FABRIC,
			      ((const struct judged_pair *)pairs->pdata[0])->ports[SENDER]);
	finding->fault.edges = pairs->len;
	finding->fault.uncertainty = "the cause may lie in the ports or between them";
	snprintf(words, sizeof(words), "%u ports carry at most", g_hash_table_size(ports));
	add_rate(finding, words, best->gbps, best->min_gbps);
}

/* The two directions of a pair are one finding. */
static void
find_pairs(struct inquest *inquest)
{
	g_autoptr(GHashTable) found =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);

	for (const struct judged_pair *pair = inquest->pairs; pair < inquest->pairs_end; pair++) {
		uint32_t src = pair->ports[SENDER], dst = pair->ports[RECEIVER];
		uint64_t key = (uint64_t)MIN(src, dst) << 32 | MAX(src, dst);
		size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(found, &key));
		struct finding *finding;

		if (!is_open(inquest, pair))
			continue;
		finding = number > 0 ? &inquest->findings[number - 1]
				     : add_finding(inquest, SCOPE_PAIR, src);
		g_hash_table_insert(found, g_memdup2(&key, sizeof(key)),
				    GSIZE_TO_POINTER(finding->order));
		finding->fault.peer_port = finding->fault.port == src ? dst : src;
		finding->fault.directions |= number > 0 ? FAULT_IN : FAULT_OUT;
		finding->fault.edges++;
		add_rate(finding, number > 0 ? "the way back carries" : "it carries", pair->gbps,
			 pair->min_gbps);
		if (is_never_fast(side_of(inquest, pair, SENDER)) ||
		    is_never_fast(side_of(inquest, pair, RECEIVER)))
			finding->fault.uncertainty = "it takes a third port that does well to tell "
						     "which end is at fault";
	}
}

static bool
is_blamed(const struct inquest *inquest, const json_t *item, const char *node, const char *port)
{
	size_t number = name_find(&inquest->evidence->port_numbers,
				  NAME_PARTS(text_of(item, node), text_of(item, port)));

	return number != NAME_UNKNOWN &&
	       (inquest->sides[number][SENDER].blamed || inquest->sides[number][RECEIVER].blamed);
}

/* The probes alone can fill so slow a port. Their queue is no second fault, and not a partner's. */
static void
drop_symptoms(const struct inquest *inquest, json_t *list)
{
	for (size_t i = json_array_size(list); i-- > 0;) {
		const json_t *item = json_array_get(list, i);
		bool of_pair = is_blamed(inquest, item, "src", "src_port") ||
			       is_blamed(inquest, item, "dst", "dst_port") ||
			       is_blamed(inquest, item, "peer", "peer_port");

		if (text_is(item, "kind", "slow") &&
		    (of_pair || is_blamed(inquest, item, "node", "port")))
			json_array_remove(list, i);
	}
}

static int
by_shortfall(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(a->shortfall, b->shortfall) ?: COMPARE(a->order, b->order);
}

static json_t *
finding_to_json(const struct evidence *evidence, struct finding *finding)
{
	struct fault *fault = &finding->fault;
	struct fault_record record;
	json_t *json;

	fault->details = fault_details_create();
	fault->report = fault->details->evidence = g_strdup(finding->text->str);
	if (fault->scope == SCOPE_FABRIC)
		fault->details->rail = g_strdup(evidence->ports[fault->port].rail);
	record = fault_record_of(evidence, fault);
	g_strlcpy(record.kind, "low_bandwidth", sizeof(record.kind));
	json = fault_to_json(evidence, fault, &record);
	fault_details_release(fault->details);
	return json;
}

void
bandwidth_blame_lay(struct bandwidth_blame *blame, struct evidence *evidence, const json_t *ports,
		    json_t *reply)
{
	json_t *faults = json_object_get(reply, "faults");
	g_autoptr(GHashTable) rails = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree struct port_row *rows = NULL;
	struct inquest inquest = {evidence, blame->pairs};
	const json_t *item;
	struct error err;
	size_t i;

	if (blame->pair_count == 0)
		return;
	inquest.pairs_end = blame->pairs + blame->pair_count;
	inquest.sides = g_malloc0_n(evidence->port_count, sizeof(*inquest.sides));
	rows = g_new0(struct port_row, evidence->port_count);
	json_array_foreach(ports, i, item) {
		size_t port = name_find(&evidence->port_numbers,
					NAME_PARTS(text_of(item, "node"), text_of(item, "port")));

		if (port != NAME_UNKNOWN)
			fields_read(item, port_row_fields, &rows[port], &err);
	}
	weigh_sides(&inquest);
	blame_common_ends(&inquest);
	for (uint32_t port = 0; port < evidence->port_count; port++)
		find_port(&inquest, port, &rows[port]);
	for (uint32_t port = 0; port < evidence->port_count; port++)
		if (g_hash_table_size(rails) < MATRIX_RAILS_MAX &&
		    g_hash_table_add(rails, evidence->ports[port].rail))
			find_rail(&inquest, evidence->ports[port].rail);
	find_pairs(&inquest);
	drop_symptoms(&inquest, faults);
	drop_symptoms(&inquest, json_object_get(reply, "unexplained"));

	if (inquest.finding_count > 0)
		qsort(inquest.findings, inquest.finding_count, sizeof(struct finding),
		      by_shortfall);
	for (i = 0; i < inquest.finding_count; i++) {
		if (i < FAULTS_MAX)
			json_array_append_new(faults,
					      finding_to_json(evidence, &inquest.findings[i]));
		g_string_free(inquest.findings[i].text, true);
	}
	g_free(inquest.findings);
	g_free(inquest.sides);
}
