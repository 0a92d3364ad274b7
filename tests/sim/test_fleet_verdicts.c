/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Whatever befalls a fleet of whole daemons, no sound port is blamed and no dead one is healthy
 * or given to a job. Faults are found, and forgotten once they are mended. Only this file knows
 * what was injected.
 */
#include <criterion/criterion.h>
#include <glib.h>
#include <math.h>

#include "base/phrase.h"
#include "base/vector.h"
#include "diagnose/fault.h"
#include "random_world.h"
#include "sched/alloc/allocate.h"
#include "scratch.h"
#include "sim_cluster.h"

#define QUICK_WORLDS 12
#define EPISODES 2
#define INJECTIONS_MAX 3
#define DEAD_AND_HEALTHY_MAX_NS (5 * NS_PER_S)
#define ALLOCATION_PERIOD_NS (10 * SIM_STEP_NS)
#define START_S 6
#define FINDING_S 12
#define RECOVERY_S 16
/* A core that would have slept through most of a shorter pause is hardly kept from running. */
#define PLAIN_STARVATION_NS (300 * NS_PER_MS)
#define PATHS 8

TestSuite(fleet_verdicts, .init = scratch_create, .fini = scratch_remove);

enum injection_kind {
	PORT_UNPLUGGED,
	PORT_SWALLOWS, /* one way or both, with its link up */
	PORT_LOSES,
	UPLINK_UNPLUGGED, /* routing avoids it */
	UPLINK_SWALLOWS,
	LEAF_CUT_OFF, /* all its uplinks are unplugged */
	CORE_STALLS,
	CORE_STARVES, /* it runs for one step in several */
	DAEMON_STALLS,
	DAEMON_STARVES,
	DAEMON_ENDS,
	HOST_SWITCHED_OFF,
	INJECTION_KINDS,
};

static const char *const injection_names[] = {
	"unplugged port", "dead port",      "lossy port",   "unplugged uplink",
	"dead uplink",    "cut-off leaf",   "stalled core", "starved core",
	"stalled daemon", "starved daemon", "ended daemon", "host switched off"};

struct injection {
	enum injection_kind kind;
	unsigned int host, rail, spine; /* an uplink is one of the host's leaf */
	double loss_chance[2];
	int64_t since_ns, pause_ns;
};

struct tally {
	uint64_t health_checks, dead_checks, allocations, diagnoses, findings, overflows;
	uint64_t injected[INJECTION_KINDS], found[INJECTION_KINDS];
};

/* What an episode has made true. It holds until the fleet has had time to recover. */
struct truth {
	bool away[SIM_NODES_MAX], busy[SIM_NODES_MAX];
	bool faulty[SIM_RAILS_MAX][SIM_NODES_MAX];
	/* Bad uplinks leave it half its peers at most, or other faults leave it none. */
	bool cut_off[SIM_RAILS_MAX][SIM_NODES_MAX];
	bool parted[SIM_RAILS_MAX][SIM_NODES_MAX][SIM_NODES_MAX]; /* by uplinks, on some path */
};

struct findings {
	struct fault_record *faults;
	size_t count;
};

static const struct field findings_fields[] = {
	{ARRAY_OF("faults", fault_record_fields, struct findings, faults, count), .required = true},
	{0},
};

struct world {
	uint64_t seed;
	struct seeded *random;
	/* For packets and queries, so that a change to the daemon leaves the faults the same. */
	struct seeded traffic;
	struct tally *tally;
	struct sim_network network;
	struct sim_cluster *cluster;
	unsigned int hosts, rails;
	bool never_on[SIM_NODES_MAX];
	size_t injection_count;
	struct injection injections[INJECTIONS_MAX];
	bool mended;
	struct truth truth;
	struct sim_inquiry inquiry;
	struct findings findings; /* of the latest diagnosis */
	json_t *reply;            /* the same, with each fault's lists */
	struct fabric_map *map;   /* NULL in a world whose routers do not answer */
	struct topology *topology;
	struct grant grant;
};

static void PRINTF_LIKE(2) fail(struct world *world, const char *format, ...)
{
	g_autoptr(GString) text = g_string_new(NULL);
	va_list arguments;

	va_start(arguments, format);
	g_string_append_vprintf(text, format, arguments);
	va_end(arguments);
	g_string_append_printf(text, "\n  %u hosts, %u to a leaf, %u rails, %u spines, %s",
			       world->hosts, world->network.hosts_per_leaf, world->rails,
			       world->network.spines, world->map != NULL ? "mapped" : "no routes");
	for (unsigned int host = 0; host < world->hosts; host++)
		if (world->never_on[host])
			g_string_append_printf(text, "; n%u is off", host);
	FOR_EACH(each, world->injections, world->injection_count)
		g_string_append_printf(
			text, "\n  at %.2f s, n%u, rail %u: %s (up %.2f, down %.2f)%s",
			each->since_ns / 1e9, each->host, each->rail, injection_names[each->kind],
			each->loss_chance[SIM_UP], each->loss_chance[SIM_DOWN],
			world->mended ? ", mended" : "");
	for (size_t i = 0; i < world->findings.count; i++) {
		const struct fault_record *fault = &world->findings.faults[i];

		g_string_append_printf(text, "\n  last diagnosis: %s: %s: %s", fault->kind,
				       fault->summary, fault->evidence);
	}
	cr_assert_fail("SONDE_SEED=%lu, at %.2f s: %s", world->seed, world->cluster->true_ns / 1e9,
		       text->str);
}

/* The truth. */

static bool
are_peers(const struct world *world, unsigned int host, unsigned int other, unsigned int rail)
{
	const struct sim_node *node = &world->cluster->nodes[host];

	return node->node != NULL && !world->never_on[other] &&
	       sim_nodes_have_edge(node, &world->cluster->nodes[other], rail);
}

/* The peers that could show the port to be sound. */
static unsigned int
count_witnesses(const struct world *world, unsigned int host, unsigned int rail)
{
	const struct truth *truth = &world->truth;
	unsigned int count = 0;

	for (unsigned int peer = 0; peer < world->hosts; peer++)
		count += are_peers(world, host, peer, rail) && !truth->away[peer] &&
			 !truth->busy[peer] && !truth->faulty[rail][peer] &&
			 !truth->parted[rail][host][peer];
	return count;
}

static void
note_routes(struct world *world, unsigned int rail)
{
	struct truth *truth = &world->truth;

	for (struct sim_flow flow = {rail}; flow.from < world->hosts; flow.from++)
		for (flow.to = 0; flow.to < world->hosts; flow.to++)
			for (flow.path = 0; flow.path < PATHS; flow.path++)
				if (sim_network_uplink_loss(&world->network, &flow) > 0)
					truth->parted[rail][flow.from][flow.to] =
						truth->parted[rail][flow.to][flow.from] = true;
	for (unsigned int host = 0; host < world->hosts; host++) {
		unsigned int witnesses = count_witnesses(world, host, rail), parted = 0, faulty = 0;

		for (unsigned int peer = 0; peer < world->hosts; peer++) {
			if (!are_peers(world, host, peer, rail))
				continue;
			parted += truth->parted[rail][host][peer];
			faulty += truth->faulty[rail][peer];
		}
		truth->cut_off[rail][host] |= (parted > 0 && parted + faulty >= witnesses) ||
					      (faulty > 0 && witnesses == 0);
	}
}

static bool
may_blame(const struct world *world, unsigned int host, unsigned int rail)
{
	return world->truth.faulty[rail][host] || world->truth.cut_off[rail][host];
}

/* The checks. */

/* Returns a bit for each rail that a job with all the host's GPUs would get. */
static unsigned int
allocate_rails(struct world *world, unsigned int host)
{
	const struct demand demand = demand_preset(world->topology);
	struct nic_state states[TOPOLOGY_NICS_MAX] = {0};
	struct probed_port probed[SIM_RAILS_MAX];
	struct port_facts ports[SIM_RAILS_MAX];
	unsigned int rails = 0;
	struct error err;

	world->tally->allocations++;
	for (unsigned int rail = 0; rail < world->rails; rail++) {
		ports[rail] = sim_node_port_facts(&world->cluster->nodes[host], rail);
		probed[rail] = (struct probed_port){.device = ports[rail].name,
						    .health = ports[rail].health,
						    .reason = "by its port's probes"};
	}
	nic_states_assess(world->topology, NULL, probed, world->rails, states);
	if (allocate(world->topology, &demand, states, &world->grant, &err) < 0)
		return 0;
	for (unsigned int nic = 0; nic < world->rails; nic++)
		if (world->grant.nics[nic].channels > 0)
			rails |= 1U << sim_port_number(world->grant.nics[nic].name);
	return rails;
}

static bool
has_healthy_port(const struct world *world, unsigned int host)
{
	for (unsigned int rail = 0; rail < world->rails; rail++)
		if (health_monitor_port(world->cluster->nodes[host].monitor, rail)->state ==
		    PORT_HEALTHY)
			return true;
	return false;
}

static void
check_health(struct world *world, unsigned int host, unsigned int rail)
{
	const struct port_health *health =
		health_monitor_port(world->cluster->nodes[host].monitor, rail);

	world->tally->health_checks++;
	/* A port's peers change when members leave the roster. */
	if (health->state > PORT_HEALTHY && !world->mended && !may_blame(world, host, rail))
		note_routes(world, rail);
	if (health->state > PORT_HEALTHY && !may_blame(world, host, rail))
		fail(world, "the sound port %u of n%u, with %u witnesses, is %s: %s", rail, host,
		     count_witnesses(world, host, rail), port_state_names[health->state],
		     health->reason);
	FOR_EACH(each, world->injections, world->injection_count) {
		if (world->mended || each->kind > PORT_SWALLOWS || each->host != host ||
		    each->rail != rail ||
		    world->cluster->true_ns - each->since_ns < DEAD_AND_HEALTHY_MAX_NS)
			continue;
		world->tally->dead_checks++;
		if (health->state == PORT_HEALTHY)
			fail(world, "the dead port %u of n%u is healthy", rail, host);
		/* A job may get a port that is not known to be down, if there is none better. */
		if (world->cluster->true_ns % ALLOCATION_PERIOD_NS == 0 &&
		    (has_healthy_port(world, host) || health->state == PORT_DOWN) &&
		    allocate_rails(world, host) >> rail & 1)
			fail(world, "the dead port %u of n%u is given to a job", rail, host);
	}
}

static bool
is_of_network(const struct fault_record *fault)
{
	return g_strv_contains((const char *const[]){"dead", "lossy", "slow", NULL}, fault->kind);
}

static const json_t *
list_of(const struct world *world, const struct fault_record *fault, const char *key)
{
	const json_t *faults = json_object_get(world->reply, "faults");

	return json_object_get(json_array_get(faults, fault - world->findings.faults), key);
}

static bool
is_troubled(const struct world *world, unsigned int rail, unsigned int host, unsigned int peer)
{
	const struct truth *truth = &world->truth;

	return truth->parted[rail][host][peer] || truth->faulty[rail][host] ||
	       truth->faulty[rail][peer];
}

/* A link or a switch must list flows that lose packets, and a group only ports that have some. */
static bool
is_place_founded(const struct world *world, const struct fault_record *fault)
{
	bool is_group = strcmp(fault->scope, "group") == 0;
	const json_t *items = list_of(world, fault, is_group ? "members" : "flows"), *item;
	size_t i;

	json_array_foreach(items, i, item) {
		unsigned int host = sim_node_number(text_of(item, is_group ? "node" : "src"));
		unsigned int rail = sim_port_number(text_of(item, is_group ? "port" : "src_port"));
		bool troubled = false;

		for (unsigned int peer = 0; peer < world->hosts; peer++)
			troubled |= (is_group || peer == sim_node_number(text_of(item, "dst"))) &&
				    is_troubled(world, rail, host, peer);
		if (!troubled)
			return false;
	}
	return json_array_size(items) > 0 || strstr(fault->evidence, "links are down") != NULL;
}

static bool
is_founded(const struct world *world, const struct fault_record *fault)
{
	const struct truth *truth = &world->truth;
	unsigned int host, rail = 0;

	if (g_strv_contains((const char *const[]){"slow", "mtu", "miswired", NULL}, fault->kind))
		return false;
	if (strcmp(fault->scope, "fabric") == 0)
		return memchr(truth->cut_off, true, sizeof(truth->cut_off)) != NULL;
	if (fault->node[0] == '\0')
		return is_place_founded(world, fault);
	host = sim_node_number(fault->node);
	if (strcmp(fault->kind, "overloaded") == 0)
		return truth->busy[host];
	if (!is_of_network(fault))
		return truth->away[host] || world->never_on[host];
	if (strcmp(fault->scope, "host") == 0) {
		while (rail < world->rails && may_blame(world, host, rail))
			rail++;
		return rail == world->rails;
	}
	rail = sim_port_number(fault->port);
	if (strcmp(fault->scope, "port") == 0)
		return may_blame(world, host, rail);
	return fault->peer[0] != '\0' ? is_troubled(world, rail, host, sim_node_number(fault->peer))
				      : may_blame(world, host, rail);
}

/* Returns whether a diagnosis has come in. */
static bool
check_diagnosis(struct world *world)
{
	json_t *reply;
	struct error err;

	world->inquiry.map = world->map;
	reply = world->inquiry.asker != NULL ? sim_inquiry_poll(&world->inquiry) : NULL;

	if (reply == NULL)
		return false;
	fields_free(findings_fields, &world->findings);
	world->findings = (struct findings){0};
	cr_assert_eq(fields_read(reply, findings_fields, &world->findings, &err), 0, "%s",
		     err.text);
	json_decref(world->reply);
	world->reply = reply;
	world->tally->diagnoses++;
	world->tally->findings += world->findings.count;
	for (size_t i = 0; i < world->findings.count; i++)
		if (!is_founded(world, &world->findings.faults[i]))
			fail(world, "finding %zu is unfounded", i + 1);
	return true;
}

static void
ask_for_diagnosis(struct world *world)
{
	struct sim_node *asker =
		&world->cluster->nodes[seeded_below(&world->traffic, world->hosts)];

	if (world->inquiry.asker == NULL && sim_node_awake(asker))
		sim_inquiry_begin(&world->inquiry, asker);
}

/* Returns whether a diagnosis has come in. */
static bool
step(struct world *world)
{
	struct sim_cluster *cluster = world->cluster;

	FOR_EACH(each, world->injections, world->injection_count) {
		struct sim_node *node = &cluster->nodes[each->host];
		int64_t *until_ns = each->kind == CORE_STARVES ? &node->core_frozen_until_ns
							       : &node->frozen_until_ns;

		if ((each->kind == CORE_STARVES || each->kind == DAEMON_STARVES) &&
		    !world->mended && cluster->true_ns > *until_ns)
			*until_ns = cluster->true_ns + each->pause_ns;
	}
	sim_cluster_run(cluster, SIM_STEP_NS / 1e9);
	for (unsigned int host = 0; host < world->hosts; host++)
		for (unsigned int rail = 0; rail < world->rails; rail++)
			if (sim_node_awake(&cluster->nodes[host]))
				check_health(world, host, rail);
	if (seeded_chance(&world->traffic, 0.05))
		ask_for_diagnosis(world);
	return check_diagnosis(world);
}

static void
run(struct world *world, double seconds)
{
	for (int steps = (int)(seconds * 1e9 / SIM_STEP_NS); steps > 0; steps--)
		step(world);
}

static void
await_diagnosis(struct world *world)
{
	do
		ask_for_diagnosis(world);
	while (!step(world));
}

static bool
lists_member(const struct world *world, const struct fault_record *fault, unsigned int host,
	     unsigned int rail)
{
	const json_t *item;
	size_t i;

	json_array_foreach(list_of(world, fault, "members"), i, item)
		if (sim_node_number(text_of(item, "node")) == host &&
		    sim_port_number(text_of(item, "port")) == rail)
			return true;
	return false;
}

static bool
lists_address(const struct world *world, const struct fault_record *fault,
	      struct ip_address address)
{
	const json_t *item;
	size_t i;

	json_array_foreach(list_of(world, fault, "addresses"), i, item)
		if (strcmp(json_string_value(item), ip_text(&address).text) == 0)
			return true;
	return false;
}

/* A finding that is certain must be of the very place. A leaf's only host stands for the leaf. */
static bool
names_uplinks(const struct world *world, const struct fault_record *fault,
	      const struct injection *injection)
{
	unsigned int leaf = sim_network_leaf(&world->network, injection->host);

	if (!fault->certain)
		return true;
	if (strcmp(fault->scope, "port") == 0)
		return sim_network_leaf(&world->network, sim_node_number(fault->node)) == leaf &&
		       count_witnesses(world, sim_node_number(fault->node), injection->rail) == 0;
	if (injection->kind == LEAF_CUT_OFF)
		return lists_member(world, fault, injection->host, injection->rail) ||
		       (world->map == NULL && fault->peer[0] != '\0');
	return world->map == NULL || fault->peer[0] != '\0' ||
	       (strcmp(fault->scope, "link") == 0 &&
		lists_address(
			world, fault,
			sim_network_address(injection->rail, leaf, injection->spine, SIM_UP)));
}

static bool
names(const struct world *world, const struct fault_record *fault,
      const struct injection *injection)
{
	bool here = strcmp(fault->node, world->cluster->nodes[injection->host].name) == 0;

	if (injection->kind >= CORE_STALLS)
		return here && !is_of_network(fault);
	if (!is_of_network(fault) ||
	    (fault->port[0] != '\0' && sim_port_number(fault->port) != injection->rail))
		return false;
	if (injection->kind >= UPLINK_UNPLUGGED)
		return names_uplinks(world, fault, injection);
	/* Where all of a leaf's ports have failed, the leaf is likelier. */
	return (here && fault->peer[0] == '\0') ||
	       (world->injection_count > 1 &&
		lists_member(world, fault, injection->host, injection->rail));
}

static bool
is_diagnosed(const struct world *world, const struct injection *injection)
{
	for (size_t i = 0; i < world->findings.count; i++)
		if (names(world, &world->findings.faults[i], injection))
			return true;
	return false;
}

/* A host's fault shows in any company. A port's needs a sound host, and peers to tell it from. */
static bool
must_be_found(const struct world *world, const struct injection *injection)
{
	const struct truth *truth = &world->truth;
	unsigned int host = injection->host, rail = injection->rail;

	if (injection->kind == CORE_STARVES || injection->kind == DAEMON_STARVES)
		return injection->pause_ns >= PLAIN_STARVATION_NS;
	if (injection->kind >= CORE_STALLS)
		return true;
	if (injection->kind <= PORT_LOSES)
		return injection->kind == PORT_UNPLUGGED || count_witnesses(world, host, rail) >= 2;
	for (unsigned int peer = 0; world->injection_count == 1 && peer < world->hosts; peer++)
		if (are_peers(world, host, peer, rail) && truth->parted[rail][host][peer])
			return true;
	return false;
}

static void
check_found(struct world *world)
{
	size_t of_network = 0;

	/* A starved daemon's report may be late, and the answer then says that it is partial. */
	await_diagnosis(world);
	for (int i = 0; i < 20 && flag_of(world->reply, "partial"); i++) {
		run(world, 0.1);
		await_diagnosis(world);
	}
	/* One cause is one finding. Without routes, a few bad paths are too few to make a group. */
	for (size_t i = 0; i < world->findings.count; i++)
		of_network += is_of_network(&world->findings.faults[i]);

	if (of_network > 1 && world->injection_count == 1 &&
	    (world->map != NULL || world->injections[0].kind != UPLINK_SWALLOWS))
		fail(world, "one cause is %zu findings", of_network);
	FOR_EACH(each, world->injections, world->injection_count) {
		const struct sim_node *node = &world->cluster->nodes[each->host];

		if (!must_be_found(world, each))
			continue;
		if (!is_diagnosed(world, each))
			fail(world, "no finding names the %s of n%u", injection_names[each->kind],
			     each->host);
		if (each->kind <= PORT_LOSES &&
		    sim_node_port_facts(node, each->rail).health <= PORT_HEALTHY)
			fail(world, "the %s of n%u is not degraded or down",
			     injection_names[each->kind], each->host);
		world->tally->found[each->kind]++;
	}
}

static void
check_all_healthy(struct world *world)
{
	for (unsigned int host = 0; host < world->hosts; host++) {
		const struct sim_node *node = &world->cluster->nodes[host];
		unsigned int granted;

		if (world->never_on[host])
			continue;
		granted = allocate_rails(world, host);
		for (unsigned int rail = 0; rail < world->rails; rail++) {
			if (count_witnesses(world, host, rail) == 0)
				continue;
			if (sim_node_port_facts(node, rail).health != PORT_HEALTHY)
				fail(world, "port %u of n%u is not healthy", rail, host);
			if (!(granted >> rail & 1))
				fail(world, "a job does not get port %u of n%u", rail, host);
		}
	}
}

/* The episodes. */

static bool
is_spared(const struct world *world, unsigned int host)
{
	for (size_t i = 0; i < world->injection_count; i++)
		if (world->injections[i].host == host)
			return false;
	return !world->never_on[host];
}

static struct injection
random_injection(const struct world *world)
{
	struct seeded *random = world->random;
	struct injection injection = {.since_ns = world->cluster->true_ns};
	unsigned int ways = 1 + seeded_below(random, 3);
	double loss_chance = exp(seeded_uniform(random, log(0.05), log(0.5)));

	injection.kind = seeded_below(random, INJECTION_KINDS);
	if (seeded_chance(random, 0.25))
		injection.kind = PORT_SWALLOWS + seeded_below(random, 2);
	do
		injection.host = seeded_below(random, world->hosts);
	while (!is_spared(world, injection.host));
	/* Faults on one rail are the hardest to tell apart. */
	injection.rail = world->injection_count > 0 && seeded_chance(random, 0.7)
				 ? world->injections[0].rail
				 : seeded_below(random, world->rails);
	injection.spine = seeded_below(random, world->network.spines);
	injection.pause_ns = SIM_STEP_NS * log_uniform(random, 4, 40);
	for (int way = SIM_UP; way <= SIM_DOWN; way++)
		if (ways >> way & 1)
			injection.loss_chance[way] = injection.kind == PORT_LOSES ? loss_chance : 1;
	return injection;
}

static void
trace_routes(struct world *world)
{
	map_unref(world->map);
	world->map = world->network.hash_seed % 2 == 0
			     ? sim_network_map(&world->network, world->hosts, world->rails, PATHS,
					       world->never_on)
			     : NULL;
}

static void
inject(struct world *world)
{
	const struct injection injection = random_injection(world);
	unsigned int host = injection.host, leaf = sim_network_leaf(&world->network, host);
	struct sim_cable *uplinks = world->network.uplinks[injection.rail][leaf];
	struct sim_cable *cable = injection.kind <= PORT_LOSES
					  ? &world->network.access[injection.rail][host]
					  : &uplinks[injection.spine];
	struct sim_node *node = &world->cluster->nodes[host];
	struct truth *truth = &world->truth;

	world->injections[world->injection_count++] = injection;
	world->tally->injected[injection.kind]++;
	switch (injection.kind) {
	case PORT_UNPLUGGED:
	case UPLINK_UNPLUGGED:
		cable->unplugged = true;
		break;
	case PORT_SWALLOWS:
	case PORT_LOSES:
	case UPLINK_SWALLOWS:
		memcpy(cable->loss_chance, injection.loss_chance, sizeof(cable->loss_chance));
		break;
	case LEAF_CUT_OFF:
		for (unsigned int spine = 0; spine < world->network.spines; spine++)
			uplinks[spine].unplugged = true;
		break;
	case CORE_STALLS:
		node->core_frozen_until_ns = TIME_NEVER;
		break;
	case DAEMON_STALLS:
		node->frozen_until_ns = TIME_NEVER;
		break;
	case DAEMON_ENDS:
		sim_node_kill(node);
		break;
	case HOST_SWITCHED_OFF:
		sim_node_switch_off(node);
		break;
	default: /* step() does the starving */
		break;
	}
	truth->faulty[injection.rail][host] = injection.kind <= PORT_LOSES;
	truth->busy[host] = injection.kind >= CORE_STALLS && injection.kind <= DAEMON_STARVES;
	truth->away[host] = injection.kind == DAEMON_STALLS || injection.kind >= DAEMON_ENDS;
	for (unsigned int rail = 0; rail < world->rails; rail++)
		note_routes(world, rail);
	trace_routes(world);
}

static void
mend(struct world *world)
{
	memset(world->network.access, 0, sizeof(world->network.access));
	memset(world->network.uplinks, 0, sizeof(world->network.uplinks));
	FOR_EACH(each, world->injections, world->injection_count) {
		struct sim_node *node = &world->cluster->nodes[each->host];

		node->frozen_until_ns = node->core_frozen_until_ns = 0;
		if (each->kind == HOST_SWITCHED_OFF)
			sim_node_reboot(node);
		if (node->node == NULL)
			sim_node_start(node);
	}
	world->mended = true;
	trace_routes(world);
}

static void
run_episode(struct world *world)
{
	unsigned int running = 0;

	for (unsigned int host = 0; host < world->hosts; host++)
		running += !world->never_on[host];
	world->injection_count = 0;
	world->mended = false;
	for (size_t count = 1 + seeded_below(world->random, MIN(running / 2, INJECTIONS_MAX));
	     count > 0; count--) {
		inject(world);
		run(world, seeded_uniform(world->random, 0, 2));
	}
	if (seeded_chance(world->random, 0.75)) {
		run(world, FINDING_S);
		check_found(world);
	}
	mend(world);
	run(world, RECOVERY_S);
	await_diagnosis(world);
	world->truth = (struct truth){0};
	check_all_healthy(world);
}

/* A GPU and a NIC for each rail, all on one switch, so that a job can do without any one NIC. */
static struct topology *
make_topology(unsigned int rails)
{
	g_autoptr(GString) xml = g_string_new("<system><cpu numaid='0'><pci>");
	struct topology_settings settings = {0};
	struct topology *topology;
	struct error err;

	for (unsigned int rail = 0; rail < rails; rail++)
		g_string_append_printf(xml,
				       "<pci busid='e%u:00.0' class='0x030200'/>"
				       "<pci busid='f%u:00.0'><nic><net name='sim%u'/></nic></pci>",
				       rail, rail, rail);
	g_string_append(xml, "</pci></cpu></system>");
	scratch_write("host.xml", xml->str);
	settings.files = json_pack("[s]", scratch_path("host.xml").text);
	cr_assert_eq(topology_load(&settings, &topology, &err), 0, "%s", err.text);
	json_decref(settings.files);
	return topology;
}

static void
try_world(struct tally *tally, struct seeded *random)
{
	static const unsigned int rail_counts[] = {1, 1, 2, 2, 4, 8};
	g_autofree struct world *world = g_new0(struct world, 1);
	struct sim_cluster_settings settings;

	world->seed = random->state;
	world->random = random;
	world->tally = tally;
	world->hosts = 4 + seeded_below(random, 9);
	world->rails = rail_counts[seeded_below(random, ARRAY_SIZE(rail_counts))];
	world->network.hosts_per_leaf = 2 + seeded_below(random, 3);
	world->network.spines = 2 + seeded_below(random, SIM_SPINES_MAX - 1);
	world->network.hash_seed = seeded_next(random);
	world->topology = make_topology(world->rails);

	/* The daemon's defaults. */
	settings = sim_cluster_plain(world->hosts);
	settings.ports = world->rails;
	settings.degree = 0;
	settings.cadence_ns = AUTO_CADENCE_MIN_NS;
	settings.probe_budget_per_s = 240;
	settings.limits.max_loss = MAX_LOSS_DEFAULT;
	settings.network = &world->network;
	settings.queue_packets = 512 << seeded_below(random, 2);
	world->traffic.state = seeded_next(random);
	world->cluster = sim_cluster_create(settings, &world->traffic);
	world->cluster->seed = world->seed;

	for (unsigned int off = seeded_below(random, world->hosts / 3); off > 0; off--)
		world->never_on[seeded_below(random, world->hosts)] = true;
	for (unsigned int host = 0; host < world->hosts; host++)
		if (!world->never_on[host])
			sim_node_start(&world->cluster->nodes[host]);
	trace_routes(world);
	run(world, START_S);
	check_all_healthy(world);
	for (int episode = 0; episode < EPISODES; episode++)
		run_episode(world);
	await_diagnosis(world);

	tally->overflows += world->cluster->audit.overflows;
	fields_free(findings_fields, &world->findings);
	json_decref(world->reply);
	map_unref(world->map);
	topology_destroy(world->topology);
	sim_cluster_destroy(world->cluster);
}

Test(fleet_verdicts, hold_the_truth_in_random_worlds)
{
	unsigned long worlds = random_world_count(QUICK_WORLDS);
	struct seeded random = seeded_start("random verdicts", 2);
	FILE *report = stderr; /* a cluster silences the nodes' logs */
	struct tally tally = {0};

	for (unsigned long i = 0; i < worlds; i++)
		try_world(&tally, &random);
	fprintf(report,
		"random verdicts: %lu checks of health (%lu of dead ports), %lu allocations, %lu "
		"diagnoses with %lu "
		"findings, %lu packets overflowed\n",
		tally.health_checks, tally.dead_checks, tally.allocations, tally.diagnoses,
		tally.findings, tally.overflows);
	for (int kind = 0; kind < INJECTION_KINDS; kind++)
		fprintf(report, "  %s: %lu injected, %lu had to be found\n", injection_names[kind],
			tally.injected[kind], tally.found[kind]);

	/* A test that finds nothing to check proves nothing. Another seed may lack some fault. */
	if (worlds >= QUICK_WORLDS && getenv("SONDE_SEED") == NULL)
		cr_expect(tally.dead_checks > 50 * worlds && tally.diagnoses > 10 * worlds &&
			  tally.overflows > worlds && tally.found[PORT_SWALLOWS] > 0 &&
			  tally.found[PORT_LOSES] > 0);
}
