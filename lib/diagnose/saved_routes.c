/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_routes.h"

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"

/* Records repeat all the time, and a large map takes longer to build than a step to diagnose. */
#define REBUILD_PERIOD_NS (10 * NS_PER_S)

static int
take_record(struct saved_routes *routes, const struct saved_history *history,
	    const struct saved_route *saved, struct error *err)
{
	json_auto_t *record = saved_history_load_route(history, saved, err);
	const char *node;
	size_t host;

	if (record == NULL)
		return -EIO;
	node = text_of(record, "src");
	host = name_number(&routes->host_numbers, NAME_PARTS(node));
	if (host == routes->host_count)
		g_strlcpy(APPEND(routes->hosts, routes->host_count)->node, node, NODE_NAME_SIZE);
	return host_routes_take_record(&routes->hosts[host], record, err);
}

int
saved_routes_advance(struct saved_routes *routes, const struct saved_history *history,
		     int64_t until_ns, struct error *err)
{
	size_t first = routes->next_record;
	struct map_builder *builder;
	int rc = 0;

	if (routes->map != NULL && until_ns < routes->built_ns + REBUILD_PERIOD_NS)
		return 0;
	while (rc == 0 && routes->next_record < history->route_count &&
	       history->routes[routes->next_record].at_ns < until_ns)
		rc = take_record(routes, history, &history->routes[routes->next_record++], err);
	if (rc < 0 || routes->next_record == first)
		return rc;
	builder = map_builder_create();
	for (size_t i = 0; i < routes->host_count; i++)
		map_builder_add(builder, &routes->hosts[i]);
	map_unref(routes->map);
	routes->map = map_build(builder, routes->known, routes->known);
	routes->built_ns = until_ns;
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
