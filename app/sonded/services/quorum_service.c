/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/quorum_service.h"

#include "base/phrase.h"

struct quorum_service {
	struct node *node;
	struct remote *remote;
};

struct forget_request {
	json_t *nodes;
};

static const struct field forget_fields[] = {
	{FIELD_OF("nodes", JSON, struct forget_request, nodes), .required = true},
	{0},
};

static json_t *
force_quorum(void *state, struct query *query)
{
	const struct quorum_service *service = state;
	struct error err;
	int rc;

	if (!query_trusts(query->uid))
		return reply_error("forbidden", "only root and the daemon's own user may force the "
						"quorum, on the host itself");
	rc = node_force_quorum(service->node, local_now(query->queries->setup), &err);
	if (rc == 0)
		return reply_success();
	return reply_error(rc == -EALREADY ? "has_reference"
			   : rc == -EPERM  ? "no_candidate"
					   : "stopping",
			   "%s", err.text);
}

/* On the reference. The daemon that asks has checked its client. */
static json_t *
forget_members(void *state, struct query *query)
{
	const struct quorum_service *service = state;
	const struct members *members = &query->queries->setup->plan.members;
	struct forget_request asked = {0};
	g_autofree uint32_t *chosen = NULL;
	struct error err;
	json_t *names;
	size_t count;
	int rc;

	if (fields_read(query->request, forget_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	if (json_string_length(asked.nodes) == 0 && json_array_size(asked.nodes) == 0)
		return reply_error("bad_request",
				   "\"nodes\" must be a hostlist or an array of names");
	rc = members_choose(members, asked.nodes, &chosen, &count, &err);
	if (rc < 0)
		return remote_refusal(rc, &err);
	rc = node_forget(service->node, chosen, count, &err);
	if (rc < 0)
		return reply_error(rc == -EBUSY    ? "active"
				   : rc == -EEXIST ? "listed"
						   : "no_reference",
				   "%s", err.text);
	names = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append_new(names, json_string(members->list[chosen[i]].name));
	return OBJECT({"status", json_string("success")}, {"forgotten", names});
}

static json_t *
forget(void *state, struct query *query)
{
	const struct quorum_service *service = state;
	const struct members *members = &query->queries->setup->plan.members;
	uint32_t reference = node_reference(service->node);
	json_auto_t *request =
		OBJECT({"type", json_string("forget_members")},
		       {"nodes", json_incref(json_object_get(query->request, "nodes"))});

	if (!query_trusts(query->uid))
		return reply_error("forbidden", "only root and the daemon's own user may forget "
						"members, on a member itself");
	if (reference == MEMBER_NONE)
		return reply_error("no_reference", "the reference keeps the roster, and there is "
						   "none: `sonde status` says why");
	return remote_pass_on(service->remote, query, members->list[reference].name, request);
}

void
quorum_service_start(struct services *services, struct node *node, struct remote *remote)
{
	static const struct query_type types[] = {
		{"force_quorum", NULL, false, force_quorum},
		{"forget", forget_fields, false, forget},
		{"forget_members", forget_fields, true, forget_members, true},
		{0},
	};
	struct quorum_service *service = g_new(struct quorum_service, 1);

	*service = (struct quorum_service){node, remote};
	services_add(services, &(struct service){service, g_free});
	query_register(&services->queries, types, service, NULL);
}
