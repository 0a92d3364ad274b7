/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/questions_state.h"

const char *const question_message_types[] = {"ask", "answer", "refusal", NULL};

#define FIELD(member, kind) FIELD_OF(#member, kind, struct question_message, member)

const struct field question_message_fields[] = {
	{FIELD(type, CHOICE), .choices = question_message_types},
	{FIELD(boot, ID)},
	{FIELD(serial, INTEGER)},
	{FIELD(request, JSON), .unset = UNSET_OMITTED},
	{FIELD(reply, JSON), .unset = UNSET_OMITTED},
	{0},
};

bool
questions_receive(struct questions *questions, const char *from,
		  const struct question_message *message, int64_t now_ns)
{
	json_t *body = message->type == QUESTION_ASK ? message->request : message->reply;

	if (message->type != QUESTION_REFUSAL && !json_is_object(body))
		return false;
	questions->now_ns = now_ns;
	if (message->type == QUESTION_ASK)
		take_ask(questions, from, message);
	else
		take_answer(questions, from, message);
	return true;
}

void
questions_abandon(struct questions *questions)
{
	questions->abandoned = true;
	abandon_asks(questions);
	tend_gatherings(questions);
}

void
questions_tick(struct questions *questions, int64_t now_ns)
{
	questions->now_ns = now_ns;
	forget_old_visits(questions, now_ns);
	if (now_ns >= questions->wake_ns)
		tend_asks(questions);
	if (now_ns >= questions->gather_ns)
		tend_gatherings(questions);
}

int64_t
questions_wake_ns(const struct questions *questions)
{
	return MIN(questions->wake_ns, questions->gather_ns);
}

struct questions *
questions_create(uint64_t boot, const struct question_actions *actions, void *context)
{
	struct questions *questions = g_new(struct questions, 1);

	*questions = (struct questions){*actions,
					context,
					boot,
					.wake_ns = TIME_NEVER,
					.gather_ns = TIME_NEVER,
					.visits = visit_tree_create()};
	TAILQ_INIT(&questions->asks);
	return questions;
}

void
questions_destroy(struct questions *questions)
{
	g_queue_clear(&questions->with_reply);
	g_queue_clear(&questions->without_reply);
	g_tree_destroy(questions->visits);
	g_free(questions);
}
