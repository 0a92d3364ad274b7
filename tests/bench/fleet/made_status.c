/* SPDX-License-Identifier: BSD-3-Clause */
#include "made_status.h"

#include <stdio.h>

#include "base/vector.h"
#include "diagnose/link_status.h"
#include "fabric/route.h"
#include "sched/alloc/host_summary.h"

#define PATHS 8
#define HOSTS_PER_LEAF 32
#define SPINES 16
#define EXCHANGES_PER_PATH 20

static const char *const port_names[MADE_RAILS] = {
	"verbs:mlx5_0:1", "verbs:mlx5_1:1", "verbs:mlx5_2:1", "verbs:mlx5_3:1",
	"verbs:mlx5_4:1", "verbs:mlx5_5:1", "verbs:mlx5_6:1", "verbs:mlx5_7:1"};
static const char *const nic_names[MADE_RAILS] = {"mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3",
						  "mlx5_4", "mlx5_5", "mlx5_6", "mlx5_7"};

static const char *const rail_names[MADE_RAILS] = {"0", "1", "2", "3", "4", "5", "6", "7"};

static bool
is_lossy(uint32_t host, uint32_t rail)
{
	return host == LOSSY_HOST && rail == LOSSY_RAIL;
}

static GBytes *
summary_of(uint32_t host)
{
	struct port_summary ports[MADE_RAILS];

	for (uint32_t rail = 0; rail < MADE_RAILS; rail++)
		ports[rail] =
			(struct port_summary){port_names[rail],
					      nic_names[rail],
					      is_lossy(host, rail) ? "lossy" : NULL,
					      is_lossy(host, rail) ? PORT_DEGRADED : PORT_HEALTHY,
					      ACTION_NONE,
					      true,
					      (host * 37 + rail * 11) % 600 / 1000.0,
					      250,
					      120,
					      8,
					      rail_names[rail]};
	return fields_pack(host_summary_fields,
			   &(struct host_summary){host == LOSSY_HOST ? PORT_DEGRADED : PORT_HEALTHY,
						  ACTION_NONE, host * 37 % 600 / 1000.0, MADE_RAILS,
						  64, ports, MADE_RAILS, .leases = host % 5 == 4});
}

static GBytes *
figures_of(uint32_t host, const struct made_edge *edge)
{
	const bool loses[DIRECTIONS] = {is_lossy(edge->peer, edge->rail),
					is_lossy(host, edge->rail)};
	const uint32_t lost = PACKETS_PER_TRIPLET * EXCHANGES_PER_PATH / 20;
	struct edge_record record = {.rtt = {true, 7000, 8000 + host % 500, 9000, 12000},
				     .tx_source = {STAMP_NIC, STAMP_NIC},
				     .rx_source = {STAMP_NIC, STAMP_NIC},
				     .path_count = PATHS};
	struct edge_figures figures;

	for (unsigned int i = 0; i < PATHS; i++) {
		struct path_summary *path = &record.paths[i];

		*path = (struct path_summary){EXCHANGES_PER_PATH, EXCHANGES_PER_PATH, record.rtt,
					      .large_sent = {2, 2},
					      .one_way_ns = {3900 + 40 * i, 4100}};
		for (int way = 0; way < DIRECTIONS; way++) {
			path->lost[way] = loses[way] * lost;
			path->completed -= path->lost[way];
			record.lost[way] += path->lost[way];
		}
		record.sent += path->sent;
		record.completed += path->completed;
	}
	figures = edge_figures_of(&record, 8000);

	/* It has been so for as long as a host remembers. */
	for (unsigned int i = 0; i < PATHS * DIRECTIONS; i++) {
		struct flow_figures *flow = &figures.paths[i / DIRECTIONS].flows[i % DIRECTIONS];

		flow->loss_age_ds = loses[i % DIRECTIONS];
		for (enum span span = SPAN_20S; span < SPANS; span++) {
			uint32_t times = span_lengths_ns[span] / span_lengths_ns[SPAN_4S];

			flow->spans[span].sent *= times;
			flow->spans[span].lost *= times;
		}
	}
	return edge_figures_pack(&figures);
}

static GBytes *
links_of(uint32_t host, const struct made_edge *edges, size_t count)
{
	g_autoptr(GPtrArray) figures =
		g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	struct link_status status = {0};
	GBytes *packed;

	for (uint32_t rail = 0; rail < MADE_RAILS; rail++) {
		struct port_facts *port = APPEND(status.ports, status.port_count);

		*port = (struct port_facts){
			.rail = {(char)('0' + rail)}, PORT_LINK_UP, .health = PORT_HEALTHY};
		g_strlcpy(port->name, port_names[rail], sizeof(port->name));
	}
	FOR_EACH(edge, edges, count) {
		g_autofree char *peer = g_strdup_printf("r%u", edge->peer);

		if (!edge->probes)
			continue;
		g_ptr_array_add(figures, packed = figures_of(host, edge));
		*APPEND(status.edges, status.edge_count) = (struct probed_edge){
			edge->rail, g_intern_string(peer), NULL, blob_of(packed)};
	}
	packed = fields_pack(link_status_fields, &status);
	fields_free(link_status_fields, &status);
	return packed;
}

/* Each cable is a /31, whose upper end is even. Those of hosts come first. */
static uint16_t
end_of_cable(struct host_routes *routes, uint32_t rail, uint32_t cable, bool lower)
{
	uint32_t number = 2 * cable + lower;
	char text[sizeof("10.255.255.255")];
	struct ip_address address;

	snprintf(text, sizeof(text), "10.%u.%u.%u", (16 * rail + (number >> 16)) & 255,
		 number >> 8 & 255, number & 255);
	ip_parse(text, &address);
	return host_routes_number(routes, &address);
}

static uint32_t
uplink(uint32_t host, uint32_t spine)
{
	return MEMBERS_MAX + host / HOSTS_PER_LEAF * SPINES + spine;
}

static GBytes *
routes_of(uint32_t host, const struct made_edge *edges, size_t count)
{
	struct host_routes routes = {0};
	GBytes *packed;

	snprintf(routes.node, sizeof(routes.node), "r%u", host);
	for (uint32_t rail = 0; rail < MADE_RAILS; rail++) {
		struct route_port port = {.rail = {(char)('0' + rail)},
					  .address = end_of_cable(&routes, rail, host, true),
					  .first_hop = end_of_cable(&routes, rail, host, false)};

		g_strlcpy(port.name, port_names[rail], sizeof(port.name));
		*APPEND(routes.ports, routes.port_count) = port;
	}
	FOR_EACH(edge, edges, count) {
		struct peer_routes peer = {
			edge->rail,
			.dst_address = end_of_cable(&routes, edge->rail, edge->peer, true),
			.dst_udp_port = 4791};

		snprintf(peer.dst, sizeof(peer.dst), "r%u", edge->peer);
		g_strlcpy(peer.dst_port, port_names[edge->rail], sizeof(peer.dst_port));
		for (uint32_t i = 0; i < PATHS; i++) {
			uint32_t spine =
				((host * 65537 + edge->peer * 257 + i) * 2654435761U >> 20) %
				SPINES;
			struct traced_route *path = APPEND(peer.paths, peer.path_count);

			*path = (struct traced_route){.src_udp_port = 49152 + i,
						      .hop_count = 1,
						      .hops = {routes.ports[edge->rail].first_hop},
						      .whole = true,
						      .age_s = 10,
						      .steady_s = 600};
			if (host / HOSTS_PER_LEAF == edge->peer / HOSTS_PER_LEAF)
				continue;
			path->hops[path->hop_count++] =
				end_of_cable(&routes, edge->rail, uplink(host, spine), false);
			path->hops[path->hop_count++] =
				end_of_cable(&routes, edge->rail, uplink(edge->peer, spine), true);
		}
		*APPEND(routes.peers, routes.peer_count) = peer;
	}
	packed = host_routes_pack(&routes);
	host_routes_free(&routes);
	return packed;
}

GBytes *
made_status(enum status_part part, uint32_t host, const struct made_edge *edges, size_t count)
{
	if (part == STATUS_HOST)
		return summary_of(host);
	return part == STATUS_LINKS ? links_of(host, edges, count) : routes_of(host, edges, count);
}
