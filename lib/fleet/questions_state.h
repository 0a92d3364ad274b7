/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <sys/queue.h>

#include "base/nanotime.h"
#include "fleet/questions.h"

/* What the files behind fleet/questions.h share. */

/* An ask that has left may still be lost, as in a connection whose far end has given up on it. */
#define RETRY_NS (500 * NS_PER_MS)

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

/* asks.c: one question to one member. */

/* Takes over the reference to the request. It ends after the second timeout if it cannot leave. */
void start_ask(struct questions *questions, const char *node, json_t *request, int64_t timeout_ns,
	       int64_t call_timeout_ns, reply_sink *sink, void *context);
/* NULL if the cause is not known. */
json_t *explained_silence(const struct questions *questions, const char *node);
json_t *reply_stopping(void);
void take_answer(struct questions *questions, const char *from,
		 const struct question_message *answer);
void tend_asks(struct questions *questions);
void abandon_asks(struct questions *questions);

/* gathering.c: one question to many members. */

void tend_gatherings(struct questions *questions);

/* visits.c: the questions of other members. */

GTree *visit_tree_create(void);
void take_ask(struct questions *questions, const char *from, const struct question_message *ask);
void forget_old_visits(struct questions *questions, int64_t now_ns);
