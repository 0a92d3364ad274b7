/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <glib.h>

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "fleet/questions.h"

#define TIMEOUT_NS (3 * NS_PER_S)

/* Member a asks and b answers. Any other is absent: nothing can be sent to it. */
static struct {
	struct questions *a, *b;
	int64_t now_ns;
	GQueue in_flight;
	json_t *last_ask;
	unsigned int to_lose[2], sent[2]; /* asks, then answers */
	unsigned int unsent, served, reply_count;
	size_t padding_bytes; /* of b's replies */
	bool serves_late, hears_b;
	struct visit *visit;
	const char *cause;
	json_t *reply;
	int64_t replied_ns;
} world;

static bool
send_message(UNUSED void *context, const char *to, const struct question_message *message)
{
	json_t *json;

	if (strcmp(to, message->type == QUESTION_ASK ? "b" : "a") != 0) {
		world.unsent++;
		return false;
	}
	json = fields_to_json(question_message_fields, message);
	world.sent[message->type]++;
	if (message->type == QUESTION_ASK) {
		json_decref(world.last_ask);
		world.last_ask = json_incref(json);
	}
	if (world.to_lose[message->type] > 0) {
		world.to_lose[message->type]--;
		json_decref(json);
	} else {
		g_queue_push_tail(&world.in_flight, json);
	}
	return true;
}

static void
answer(void)
{
	g_autofree char *padding = g_strnfill(world.padding_bytes, 'x');

	questions_answer(world.b, world.visit,
			 json_pack("{ss si ss}", "status", "success", "served", world.served,
				   "padding", padding),
			 world.now_ns);
}

static void
serve(UNUSED void *context, struct visit *visit, UNUSED json_t *request)
{
	world.served++;
	world.visit = visit;
	if (!world.serves_late)
		answer();
}

static const char *
explain_silence(UNUSED void *context, UNUSED const char *node)
{
	return world.cause;
}

static bool
is_heard(UNUSED void *context, const char *node)
{
	return world.hears_b && strcmp(node, "b") == 0;
}

static const struct question_actions actions = {send_message, serve, explain_silence, is_heard};

static void
take_reply(UNUSED void *context, UNUSED const char *node, json_t *reply)
{
	json_decref(world.reply);
	world.reply = reply;
	world.reply_count++;
	world.replied_ns = world.now_ns;
}

static void
take_replies(void *context, json_t *replies)
{
	take_reply(context, NULL, replies);
}

static void
deliver(const json_t *json)
{
	struct question_message message = {0};
	struct error err;
	bool asks;

	cr_assert_eq(fields_read(json, question_message_fields, &message, &err), 0, "%s", err.text);
	asks = message.type == QUESTION_ASK;
	cr_assert(questions_receive(asks ? world.b : world.a, asks ? "a" : "b", &message,
				    world.now_ns));
}

static void
pass(int64_t span_ns)
{
	int64_t end_ns = world.now_ns + span_ns;

	for (;;) {
		for (json_t *json; (json = g_queue_pop_head(&world.in_flight)) != NULL;
		     json_decref(json))
			deliver(json);
		if (world.now_ns == end_ns)
			return;
		world.now_ns = MIN(questions_wake_ns(world.a), end_ns);
		questions_tick(world.a, world.now_ns);
		questions_tick(world.b, world.now_ns);
	}
}

static bool
ask(const char *node, int64_t timeout_ns)
{
	json_t *request = json_pack("{ss}", "type", "measure");
	bool asked =
		questions_ask(world.a, node, request, timeout_ns, take_reply, NULL, world.now_ns);

	json_decref(request);
	return asked;
}

static void
start(void)
{
	world.a = questions_create(1, &actions, NULL);
	world.b = questions_create(2, &actions, NULL);
}

static void
stop(void)
{
	questions_abandon(world.a);
	questions_destroy(world.a);
	questions_destroy(world.b);
}

TestSuite(questions, .init = start, .fini = stop);

Test(questions, an_answered_question_costs_one_message_each_way)
{
	ask("b", TIMEOUT_NS);
	pass(2 * TIMEOUT_NS);
	cr_assert_eq(world.reply_count, 1);
	cr_assert_eq(number_of(world.reply, "served"), 1);
	cr_assert(world.sent[QUESTION_ASK] == 1 && world.sent[QUESTION_ANSWER] == 1);
	cr_assert_eq(questions_wake_ns(world.a), TIME_NEVER);
}

Test(questions, a_lost_ask_is_repeated_within_half_a_second)
{
	world.to_lose[QUESTION_ASK] = 2;
	ask("b", TIMEOUT_NS);
	pass(TIMEOUT_NS);
	cr_assert_eq(number_of(world.reply, "served"), 1);
	cr_assert_eq(world.replied_ns, NS_PER_S);
}

Test(questions, a_lost_answer_is_repeated_without_serving_again)
{
	world.to_lose[QUESTION_ANSWER] = 3;
	ask("b", TIMEOUT_NS);
	pass(TIMEOUT_NS);
	cr_assert_eq(number_of(world.reply, "served"), 1);
	cr_assert(world.served == 1 && world.reply_count == 1);
}

Test(questions, a_long_question_is_served_once_and_asked_less_often)
{
	world.serves_late = true;
	ask("b", 66 * NS_PER_S);
	pass(60 * NS_PER_S);
	cr_assert_leq(world.sent[QUESTION_ASK], 40);
	cr_assert_eq(world.sent[QUESTION_ANSWER], 0);
	world.to_lose[QUESTION_ANSWER] = 1;
	answer();
	pass(6 * NS_PER_S);
	cr_assert_eq(number_of(world.reply, "served"), 1);
	cr_assert_eq(world.served, 1);
}

Test(questions, duplicates_are_not_served_whether_they_come_together_or_late)
{
	ask("b", TIMEOUT_NS);
	for (int i = 0; i < 5; i++)
		deliver(world.last_ask);
	cr_assert_eq(world.sent[QUESTION_ANSWER], 1);
	pass(60 * NS_PER_S);
	deliver(world.last_ask);
	pass(0);
	cr_assert(world.served == 1 && world.reply_count == 1);
}

Test(questions, a_restarted_sender_is_served_anew_and_ignores_answers_to_its_last_run)
{
	ask("b", TIMEOUT_NS);
	questions_abandon(world.a);
	questions_destroy(world.a);
	world.a = questions_create(3, &actions, NULL);
	ask("b", TIMEOUT_NS);
	pass(0);
	cr_assert_eq(world.sent[QUESTION_ANSWER], 2);
	cr_assert_eq(number_of(world.reply, "served"), 2);
}

Test(questions, silence_ends_at_the_timeout_with_its_cause_if_known)
{
	world.to_lose[QUESTION_ASK] = UINT_MAX;
	ask("b", TIMEOUT_NS);
	pass(2 * TIMEOUT_NS);
	cr_assert(world.reply_count == 1 && world.replied_ns == TIMEOUT_NS);
	cr_assert(text_is(world.reply, "code", "unreachable") &&
		  !flag_of(world.reply, "cause_known"));
	world.cause = "it has another key";
	ask("b", TIMEOUT_NS);
	questions_receive(world.a, "b", &(struct question_message){QUESTION_REFUSAL, .serial = 2},
			  world.now_ns);
	cr_assert(text_is(world.reply, "error", world.cause) &&
		  flag_of(world.reply, "cause_known"));
}

Test(questions, old_answers_make_room_but_their_questions_are_not_served_again)
{
	world.padding_bytes = 1 << 20;
	world.to_lose[QUESTION_ANSWER] = 1;
	for (int i = 0; i < 10; i++)
		ask("b", TIMEOUT_NS);
	pass(TIMEOUT_NS);
	cr_assert(text_is(world.reply, "code", "busy"));
	cr_assert(world.served == 10 && world.reply_count == 10);
}

Test(questions, the_memory_of_past_questions_is_bounded)
{
	json_t *first;

	ask("b", TIMEOUT_NS);
	first = json_incref(world.last_ask);
	for (int i = 1; i < 40000; i++) {
		ask("b", TIMEOUT_NS);
		pass(0);
	}
	deliver(world.last_ask);
	cr_assert_eq(world.served, 40000);
	deliver(first);
	cr_assert_eq(world.served, 40001);
	json_decref(first);
}

/* From `others` members in one state, which are not there, and then b. Returns as the call does. */
static int
gather(unsigned int others, enum member_state state, enum member_state b_state, const char *list)
{
	json_auto_t *request = json_object(), *nodes = list != NULL ? json_string(list) : NULL;
	const struct gathering_times times = {TIMEOUT_NS, TIMEOUT_NS / 2, TIMEOUT_NS};
	struct members members = {0};
	struct error err;
	int rc;

	for (unsigned int i = 0; i <= others; i++) {
		g_autofree char *name = i < others ? g_strdup_printf("n%u", i + 1) : g_strdup("b");
		uint32_t number = members_add(&members, name);

		members.list[number].position = i;
		members.list[number].state = i < others ? state : b_state;
		endpoint_set(&members.list[number].listed, name, CONTROL_PORT_DEFAULT);
	}
	rc = questions_gather(world.a, &members, nodes, request, times, take_replies, NULL,
			      world.now_ns, &err);
	members_free(&members);
	pass(10 * TIMEOUT_NS);
	return rc;
}

static const json_t *
reply_of(const char *node)
{
	cr_assert_eq(world.reply_count, 1);
	cr_assert_not_null(json_object_get(world.reply, node));
	return json_object_get(world.reply, node);
}

Test(questions, a_gathering_refuses_a_name_that_is_no_members)
{
	cr_assert_eq(gather(1, MEMBER_ACTIVE, MEMBER_ACTIVE, "b,c"), -ENOENT);
	cr_assert_eq(world.reply_count + world.served, 0);
}

Test(questions, ten_thousand_strangers_delay_nobody_and_those_not_asked_are_not_called_dead)
{
	world.hears_b = true;
	gather(10000, MEMBER_UNKNOWN, MEMBER_UNKNOWN, NULL);
	cr_assert_not(reply_is_error(reply_of("b")));
	cr_assert(text_is(reply_of("n1"), "away", "absent"));
	cr_assert(text_is(reply_of("n10000"), "code", "not_asked"));
	cr_assert_eq(json_object_size(world.reply), 10001);
	cr_assert_lt(world.replied_ns, NS_PER_S / 2);
	cr_assert_leq(world.unsent, 20000);
}

Test(questions, a_few_strangers_get_the_whole_timeout_and_count_as_missing)
{
	gather(STRANGERS_FEW - 1, MEMBER_UNKNOWN, MEMBER_UNKNOWN, NULL);
	cr_assert(text_is(reply_of("n1"), "code", "unreachable") &&
		  text_is(reply_of("n1"), "away", ""));
	cr_assert_eq(world.replied_ns, TIMEOUT_NS);
}

Test(questions, a_gathering_keeps_its_timeout_and_asks_the_active_first)
{
	gather(5000, MEMBER_SILENT, MEMBER_ACTIVE, NULL);
	cr_assert_not(reply_is_error(reply_of("b")));
	cr_assert(text_is(reply_of("n4000"), "code", "unreachable"));
	cr_assert(text_is(reply_of("n5000"), "code", "not_asked"));
	cr_assert_eq(world.replied_ns, TIMEOUT_NS);
}

Test(questions, nobody_waits_for_members_that_left)
{
	gather(2000, MEMBER_LEFT, MEMBER_ACTIVE, NULL);
	cr_assert(text_is(reply_of("n2000"), "away", "left") && !reply_is_error(reply_of("b")));
	cr_assert(world.replied_ns == 0 && world.unsent == 0);
}

Test(questions, absent_members_that_are_named_are_asked_briefly)
{
	gather(2, MEMBER_ABSENT, MEMBER_ABSENT, "n1,b,b");
	cr_assert(text_is(reply_of("n1"), "away", "absent") && flag_of(reply_of("n1"), "named"));
	cr_assert(!reply_is_error(reply_of("b")) && world.served == 1);
	cr_assert_lt(world.replied_ns, NS_PER_S / 2);
}

Test(questions, a_member_that_cannot_join_is_not_merely_absent)
{
	world.cause = "it has another key";
	gather(STRANGERS_FEW + 1, MEMBER_ABSENT, MEMBER_ACTIVE, NULL);
	cr_assert(flag_of(reply_of("n1"), "cause_known") && text_is(reply_of("n1"), "away", ""));
	cr_assert(text_is(reply_of("n9"), "away", "absent"));
}

Test(questions, abandoning_ends_every_question_and_refuses_more)
{
	ask("c", TIMEOUT_NS);
	ask("d", TIMEOUT_NS);
	questions_abandon(world.a);
	cr_assert_eq(world.reply_count, 2);
	cr_assert_not(ask("b", TIMEOUT_NS));
}
