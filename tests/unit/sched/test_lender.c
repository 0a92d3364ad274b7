/* SPDX-License-Identifier: BSD-3-Clause */
#include <glib.h>

#include "model_host.h"
#include "sched/lease/lender.h"

/* A lender whose store gets only as far as a test says. Each ticket is the place for its reply. */
static struct model_host host;
static struct allocator allocator;
static struct lender *lender;
static uint64_t serial;
static json_t *replies[4];

static uint64_t
store(UNUSED void *context, UNUSED const struct lease *lease, UNUSED enum lease_event event)
{
	return ++serial;
}

static void
take_reply(UNUSED void *context, void *ticket, json_t *reply)
{
	*(json_t **)ticket = reply;
}

static void
set_up(void)
{
	static const struct allocator_settings settings = {.lease_ttl_ns = 60 * NS_PER_S};
	static const struct throttle_settings throttle = {
		.tokens = 2, .token_ttl_ns = 60 * NS_PER_S, .heavy_operations = "*"};
	static const struct lender_actions actions = {store, take_reply};

	model_add(&host, ROLE_GPU, 0, 0, 1);
	model_add(&host, ROLE_FABRIC_NIC, 0, 0, 1);
	allocator = (struct allocator){&settings, &host.topology};
	lender = lender_create(&(struct lender_settings){&throttle, "state"}, &allocator, &actions,
			       NULL);
}

static void
tear_down(void)
{
	lender_destroy(lender, (struct store_progress){0});
	for (size_t i = 0; i < ARRAY_SIZE(replies); i++)
		json_decref(replies[i]);
}

TestSuite(lender, .init = set_up, .fini = tear_down);

static void
ask(int client, enum lender_query query, int64_t now_ns)
{
	json_t *request =
		json_pack("{ss ss si}", "owner", "job", "operation", "ffn", "wait_ms", 9000);

	replies[client] = lender_answer(lender, query, request, (struct caller){0, client + 1},
					&replies[client], now_ns);
	json_decref(request);
}

static int64_t
tick(uint64_t tried, uint64_t written, int64_t now_ns)
{
	return lender_tick(lender, (struct store_progress){tried, written}, now_ns);
}

Test(lender, a_reply_waits_until_its_change_is_stored)
{
	ask(0, LENDER_ALLOCATE, 0);
	cr_assert_eq(tick(0, 0, 0), 2 * NS_PER_S);
	cr_assert_null(replies[0]);
	cr_assert_eq(tick(1, 1, 0), 60 * NS_PER_S);
	cr_assert(flag_of(replies[0], "stored"));
}

Test(lender, an_allocation_that_is_not_stored_is_withdrawn_from_its_retry_too)
{
	ask(0, LENDER_ALLOCATE, 0);
	ask(1, LENDER_ALLOCATE, NS_PER_S);
	tick(0, 0, 3 * NS_PER_S);
	cr_assert_str_eq(text_of(replies[0], "code"), "not_stored");
	cr_assert_str_eq(text_of(replies[1], "code"), "not_stored");
	cr_assert_eq(allocator.states[0].leased_channels, 0);
}

Test(lender, a_stored_allocation_stands_though_its_renewal_is_not_stored)
{
	ask(0, LENDER_ALLOCATE, 0);
	tick(1, 1, 0);
	ask(1, LENDER_ALLOCATE, 0);
	tick(2, 1, 0);
	cr_assert_str_eq(text_of(replies[1], "lease"), text_of(replies[0], "lease"));
	cr_assert_not(flag_of(replies[1], "stored"));
}

Test(lender, a_stalled_disk_delays_only_the_first_token)
{
	ask(0, LENDER_ACQUIRE, 0);
	cr_assert_eq(tick(0, 0, 0), 250 * NS_PER_MS);
	tick(0, 0, 250 * NS_PER_MS);
	ask(1, LENDER_ACQUIRE, NS_PER_S);
	ask(2, LENDER_ACQUIRE, NS_PER_S);
	tick(0, 0, NS_PER_S);
	cr_assert(flag_of(replies[0], "granted") && flag_of(replies[1], "granted") &&
		  replies[2] == NULL);
	cr_assert(lender_disconnect(lender, 1));
	tick(0, 0, NS_PER_S);
	cr_assert(flag_of(replies[2], "granted") && !flag_of(replies[2], "stored"));
}
