/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "fleet/member_choice.h"

/*
 * Queries between members, over a channel that may lose any message. The asker repeats a question
 * until it is answered or times out. The receiver serves it once, and repeats a lost answer.
 *
 * It does no I/O and reads no clock. Events come in with the local time, and actions go out
 * through callbacks. After every event, call questions_tick() at questions_wake_ns().
 */
struct questions;

/* Another member's question, from `serve` until questions_answer(). */
struct visit;

enum question_message_type {
	QUESTION_ASK,
	QUESTION_ANSWER,
	QUESTION_REFUSAL, /* made by the channel, if the member does not take our messages */
};

struct question_message {
	enum question_message_type type;
	uint64_t boot; /* the asker's; a refusal has none */
	int64_t serial;
	json_t *request, *reply; /* borrowed: an ask has the first, and an answer the second */
};

/* "ask", "answer" and "refusal", then NULL. */
extern const char *const question_message_types[];
extern const struct field question_message_fields[];

struct question_actions {
	/* False if it could not leave now. */
	bool (*send)(void *context, const char *to, const struct question_message *message);
	/* questions_answer() must follow, and may be called from here. */
	void (*serve)(void *context, struct visit *visit, json_t *request);
	/* Why a node cannot answer, with the remedy, or NULL if that is not known. */
	const char *(*explain_silence)(void *context, const char *node);
	/* Whether it is this node, or has sent us anything lately. */
	bool (*is_heard)(void *context, const char *node);
};

/* `boot` must differ for every start of the daemon, and not be 0. */
struct questions *questions_create(uint64_t boot, const struct question_actions *actions,
				   void *context);

/* Every question must have ended, and every visit have been answered. */
void questions_destroy(struct questions *questions);

/*
 * Takes over the reply. If the node does not answer in time, that is an error with the code
 * "unreachable"; where its text names the cause and the remedy, it also has "cause_known": true.
 * After questions_abandon() the code is "stopping", since nothing is known of the node.
 * It is called once, never from within questions_ask(), and may ask further questions.
 */
typedef void reply_sink(void *context, const char *node, json_t *reply);

/* Takes over `replies`, which has each node's reply under its name, in the order chosen. */
typedef void replies_sink(void *context, json_t *replies);

/* The request is copied. False if too many questions are under way. */
bool questions_ask(struct questions *questions, const char *node, const json_t *request,
		   int64_t timeout_ns, reply_sink *sink, void *context, int64_t now_ns);

/* Clients must then wait, to leave room for what the daemon asks on its own account. */
bool questions_are_crowded(const struct questions *questions);

/* Up to this many members that nobody has heard from count as missing, and more as absent. */
#define STRANGERS_FEW 8

struct gathering_times {
	int64_t whole_ns; /* it ends within this */
	int64_t least_ns; /* nobody is asked with less than this left */
	int64_t each_ns;  /* the longest wait for one member */
};

/*
 * Asks the members that members_choose() gives, those most likely to be up first. Besides those of
 * reply_sink, a member's reply may be an error with
 *
 *   the code "not_asked": time ran out, so nothing is known of it;
 *   the code "unreachable" and `away`: "left" or "absent". It was asked briefly or not at all. If
 *   `nodes` named it, the reply also has "named": true.
 *
 * On an error `sink` is not called: that of members_choose(), or -EBUSY for a crowd.
 */
int questions_gather(struct questions *questions, const struct members *members,
		     const json_t *nodes, const json_t *request, struct gathering_times times,
		     replies_sink *sink, void *context, int64_t now_ns, struct error *err);

/* False if the message is malformed. */
bool questions_receive(struct questions *questions, const char *from,
		       const struct question_message *message, int64_t now_ns);

/* Takes over the reply. */
void questions_answer(struct questions *questions, struct visit *visit, json_t *reply,
		      int64_t now_ns);

/* Does what is due. Call it every second or so as well, to release old answers. */
void questions_tick(struct questions *questions, int64_t now_ns);
int64_t questions_wake_ns(const struct questions *questions);

/* Ends all questions as if they had timed out, and refuses more. */
void questions_abandon(struct questions *questions);
