/* SPDX-License-Identifier: BSD-3-Clause */
/* Questions and receipts over the control channel, for edges on which no probe can carry them. */
#include <sodium.h>
#include <string.h>

#include "node/node_state.h"

/* A session is known by the nonce of the end that reflects. */
static uint64_t
session_nonce(const struct edge *edge)
{
	return edge->probes ? edge->peer_nonce : edge->nonce;
}

static json_t *
message_about(const char *type, const struct edge *edge, const struct question *question)
{
	return json_pack("{ss sI sI si}", "type", type, "session", (json_int_t)session_nonce(edge),
			 "first", (json_int_t)question->first_seq, "count", question->count);
}

void
node_session_question(struct node_session *run, const struct question *question)
{
	if (run->edge != NULL)
		run->node->actions->send(run->node->context, run->edge->peer->name,
					 message_about("question", run->edge, question));
}

void
node_session_receipt(struct node_session *run, const struct receipt *receipt)
{
	char fates[2 * FATES_PER_RECEIPT + 1];
	json_t *message;

	if (run->edge == NULL)
		return;
	message = message_about("receipt", run->edge, &receipt->about);
	sodium_bin2hex(fates, sizeof(fates), receipt->fates, receipt->about.count);
	json_object_set_new(message, "fates", json_string(fates));
	json_object_set_new(message, "overflowed", json_integer(receipt->overflowed));
	run->node->actions->send(run->node->context, run->edge->peer->name, message);
}

/* False if the message is malformed. *run is NULL if its session is over. */
static bool
read_subject(const struct node *node, uint32_t member, const json_t *message, bool probes,
	     struct question *question, struct node_session **run)
{
	const struct peer *peer = peer_find(node, member);
	json_int_t session, first_seq;
	int count;

	if (json_unpack((json_t *)message, "{sI sI si}", "session", &session, "first", &first_seq,
			"count", &count) < 0 ||
	    (uint64_t)first_seq >= PROBE_SEQ_END || count < 1 || count > FATES_PER_RECEIPT)
		return false;
	*question = (struct question){first_seq, count};
	*run = NULL;
	for (struct edge *edge = peer != NULL ? LIST_FIRST(&peer->edges) : NULL; edge != NULL;
	     edge = LIST_NEXT(edge, entry))
		if (edge->probes == probes && session_nonce(edge) == (uint64_t)session)
			*run = edge->run;
	return true;
}

bool
receipts_take_question(struct node *node, uint32_t member, const json_t *message)
{
	struct question question;
	struct node_session *run;

	if (!read_subject(node, member, message, false, &question, &run))
		return false;
	if (run != NULL)
		node->actions->pass_question(node->context, run->handle, &question);
	return true;
}

bool
receipts_take_receipt(struct node *node, uint32_t member, const json_t *message)
{
	struct receipt receipt;
	struct node_session *run;
	json_int_t overflowed;
	const char *fates;

	if (!read_subject(node, member, message, true, &receipt.about, &run) ||
	    json_unpack((json_t *)message, "{ss sI}", "fates", &fates, "overflowed", &overflowed) <
		    0 ||
	    strlen(fates) != (size_t)2 * receipt.about.count ||
	    sodium_hex2bin(receipt.fates, sizeof(receipt.fates), fates, strlen(fates), NULL, NULL,
			   NULL) != 0)
		return false;
	receipt.overflowed = overflowed;
	if (run != NULL)
		node->actions->pass_receipt(node->context, run->handle, &receipt);
	return true;
}
