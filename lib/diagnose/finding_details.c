/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/hostlist_fold.h"
#include "base/vector.h"
#include "diagnose/finding.h"

#define ALTERNATIVES_MAX 8
#define HOSTLIST_BYTES 160

static const struct evidence *
evidence_of(const struct layout *layout)
{
	return layout->flows->inquiry->evidence;
}

static const char *
rail_of(const struct layout *layout, uint32_t port)
{
	const struct evidence_port *known = &evidence_of(layout)->ports[port];

	return known->rail[0] != '\0' ? known->rail : known->name;
}

static char *
port_text(const struct layout *layout, uint32_t port)
{
	const struct evidence *evidence = evidence_of(layout);

	return g_strchomp(g_strdup_printf("%s %s", evidence->hosts[evidence->ports[port].host].name,
					  evidence->ports[port].name));
}

static char *
link_text(const struct fabric_map *map, uint32_t from, uint32_t to, unsigned int directions)
{
	return g_strdup_printf("link %s%s%s", map->switches[from].name, fault_arrow(directions),
			       map->switches[to].name);
}

static char *
site_text(const struct layout *layout, const struct place *site)
{
	const struct fabric_map *map = layout->map;
	g_autofree char *port = NULL, *peer = NULL;

	if (site->kind == AT_LINK)
		return link_text(map, map->links[site->at].from, map->links[site->at].to, 0);
	if (site->kind == AT_SWITCH)
		return g_strdup_printf("switch %s", map->switches[site->at].name);
	port = port_text(layout, site->at);
	if (site->kind == AT_PAIR || site->kind == AT_PATH)
		peer = port_text(layout, site->peer);
	switch (site->kind) {
	case AT_PORT:
		return g_strdup_printf("port %s", port);
	case AT_PORT_PATH:
		return g_strdup_printf("one path of %s", port);
	case AT_PAIR:
		return g_strdup_printf("all paths of %s - %s", port, peer);
	case AT_PATH:
		return g_strdup_printf("one path of %s - %s", port, peer);
	case AT_CUT:
		return g_strdup_printf("the ports around %s", port);
	default:
		return g_strdup_printf("the whole rail of %s", port);
	}
}

static void
add_alternatives(const struct layout *layout, const struct finding *finding,
		 struct fault_details *details)
{
	for (guint i = 0; i < finding->rivals->len; i++) {
		char *text = site_text(layout, &g_array_index(finding->rivals, struct place, i));
		bool wanted = details->alternative_count < ALTERNATIVES_MAX;

		for (size_t j = 0; j < details->alternative_count; j++)
			wanted &= strcmp(details->alternatives[j], text) != 0;
		if (wanted)
			*APPEND(details->alternatives, details->alternative_count) = text;
		else
			g_free(text);
	}
}

static void
add_address(struct fault_details *details, const struct ip_address *address)
{
	for (size_t i = 0; i < details->address_count; i++)
		if (ip_equal(&details->addresses[i], address))
			return;
	if (ip_is_set(address))
		*APPEND(details->addresses, details->address_count) = *address;
}

/* A link is told from the end that sends or, if both do, from the lower one. */
static void
describe_link(const struct fabric_map *map, struct finding *finding, struct fault_details *details)
{
	const struct map_link *link = &map->links[finding->place.at];
	struct fault *fault = &finding->fault;
	bool parallel = false;

	/* Only where two cables join the same switches does it take an address to tell them apart.
	 */
	for (size_t i = 0; i < map->link_count; i++)
		parallel |= &map->links[i] != link && map->links[i].from == link->from &&
			    map->links[i].to == link->to;
	details->identity =
		g_strdup_printf("%s\n%s\n%s", map->switches[MIN(link->from, link->to)].name,
				map->switches[MAX(link->from, link->to)].name,
				parallel ? ip_text(&link->to_address).text : "");
	if (fault->directions == FAULT_IN) {
		link = &map->links[link->reverse];
		fault->directions = FAULT_OUT;
	}
	details->from = g_strdup(map->switches[link->from].name);
	details->to = g_strdup(map->switches[link->to].name);
	details->name = link_text(map, link->from, link->to, fault->directions);
	add_address(details, &link->from_address);
	if (link->reverse != MAP_NONE)
		add_address(details, &map->links[link->reverse].to_address);
	add_address(details, &link->to_address);
}

static void
add_crossed_switches(const struct layout *layout, const struct finding *finding,
		     struct fault_details *details)
{
	const struct fabric_map *map = layout->map;
	const struct map_link *link = &map->links[finding->place.at];
	g_autofree uint32_t *counts = g_new0(uint32_t, map->switch_count);
	uint32_t traced = 0;

	for (guint i = 0; i < finding->flows->len; i++) {
		uint32_t flow = g_array_index(finding->flows, uint32_t, i);
		const struct map_route *route = layout_route(layout, flow);

		if (!layout_is_traced(layout, flow))
			continue;
		traced++;
		FOR_EACH(hop, map_hops_of(map, route), route->hop_count)
			counts[hop->at]++;
	}
	for (uint32_t at = 0; traced > 0 && at < map->switch_count; at++)
		if (counts[at] == traced && at != link->from && at != link->to)
			*APPEND(details->crossed, details->crossed_count) =
				g_strdup(map->switches[at].name);
}

static void
add_switch_addresses(struct fault_details *details, const struct map_switch *at)
{
	for (uint32_t i = 0; i < at->address_count; i++)
		*APPEND(details->addresses, details->address_count) = at->addresses[i];
}

/*
 * An uplink that was dead from the start has never been traced. It shows as a spine that the leaves
 * beside this one have, and it lacks.
 */
static void
add_absent_uplinks(const struct fabric_map *map, uint32_t leaf, struct fault_details *details)
{
	enum {
		FAR,
		LEAF,
		ITS_SPINE,
		NEXT_LEAF,
		OTHER_SPINE
	};
	g_autofree uint8_t *roles = g_new0(uint8_t, map->switch_count);

	roles[leaf] = LEAF;
	for (int role = ITS_SPINE; role <= OTHER_SPINE; role++)
		for (size_t i = 0; i < map->link_count; i++) {
			const struct map_link *link = &map->links[i];
			const struct map_switch *to = &map->switches[link->to];

			if (roles[link->from] != role - 1 || roles[link->to] != FAR ||
			    to->tier != (role == NEXT_LEAF ? 1 : 2) || to->unjoined)
				continue;
			roles[link->to] = role;
			if (role == OTHER_SPINE && details->alternative_count < ALTERNATIVES_MAX)
				*APPEND(details->alternatives, details->alternative_count) =
					link_text(map, leaf, link->to, 0);
		}
}

static void
describe_switch(const struct layout *layout, const struct finding *finding,
		struct fault_details *details)
{
	const struct map_switch *at = &layout->map->switches[finding->place.at];

	details->at = g_strdup(at->name);
	details->identity = g_strdup(at->name);
	details->name = g_strdup_printf("%sswitch %s",
					finding->scattered ? "some paths through " : "", at->name);
	if (finding->scattered && finding->fault.kind == FAULT_DEAD)
		add_absent_uplinks(layout->map, finding->place.at, details);
	add_switch_addresses(details, at);
	for (guint i = 0; finding->shared && i < finding->rivals->len; i++)
		add_switch_addresses(
			details,
			&layout->map->switches[g_array_index(finding->rivals, struct place, i).at]);
	for (uint32_t port = 0; port < evidence_of(layout)->port_count; port++)
		if (layout->leaves[port] == finding->place.at)
			*APPEND(details->members, details->member_count) = port;
}

static void
describe_group(const struct layout *layout, const struct finding *finding,
	       struct fault_details *details)
{
	const struct evidence *evidence = evidence_of(layout);
	g_autofree const char **hosts = g_new(const char *, finding->members->len);
	g_autofree char *list = NULL;

	details->member_count = finding->members->len;
	details->members =
		g_memdup2(finding->members->data, details->member_count * sizeof(uint32_t));
	for (size_t i = 0; i < details->member_count; i++)
		hosts[i] = evidence->hosts[evidence->ports[details->members[i]].host].name;
	list = hostlist_fold(hosts, details->member_count, HOSTLIST_BYTES);
	details->rail = g_strdup(rail_of(layout, details->members[0]));
	/* Its members may come and go with the evidence, and it is the same fault. */
	details->identity = g_strdup_printf("%s\n%u", details->rail, finding->place.peer);
	details->name = g_strdup_printf(
		"%s%s %zu host%s on rail %s (%s)", finding->scattered ? "some paths of " : "",
		details->member_count > 1 ? "these" : "this", details->member_count,
		details->member_count > 1 ? "s" : "", details->rail, list);
}

static struct five_tuple
five_tuple_of(const struct layout *layout, uint32_t flow)
{
	const struct map_pair *pair = layout_pair(layout, flow);
	const struct map_route *route = layout_route(layout, flow);

	return (struct five_tuple){flow_sender(layout->flows, flow),
				   flow_receiver(layout->flows, flow),
				   layout->map->ports[pair->sender].address,
				   layout->map->ports[pair->receiver].address,
				   route->src_udp_port,
				   pair->dst_udp_port,
				   route->flow_label,
				   flow_path(layout->flows, flow)};
}

/* The flows that lost most, with those that are traced all the way before the others. */
static void
add_five_tuples(const struct layout *layout, const struct finding *finding,
		struct fault_details *details)
{
	float scores[FIVE_TUPLES_MAX] = {0};

	for (guint i = 0; i < finding->flows->len; i++) {
		uint32_t flow = g_array_index(finding->flows, uint32_t, i);
		const struct map_route *route = layout_route(layout, flow);
		size_t at = MIN(details->tuple_count, FIVE_TUPLES_MAX);
		struct sample sample;
		float score;

		if (route == NULL || route->src_udp_port == 0)
			continue;
		sample = flow_count(layout->flows, flow, finding->measure, SPAN_20S);
		score = sample.lost / MAX(sample.sent, 1) +
			(layout_is_traced(layout, flow) ? 2 : 0);
		details->tuple_count = MIN(details->tuple_count + 1, FIVE_TUPLES_MAX);
		for (; at > 0 && scores[at - 1] < score; at--)
			if (at < FIVE_TUPLES_MAX) {
				scores[at] = scores[at - 1];
				details->tuples[at] = details->tuples[at - 1];
			}
		if (at < FIVE_TUPLES_MAX) {
			scores[at] = score;
			details->tuples[at] = five_tuple_of(layout, flow);
		}
	}
}

static void
add_affected_ports(const struct flows *flows, const struct finding *finding,
		   struct fault_details *details)
{
	GArray *ports = g_array_new(false, false, sizeof(uint32_t));

	for (guint i = 0; i < finding->flows->len; i++)
		g_array_append_vals(
			ports,
			flow_edge(flows, g_array_index(finding->flows, uint32_t, i))->senders,
			DIRECTIONS);
	numbers_sort_unique(ports);
	details->affected_count = ports->len;
	details->affected = (uint32_t *)g_array_free(ports, false);
}

void
finding_add_details(const struct layout *layout, struct finding *finding)
{
	struct fault_details *details = finding->fault.details = fault_details_create();

	if (finding->place.kind == AT_LINK)
		describe_link(layout->map, finding, details);
	else if (finding->place.kind == AT_SWITCH)
		describe_switch(layout, finding, details);
	else if (finding->place.kind == AT_CUT)
		describe_group(layout, finding, details);
	else if (finding->place.kind == AT_ISLAND)
		details->identity =
			g_strdup(details->rail = g_strdup(rail_of(layout, finding->place.at)));
	if (finding->place.kind == AT_LINK)
		add_crossed_switches(layout, finding, details);
	details->scattered = finding->scattered;
	if (details->name != NULL)
		add_affected_ports(layout->flows, finding, details);
	add_alternatives(layout, finding, details);
	add_five_tuples(layout, finding, details);
}
