/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/reply.h"
#include "fleet/questions_state.h"

#define ASKS_MAX 16384
#define CLIENT_ASKS_MAX 4096

/* An ask that could not leave is soon tried again, since a connection takes a moment to open. */
#define UNSENT_RETRY_MIN_NS (5 * NS_PER_MS)
#define RETRY_MAX_NS (2 * NS_PER_S)

struct ask {
	int64_t serial;
	char node[NODE_NAME_SIZE];
	json_t *request;
	int64_t asked_ns, retry_ns, deadline_ns;
	int64_t call_deadline_ns; /* it ends then, unless it has been able to leave */
	reply_sink *sink;
	void *context;
	TAILQ_ENTRY(ask) entry;
};

/* Both intervals grow with the wait, so that absent members and long questions cost little. */
static void
send_ask(struct questions *questions, struct ask *ask)
{
	struct question_message message = {QUESTION_ASK, questions->boot, ask->serial,
					   .request = ask->request};
	int64_t waited_ns = questions->now_ns - ask->asked_ns;
	bool sent = questions->actions.send(questions->context, ask->node, &message);

	if (sent)
		ask->call_deadline_ns = ask->deadline_ns;
	ask->retry_ns =
		questions->now_ns + (sent ? CLAMPED(waited_ns / 4, RETRY_NS, RETRY_MAX_NS)
					  : CLAMPED(waited_ns / 8, UNSENT_RETRY_MIN_NS, RETRY_NS));
}

static void
wake_for(struct questions *questions, const struct ask *ask)
{
	questions->wake_ns = MIN(questions->wake_ns, MIN(ask->retry_ns, ask->call_deadline_ns));
}

json_t *
explained_silence(const struct questions *questions, const char *node)
{
	const char *cause = questions->actions.explain_silence(questions->context, node);
	json_t *reply = cause != NULL ? reply_error("unreachable", "%s", cause) : NULL;

	if (reply != NULL)
		json_object_set_new(reply, "cause_known", json_true());
	return reply;
}

/* A NULL reply stands for silence. */
static void
conclude(struct questions *questions, struct ask *ask, json_t *reply)
{
	if (reply == NULL)
		reply = explained_silence(questions, ask->node)
				?: reply_error("unreachable", "node %s does not answer", ask->node);
	TAILQ_REMOVE(&questions->asks, ask, entry);
	if (--questions->ask_count == 0)
		questions->wake_ns = TIME_NEVER;
	ask->sink(ask->context, ask->node, reply);
	json_decref(ask->request);
	g_free(ask);
}

void
start_ask(struct questions *questions, const char *node, json_t *request, int64_t timeout_ns,
	  int64_t call_timeout_ns, reply_sink *sink, void *context)
{
	struct ask *ask = g_new(struct ask, 1);

	*ask = (struct ask){.serial = ++questions->serial,
			    .request = request,
			    .asked_ns = questions->now_ns,
			    .deadline_ns = questions->now_ns + timeout_ns,
			    .call_deadline_ns =
				    questions->now_ns + MIN(call_timeout_ns, timeout_ns),
			    .sink = sink,
			    .context = context};
	g_strlcpy(ask->node, node, NODE_NAME_SIZE);
	TAILQ_INSERT_TAIL(&questions->asks, ask, entry);
	questions->ask_count++;
	send_ask(questions, ask);
	wake_for(questions, ask);
}

bool
questions_ask(struct questions *questions, const char *node, const json_t *request,
	      int64_t timeout_ns, reply_sink *sink, void *context, int64_t now_ns)
{
	if (questions->abandoned || questions->ask_count == ASKS_MAX)
		return false;
	questions->now_ns = now_ns;
	start_ask(questions, node, json_deep_copy(request), timeout_ns, timeout_ns, sink, context);
	return true;
}

bool
questions_are_crowded(const struct questions *questions)
{
	return questions->ask_count >= CLIENT_ASKS_MAX;
}

void
take_answer(struct questions *questions, const char *from, const struct question_message *answer)
{
	struct ask *ask;

	TAILQ_FOREACH(ask, &questions->asks, entry)
		if (ask->serial == answer->serial && strcmp(ask->node, from) == 0)
			break;
	if (ask != NULL && (answer->boot == questions->boot || answer->boot == 0))
		conclude(questions, ask,
			 answer->type == QUESTION_REFUSAL ? NULL : json_incref(answer->reply));
}

void
tend_asks(struct questions *questions)
{
	int64_t now_ns = questions->now_ns;

	questions->wake_ns = TIME_NEVER;
	for (struct ask *next, *ask = TAILQ_FIRST(&questions->asks); ask != NULL; ask = next) {
		next = TAILQ_NEXT(ask, entry);
		if (now_ns >= ask->call_deadline_ns) {
			conclude(questions, ask, NULL);
			continue;
		}
		if (now_ns >= ask->retry_ns)
			send_ask(questions, ask);
		wake_for(questions, ask);
	}
}

json_t *
reply_stopping(void)
{
	return reply_error("stopping", "the daemon that asked is stopping");
}

void
abandon_asks(struct questions *questions)
{
	for (struct ask *next, *ask = TAILQ_FIRST(&questions->asks); ask != NULL; ask = next) {
		next = TAILQ_NEXT(ask, entry);
		conclude(questions, ask, reply_stopping());
	}
}
