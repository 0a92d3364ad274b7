/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/phrase.h"
#include "sim_cluster.h"

struct sim_letter {
	const struct sim_node *from;
	int64_t due_ns;
	json_t *message;
	TAILQ_ENTRY(sim_letter) entry;
};

static void
enqueue(const struct sim_node *from, struct sim_node *to, json_t *message)
{
	struct sim_cluster *cluster = to->cluster;
	struct sim_letter *letter = malloc(sizeof(*letter));

	*letter = (struct sim_letter){from, cluster->true_ns, json_incref(message)};
	if (from != to && seeded_chance(cluster->random, cluster->post.late_chance))
		letter->due_ns +=
			(int64_t)seeded_exponential(cluster->random, cluster->post.late_mean_ns);
	TAILQ_INSERT_TAIL(&to->inbox, letter, entry);
}

bool
post_send(void *context, const char *to, json_t *message)
{
	struct sim_node *from = context;
	struct sim_cluster *cluster = from->cluster;
	struct sim_node *receiver = &cluster->nodes[sim_node_number(to)];
	bool leaves =
		receiver->node != NULL && (receiver->side == from->side || cluster->post.queues);
	int copies = leaves;

	json_object_set_new(message, "from", json_string(from->name));
	if (leaves && receiver != from)
		copies += seeded_chance(cluster->random, cluster->post.duplicate_chance) -
			  seeded_chance(cluster->random, cluster->post.loss_chance);
	while (copies-- > 0)
		enqueue(from, receiver, message);
	json_decref(message);
	return leaves || cluster->true_ns < receiver->connected_until_ns;
}

static void
discard(struct sim_node *node, struct sim_letter *letter)
{
	TAILQ_REMOVE(&node->inbox, letter, entry);
	json_decref(letter->message);
	free(letter);
}

static void
hand_over(struct sim_node *node, const json_t *message)
{
	const char *from = json_string_value(json_object_get(message, "from"));

	if (members_find(&node->plan.members, from) == MEMBER_NONE)
		return;
	if (text_is(message, "type", HEALTH_MESSAGE_TYPE)
		    ? !health_monitor_receive(node->monitor, message, sim_local_ns(node))
		    : node_receive(node->node, message, sim_local_ns(node)) != MESSAGE_TAKEN)
		cr_assert_fail("SONDE_SEED=%lu: refused %s", node->cluster->seed,
			       json_dumps(message, 0));
}

/* A letter outlives the runs and even the boots of both its ends. */
bool
post_deliver(struct sim_node *node)
{
	struct sim_letter *next = TAILQ_FIRST(&node->inbox), *letter;
	bool any = false;

	while ((letter = next) != NULL) {
		next = TAILQ_NEXT(letter, entry);
		if (letter->due_ns > node->cluster->true_ns || letter->from->side != node->side)
			continue;
		hand_over(node, letter->message);
		discard(node, letter);
		any = true;
	}
	return any;
}

void
post_clear(struct sim_node *node)
{
	struct sim_letter *next = TAILQ_FIRST(&node->inbox), *letter;

	while ((letter = next) != NULL) {
		next = TAILQ_NEXT(letter, entry);
		discard(node, letter);
	}
}
