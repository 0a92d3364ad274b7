/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/own_query.h"

#include "sonded/services/query.h"

struct own_client {
	struct query_client client;
	json_t *reply;
};

static void
keep_reply(struct query_client *client, json_t *reply)
{
	CONTAINER_OF(client, struct own_client, client)->reply = reply;
}

json_t *
own_query(struct daemon *daemon, const char *type, const char *field)
{
	struct own_client own = {.client = {.send = keep_reply, .uid = QUERY_NO_UID}};
	json_t *request = json_pack("{ss}", "type", type), *answer;

	query_submit(daemon, &own.client, request);
	json_decref(request);
	answer = json_incref(json_object_get(own.reply, field));
	json_decref(own.reply);
	return answer;
}

bool
query_is_own(const struct query *query)
{
	return query->client != NULL && query->client->send == keep_reply;
}
