/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "sched/lease/tokens.h"

enum outcome {
	WAITING,
	GRANTED,
	DENIED,
	DROPPED
};

static struct throttle_settings settings = {
	.tokens = 1, .token_ttl_ns = 60 * NS_PER_S, .heavy_operations = "ffn, attention_*"};
static struct leases *leases;
static struct tokens *tokens;
static enum outcome outcomes[8]; /* by connection */

static void
answer(UNUSED void *context, void *ticket, json_t *reply, UNUSED bool granted)
{
	enum outcome given = json_is_true(json_object_get(reply, "granted")) ? GRANTED : DENIED;

	*(enum outcome *)ticket = reply != NULL ? given : DROPPED;
	json_decref(reply);
}

static void
ignore(UNUSED void *context, UNUSED const struct lease *lease, UNUSED enum lease_event event)
{
}

static void
set_up(void)
{
	leases = leases_create(0, ignore, NULL);
	tokens = tokens_create(&settings, leases, answer, NULL);
}

static void
tear_down(void)
{
	tokens_destroy(tokens);
	leases_destroy(leases);
}

TestSuite(tokens, .init = set_up, .fini = tear_down);

static enum outcome
acquire(uint64_t connection, const char *operation, int wait_ms, bool detach)
{
	json_t *request = json_pack("{ss si sb}", "operation", operation, "wait_ms", wait_ms,
				    "detach", detach);
	json_t *reply = tokens_acquire(tokens, request, (struct caller){0, connection},
				       &outcomes[connection], 0);

	outcomes[connection] = WAITING;
	if (reply != NULL)
		answer(NULL, &outcomes[connection], reply, false);
	json_decref(request);
	return outcomes[connection];
}

static void
disconnect(uint64_t connection)
{
	tokens_disconnect(tokens, connection);
	leases_disconnect(leases, connection);
	tokens_serve(tokens, 0);
}

Test(tokens, heavy_operations_share_the_tokens_and_light_ones_never_wait)
{
	settings.tokens = 2;
	cr_assert_eq(acquire(1, "ffn", 0, false), GRANTED);
	cr_assert_eq(acquire(2, "attention_qkv", 0, false), GRANTED);
	cr_assert_eq(acquire(3, "ffn", 0, false), DENIED);
	cr_assert_eq(acquire(4, "ffn", 50, false), WAITING);
	cr_assert_eq(acquire(5, "ffn_bias", 50, false), GRANTED);
	cr_assert_eq(leases_count(leases, LEASE_TOKEN), 2);
}

Test(tokens, waiters_are_served_in_order_and_those_who_left_are_passed_over)
{
	for (int connection = 1; connection <= 4; connection++)
		acquire(connection, "ffn", 1000, false);
	disconnect(2);
	disconnect(1);
	cr_assert(outcomes[2] == DROPPED && outcomes[3] == GRANTED && outcomes[4] == WAITING);
	leases_disconnect(leases, 3);
	cr_assert_eq(acquire(5, "ffn", 0, false), DENIED, "nobody jumps the queue");
	tokens_serve(tokens, 0);
	cr_assert_eq(outcomes[4], GRANTED);
}

Test(tokens, a_detached_token_outlives_its_connection_but_not_its_term)
{
	acquire(1, "ffn", 0, true);
	acquire(2, "ffn", 100000, false);
	acquire(3, "ffn", 20, false);
	disconnect(1);
	cr_assert_eq(tokens_serve(tokens, 0), 20 * NS_PER_MS);
	cr_assert_eq(tokens_serve(tokens, 20 * NS_PER_MS), 100 * NS_PER_S);
	cr_assert(outcomes[2] == WAITING && outcomes[3] == DENIED);
	leases_expire(leases, 60 * NS_PER_S);
	cr_assert_eq(tokens_serve(tokens, 60 * NS_PER_S), TIME_NEVER);
	cr_assert_eq(outcomes[2], GRANTED);
}
