/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands in for the services that connect the health monitor and the diagnosis to a daemon. */
#include <criterion/criterion.h>
#include <glib.h>

#include "base/phrase.h"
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

static void
add_links(struct evidence *evidence, const struct sim_node *node, json_t *reply)
{
	json_t *item;
	struct error err;
	size_t i;

	evidence_add_answer(evidence, node->name, number_of(reply, "stalled_ratio"));
	json_array_foreach(json_object_get(reply, "ports"), i, item) {
		struct port_facts facts = {0};

		cr_assert_eq(fields_read(item, port_facts_fields, &facts, &err), 0);
		evidence_add_port(evidence, node->name, &facts);
	}
	json_array_foreach(json_object_get(reply, "edges"), i, item) {
		struct evidence_edge edge;

		cr_assert(edge_figures_unpack(json_object_get(item, "figures"), &edge.figures));
		edge.senders[FORWARD] =
			evidence_port(evidence, node->name, text_of(item, "src_port"));
		edge.senders[BACKWARD] =
			evidence_port(evidence, text_of(item, "dst"), text_of(item, "dst_port"));
		evidence_add_edge(evidence, &edge);
	}
	json_decref(reply);
}

/* Returns whether the round is over. */
static bool
take_replies(struct sim_inquiry *inquiry)
{
	const struct sim_cluster *cluster = inquiry->asker->cluster;
	bool complete = true;

	for (unsigned int i = 0; i < cluster->count; i++) {
		if (inquiry->awaited[i] && sim_node_awake(&cluster->nodes[i])) {
			inquiry->replies[i] = health_monitor_links(cluster->nodes[i].monitor);
			inquiry->awaited[i] = false;
		}
		complete &= !inquiry->awaited[i];
	}
	return complete || cluster->true_ns >= inquiry->deadline_ns;
}

/* The first round asks every node, and the second those that have answered. */
static void
begin_round(struct sim_inquiry *inquiry)
{
	const struct sim_cluster *cluster = inquiry->asker->cluster;

	for (unsigned int i = 0; i < cluster->count; i++) {
		inquiry->awaited[i] = inquiry->rounds == 0 || inquiry->replies[i] != NULL;
		g_clear_pointer(&inquiry->replies[i], json_decref);
	}
	inquiry->rounds++;
	inquiry->deadline_ns = cluster->true_ns + ANSWER_TIMEOUT_NS;
}

bool
sim_inquiry_poll(struct sim_inquiry *inquiry, struct evidence *evidence)
{
	const struct sim_node *asker = inquiry->asker;
	const struct sim_cluster *cluster = asker->cluster;

	if (inquiry->rounds == 0)
		begin_round(inquiry);
	if (!take_replies(inquiry))
		return false;
	if (inquiry->rounds == 1 && cluster->true_ns >= inquiry->deadline_ns) {
		begin_round(inquiry);
		if (!take_replies(inquiry))
			return false;
	}
	for (unsigned int i = 0; i < cluster->count; i++) {
		const struct sim_node *node = &cluster->nodes[i];
		bool hung_up = asker->node != NULL && node_peer_hung_up(asker->node, node->name);

		if (inquiry->replies[i] != NULL)
			add_links(evidence, node, inquiry->replies[i]);
		else
			evidence_add_silence(evidence, node->name,
					     hung_up ? HOST_HUNG_UP : HOST_SILENT, "no answer");
	}
	return true;
}
