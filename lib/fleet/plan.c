/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/plan.h"

#include <endian.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "fleet/member_list.h"

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct plan_settings, field)

const struct field plan_options[] = {
	{FIELD("nodes", NAMES, nodes), "LIST",
	 "all nodes: NAME[=HOST[:PORT]], or a hostlist [Slurm's]"},
	{FIELD("reference", NAMES, reference), "LIST",
	 "who may hold cluster time, by preference [all, in order]"},
	{FIELD("control-port", INTEGER, control_port), "N", "TCP port of nodes that name none",
	 "7770", 1, UINT16_MAX},
	{FIELD("graph", CHOICE, shape), NULL, "who probes whom [sparse]",
	 .choices = graph_shape_names},
	{FIELD("degree", INTEGER, degree), "N", "edges of a port in the sparse graph; 0: by rails",
	 "0", 0, GRAPH_MAX_DEGREE},
	{FIELD("edge", LIST, edges), "SRC=DST",
	 "your own edges, in place of the graph; repeatable"},
	{0},
};

/* Members named by a hostlist, in its order. */
struct selection {
	const struct members *members;
	uint32_t count;
	uint32_t *numbers;
	bool *chosen;
};

static int
select_member(const char *name, void *context, struct error *err)
{
	struct selection *selection = context;
	uint32_t number = members_find(selection->members, name);

	if (number == MEMBER_NONE)
		return error_set(err, EINVAL, "%.80s is not in --nodes", name);
	if (!selection->chosen[number])
		selection->numbers[selection->count++] = number;
	selection->chosen[number] = true;
	return 0;
}

/* A NULL list selects all. Free the selection whatever the result. */
static int
select_members(const struct members *members, const char *list, struct selection *selection,
	       struct error *err)
{
	*selection = (struct selection){.members = members,
					.numbers = g_new(uint32_t, members->count),
					.chosen = g_new0(bool, members->count)};
	if (list != NULL)
		return hostlist_expand(list, select_member, selection, err);
	for (; selection->count < members->count; selection->count++)
		selection->numbers[selection->count] = selection->count;
	return 0;
}

static void
selection_free(struct selection *selection)
{
	g_free(selection->numbers);
	g_free(selection->chosen);
}

static void
take_roles(struct plan *plan, const struct selection *sources, const struct selection *targets)
{
	if (!sources->chosen[plan->self] && !targets->chosen[plan->self])
		return;
	for (uint32_t peer = 0; peer < plan->members.count; peer++) {
		bool probes = sources->chosen[plan->self] && targets->chosen[peer];
		bool reflects = targets->chosen[plan->self] && sources->chosen[peer];

		/* A pair gets one edge: the first --edge wins, and within one the lower member. */
		if (peer == plan->self || plan->own_roles[peer] != GRAPH_NO_EDGE)
			continue;
		if (probes && (!reflects || plan->self < peer))
			plan->own_roles[peer] = GRAPH_PROBES;
		else if (reflects)
			plan->own_roles[peer] = GRAPH_REFLECTS;
	}
}

static int
add_own_edges(struct plan *plan, const char *text, struct error *err)
{
	struct selection sources = {0}, targets = {0};
	g_autofree char *source_list = NULL;
	int rc;

	if (text == NULL || strchr(text, '=') == NULL)
		return error_set(err, EINVAL, "--edge: write SRC=DST, as in a=b or a=gpu[1-4]");
	source_list = g_strndup(text, strcspn(text, "="));
	rc = select_members(&plan->members, source_list, &sources, err);
	if (rc == 0)
		rc = select_members(&plan->members, strchr(text, '=') + 1, &targets, err);
	if (rc == 0)
		take_roles(plan, &sources, &targets);
	selection_free(&sources);
	selection_free(&targets);
	return rc < 0 ? error_set(err, -rc, "--edge %.80s: %s", text, err->text) : 0;
}

static void
hash_text(crypto_generichash_state *state, const char *text)
{
	crypto_generichash_update(state, (const uint8_t *)text, strlen(text) + 1);
}

static uint64_t
finish_hash(crypto_generichash_state *state)
{
	uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

	crypto_generichash_final(state, (uint8_t *)digest, sizeof(digest));
	return le64toh(digest[0]);
}

static int
fill_plan(const struct plan_settings *settings, const char *self, struct plan *plan,
	  struct error *err)
{
	struct selection candidates;
	int rc = members_parse(settings->nodes, settings->control_port, &plan->members, err);

	if (rc < 0)
		return error_set(err, -rc, "--nodes: %s", err->text);
	plan->self = members_find(&plan->members, self);
	if (plan->self == MEMBER_NONE)
		return error_set(
			err, EINVAL,
			"this node's name, %.80s, is not in --nodes (%.200s): add it there, "
			"or give --name",
			self, settings->nodes);
	if (settings->degree == 1)
		return error_set(err, EINVAL, "--degree: 1 cannot join a fleet: give 2 or more");
	rc = select_members(&plan->members, settings->reference, &candidates, err);
	plan->candidates = candidates.numbers;
	plan->candidate_count = candidates.count;
	g_free(candidates.chosen);
	if (rc < 0)
		return error_set(err, -rc, "--reference: %s", err->text);
	plan->has_graph =
		settings->shape != PLAN_SHAPE_UNSET || json_array_size(settings->edges) == 0;
	plan->graph = (struct graph){
		.shape = settings->shape != PLAN_SHAPE_UNSET ? settings->shape : GRAPH_SPARSE,
		.member_count = plan->members.count,
		.hub = plan->candidates[0],
		.degree = settings->degree,
	};
	plan->own_roles = g_new0(enum graph_role, plan->members.count);
	for (size_t i = 0; rc == 0 && i < json_array_size(settings->edges); i++)
		rc = add_own_edges(plan, json_string_value(json_array_get(settings->edges, i)),
				   err);
	return rc;
}

int
plan_create(const struct plan_settings *settings, const char *self, struct plan *plan,
	    struct error *err)
{
	crypto_generichash_state state;
	char graph[64];
	int rc;

	*plan = (struct plan){0};
	rc = fill_plan(settings, self, plan, err);
	if (rc < 0) {
		plan_free(plan);
		return rc;
	}

	/* The id is a digest of all that the nodes must agree on. */
	crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES_MIN);
	for (uint32_t i = 0; i < plan->members.count; i++)
		hash_text(&state, plan->members.list[i].name);
	snprintf(graph, sizeof(graph), "graph %d %d %u", plan->has_graph, plan->graph.shape,
		 plan->graph.degree);
	hash_text(&state, graph);
	for (uint32_t i = 0; i < plan->candidate_count; i++)
		hash_text(&state, plan->members.list[plan->candidates[i]].name);
	for (size_t i = 0; i < json_array_size(settings->edges); i++)
		hash_text(&state, json_string_value(json_array_get(settings->edges, i)));
	plan->id = finish_hash(&state) | 1;
	return 0;
}

void
plan_free(struct plan *plan)
{
	members_free(&plan->members);
	g_free(plan->own_roles);
	g_free(plan->candidates);
	*plan = (struct plan){0};
}

static uint64_t
rail_number(const char *rail)
{
	crypto_generichash_state state;
	char *end;
	uint64_t position = strtoull(rail, &end, 10);

	if (*end == '\0')
		return position;
	crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES_MIN);
	hash_text(&state, rail);
	return finish_hash(&state);
}

enum graph_role
plan_role(const struct plan *plan, uint32_t peer, const char *rail, uint32_t rail_count)
{
	if (plan->own_roles[peer] != GRAPH_NO_EDGE || !plan->has_graph || peer == plan->self)
		return plan->own_roles[peer];
	return graph_role(&plan->graph, plan->self, peer, rail_number(rail), rail_count);
}

void
plan_mark_neighbours(const struct plan *plan, const char *rail, uint32_t rail_count,
		     bool *neighbours)
{
	for (uint32_t peer = 0; peer < plan->members.count; peer++)
		neighbours[peer] |= plan->own_roles[peer] != GRAPH_NO_EDGE;
	if (!plan->has_graph)
		return;

	g_autofree struct graph_neighbour *found =
		g_new(struct graph_neighbour, graph_most_neighbours(&plan->graph) + 1);
	size_t count =
		graph_neighbours(&plan->graph, plan->self, rail_number(rail), rail_count, found);

	for (size_t i = 0; i < count; i++)
		neighbours[found[i].member] = true;
}
