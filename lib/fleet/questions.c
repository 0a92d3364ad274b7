/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/questions.h"

#include <glib.h>
#include <sys/queue.h>

#include "base/hostlist.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"

#define ASKS_MAX 16384
#define CLIENT_ASKS_MAX 4096

/* Opening a connection takes the control core's time, so a gathering paces its unanswered asks. */
#define PACE_ASKS 64
#define PACE_NS (10 * NS_PER_MS)
/* Each call to a host that is not there keeps sockets open for a while. */
#define DOUBTFUL_UNANSWERED_MAX 256
/* How long a member that is probably not there has to take a connection. */
#define DOUBTFUL_CALL_NS (300 * NS_PER_MS)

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
	int64_t call_deadline_ns; /* it ends then, unless it has been able to leave */
	reply_sink *sink;
	void *context;
	TAILQ_ENTRY(ask) entry;
};

/* Members are asked in this order. */
enum prospect {
	PROSPECT_HEARD,
	PROSPECT_ACTIVE,
	PROSPECT_MISSING,
	PROSPECT_DOUBTFUL,
	PROSPECTS,
};

struct candidate {
	struct gathering *gathering;
	const char *name; /* a key of the replies */
	enum prospect prospect;
	const char *away; /* what its silence means, if that is no fault */
};

struct gathering {
	struct questions *questions;
	json_t *request, *replies;
	struct gathering_times times;
	int64_t deadline_ns, paced_ns;
	bool named;
	struct candidate *candidates; /* a vector, in the order of asking */
	size_t count, asked, awaited, doubtful_unanswered;
	unsigned int allowance; /* of asks, until the pace allows more */
	replies_sink *sink;
	void *context;
	LIST_ENTRY(gathering) entry;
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
	LIST_HEAD(, gathering) gatherings;
	int64_t gather_ns;                /* when they are due */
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

static json_t *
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

/* Takes over the reference to the request. */
static void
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

/* Choosing members */

struct choice {
	const struct members *members;
	bool *taken; /* by number */
	uint32_t *chosen;
	size_t count;
	int rc;
};

static int
choose_member(const char *name, void *context, struct error *err)
{
	struct choice *choice = context;
	uint32_t number = members_find(choice->members, name);

	if (number == MEMBER_NONE && choice->rc == 0)
		choice->rc = error_set(err, ENOENT, "%.253s is not in the member list", name);
	if (number != MEMBER_NONE && !choice->taken[number]) {
		choice->taken[number] = true;
		*APPEND(choice->chosen, choice->count) = number;
	}
	return 0;
}

static bool
names_members(const json_t *nodes)
{
	return nodes != NULL && !json_is_null(nodes);
}

int
members_choose(const struct members *members, const json_t *nodes, uint32_t **chosen, size_t *count,
	       struct error *err)
{
	g_autofree bool *taken = g_new0(bool, members->count + 1);
	struct choice choice = {members, taken};
	bool valid = json_array_size(nodes) > 0;
	int rc = 0;

	if (!names_members(nodes)) {
		uint32_t shown;

		*chosen = members_in_order(members, &shown);
		*count = shown;
		return 0;
	}
	for (size_t i = 0; i < json_array_size(nodes) && valid; i++) {
		const char *name = json_string_value(json_array_get(nodes, i));

		valid = name != NULL && choose_member(name, &choice, err) == 0;
	}
	if (json_string_length(nodes) > 0)
		rc = hostlist_expand(json_string_value(nodes), choose_member, &choice, err);
	else if (!valid)
		rc = error_set(err, EINVAL, "\"nodes\" must be a hostlist or an array of names");
	*chosen = choice.chosen;
	*count = choice.count;
	return rc ?: choice.rc;
}

/* Gathering */

static json_t *
stopping(void)
{
	return reply_error("stopping", "the daemon that asked is stopping");
}

static json_t *
mark_away(json_t *reply, const char *away, bool named)
{
	json_object_set_new(reply, "away", json_string(away));
	if (named)
		json_object_set_new(reply, "named", json_true());
	return reply;
}

static void
take_gathered(void *context, const char *node, json_t *reply)
{
	const struct candidate *candidate = context;
	struct gathering *gathering = candidate->gathering;

	if (!text_is(reply, "code", "unreachable")) {
		gathering->allowance++;
		gathering->doubtful_unanswered -= candidate->prospect == PROSPECT_DOUBTFUL;
	} else if (candidate->away != NULL) {
		mark_away(reply, candidate->away, gathering->named);
	}
	json_object_set_new(gathering->replies, node, reply);
	gathering->awaited--;
	if (gathering->awaited == 0 || gathering->asked < gathering->count)
		gathering->questions->gather_ns = gathering->questions->now_ns;
}

/* Returns whether more may be asked later. */
static bool
ask_more(struct gathering *gathering)
{
	struct questions *questions = gathering->questions;
	int64_t left_ns = gathering->deadline_ns - questions->now_ns;

	if (questions->abandoned || left_ns < gathering->times.least_ns)
		return false;
	if (questions->now_ns >= gathering->paced_ns + PACE_NS) {
		gathering->paced_ns = questions->now_ns;
		gathering->allowance = PACE_ASKS;
	}
	for (; gathering->asked < gathering->count; gathering->asked++) {
		struct candidate *next = &gathering->candidates[gathering->asked];
		bool doubtful = next->prospect == PROSPECT_DOUBTFUL;

		if (gathering->doubtful_unanswered == DOUBTFUL_UNANSWERED_MAX)
			return false;
		if (gathering->allowance == 0 || questions_are_crowded(questions))
			return true;
		gathering->allowance--;
		gathering->awaited++;
		gathering->doubtful_unanswered += doubtful;
		start_ask(questions, next->name, json_incref(gathering->request),
			  MIN(left_ns, gathering->times.each_ns),
			  doubtful ? DOUBTFUL_CALL_NS : left_ns, take_gathered, next);
	}
	return false;
}

static void
finish_gathering(struct gathering *gathering)
{
	json_auto_t *excuse = gathering->questions->abandoned
				      ? stopping()
				      : reply_error("not_asked", "there was no time to ask it");

	for (size_t i = gathering->asked; i < gathering->count; i++)
		json_object_set(gathering->replies, gathering->candidates[i].name, excuse);
	LIST_REMOVE(gathering, entry);
	json_decref(gathering->request);
	g_free(gathering->candidates);
	gathering->sink(gathering->context, gathering->replies);
	g_free(gathering);
}

static void
tend_gatherings(struct questions *questions)
{
	questions->gather_ns = TIME_NEVER;
	for (struct gathering *next, *each = LIST_FIRST(&questions->gatherings); each != NULL;
	     each = next) {
		next = LIST_NEXT(each, entry);
		if (ask_more(each))
			questions->gather_ns = MIN(questions->gather_ns, each->paced_ns + PACE_NS);
		else if (each->awaited == 0)
			finish_gathering(each);
	}
}

static bool
is_stranger(const struct member *member, bool heard)
{
	return member->state == MEMBER_UNKNOWN && !heard;
}

/* Decides whom to ask and in which order, and answers for the others. */
static void
choose_candidates(struct gathering *gathering, const struct members *members,
		  const uint32_t *chosen, size_t count)
{
	const struct questions *questions = gathering->questions;
	json_auto_t *left =
		mark_away(reply_error("unreachable", "it has left the fleet"), "left", false);
	json_auto_t *absent =
		mark_away(reply_error("unreachable", "it has never joined"), "absent", false);
	g_autofree struct candidate *all = g_new0(struct candidate, count + 1);
	g_autofree bool *heard = g_new(bool, count + 1);
	size_t strangers = 0, explained = 0;

	for (size_t i = 0; i < count; i++) {
		heard[i] = questions->actions.is_heard(questions->context,
						       members->list[chosen[i]].name);
		strangers += is_stranger(&members->list[chosen[i]], heard[i]);
	}
	for (size_t i = 0; i < count; i++) {
		const struct member *member = &members->list[chosen[i]];
		bool has_left = member->state == MEMBER_LEFT;
		bool is_away = has_left || member->state == MEMBER_ABSENT;
		json_t *refusal = NULL;

		/* A host that cannot join, as with another key, is not merely absent. */
		if (member->state == MEMBER_ABSENT && !heard[i] && explained < STRANGERS_FEW)
			explained += (refusal = explained_silence(questions, member->name)) != NULL;
		json_object_set_new(gathering->replies, member->name,
				    refusal ?: json_incref(has_left ? left : absent));
		if (refusal != NULL || (is_away && !heard[i] && !gathering->named))
			continue;
		all[i].gathering = gathering;
		all[i].name =
			json_object_iter_key(json_object_iter_at(gathering->replies, member->name));
		if (is_away || (is_stranger(member, heard[i]) && strangers > STRANGERS_FEW)) {
			all[i].prospect = PROSPECT_DOUBTFUL;
			all[i].away = has_left ? "left" : "absent";
		} else if (!heard[i]) {
			all[i].prospect =
				member->state == MEMBER_ACTIVE ? PROSPECT_ACTIVE : PROSPECT_MISSING;
		}
	}
	for (enum prospect prospect = 0; prospect < PROSPECTS; prospect++)
		for (size_t i = 0; i < count; i++)
			if (all[i].name != NULL && all[i].prospect == prospect)
				*APPEND(gathering->candidates, gathering->count) = all[i];
}

int
questions_gather(struct questions *questions, const struct members *members, const json_t *nodes,
		 const json_t *request, struct gathering_times times, replies_sink *sink,
		 void *context, int64_t now_ns, struct error *err)
{
	g_autofree uint32_t *chosen = NULL;
	struct gathering *gathering;
	size_t count;
	int rc = members_choose(members, nodes, &chosen, &count, err);

	if (rc < 0)
		return rc;
	if (questions->abandoned || questions_are_crowded(questions))
		return error_set(err, EBUSY, "too many queries to other nodes are under way");
	gathering = g_new(struct gathering, 1);
	*gathering = (struct gathering){.questions = questions,
					.request = json_deep_copy(request),
					.replies = json_object(),
					.times = times,
					.deadline_ns = now_ns + times.whole_ns,
					.paced_ns = now_ns - PACE_NS,
					.named = names_members(nodes),
					.sink = sink,
					.context = context};
	LIST_INSERT_HEAD(&questions->gatherings, gathering, entry);
	choose_candidates(gathering, members, chosen, count);
	questions->now_ns = questions->gather_ns = now_ns;
	ask_more(gathering);
	return 0;
}

void
questions_abandon(struct questions *questions)
{
	questions->abandoned = true;
	for (struct ask *next, *ask = TAILQ_FIRST(&questions->asks); ask != NULL; ask = next) {
		next = TAILQ_NEXT(ask, entry);
		conclude(questions, ask, stopping());
	}
	tend_gatherings(questions);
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

static void
tend_asks(struct questions *questions, int64_t now_ns)
{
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

void
questions_tick(struct questions *questions, int64_t now_ns)
{
	questions->now_ns = now_ns;
	forget_old_visits(questions, now_ns);
	if (now_ns >= questions->wake_ns)
		tend_asks(questions, now_ns);
	if (now_ns >= questions->gather_ns)
		tend_gatherings(questions);
}

int64_t
questions_wake_ns(const struct questions *questions)
{
	return MIN(questions->wake_ns, questions->gather_ns);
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
		*actions,
		context,
		boot,
		.wake_ns = TIME_NEVER,
		.gather_ns = TIME_NEVER,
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
