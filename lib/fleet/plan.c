/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/plan.h"

#include <string.h>

#include "base/hostlist.h"
#include "base/vector.h"
#include "fleet/member_list.h"
#include "fleet/mix.h"

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct plan_settings, field)

const struct field plan_options[] = {
	{FIELD("nodes", NAMES, nodes), "LIST",
	 "the expected nodes: NAME[=HOST[:PORT]], or a hostlist [Slurm's]"},
	{FIELD("reference", NAMES, reference), "LIST",
	 "who may hold cluster time, by preference [all, in order]"},
	{FIELD("voters", INTEGER, voters), "N",
	 "the most members that vote, and relay for the rest", G_STRINGIFY(VOTERS_DEFAULT), 3,
	 VOTERS_MAX},
	{FIELD("control-port", INTEGER, control_port), "N", "TCP port of nodes that name none",
	 G_STRINGIFY(CONTROL_PORT_DEFAULT), 1, UINT16_MAX},
	{FIELD("graph", CHOICE, shape), NULL, "who probes whom [sparse]",
	 .choices = graph_shape_names},
	{FIELD("degree", INTEGER, degree), "N", "edges of a port in the sparse graph; 0: by rails",
	 "0", 0, GRAPH_MAX_DEGREE},
	{FIELD("edge", LIST, edges), "SRC=DST",
	 "your own edges, in place of the graph; repeatable"},
	{0},
};

struct selection {
	const struct members *listed; /* NULL if any name will do */
	struct members *chosen;
};

static int
select_name(const char *name, void *context, struct error *err)
{
	const struct selection *selection = context;

	if (selection->listed != NULL && members_find(selection->listed, name) == MEMBER_NONE)
		return error_set(err, EINVAL, "%.80s is not in --nodes", name);
	if (!is_node_name(name))
		return error_set(err, EINVAL, "\"%.80s\" is no node name", name);
	if (members_find_id(selection->chosen, member_id_of(name)) == MEMBER_NONE)
		members_add(selection->chosen, name);
	return 0;
}

/* Adds the names of a hostlist to `chosen`, in its order. */
static int
select_names(const struct members *listed, const char *list, struct members *chosen,
	     struct error *err)
{
	return hostlist_expand(list, select_name, &(struct selection){listed, chosen}, err);
}

static int
add_own_edges(struct graph_rules *rules, const struct members *listed, const char *text,
	      struct error *err)
{
	if (text == NULL || strchr(text, '=') == NULL)
		return error_set(err, EINVAL, "--edge: write SRC=DST, as in a=b or a=gpu[1-4]");

	struct own_edges *edges = APPEND(rules->own_edges, rules->own_edge_count);
	g_autofree char *sources = g_strndup(text, strcspn(text, "="));
	int rc = select_names(listed, sources, &edges->sources, err);

	if (rc == 0)
		rc = select_names(listed, strchr(text, '=') + 1, &edges->targets, err);
	rules->id = mix(rules->id + member_id_of(text));
	return rc < 0 ? error_set(err, -rc, "--edge %.80s: %s", text, err->text) : 0;
}

static int
read_rules(const struct plan_settings *settings, const struct members *listed,
	   struct graph_rules *rules, struct error *err)
{
	bool has_shape = settings->shape != PLAN_SHAPE_UNSET;
	int rc = 0;

	if (settings->degree == 1)
		return error_set(err, EINVAL, "--degree: 1 cannot join a fleet: give 2 or more");
	rules->has_graph = has_shape || json_array_size(settings->edges) == 0;
	rules->shape = has_shape ? settings->shape : GRAPH_SPARSE;
	rules->degree = settings->degree;
	rules->id = mix(rules->degree << 16 | rules->shape << 8 | rules->has_graph);
	for (size_t i = 0; rc == 0 && i < json_array_size(settings->edges); i++)
		rc = add_own_edges(rules, listed,
				   json_string_value(json_array_get(settings->edges, i)), err);
	rules->id |= 1;
	return rc;
}

static int
rank_candidates(const char *reference, const struct members *listed, struct members *members,
		struct error *err)
{
	struct members candidates = {0};
	int rc = reference != NULL ? select_names(listed, reference, &candidates, err) : 0;

	FOR_EACH(member, members->list, members->count)
		member->rank = reference == NULL
				       ? member->position
				       : MIN(members_find(&candidates, member->name), RANK_NONE);
	members_free(&candidates);
	return rc < 0 ? error_set(err, -rc, "--reference: %s", err->text) : 0;
}

/* They come after those of --nodes, and are ordered by name. */
static void
add_discovered(struct plan *plan, const struct members *discovered)
{
	struct members *members = &plan->members;

	plan->position = members->count;
	for (uint32_t i = 0; i < discovered->count; i++) {
		const struct member *found = &discovered->list[i];
		bool is_new = members_find_id(members, found->id) == MEMBER_NONE;
		uint32_t number = is_new ? members_add(members, found->name) : MEMBER_NONE;

		if (number == MEMBER_NONE)
			continue;

		struct member *member = &members->list[number];

		member->unnamed = found->unnamed;
		member->position = plan->position;
		endpoint_set(&member->address, found->address.host, found->address.port);
		endpoint_set(&member->listed, found->listed.host, found->listed.port);
	}
}

static int
fill_plan(const struct plan_settings *settings, const char *self, const struct members *discovered,
	  struct plan *plan, struct error *err)
{
	struct members *members = &plan->members;
	const struct members *listed = discovered == NULL ? members : NULL;
	struct member *own;
	int rc = 0;

	if (settings->nodes != NULL)
		rc = members_parse(settings->nodes, settings->control_port, members, err);
	if (rc < 0)
		return error_set(err, -rc, "--nodes: %s", err->text);
	if (discovered != NULL)
		add_discovered(plan, discovered);
	plan->self = members_find(members, self);
	if (plan->self == MEMBER_NONE && discovered == NULL)
		return error_set(
			err, EINVAL,
			"this node's name, %.80s, is not in --nodes (%.200s): add it there, "
			"or give --name; upper and lower case differ",
			self, settings->nodes);
	if (plan->self == MEMBER_NONE) {
		plan->self = members_add(members, self);
		if (plan->self == MEMBER_NONE)
			return error_set(err, EINVAL, "there are over %d members", MEMBERS_MAX);
		members->list[plan->self].address.port = settings->control_port;
		members->list[plan->self].position = plan->position;
	}
	members_rename(members, plan->self, self);
	rc = rank_candidates(settings->reference, listed, members, err);
	own = &members->list[plan->self];
	own->is_self = true;
	endpoint_set(&plan->address, own->address.host, own->address.port);
	plan->position = own->position;
	plan->rank = own->rank;
	plan->voters_max = settings->voters ?: VOTERS_DEFAULT;
	return rc < 0 ? rc : read_rules(settings, listed, &plan->rules, err);
}

int
plan_create(const struct plan_settings *settings, const char *self,
	    const struct members *discovered, struct plan *plan, struct error *err)
{
	int rc;

	*plan = (struct plan){0};
	rc = fill_plan(settings, self, discovered, plan, err);
	if (rc < 0)
		plan_free(plan);
	return rc;
}

void
plan_free(struct plan *plan)
{
	for (size_t i = 0; i < plan->rules.own_edge_count; i++) {
		members_free(&plan->rules.own_edges[i].sources);
		members_free(&plan->rules.own_edges[i].targets);
	}
	g_free(plan->rules.own_edges);
	g_free(plan->address.host);
	members_free(&plan->members);
	*plan = (struct plan){0};
}

struct claim
plan_own_claim(const struct plan *plan)
{
	return (struct claim){plan->members.list[plan->self].name, plan->address.host,
			      plan->address.port, plan->position, plan->rank};
}

static void
note_claim(struct members *members, struct member *member, const struct claim *claim)
{
	const struct endpoint address = claim_endpoint(claim);

	if (endpoints_equal(&member->address, &address) && member->position == claim->position &&
	    member->rank == claim->rank)
		return;
	endpoint_set(&member->address, claim->host, claim->port);
	member->position = claim->position;
	member->rank = claim->rank;
	members->changes++;
}

static bool
has_joined(const struct member *member)
{
	return member->state != MEMBER_UNKNOWN && member->state != MEMBER_ABSENT;
}

uint32_t
plan_meet(struct plan *plan, const char *name)
{
	struct members *members = &plan->members;
	uint32_t number = members_find(members, name);

	if (number == MEMBER_NONE)
		return members_add(members, name);
	if (strcmp(members->list[number].name, name) == 0)
		return number;
	/* A list may have the short name for the full one, or the reverse. The node's own counts.
	 */
	if (number == plan->self || members->list[number].state == MEMBER_ACTIVE)
		return members_add(members, name);
	members_rename(members, number, name);
	return number;
}

uint32_t
plan_identify(struct plan *plan, const char *address_text, const char *name)
{
	struct members *members = &plan->members;
	uint32_t unnamed = members_find_id(members, member_id_of(address_text)), number;

	if (unnamed == MEMBER_NONE || !members->list[unnamed].unnamed ||
	    !member_is_expected(&members->list[unnamed]))
		return plan_meet(plan, name);
	if (members_find(members, name) == MEMBER_NONE) {
		members_rename(members, unnamed, name);
		return unnamed;
	}
	number = plan_meet(plan, name);
	if (number != MEMBER_NONE) {
		struct endpoint *listed = &members->list[unnamed].listed;

		endpoint_set(&members->list[number].listed, listed->host, listed->port);
		endpoint_set(listed, NULL, 0);
		members->list[number].delisted = false;
		members->changes++;
	}
	return number;
}

uint32_t
plan_hear(struct plan *plan, const struct claim *claim, bool current)
{
	struct members *members = &plan->members;
	uint32_t number = members_find_id(members, member_id_of(claim->name));
	const struct endpoint claimed = claim_endpoint(claim);
	bool is_known = number != MEMBER_NONE && members->list[number].address.host != NULL;

	if (is_known && !current)
		return number;
	if (claim->host == NULL)
		return plan_meet(plan, claim->name);
	if (!is_known || !endpoints_equal(&members->list[number].address, &claimed)) {
		g_autofree char *text = endpoint_text(&claimed);

		number = plan_identify(plan, text, claim->name);
	}
	if (number != MEMBER_NONE)
		note_claim(members, &members->list[number], claim);
	return number;
}

/* From the text of an address to the named member that is there, plus 1. */
static GHashTable *
index_addresses(const struct members *members)
{
	GHashTable *numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	/* A pod's address passes to another, so those that are active come last and win. */
	for (int active = 0; active < 2; active++)
		for (uint32_t i = 0; i < members->count; i++)
			if (!members->list[i].unnamed && members->list[i].address.host != NULL &&
			    (members->list[i].state == MEMBER_ACTIVE) == active)
				g_hash_table_insert(numbers,
						    endpoint_text(&members->list[i].address),
						    GUINT_TO_POINTER(i + 1));
	return numbers;
}

static bool
expect_listed(struct plan *plan, const struct members *listed)
{
	struct members *members = &plan->members;
	g_autoptr(GHashTable) at_address = index_addresses(members);
	bool has_grown = false;

	FOR_EACH(member, members->list, members->count)
		member->delisted |= member_is_expected(member);
	FOR_EACH(entry, listed->list, listed->count) {
		uint32_t number =
			GPOINTER_TO_UINT(g_hash_table_lookup(at_address, entry->name)) - 1;
		struct claim claim = member_claim(entry);

		if (!member_is_expected(entry))
			continue;
		if (number == MEMBER_NONE)
			number = members_find(members, entry->name);
		if (number == MEMBER_NONE &&
		    (number = members_add(members, entry->name)) != MEMBER_NONE)
			members->list[number].unnamed = entry->unnamed;
		if (number == MEMBER_NONE)
			break;

		struct member *member = &members->list[number];

		has_grown |= !member_is_expected(member);
		member->delisted = false;
		endpoint_set(&member->listed, entry->listed.host, entry->listed.port);
		if (!has_joined(member) && member->unnamed == entry->unnamed)
			note_claim(members, member, &claim);
	}
	FOR_EACH(member, members->list, members->count)
		if (member->delisted)
			endpoint_set(&member->listed, NULL, 0);
	return has_grown;
}

bool
plan_update(struct plan *plan, struct plan *fresh)
{
	struct graph_rules old_rules = plan->rules;
	struct claim own;

	plan->rules = fresh->rules;
	fresh->rules = old_rules;
	plan->voters_max = fresh->voters_max;
	plan->position = fresh->position;
	plan->rank = fresh->rank;
	if (fresh->address.host != NULL)
		endpoint_set(&plan->address, fresh->address.host, fresh->address.port);
	own = plan_own_claim(plan);
	note_claim(&plan->members, &plan->members.list[plan->self], &own);
	plan->members.changes++;
	return expect_listed(plan, &fresh->members);
}
