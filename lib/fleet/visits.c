/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/compare.h"
#include "base/reply.h"
#include "fleet/questions_state.h"

/* A reply is kept in case its answer is lost. An asker repeats several times within this. */
#define REPLY_KEPT_NS (15 * NS_PER_S)
#define REPLY_BYTES_KEPT_MAX (4 << 20)
#define BYTES_PER_JSON_VALUE 100
/* TCP can deliver a duplicate long after it was sent. */
#define VISIT_KEPT_NS (120 * NS_PER_S)
#define VISITS_KEPT_MAX 16384

/* The first three members identify it. */
struct visit {
	char node[NODE_NAME_SIZE];
	uint64_t boot;
	int64_t serial;
	int64_t answered_ns, sent_ns; /* TIME_NEVER while it is being served */
	json_t *reply;                /* NULL until then, and once it is released */
	size_t reply_bytes;
};

static int
compare_visits(const void *left, const void *right, UNUSED void *context)
{
	const struct visit *a = left, *b = right;

	return COMPARE(a->serial, b->serial) ?: COMPARE(a->boot, b->boot) ?: strcmp(a->node, b->node);
}

static void
free_visit(void *visit)
{
	json_decref(((struct visit *)visit)->reply);
	g_free(visit);
}

GTree *
visit_tree_create(void)
{
	return g_tree_new_full(compare_visits, NULL, NULL, free_visit);
}

/* Roughly the memory that it takes. */
static size_t
weigh(json_t *json)
{
	size_t bytes = BYTES_PER_JSON_VALUE + json_string_length(json), i;
	const char *key;
	json_t *inner;

	json_array_foreach(json, i, inner)
		bytes += weigh(inner);
	json_object_foreach(json, key, inner)
		bytes += weigh(inner);
	return bytes;
}

/* A visit is remembered for longer than its reply, so that a late duplicate is not served. */
void
forget_old_visits(struct questions *questions, int64_t now_ns)
{
	GQueue *with = &questions->with_reply, *without = &questions->without_reply;
	struct visit *oldest;

	while ((oldest = g_queue_peek_head(with)) != NULL &&
	       (now_ns - oldest->answered_ns >= REPLY_KEPT_NS ||
		(questions->reply_bytes > REPLY_BYTES_KEPT_MAX && with->length > 1))) {
		questions->reply_bytes -= oldest->reply_bytes;
		g_clear_pointer(&oldest->reply, json_decref);
		g_queue_push_tail(without, g_queue_pop_head(with));
	}
	while ((oldest = g_queue_peek_head(without)) != NULL &&
	       (now_ns - oldest->answered_ns >= VISIT_KEPT_NS || without->length > VISITS_KEPT_MAX))
		g_tree_remove(questions->visits, g_queue_pop_head(without));
}

static void
send_answer(struct questions *questions, struct visit *visit, int64_t now_ns)
{
	struct question_message message = {
		QUESTION_ANSWER, visit->boot, visit->serial,
		.reply = json_incref(visit->reply) ?: reply_error("busy", "the answer was lost")};

	visit->sent_ns = now_ns;
	questions->actions.send(questions->context, visit->node, &message);
	json_decref(message.reply);
}

void
questions_answer(struct questions *questions, struct visit *visit, json_t *reply, int64_t now_ns)
{
	visit->answered_ns = now_ns;
	visit->reply = reply;
	visit->reply_bytes = weigh(reply);
	questions->reply_bytes += visit->reply_bytes;
	g_queue_push_tail(&questions->with_reply, visit);
	send_answer(questions, visit, now_ns);
	forget_old_visits(questions, now_ns);
}

void
take_ask(struct questions *questions, const char *from, const struct question_message *ask)
{
	struct visit fresh = {.boot = ask->boot,
			      .serial = ask->serial,
			      .answered_ns = TIME_NEVER,
			      .sent_ns = TIME_NEVER};
	struct visit *visit;

	g_strlcpy(fresh.node, from, NODE_NAME_SIZE);
	visit = g_tree_lookup(questions->visits, &fresh);
	if (visit == NULL) {
		visit = g_memdup2(&fresh, sizeof(fresh));
		g_tree_insert(questions->visits, visit, visit);
		questions->actions.serve(questions->context, visit, ask->request);
	} else if (visit->sent_ns <= questions->now_ns - RETRY_NS / 2) {
		/* The answer was lost. A duplicate that comes sooner may just have crossed it. */
		send_answer(questions, visit, questions->now_ns);
	}
}
