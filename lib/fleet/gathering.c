/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "fleet/questions_state.h"

/* Opening a connection takes the control core's time, so a gathering paces its unanswered asks. */
#define PACE_ASKS 64
#define PACE_NS (10 * NS_PER_MS)
/* Each call to a host that is not there keeps sockets open for a while. */
#define DOUBTFUL_UNANSWERED_MAX 256
/* How long a member that is probably not there has to take a connection. */
#define DOUBTFUL_CALL_NS (300 * NS_PER_MS)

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
				      ? reply_stopping()
				      : reply_error("not_asked", "there was no time to ask it");

	for (size_t i = gathering->asked; i < gathering->count; i++)
		json_object_set(gathering->replies, gathering->candidates[i].name, excuse);
	LIST_REMOVE(gathering, entry);
	json_decref(gathering->request);
	g_free(gathering->candidates);
	gathering->sink(gathering->context, gathering->replies);
	g_free(gathering);
}

void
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
