/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/questions.h"

#include <glib.h>
#include <sys/queue.h>

#include "base/hostlist.h"
#include "base/nanotime.h"
#include "base/reply.h"

#define ASKS_MAX 16384
#define CLIENT_ASKS_MAX 4096
#define GATHER_WIDTH 256

/* An ask that could not leave is soon tried again, since a connection takes a moment to open. */
#define UNSENT_RETRY_MIN_NS (5 * NS_PER_MS)
/* One that left may still be lost, as in a connection whose far end has given up on it. */
#define RETRY_NS (500 * NS_PER_MS)
#define RETRY_MAX_NS (2 * NS_PER_S)

/* A reply is kept in case its answer is lost. An asker repeats several times within this. */
#define REPLY_KEPT_NS (15 * NS_PER_S)
#define REPLY_BYTES_KEPT_MAX (4 << 20)
#define BYTES_PER_JSON_VALUE 100
/* TCP can deliver a duplicate long after it was sent. */
#define VISIT_KEPT_NS (120 * NS_PER_S)
#define VISITS_KEPT_MAX 16384

struct ask {
	int64_t serial;
	char node[NODE_NAME_SIZE];
	json_t *request;
	int64_t asked_ns, retry_ns, deadline_ns;
	reply_sink *sink;
	void *context;
	TAILQ_ENTRY(ask) entry;
};

struct gathering {
	struct questions *questions;
	const struct members *members;
	json_t *request, *replies;
	void *next; /* iterates over `replies` */
	unsigned int awaited;
	int64_t timeout_ns;
	replies_sink *sink;
	void *context;
};

/* The first three members identify it. */
struct visit {
	char node[NODE_NAME_SIZE];
	uint64_t boot;
	int64_t serial;
	int64_t answered_ns, sent_ns; /* TIME_NEVER while it is being served */
	json_t *reply;                /* NULL until then, and once it is released */
	size_t reply_bytes;
};

struct questions {
	struct question_actions actions;
	void *context;
	uint64_t boot;
	int64_t now_ns, wake_ns, serial;
	bool abandoned;
	unsigned int ask_count;
	TAILQ_HEAD(, ask) asks;
	GTree *visits;                    /* owns them */
	GQueue with_reply, without_reply; /* the visits that are answered, oldest first */
	size_t reply_bytes;
};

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

/* Asking */

/* Both intervals grow with the wait, so that absent members and long questions cost little. */
static void
send_ask(struct questions *questions, struct ask *ask)
{
	struct question_message message = {QUESTION_ASK, questions->boot, ask->serial,
					   .request = ask->request};
	int64_t waited_ns = questions->now_ns - ask->asked_ns;
	bool sent = questions->actions.send(questions->context, ask->node, &message);

	ask->retry_ns =
		questions->now_ns + (sent ? CLAMPED(waited_ns / 4, RETRY_NS, RETRY_MAX_NS)
					  : CLAMPED(waited_ns / 8, UNSENT_RETRY_MIN_NS, RETRY_NS));
}

static void
wake_for(struct questions *questions, const struct ask *ask)
{
	questions->wake_ns = MIN(questions->wake_ns, MIN(ask->retry_ns, ask->deadline_ns));
}

/* A NULL reply stands for silence. */
static void
conclude(struct questions *questions, struct ask *ask, json_t *reply)
{
	if (reply == NULL) {
		const char *cause =
			questions->actions.explain_silence(questions->context, ask->node);

		reply = cause != NULL
				? reply_error("unreachable", "%s", cause)
				: reply_error("unreachable", "node %s does not answer", ask->node);
		if (cause != NULL)
			json_object_set_new(reply, "cause_known", json_true());
	}
	TAILQ_REMOVE(&questions->asks, ask, entry);
	if (--questions->ask_count == 0)
		questions->wake_ns = TIME_NEVER;
	ask->sink(ask->context, ask->node, reply);
	json_decref(ask->request);
	g_free(ask);
}

bool
questions_ask(struct questions *questions, const char *node, const json_t *request,
	      int64_t timeout_ns, reply_sink *sink, void *context, int64_t now_ns)
{
	struct ask *ask;

	if (questions->abandoned || questions->ask_count == ASKS_MAX)
		return false;
	ask = g_new(struct ask, 1);
	*ask = (struct ask){.serial = ++questions->serial,
			    .request = json_deep_copy(request),
			    .asked_ns = now_ns,
			    .deadline_ns = now_ns + timeout_ns,
			    .sink = sink,
			    .context = context};
	g_strlcpy(ask->node, node, NODE_NAME_SIZE);
	TAILQ_INSERT_TAIL(&questions->asks, ask, entry);
	questions->ask_count++;
	questions->now_ns = now_ns;
	send_ask(questions, ask);
	wake_for(questions, ask);
	return true;
}

bool
questions_are_crowded(const struct questions *questions)
{
	return questions->ask_count >= CLIENT_ASKS_MAX;
}

void
questions_abandon(struct questions *questions)
{
	questions->abandoned = true;
	for (struct ask *next, *ask = TAILQ_FIRST(&questions->asks); ask != NULL; ask = next) {
		next = TAILQ_NEXT(ask, entry);
		conclude(questions, ask,
			 reply_error("stopping", "the daemon that asked is stopping"));
	}
}

/* Gathering */

static void gather_reply(void *context, const char *node, json_t *reply);

static void
gather_more(struct gathering *gathering)
{
	struct questions *questions = gathering->questions;

	for (; gathering->next != NULL && gathering->awaited < GATHER_WIDTH;
	     gathering->next = json_object_iter_next(gathering->replies, gathering->next)) {
		if (!questions_are_crowded(questions) &&
		    questions_ask(questions, json_object_iter_key(gathering->next),
				  gathering->request, gathering->timeout_ns, gather_reply,
				  gathering, questions->now_ns))
			gathering->awaited++;
		else
			json_object_iter_set_new(
				gathering->replies, gathering->next,
				reply_error("busy", "too many queries are under way"));
	}
}

static void
gather_reply(void *context, const char *node, json_t *reply)
{
	struct gathering *gathering = context;

	json_object_set_new(gathering->replies, node, reply);
	gathering->awaited--;
	gather_more(gathering);
	if (gathering->awaited > 0)
		return;
	gathering->sink(gathering->context, gathering->replies);
	json_decref(gathering->request);
	g_free(gathering);
}

static int
choose_member(const char *name, void *context, struct error *err)
{
	struct gathering *gathering = context;

	if (members_find(gathering->members, name) == MEMBER_NONE)
		return error_set(err, ENOENT, "%.80s is not in the member list", name);
	return json_object_set_new(gathering->replies, name, json_null());
}

/* Gives each member in `nodes` a null in the replies. */
static int
choose_members(struct gathering *gathering, const json_t *nodes, struct error *err)
{
	int rc = 0;

	if (nodes == NULL || json_is_null(nodes)) {
		for (size_t i = 0; i < gathering->members->count; i++)
			json_object_set_new(gathering->replies, gathering->members->list[i].name,
					    json_null());
		return 0;
	}
	if (json_string_length(nodes) > 0)
		return hostlist_expand(json_string_value(nodes), choose_member, gathering, err);
	for (size_t i = 0; i < json_array_size(nodes) && rc == 0; i++) {
		const char *name = json_string_value(json_array_get(nodes, i));

		rc = name != NULL ? choose_member(name, gathering, err) : 1;
	}
	if (rc > 0 || json_array_size(nodes) == 0)
		return error_set(err, EINVAL, "\"nodes\" must be a hostlist or an array of names");
	return rc;
}

int
questions_gather(struct questions *questions, const struct members *members, const json_t *nodes,
		 const json_t *request, int64_t timeout_ns, replies_sink *sink, void *context,
		 int64_t now_ns, struct error *err)
{
	struct gathering *gathering = g_new(struct gathering, 1);
	int rc;

	*gathering = (struct gathering){.questions = questions,
					.members = members,
					.request = json_deep_copy(request),
					.replies = json_object(),
					.timeout_ns = timeout_ns,
					.sink = sink,
					.context = context};
	questions->now_ns = now_ns;
	rc = choose_members(gathering, nodes, err);
	if (rc == 0) {
		gathering->next = json_object_iter(gathering->replies);
		gather_more(gathering);
	}
	if (gathering->awaited > 0)
		return 0;
	json_decref(gathering->request);
	json_decref(gathering->replies);
	g_free(gathering);
	return rc ?: error_set(err, EBUSY, "too many queries to other nodes are under way");
}

/* Answering */

static int
compare_visits(const void *left, const void *right, UNUSED void *context)
{
	const struct visit *a = left, *b = right;

	if (a->serial != b->serial)
		return a->serial < b->serial ? -1 : 1;
	if (a->boot != b->boot)
		return a->boot < b->boot ? -1 : 1;
	return strcmp(a->node, b->node);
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
static void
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

static void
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

/* Events */

bool
questions_receive(struct questions *questions, const char *from,
		  const struct question_message *message, int64_t now_ns)
{
	json_t *body = message->type == QUESTION_ASK ? message->request : message->reply;
	bool refused = message->type == QUESTION_REFUSAL;
	struct ask *ask;

	if (!refused && !json_is_object(body))
		return false;
	questions->now_ns = now_ns;
	if (message->type == QUESTION_ASK) {
		take_ask(questions, from, message);
		return true;
	}
	TAILQ_FOREACH(ask, &questions->asks, entry)
		if (ask->serial == message->serial && strcmp(ask->node, from) == 0)
			break;
	if (ask != NULL && (message->boot == questions->boot || message->boot == 0))
		conclude(questions, ask, refused ? NULL : json_incref(body));
	return true;
}

void
questions_tick(struct questions *questions, int64_t now_ns)
{
	forget_old_visits(questions, now_ns);
	if (now_ns < questions->wake_ns)
		return;
	questions->now_ns = now_ns;
	questions->wake_ns = TIME_NEVER;
	for (struct ask *next, *ask = TAILQ_FIRST(&questions->asks); ask != NULL; ask = next) {
		next = TAILQ_NEXT(ask, entry);
		if (now_ns >= ask->deadline_ns) {
			conclude(questions, ask, NULL);
			continue;
		}
		if (now_ns >= ask->retry_ns)
			send_ask(questions, ask);
		wake_for(questions, ask);
	}
}

int64_t
questions_wake_ns(const struct questions *questions)
{
	return questions->wake_ns;
}

static void
free_visit(void *visit)
{
	json_decref(((struct visit *)visit)->reply);
	g_free(visit);
}

struct questions *
questions_create(uint64_t boot, const struct question_actions *actions, void *context)
{
	struct questions *questions = g_new(struct questions, 1);

	*questions = (struct questions){
		*actions, context, boot, .wake_ns = TIME_NEVER,
		.visits = g_tree_new_full(compare_visits, NULL, NULL, free_visit)};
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
