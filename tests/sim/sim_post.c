/* SPDX-License-Identifier: BSD-3-Clause */
#include <arpa/inet.h>
#include <criterion/criterion.h>

#include "base/phrase.h"
#include "node/message.h"
#include "sim_cluster.h"

#define CONNECTION_IDLE_NS (30 * NS_PER_S)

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

void
post_address(const struct sim_node *node, unsigned int moves, char host[SIM_HOST_SIZE])
{
	unsigned int number = node - node->cluster->nodes;

	snprintf(host, SIM_HOST_SIZE, "10.%u.%u.%u", (uint8_t)moves, (uint8_t)(number >> 8),
		 (uint8_t)number);
}

/* Whoever is at the address now, or NULL. */
static struct sim_node *
node_at(struct sim_cluster *cluster, const char *host)
{
	struct in_addr address;

	if (host == NULL || inet_pton(AF_INET, host, &address) != 1)
		return NULL;

	struct sim_node *node = &cluster->nodes[ntohl(address.s_addr) & 0xffff];

	return (uint8_t)node->moves == (uint8_t)(ntohl(address.s_addr) >> 16) ? node : NULL;
}

/* As the channel does: by either of its addresses, or on the connection by which it wrote. */
static struct sim_node *
find_receiver(const struct sim_node *from, const char *to)
{
	const struct members *members = &from->plan.members;
	const struct member *member = &members->list[members_find(members, to)];
	struct sim_cluster *cluster = from->cluster;
	struct sim_node *receiver =
		node_at(cluster, member->address.host) ?: node_at(cluster, member->listed.host);

	if (receiver != NULL || member->unnamed)
		return receiver;
	receiver = &cluster->nodes[sim_node_number(to)];

	int64_t heard_ns = from->heard_ns[receiver - cluster->nodes];

	return heard_ns >= MAX(from->started_ns, receiver->started_ns) &&
			       cluster->true_ns < heard_ns + CONNECTION_IDLE_NS
		       ? receiver
		       : NULL;
}

static bool
are_cut(const struct sim_node *a, const struct sim_node *b)
{
	const struct sim_node *first = a->cluster->nodes;

	return (a->cut_from >> (b - first) % 64 | b->cut_from >> (a - first) % 64) & 1;
}

bool
post_send(void *context, const char *to, json_t *message)
{
	struct sim_node *from = context, *receiver = find_receiver(from, to);
	struct sim_cluster *cluster = from->cluster;
	bool leaves = receiver != NULL && receiver->node != NULL && !are_cut(from, receiver) &&
		      (receiver->side == from->side || cluster->post.queues);
	int copies = leaves;

	json_object_set_new(message, "from", json_string(from->name));
	if (leaves && receiver != from)
		copies += seeded_chance(cluster->random, cluster->post.duplicate_chance) -
			  seeded_chance(cluster->random, cluster->post.loss_chance);
	while (copies-- > 0)
		enqueue(from, receiver, message);
	json_decref(message);
	return leaves || (receiver != NULL && cluster->true_ns < receiver->connected_until_ns);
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
	if (text_is(message, "type", HEALTH_MESSAGE_TYPE)
		    ? !health_monitor_receive(node->monitor, message, sim_local_ns(node))
		    : node_receive(node->node, message, sim_local_ns(node)) != MESSAGE_TAKEN)
		cr_assert_fail("SONDE_SEED=%lu: refused %s", node->cluster->seed,
			       text_of(message, "type"));
}

static int64_t
count_reports(const json_t *json)
{
	static struct message message;
	int64_t count;

	if (message_from_json(json, &message) != MESSAGE_TAKEN)
		return 0;
	count = message.type == MESSAGE_REPORTS ? (int64_t)message.reports.count : 0;
	message_clear(&message);
	return count;
}

/* A letter outlives the runs and even the boots of both its ends. */
bool
post_deliver(struct sim_node *node)
{
	struct sim_letter *next = TAILQ_FIRST(&node->inbox), *letter;
	bool any = false;

	node->busy_until_ns = MAX(node->busy_until_ns, node->cluster->true_ns);
	while ((letter = next) != NULL &&
	       node->busy_until_ns < node->cluster->true_ns + SIM_STEP_NS) {
		next = TAILQ_NEXT(letter, entry);
		if (letter->due_ns > node->cluster->true_ns || letter->from->side != node->side)
			continue;
		node->heard_ns[letter->from - node->cluster->nodes] = node->cluster->true_ns;
		if (node->report_takes_ns > 0)
			node->busy_until_ns +=
				node->report_takes_ns * count_reports(letter->message);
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
