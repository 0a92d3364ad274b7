/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "estimate/reducer.h"
#include "sim_cluster.h"

#define GAP_NS (2 * NS_PER_US)
#define TURNAROUND_NS (20 * NS_PER_US)
/* An engine would have given up on such a packet. */
#define TIMEOUT_NS (10 * NS_PER_MS)

/* One end of an edge's session. */
struct sim_circuit {
	struct sim_node *owner, *peer;
	unsigned int port;
	struct edge_run *run;
	uint32_t session_id, seq;
	struct reducer *reducer; /* NULL at the end that reflects */
	struct sim_liar liar;
	const struct sim_circuit *far_end;
	int64_t due_ns;
	bool stopped;
	struct sim_circuit *next;
};

void *
circuit_start(void *context, struct edge_run *run, const struct edge_order *order,
	      UNUSED struct error *err)
{
	struct sim_node *owner = context;
	struct sim_cluster *cluster = owner->cluster;
	struct sim_circuit *circuit = malloc(sizeof(*circuit));

	*circuit = (struct sim_circuit){
		.owner = owner,
		.peer = &cluster->nodes[order->peer_address[0]],
		.port = order->port,
		.run = run,
		.session_id = order->link.session.id,
		.reducer = order->link.cadence_ns > 0 ? reducer_create(&order->fit) : NULL,
		.next = cluster->circuits,
	};
	for (struct sim_circuit *other = cluster->circuits; other != NULL; other = other->next) {
		if (other->session_id == circuit->session_id && other->owner == circuit->peer) {
			circuit->far_end = other;
			other->far_end = circuit;
		}
	}
	return cluster->circuits = circuit;
}

void
circuit_stop(UNUSED void *context, void *circuit)
{
	((struct sim_circuit *)circuit)->stopped = true;
}

static void
end_circuit(struct sim_circuit *circuit)
{
	const struct slice *slice = circuit->reducer ? reducer_flush(circuit->reducer) : NULL;

	if (slice != NULL)
		node_edge_slice(circuit->run, slice);
	node_edge_stopped(circuit->run);
	reducer_destroy(circuit->reducer);
	free(circuit);
}

void
circuits_reap(struct sim_cluster *cluster)
{
	for (struct sim_circuit *each = cluster->circuits; each != NULL; each = each->next)
		if (each->far_end != NULL && each->far_end->stopped)
			each->far_end = NULL;
	for (struct sim_circuit **link = &cluster->circuits, *circuit; (circuit = *link) != NULL;) {
		if (circuit->stopped) {
			*link = circuit->next;
			end_circuit(circuit);
		} else {
			link = &circuit->next;
		}
	}
}

/* Sends a pair at *true_ns, and moves that to when both have arrived. False if one is lost. */
static bool
cross(const struct sim_node *from, const struct sim_node *to, unsigned int port, int64_t *true_ns,
      struct passage passages[2])
{
	struct sim_cluster *cluster = from->cluster;
	const struct sim_link *link = &cluster->links[from - cluster->nodes][to - cluster->nodes];
	int64_t leaves_ns = *true_ns;
	bool whole = true;

	for (int part = 0; part < 2; part++, leaves_ns += GAP_NS) {
		int64_t delay_ns = sim_link_carry(link, port, leaves_ns, cluster->random);

		if (delay_ns < 0 || delay_ns > TIMEOUT_NS) {
			whole = false;
			continue;
		}
		passages[part].tx = sim_stamp_sent(&from->boot->host, leaves_ns, cluster->random);
		passages[part].rx =
			sim_stamp_received(&to->boot->host, leaves_ns + delay_ns, cluster->random);
		*true_ns = MAX(*true_ns, leaves_ns + delay_ns);
	}
	return whole;
}

static void
exchange_once(struct sim_cluster *cluster, struct sim_circuit *circuit)
{
	const struct sim_node *src = circuit->owner, *dst = circuit->peer;
	struct exchange exchange = {.sent_ns = sim_local_ns(src), .seq = circuit->seq++};
	int64_t true_ns = cluster->true_ns;
	const struct slice *slice;

	if (circuit->far_end != NULL && sim_node_awake(dst) && src->side == dst->side &&
	    !src->unplugged && !dst->unplugged) {
		exchange.completed =
			cross(src, dst, circuit->port, &true_ns, exchange.passages[FORWARD]);
		true_ns += TURNAROUND_NS;
		exchange.completed &=
			cross(dst, src, circuit->port, &true_ns, exchange.passages[BACKWARD]);
	}
	if (cluster->settings.lies)
		sim_liar_touch(&circuit->liar, &exchange, cluster->random);
	if ((slice = reducer_add(circuit->reducer, &exchange)) != NULL)
		node_edge_slice(circuit->run, slice);
}

void
circuits_exchange(struct sim_cluster *cluster)
{
	for (struct sim_circuit *each = cluster->circuits; each != NULL; each = each->next) {
		if (each->reducer == NULL || cluster->true_ns < each->due_ns ||
		    !sim_node_awake(each->owner))
			continue;
		each->due_ns = cluster->true_ns + cluster->settings.cadence_ns;
		exchange_once(cluster, each);
	}
}
