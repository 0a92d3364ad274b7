/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A line's first byte picks one of four clients, and the rest is its query. With no query it hangs
 * up, and with `+` time passes. A fifth user holds a token and an allocation throughout.
 */
#include <string.h>

#include "fuzz.h"
#include "stage.h"

#define BYSTANDER_UID 999

static const uid_t uids[] = {0, 1001, 1002, QUERY_NO_UID};

static struct daemon *staged;
static struct stage_client clients[ARRAY_SIZE(uids)];
static bool root_has_spoken;

static void
play(const char *line, size_t bytes)
{
	size_t who = (unsigned char)line[0] % ARRAY_SIZE(uids);

	if (bytes == 1) {
		query_client_close(&staged->services.queries, &clients[who].client);
		clients[who] = stage_client(uids[who]);
	} else if (line[1] == '+') {
		stage_wait(1000);
	} else {
		root_has_spoken |= uids[who] == 0;
		stage_ask(&clients[who], line + 1, bytes - 1);
	}
}

static void
check_leases(UNUSED struct query_client *client, json_t *reply)
{
	int64_t tokens = 0, untouched = 0;
	json_t *lease;
	size_t i;

	json_array_foreach(json_object_get(reply, "leases"), i, lease) {
		tokens += json_object_get(lease, "operation") != NULL;
		untouched += json_integer_value(json_object_get(lease, "uid")) == BYSTANDER_UID &&
			     json_integer_value(json_object_get(lease, "ttl_ms")) == 3599999;
	}
	require(tokens <= staged->setup.config.scheduler.throttle.tokens);
	require(root_has_spoken || untouched == 2);
	json_decref(reply);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const holdings[] = {
		"{\"type\":\"allocate\",\"owner\":\"job\",\"channels\":1,\"ttl_ms\":3599999}",
		"{\"type\":\"acquire\",\"owner\":\"job\",\"operation\":\"expert_ffn\","
		"\"ttl_ms\":3599999}",
	};
	static const char list[] = "{\"type\":\"leases\"}";
	struct stage_client bystander = stage_client(BYSTANDER_UID);

	staged = stage_open(true);
	root_has_spoken = false;
	for (size_t i = 0; i < ARRAY_SIZE(holdings); i++)
		stage_ask(&bystander, holdings[i], strlen(holdings[i]));
	for (size_t i = 0; i < ARRAY_SIZE(uids); i++)
		clients[i] = stage_client(uids[i]);
	stage_play(data, size, play);
	query_submit_text(&staged->services.queries, &(struct query_client){.send = check_leases},
			  list, strlen(list));
	for (size_t i = 0; i < ARRAY_SIZE(uids); i++)
		if (clients[i].client.streams)
			query_client_close(&staged->services.queries, &clients[i].client);
	stage_close();
	for (size_t i = 0; i < ARRAY_SIZE(uids); i++)
		require(clients[i].client.streams || clients[i].unanswered == 0);
	return 0;
}
