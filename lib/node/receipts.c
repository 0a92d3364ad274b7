/* SPDX-License-Identifier: BSD-3-Clause */
/* Questions and receipts over the control channel, for edges on which no probe can carry them. */
#include "node/node.h"
#include "node/node_state.h"

/* A session is known by the nonce of the end that reflects. */
static uint64_t
session_nonce(const struct edge *edge)
{
	return edge->probes ? edge->peer_nonce : edge->nonce;
}

static void
send_to_far_end(struct node_session *session, enum message_type type, const struct receipt *receipt)
{
	const struct edge *edge = session->edge;

	if (edge != NULL)
		node_send(session->node, edge->peer->name, type,
			  &(struct receipt_message){session_nonce(edge), *receipt});
}

void
node_session_question(struct node_session *session, const struct question *question)
{
	send_to_far_end(session, MESSAGE_QUESTION, &(struct receipt){.about = *question});
}

void
node_session_receipt(struct node_session *session, const struct receipt *receipt)
{
	send_to_far_end(session, MESSAGE_RECEIPT, receipt);
}

/* NULL if the session is over. */
static struct node_session *
find_session(const struct node *node, uint32_t member, bool probes, uint64_t nonce)
{
	for (struct edge *edge = first_edge_with(node, member); edge; edge = LIST_NEXT(edge, entry))
		if (edge->probes == probes && session_nonce(edge) == nonce)
			return edge->session;
	return NULL;
}

void
receipts_take_question(struct node *node, uint32_t member, const struct message *message)
{
	const struct receipt_message *question = &message->question;
	struct node_session *session = find_session(node, member, false, question->session);

	if (session != NULL)
		node->actions->pass_question(node->context, session->handle,
					     &question->receipt.about);
}

void
receipts_take_receipt(struct node *node, uint32_t member, const struct message *message)
{
	struct node_session *session = find_session(node, member, true, message->receipt.session);

	if (session != NULL)
		node->actions->pass_receipt(node->context, session->handle,
					    &message->receipt.receipt);
}
