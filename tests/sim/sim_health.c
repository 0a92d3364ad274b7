/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands in for the services that connect the health monitor and the diagnosis to a daemon. */
#include "base/reply.h"
#include "sim_cluster.h"

#define TICK_NS (250 * NS_PER_MS)
#define ANSWER_TIMEOUT_NS (3 * NS_PER_S)

static void
send_message(void *context, const char *to, json_t *message)
{
	post_send(context, to, message);
}

static void
write_record(void *context, json_t *record)
{
	audit_record(context, record, true);
}

static void
show_edges(void *context, struct edge_watch *edges, int64_t now_ns)
{
	node_show_edges(((struct sim_node *)context)->node, edges, now_ns);
}

static void
set_condition(void *context, unsigned int port, bool link_down, int reach_percent)
{
	node_set_condition(((struct sim_node *)context)->node, port,
			   (struct port_condition){link_down, reach_percent});
}

static void
set_stalled(void *context, double stalled_ratio)
{
	node_set_stalled(((struct sim_node *)context)->node, stalled_ratio);
}

struct port_facts
sim_node_port_facts(const struct sim_node *node, unsigned int port)
{
	const struct sim_cluster *cluster = node->cluster;
	bool unplugged = cluster->settings.network->access[port][node - cluster->nodes].unplugged;
	struct port_facts facts = {.link = unplugged ? PORT_LINK_DOWN : PORT_LINK_UP,
				   .health = health_monitor_port(node->monitor, port)->state};

	snprintf(facts.name, sizeof(facts.name), "sim%u", port);
	snprintf(facts.rail, sizeof(facts.rail), "%u", port);
	return facts;
}

void
health_start(struct sim_node *node)
{
	static const struct health_actions actions = {send_message, write_record, show_edges,
						      set_condition, set_stalled};
	const struct health_settings settings = {node->name, &node->cluster->settings.limits,
						 node->boot->id};

	node->meter = (struct core_meter){0};
	node->health_tick_ns = sim_local_ns(node);
	node->monitor = health_monitor_create(&settings, &actions, node, sim_local_ns(node));
}

bool
health_step(struct sim_node *node)
{
	struct watched_core core = {.meter = &node->meter};
	int64_t now_ns = sim_local_ns(node);

	if (now_ns < node->health_tick_ns)
		return false;
	node->health_tick_ns = now_ns + TICK_NS;
	for (unsigned int i = 0; i < node->cluster->settings.ports; i++) {
		struct port_facts facts = sim_node_port_facts(node, i);

		health_monitor_set_port(node->monitor, i, &facts, 0);
	}
	poller_review(node->poller, node_best_time_ns(node->node, now_ns) - now_ns, &core);
	health_monitor_set_core(node->monitor, 0, &core);
	health_monitor_tick(node->monitor, now_ns);
	return true;
}

void
sim_inquiry_begin(struct sim_inquiry *inquiry, const struct sim_node *asker)
{
	const struct sim_cluster *cluster = asker->cluster;

	*inquiry = (struct sim_inquiry){asker,
					{asker->name, asker->plan.id, cluster->settings.limits},
					cluster->true_ns + ANSWER_TIMEOUT_NS};
	for (unsigned int i = 0; i < cluster->count; i++)
		inquiry->awaited[i] = true;
}

/* Returns whether no node is awaited any more. */
static bool
take_replies(struct sim_inquiry *inquiry)
{
	const struct sim_node *asker = inquiry->asker;
	const struct sim_cluster *cluster = asker->cluster;
	bool complete = true;

	for (unsigned int i = 0; i < cluster->count; i++) {
		const struct sim_node *node = &cluster->nodes[i];
		json_t *reply;

		if (!inquiry->awaited[i])
			continue;
		if (sim_node_awake(node)) {
			reply = health_monitor_links(node->monitor);
			json_object_set_new(reply, "plan_id", id_to_json(node->plan.id));
		} else if (cluster->true_ns >= inquiry->deadline_ns) {
			reply = reply_error("unreachable", "no answer");
		} else {
			complete = false;
			continue;
		}
		live_diagnosis_take(&inquiry->live, node->name, reply,
				    asker->node != NULL &&
					    node_peer_hung_up(asker->node, node->name));
		inquiry->awaited[i] = false;
		json_decref(reply);
	}
	return complete;
}

json_t *
sim_inquiry_poll(struct sim_inquiry *inquiry)
{
	json_t *again, *name, *reply;
	size_t i;

	while (take_replies(inquiry)) {
		if ((again = live_diagnosis_ask_again(&inquiry->live)) == NULL) {
			reply = live_diagnosis_reply(&inquiry->live);
			live_diagnosis_free(&inquiry->live);
			inquiry->asker = NULL;
			return reply;
		}
		json_array_foreach(again, i, name)
			inquiry->awaited[sim_node_number(json_string_value(name))] = true;
		json_decref(again);
		inquiry->deadline_ns = inquiry->asker->cluster->true_ns + ANSWER_TIMEOUT_NS;
	}
	return NULL;
}
