/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands in for the services that connect the health monitor and the diagnosis to a daemon. */
#include "base/phrase.h"
#include "base/reply.h"
#include "node/node_health.h"
#include "overview/live_diagnosis.h"
#include "sim_cluster.h"

#define TICK_NS (250 * NS_PER_MS)
#define LINKS_PERIOD_NS (950 * NS_PER_MS)
#define REFERENCE_TIMEOUT_NS (10 * NS_PER_S)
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

struct port_facts
sim_node_port_facts(const struct sim_node *node, unsigned int port)
{
	const struct sim_cluster *cluster = node->cluster;
	bool unplugged = cluster->settings.network->access[port][node - cluster->nodes].unplugged;
	struct port_facts facts = {.link = unplugged ? PORT_LINK_DOWN : PORT_LINK_UP,
				   .lost_link = unplugged,
				   .health = health_monitor_port(node->monitor, port)->state};

	snprintf(facts.name, sizeof(facts.name), "sim%u", port);
	snprintf(facts.rail, sizeof(facts.rail), "%u", port);
	return facts;
}

void
health_start(struct sim_node *node)
{
	static const struct health_actions actions = {send_message, write_record};
	static const struct flap_limits flaps = {3, 600 * NS_PER_S, 5, 60 * NS_PER_S};
	const struct health_settings settings = {.name = node->name,
						 .limits = &node->cluster->settings.limits,
						 .flap_limits = &flaps,
						 .boot_id = node->boot->id,
						 .booted_ns = sim_local_ns(node),
						 .node_actions = &node_health_actions,
						 .node = node->node};

	node->meter = (struct core_meter){0};
	node->health_tick_ns = node->links_ns = sim_local_ns(node);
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
	health_monitor_set_under_load(node->monitor, node_is_under_load(node->node));
	health_monitor_tick(node->monitor, now_ns);
	if (now_ns >= node->links_ns) {
		node->links_ns = now_ns + LINKS_PERIOD_NS;
		node_set_status(node->node, STATUS_LINKS, health_monitor_links(node->monitor),
				false);
	}
	return true;
}

void
sim_inquiry_begin(struct sim_inquiry *inquiry, const struct sim_node *asker)
{
	*inquiry = (struct sim_inquiry){
		asker, {DIAGNOSIS_PARTS}, asker->cluster->true_ns + REFERENCE_TIMEOUT_NS};
}

static struct snapshot_source
source_of(const struct sim_node *node)
{
	return (struct snapshot_source){node->node, &node->plan, NULL, sim_local_ns(node)};
}

static bool
can_ask(const struct sim_node *asker, const struct sim_node *node)
{
	return sim_node_awake(node) && node->side == asker->side;
}

static void
begin_round(struct sim_inquiry *inquiry)
{
	const struct sim_node *asker = inquiry->asker;

	inquiry->round++;
	inquiry->deadline_ns = asker->cluster->true_ns + ANSWER_TIMEOUT_NS;
	for (uint32_t i = 0; inquiry->round == 1 && i < asker->plan.members.count; i++) {
		const struct member *member = &asker->plan.members.list[i];

		inquiry->awaited[sim_node_number(member->name)] = member_is_shown(member) &&
								  member->state != MEMBER_LEFT &&
								  member->state != MEMBER_ABSENT;
	}
	for (size_t i = 0; i < inquiry->snapshot.count; i++)
		inquiry->awaited[sim_node_number(inquiry->snapshot.hosts[i].name)] =
			inquiry->snapshot.hosts[i].attendance == ATTENDANCE_HEARD;
}

/* Returns whether the reference has answered. If it never will, the first round begins. */
static bool
ask_reference(struct sim_inquiry *inquiry)
{
	const struct sim_node *asker = inquiry->asker, *reference;
	uint32_t number = node_reference(asker->node);
	struct snapshot_source source;

	if (number == MEMBER_NONE || asker->cluster->true_ns >= inquiry->deadline_ns) {
		begin_round(inquiry);
		return false;
	}
	reference = &asker->cluster->nodes[sim_node_number(asker->plan.members.list[number].name)];
	if (!can_ask(asker, reference))
		return false;
	if (node_reference(reference->node) != reference->plan.self) {
		begin_round(inquiry);
		return false;
	}
	source = source_of(reference);
	snapshot_set_reference(&inquiry->snapshot, reference->name);
	for (uint32_t i = 0; i < reference->plan.members.count; i++)
		if (member_is_shown(&reference->plan.members.list[i]))
			snapshot_add_held(&inquiry->snapshot, &source, i);
	return true;
}

static json_t *
answer_of(const struct sim_node *node)
{
	struct snapshot_source source = source_of(node);
	struct snapshot own = {DIAGNOSIS_PARTS};
	g_autoptr(GBytes) packed = NULL;
	json_t *reply = reply_success();

	snapshot_add_held(&own, &source, node->plan.self);
	packed = snapshot_pack(&own, source.now_ns);
	payload_set(reply, blob_of(packed));
	snapshot_free(&own);
	return reply;
}

/* Returns whether no node is awaited any more. */
static bool
take_replies(struct sim_inquiry *inquiry)
{
	const struct sim_node *asker = inquiry->asker;
	const struct sim_cluster *cluster = asker->cluster;
	struct snapshot_source source = source_of(asker);
	bool complete = true;

	for (unsigned int i = 0; i < cluster->count; i++) {
		const struct sim_node *node = &cluster->nodes[i];
		json_auto_t *reply = NULL;

		if (!inquiry->awaited[i])
			continue;
		if (!can_ask(asker, node) && cluster->true_ns < inquiry->deadline_ns) {
			complete = false;
			continue;
		}
		reply = can_ask(asker, node) ? answer_of(node)
					     : reply_error("unreachable", "no answer");
		snapshot_add_reply(&inquiry->snapshot, &source,
				   members_find(&asker->plan.members, node->name), reply,
				   source.now_ns);
		inquiry->awaited[i] = false;
	}
	return complete;
}

/* Returns whether they have all answered, and again if the wait for a silent one has aged that. */
static bool
ask_members(struct sim_inquiry *inquiry)
{
	if (!take_replies(inquiry))
		return false;
	if (inquiry->round > 1 || inquiry->asker->cluster->true_ns < inquiry->deadline_ns)
		return true;
	begin_round(inquiry);
	return take_replies(inquiry);
}

json_t *
sim_inquiry_poll(struct sim_inquiry *inquiry)
{
	const struct sim_node *asker = inquiry->asker;
	json_t *reply = NULL;

	/* The question ends with the daemon that was asked. */
	if (asker->node != NULL) {
		bool answered = inquiry->round == 0 && ask_reference(inquiry);

		if (!answered && (inquiry->round == 0 || !ask_members(inquiry)))
			return NULL;
		snapshot_settle(&inquiry->snapshot);
		reply = live_diagnosis(&inquiry->snapshot, &asker->cluster->settings.limits,
				       inquiry->map);
	}
	snapshot_free(&inquiry->snapshot);
	inquiry->asker = NULL;
	return reply;
}
