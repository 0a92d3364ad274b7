/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/quorum_service.h"

static json_t *
force_quorum(void *node, struct query *query)
{
	struct error err;
	int rc;

	if (!query_trusts(query->uid))
		return reply_error("forbidden", "only root and the daemon's own user may force the "
						"quorum, on the host itself");
	rc = node_force_quorum(node, local_now(query->queries->setup), &err);
	if (rc == 0)
		return reply_success();
	return reply_error(rc == -EALREADY ? "has_reference"
			   : rc == -EPERM  ? "no_candidate"
					   : "stopping",
			   "%s", err.text);
}

void
quorum_service_start(struct services *services, struct node *node)
{
	static const struct query_type types[] = {{"force_quorum", NULL, false, force_quorum}, {0}};

	query_register(&services->queries, types, node, NULL);
}
