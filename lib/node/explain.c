/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/explain.h"

#include "base/log.h"
#include "fleet/tally.h"
#include "node/node_state.h"

/* Longer than an election takes, or the roster needs to follow a host that has moved. */
#define LOG_AFTER_NS (6 * NS_PER_S)
#define NAMESAKE_KEPT_NS (5 * NS_PER_S)

/* Where another daemon has this node's name, as a voter or the roster says; or NULL. */
static const struct endpoint *
find_namesake(const struct node *node)
{
	const struct explanation *explanation = &node->explanation;
	const struct member *own = &node->plan->members.list[node->plan->self];

	if (node->timekeeper.time.state == TIME_IN_SYNC)
		return NULL;
	if (explanation->namesake.host != NULL && node->now_ns < explanation->namesake_until_ns)
		return &explanation->namesake;
	if (election_reference(node->election) != MEMBER_NONE && own->state == MEMBER_ACTIVE &&
	    own->address.host != NULL && !endpoints_equal(&own->address, &node->plan->address) &&
	    node->now_ns > node->started_ns + LOG_AFTER_NS)
		return &own->address;
	return NULL;
}

static size_t
count_expected(const struct members *members)
{
	size_t count = 0;

	for (uint32_t i = 0; i < members->count; i++)
		count += member_is_expected(&members->list[i]);
	return count;
}

static char *
explain_election(const struct node *node)
{
	struct tally tally = election_tally(node->election);
	size_t expected = count_expected(&node->plan->members);
	GString *text = g_string_new("there is no reference: ");

	g_string_append_printf(text, "this node hears %zu of %zu ", tally.heard, tally.count);
	if (!tally.of_founders)
		g_string_append(text, "voters");
	else if (expected > tally.count)
		g_string_append_printf(text, "voters, drawn from %zu expected members", expected);
	else
		g_string_append(text, "expected members");
	if (tally.asks_few)
		g_string_append(text, " (it has no vote, and asks only a few)");
	if (tally.is_quorum)
		g_string_append(text, ", which is a quorum; if this lasts, start a node that "
				      "--reference names");
	else
		g_string_append_printf(
			text,
			", and a quorum takes most of them. Start more%s; or, if the "
			"rest are down, run `sonde force-quorum` on one host",
			tally.of_founders ? ", or list fewer" : "");
	return g_string_free(text, FALSE);
}

char *
node_explain(const struct node *node)
{
	const struct endpoint *namesake = find_namesake(node);

	if (namesake != NULL)
		return g_strdup_printf("this node is kept out, since the daemon at %s port %u "
				       "already calls itself %s: give each its own --name",
				       namesake->host, namesake->port, own_name(node));
	if (election_reference(node->election) != MEMBER_NONE)
		return NULL;
	if (node->explanation.source_trouble != NULL)
		return g_strdup_printf("there is no reference, and --discover has given no list of "
				       "nodes: %s",
				       node->explanation.source_trouble);
	if (node->plan->address.host == NULL)
		return g_strdup("there is no reference: no list has this node, and it has no route "
				"to any that is listed");
	return explain_election(node);
}

void
node_set_source_trouble(struct node *node, const char *trouble)
{
	g_free(node->explanation.source_trouble);
	node->explanation.source_trouble = g_strdup(trouble);
}

void
explain_tick(struct node *node)
{
	struct explanation *explanation = &node->explanation;
	bool is_kept_out = find_namesake(node) != NULL;
	enum told due = is_kept_out ? TOLD_NAMESAKE : TOLD_NO_REFERENCE;

	if (!is_kept_out && election_reference(node->election) != MEMBER_NONE) {
		explanation->well_ns = node->now_ns;
		explanation->told = TOLD_NOTHING;
	} else if (explanation->told < due && !node->leaving &&
		   (is_kept_out || node->now_ns >= explanation->well_ns + LOG_AFTER_NS)) {
		g_autofree char *text = node_explain(node);

		log_warning("%s", text);
		explanation->told = due;
	}
}

/* The channel answers on the connection that was last heard, which is the second daemon's. */
void
explain_to_namesake(struct node *node, const struct ballot *ballot)
{
	uint32_t member =
		ballot->asks ? election_find_namesake(node->election, ballot) : MEMBER_NONE;

	if (member != MEMBER_NONE)
		node_send(node, member_name(node, member), MESSAGE_NAMESAKE,
			  &(struct namesake_message){
				  member_claim(&node->plan->members.list[member]), ballot->sender});
}

void
explain_take_namesake(struct node *node, UNUSED uint32_t member, const struct message *message)
{
	const struct claim *first = &message->namesake.first;
	const struct endpoint second = claim_endpoint(&message->namesake.second);

	if (first->host == NULL || !endpoints_equal(&second, &node->plan->address))
		return;
	endpoint_set(&node->explanation.namesake, first->host, first->port);
	node->explanation.namesake_until_ns = node->now_ns + NAMESAKE_KEPT_NS;
}

void
explain_free(struct node *node)
{
	g_free(node->explanation.namesake.host);
	g_free(node->explanation.source_trouble);
}
