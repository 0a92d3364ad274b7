/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/place/rail_table.h"

#include "base/hostlist_fold.h"
#include "base/vector.h"
#include "diagnose/edge_figures.h"
#include "diagnose/link_status.h"

#define HOSTLIST_BYTES 120

static int
find_name(const char *const *names, unsigned int count, const char *name)
{
	for (unsigned int i = 0; name != NULL && i < count; i++)
		if (g_strcmp0(names[i], name) == 0)
			return (int)i;
	return -1;
}

static void
ail(struct rail_table *table, struct table_host *host, int rail, enum port_state state,
    const char *text)
{
	if (rail < 0 || state == PORT_HEALTHY)
		return;
	host->ailing[state] |= RAIL(rail);
	*APPEND(table->ailments, table->ailment_count) = (struct rail_remark){
		host - table->hosts, rail, state, text ?: "no reason is given"};
}

/* Returns the rail's number, or -1 if the table has no room for it. */
static int
add_rail(struct rail_table *table, struct table_host *host, const char *name, const char *nic)
{
	int rail = find_name(table->rails, table->rail_count, name);

	if (rail < 0 && name != NULL && table->rail_count < RAILS_MAX)
		table->rails[rail = (int)table->rail_count++] = name;
	if (rail >= 0) {
		table->nics[rail] = table->nics[rail] ?: nic;
		host->rails |= RAIL(rail);
	}
	return rail;
}

static void
add_ports(struct rail_table *table, struct table_host *host, enum rails_of kind)
{
	const struct host_summary *summary = &host->summary;
	/* Of a host that can give a job no NIC, the ports are all that is known. */
	bool by_nics = kind == RAILS_OF_NICS && summary->gpus > 0 && summary->free_channels >= 0;

	for (size_t i = 0; i < summary->port_count; i++) {
		const struct port_summary *port = &summary->ports[i];
		enum port_state health = port->health;
		int rail;

		if (by_nics && port->nic == NULL)
			continue;
		/* A port that is closed for a reason of the daemon's own says nothing of its NIC.
		 */
		for (size_t n = 0; by_nics && n < summary->unprobed_count; n++)
			if (g_strcmp0(summary->unprobed[n].name, port->nic) == 0)
				health = PORT_HEALTHY;
		rail = add_rail(table, host, port->rail, port->nic);
		ail(table, host, rail, health, port->reason);
	}
}

/* Such a NIC is on the rail that another host probes under its name, or else on one of that name.
 */
static void
add_unprobed_nics(struct rail_table *table, struct table_host *host)
{
	const struct host_summary *summary = &host->summary;

	for (size_t n = 0; n < summary->unprobed_count; n++) {
		const struct unprobed_nic *nic = &summary->unprobed[n];
		int rail = find_name(table->nics, table->rail_count, nic->name);
		const char *name = rail >= 0 ? table->rails[rail] : nic->name;

		for (size_t i = 0; i < summary->port_count; i++)
			if (g_strcmp0(summary->ports[i].nic, nic->name) == 0)
				name = summary->ports[i].rail;
		rail = add_rail(table, host, name, nic->name);
		ail(table, host, rail, nic->why_down != NULL ? PORT_DOWN : PORT_HEALTHY,
		    nic->why_down);
	}
}

/* What is read of a fault. */
struct named_port {
	const char *node, *port;
};

struct known_fault {
	const char *kind, *scope, *summary, *direction, *at, *from, *to, *rail;
	struct named_port near, far, *members;
	size_t member_count;
	bool certain;
};

#define FAULT(key, member) FIELD_OF(key, TEXT, struct known_fault, member)

static const struct field member_fields[] = {
	{FIELD_OF("node", TEXT, struct named_port, node)},
	{FIELD_OF("port", TEXT, struct named_port, port)},
	{0},
};

static const struct field fault_fields[] = {
	{FAULT("kind", kind), .required = true},
	{FAULT("scope", scope), .required = true},
	{FAULT("summary", summary), .required = true},
	{FAULT("direction", direction)},
	{FAULT("switch", at)},
	{FAULT("from", from)},
	{FAULT("to", to)},
	{FAULT("rail", rail)},
	{FIELD_OF("certain", FLAG, struct known_fault, certain)},
	{TABLE_OF(member_fields, struct known_fault, near)},
	{FAULT("peer", far.node)},
	{FAULT("peer_port", far.port)},
	{ARRAY_OF("members", member_fields, struct known_fault, members, member_count)},
	{0},
};

static bool
is(const char *text, const char *word)
{
	return g_strcmp0(text, word) == 0;
}

/* Without a port's name, all of the host's. */
static void
blame(struct rail_table *table, struct named_port named, enum port_state state, const char *text)
{
	struct table_host *host = rail_table_host(table, named.node);

	for (size_t i = 0; host != NULL && i < host->summary.port_count; i++) {
		const char *name = host->summary.ports[i].name;

		if (named.port == NULL || is(name, named.port))
			ail(table, host, rail_table_rail(table, host, name), state, text);
	}
}

static struct cut *
add_cut(struct rail_table *table, int rail, enum port_state state, const char *text)
{
	struct cut *cut = APPEND(table->cuts, table->cut_count);

	*APPEND(table->cut_remarks, table->cut_remark_count) =
		(struct rail_remark){0, cut->rail = rail, state, text};
	return cut;
}

static void
part_pair(struct rail_table *table, const struct known_fault *fault, enum port_state state,
	  const char *text)
{
	const struct table_host *ends[] = {rail_table_host(table, fault->near.node),
					   rail_table_host(table, fault->far.node)};
	int rail = rail_table_rail(table, ends[0], fault->near.port);
	struct cut *cut;

	if (rail < 0 || ends[1] == NULL)
		return;
	cut = add_cut(table, rail, state, text);
	for (int side = 0; side < 2; side++)
		*APPEND(cut->sides[side].hosts, cut->sides[side].count) = ends[side] - table->hosts;
}

void
rail_table_cut_off(struct rail_table *table, const uint64_t *inside, enum port_state state,
		   const char *text)
{
	uint64_t rails = 0;

	for (size_t host = 0; host < table->host_count; host++)
		rails |= inside[host];
	for (; rails != 0; rails &= rails - 1) {
		struct cut *cut = add_cut(table, __builtin_ctzll(rails), state, text);

		for (uint32_t host = 0; host < table->host_count; host++) {
			struct cut_side *side = &cut->sides[!(inside[host] & RAIL(cut->rail))];

			*APPEND(side->hosts, side->count) = host;
		}
	}
}

/* The members reach each other, but the others only badly or, if `is_cut`, not at all. */
static void
set_apart(struct rail_table *table, const struct known_fault *fault, bool is_cut, const char *text)
{
	g_autofree uint64_t *inside = g_new0(uint64_t, table->host_count + 1);

	for (size_t i = 0; i < fault->member_count; i++) {
		const struct table_host *host = rail_table_host(table, fault->members[i].node);
		int rail = rail_table_rail(table, host, fault->members[i].port);

		if (rail >= 0 && is_cut)
			inside[host - table->hosts] |= RAIL(rail);
		else if (rail >= 0)
			*APPEND(table->exposures, table->exposure_count) =
				(struct rail_remark){host - table->hosts, rail, .text = text};
	}
	/* Of a group, only some paths may be dead. */
	rail_table_cut_off(table, inside, is(fault->scope, "group") ? PORT_DEGRADED : PORT_DOWN,
			   text);
}

static void
add_fault(struct rail_table *table, const struct known_fault *fault)
{
	g_autofree char *sentence = g_strdup_printf("%s: %s", fault->kind, fault->summary);
	const char *text = g_string_chunk_insert_const(table->texts, sentence);
	bool is_dead = is(fault->kind, "dead");
	enum port_state state = is_dead && !is(fault->scope, "path") ? PORT_DOWN : PORT_DEGRADED;

	/* These are a daemon's troubles. A host that is gone is not heard either. */
	if (is(fault->kind, "overloaded") || is(fault->kind, "stalled") ||
	    is(fault->kind, "unreachable"))
		return;
	if (is(fault->scope, "fabric")) {
		int rail = find_name(table->rails, table->rail_count, fault->rail);

		for (size_t i = 0; i < table->host_count; i++)
			ail(table, &table->hosts[i], rail, state, text);
	} else if (is(fault->kind, "miswired")) {
		blame(table, fault->near, state, text);
		blame(table, fault->far, state, text);
	} else if (fault->far.node != NULL) {
		part_pair(table, fault, state, text);
	} else if (fault->near.node != NULL) {
		blame(table, fault->near, state, text);
	} else if (fault->member_count == 0) {
		*APPEND(table->upper_faults, table->upper_fault_count) = (struct upper_fault){
			{fault->from ?: fault->at, fault->to ?: fault->at}, text, is_dead};
	} else if (is(fault->scope, "switch") && fault->direction == NULL && !fault->certain) {
		/* It may be one uplink that was never traced. Ports that are cut off say so. */
		set_apart(table, fault, false, text);
	} else if (is(fault->scope, "switch") && fault->direction == NULL) {
		for (size_t i = 0; i < fault->member_count; i++)
			blame(table, fault->members[i], state, text);
	} else {
		set_apart(table, fault, is_dead, text);
	}
}

void
rail_table_make(struct rail_table *table, const struct fleet_facts *facts, enum rails_of kind)
{
	*table = (struct rail_table){.hosts = g_new0(struct table_host, facts->host_count + 1),
				     .host_count = facts->host_count,
				     .texts = g_string_chunk_new(1024)};
	for (size_t i = 0; i < facts->host_count; i++) {
		struct table_host *host = &table->hosts[i];

		host->news = &facts->hosts[i];
		host->is_heard =
			host->news->summary.bytes > 0 &&
			fields_unpack(host->news->summary, host_summary_fields, &host->summary);
		if (!host->is_heard)
			continue;
		byte_map_add(&table->by_name, TEXT_KEY(host->news->name), host);
		add_ports(table, host, kind);
	}
	for (size_t i = 0; kind == RAILS_OF_NICS && i < table->host_count; i++)
		if (table->hosts[i].is_heard)
			add_unprobed_nics(table, &table->hosts[i]);
	for (size_t i = 0; i < json_array_size(facts->faults); i++) {
		struct known_fault fault = {0};
		struct error err;

		if (fields_read(json_array_get(facts->faults, i), fault_fields, &fault, &err) == 0)
			add_fault(table, &fault);
		fields_free(fault_fields, &fault);
	}
}

struct contact {
	bool is_probed, succeeds;
};

static void
add_contact(struct contact *contact, const struct table_host *host, const struct table_host *peer)
{
	struct link_status status = {0};
	bool valid = host->news->links.bytes > 0 &&
		     fields_unpack(host->news->links, link_status_fields, &status);

	for (size_t i = 0; valid && i < status.edge_count; i++) {
		const struct probed_edge *edge = &status.edges[i];
		struct edge_figures figures;

		if (!is(edge->peer, peer->news->name) ||
		    !edge_figures_unpack(edge->figures, &figures))
			continue;
		contact->is_probed = true;
		contact->succeeds |= figures.completed > 0;
	}
	fields_free(link_status_fields, &status);
}

void
rail_table_widen_cuts(struct rail_table *table)
{
	for (size_t i = 0, count = table->cut_count; i < count; i++) {
		const struct cut known = table->cuts[i];
		struct contact contact = {0};

		if (table->cut_remarks[i].state != PORT_DOWN || known.sides[0].count != 1 ||
		    known.sides[1].count != 1)
			continue;

		const uint32_t ends[] = {known.sides[0].hosts[0], known.sides[1].hosts[0]};
		const struct table_host *a = &table->hosts[ends[0]], *b = &table->hosts[ends[1]];

		add_contact(&contact, a, b);
		add_contact(&contact, b, a);
		if (!contact.is_probed || contact.succeeds)
			continue;

		g_autofree char *sentence = g_strdup_printf(
			"%s and %s reach each other on no rail on which they are probed",
			table->hosts[MIN(ends[0], ends[1])].news->name,
			table->hosts[MAX(ends[0], ends[1])].news->name);
		const char *text = g_string_chunk_insert_const(table->texts, sentence);

		for (uint64_t rails = a->rails & b->rails & ~RAIL(known.rail); rails != 0;
		     rails &= rails - 1) {
			struct cut *cut =
				add_cut(table, __builtin_ctzll(rails), PORT_DEGRADED, text);

			for (int side = 0; side < 2; side++)
				*APPEND(cut->sides[side].hosts, cut->sides[side].count) =
					ends[side];
		}
	}
}

void
rail_table_free(struct rail_table *table)
{
	for (size_t i = 0; i < table->host_count; i++)
		fields_free(host_summary_fields, &table->hosts[i].summary);
	for (size_t i = 0; i < table->cut_count; i++)
		for (int side = 0; side < 2; side++)
			g_free(table->cuts[i].sides[side].hosts);
	g_free(table->hosts);
	g_free(table->cuts);
	g_free(table->cut_remarks);
	g_free(table->ailments);
	g_free(table->exposures);
	g_free(table->upper_faults);
	byte_map_clear(&table->by_name, NULL);
	g_string_chunk_free(table->texts);
}

struct table_host *
rail_table_host(const struct rail_table *table, const char *name)
{
	return name != NULL ? byte_map_get(&table->by_name, TEXT_KEY(name)) : NULL;
}

int
rail_table_rail(const struct rail_table *table, const struct table_host *host, const char *port)
{
	for (size_t i = 0; host != NULL && i < host->summary.port_count; i++)
		if (is(host->summary.ports[i].name, port))
			return find_name(table->rails, table->rail_count,
					 host->summary.ports[i].rail);
	return -1;
}

char *
rail_table_list(const struct rail_table *table, const bool *listed)
{
	g_autofree const char **names = NULL;
	size_t count = 0;

	for (size_t i = 0; i < table->host_count; i++)
		if (listed[i])
			*APPEND(names, count) = table->hosts[i].news->name;
	return hostlist_fold(names, count, HOSTLIST_BYTES);
}
