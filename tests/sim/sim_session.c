/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "estimate/reducer.h"
#include "sim_cluster.h"

#define GAP_NS (2 * NS_PER_US)
#define TURNAROUND_NS (20 * NS_PER_US)
/* An engine would have given up on such a packet. */
#define TIMEOUT_NS (10 * NS_PER_MS)

/* One end of an edge's session. */
struct sim_session {
	struct sim_node *owner, *peer;
	unsigned int port;
	struct node_session *run;
	uint32_t session_id, seq;
	struct reducer *reducer; /* NULL at the end that reflects */
	struct sim_liar liar;
	const struct sim_session *far_end;
	int64_t due_ns;
	bool stopped;
	struct sim_session *next;
};

void *
session_start(void *context, struct node_session *run, const struct edge_order *order,
	      UNUSED struct error *err)
{
	struct sim_node *owner = context;
	struct sim_cluster *cluster = owner->cluster;
	struct sim_session *session = malloc(sizeof(*session));

	*session = (struct sim_session){
		.owner = owner,
		.peer = &cluster->nodes[order->peer_address[0] | order->peer_address[1] << 8],
		.port = order->port,
		.run = run,
		.session_id = order->session.key.id,
		.reducer = order->session.cadence_ns > 0 ? reducer_create(&order->fit) : NULL,
		.next = cluster->sessions,
	};
	for (struct sim_session *other = cluster->sessions; other != NULL; other = other->next) {
		if (other->session_id == session->session_id && other->owner == session->peer) {
			session->far_end = other;
			other->far_end = session;
		}
	}
	return cluster->sessions = session;
}

void
session_stop(UNUSED void *context, void *session)
{
	((struct sim_session *)session)->stopped = true;
}

static void
end_session(struct sim_session *session)
{
	const struct slice *slice = session->reducer ? reducer_flush(session->reducer) : NULL;

	if (slice != NULL)
		node_session_slice(session->run, slice);
	node_session_stopped(session->run);
	reducer_destroy(session->reducer);
	free(session);
}

void
sessions_reap(struct sim_cluster *cluster)
{
	for (struct sim_session *each = cluster->sessions; each != NULL; each = each->next)
		if (each->far_end != NULL && each->far_end->stopped)
			each->far_end = NULL;
	for (struct sim_session **link = &cluster->sessions, *session; (session = *link) != NULL;) {
		if (session->stopped) {
			*link = session->next;
			end_session(session);
		} else {
			link = &session->next;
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
exchange_once(struct sim_cluster *cluster, struct sim_session *session)
{
	const struct sim_node *src = session->owner, *dst = session->peer;
	struct exchange exchange = {.sent_ns = sim_local_ns(src), .seq = session->seq++};
	int64_t true_ns = cluster->true_ns;
	const struct slice *slice;

	if (session->far_end != NULL && sim_node_awake(dst) && src->side == dst->side &&
	    !src->unplugged && !dst->unplugged) {
		exchange.completed =
			cross(src, dst, session->port, &true_ns, exchange.passages[FORWARD]);
		true_ns += TURNAROUND_NS;
		exchange.completed &=
			cross(dst, src, session->port, &true_ns, exchange.passages[BACKWARD]);
	}
	if (cluster->settings.lies)
		sim_liar_touch(&session->liar, &exchange, cluster->random);
	if ((slice = reducer_add(session->reducer, &exchange)) != NULL)
		node_session_slice(session->run, slice);
}

void
sessions_exchange(struct sim_cluster *cluster)
{
	for (struct sim_session *each = cluster->sessions; each != NULL; each = each->next) {
		if (each->reducer == NULL || cluster->true_ns < each->due_ns ||
		    !sim_node_awake(each->owner))
			continue;
		each->due_ns = cluster->true_ns + cluster->settings.cadence_ns;
		exchange_once(cluster, each);
	}
}
