/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_routes.h"

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"

/* Records repeat all the time, and a large map takes longer to build than a step to diagnose. */
#define REBUILD_PERIOD_NS (10 * NS_PER_S)

/* It changes when a daemon restarts, whose flows then take other paths. */
static uint64_t
digest_of_flows(const struct host_routes *host)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < host->peer_count; i++)
		for (size_t path = 0; path < host->peers[i].path_count; path++)
			digest = (digest * 65599 + host->peers[i].dst_udp_port) * 65599 +
				 host->peers[i].paths[path].src_udp_port;
	return digest;
}

static int
take_record(struct saved_routes *routes, const struct saved_history *history,
	    const struct saved_route *saved, struct error *err)
{
	json_auto_t *record = saved_history_load_route(history, saved, err);
	const char *node;
	uint64_t before;
	size_t host;
	int rc;

	if (record == NULL)
		return -EIO;
	node = text_of(record, "src");
	host = name_number(&routes->host_numbers, NAME_PARTS(node));
	if (host == routes->host_count)
		g_strlcpy(APPEND(routes->hosts, routes->host_count)->node, node, NODE_NAME_SIZE);
	before = digest_of_flows(&routes->hosts[host]);
	rc = host_routes_take_record(&routes->hosts[host], record, err);
	routes->has_new_flows |= digest_of_flows(&routes->hosts[host]) != before;
	return rc;
}

int
saved_routes_advance(struct saved_routes *routes, const struct saved_history *history,
		     int64_t until_ns, struct error *err)
{
	struct map_builder *builder;
	int rc = 0;

	while (rc == 0 && routes->next_record < history->route_count &&
	       history->routes[routes->next_record].at_ns < until_ns)
		rc = take_record(routes, history, &history->routes[routes->next_record++], err);
	if (rc < 0 || routes->next_record == routes->built_records ||
	    (!routes->has_new_flows && until_ns < routes->built_ns + REBUILD_PERIOD_NS))
		return rc;
	builder = map_builder_create();
	for (size_t i = 0; i < routes->host_count; i++)
		map_builder_add(builder, &routes->hosts[i]);
	map_unref(routes->map);
	routes->map = map_build(builder, routes->known, routes->known);
	routes->built_ns = until_ns;
	routes->built_records = routes->next_record;
	routes->has_new_flows = false;
	return 0;
}

void
saved_routes_free(struct saved_routes *routes)
{
	for (size_t i = 0; i < routes->host_count; i++)
		host_routes_free(&routes->hosts[i]);
	g_free(routes->hosts);
	name_numbers_free(&routes->host_numbers);
	map_unref(routes->map);
}
