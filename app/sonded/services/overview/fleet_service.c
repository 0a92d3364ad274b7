/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/fleet_service.h"

#include "base/phrase.h"
#include "overview/ranking.h"

#define TIMEOUT_PRESET_MS 1000
#define TIMEOUT_MAX_MS 60000

struct fleet_request {
	int64_t timeout_ms;
	json_t *nodes;
	bool brief;
};

static const struct field request_fields[] = {
	{FIELD_OF("timeout_ms", INTEGER, struct fleet_request, timeout_ms), .least = 1,
	 .most = TIMEOUT_MAX_MS},
	{FIELD_OF("nodes", JSON, struct fleet_request, nodes)},
	{FIELD_OF("brief", FLAG, struct fleet_request, brief)},
	{0},
};

static json_t *
rank(UNUSED void *state, const struct snapshot *snapshot, const json_t *request)
{
	return rank_hosts(snapshot, flag_of(request, "brief"));
}

/* The reply for 16,384 hosts is six times too long for a message. */
static const struct fleet_question question = {"fleet", PART(STATUS_HOST), false, rank};

static json_t *
answer_fleet(void *inquiries, struct query *query)
{
	struct fleet_request asked = {TIMEOUT_PRESET_MS};
	struct error err;

	if (fields_read(query->request, request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	return inquire(
		inquiries, query, &question,
		OBJECT({"brief", json_boolean(asked.brief)}, {"nodes", json_incref(asked.nodes)}),
		asked.timeout_ms * NS_PER_MS);
}

void
fleet_service_start(struct services *services, struct overview *overview,
		    struct inquiries *inquiries)
{
	static const struct query_type types[] = {{"fleet", request_fields, false, answer_fleet},
						  {0}};

	overview_register(overview, &question, NULL);
	query_register(&services->queries, types, inquiries, NULL);
}
