/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/verbs/routes.h"

#include <arpa/inet.h>
#include <glib.h>
#include <poll.h>

#include "base/worker.h"

#define GID_PREFIX_BYTES 8
#define THREADS_MAX 256

struct verbs_routes {
	const struct verbs_device *device;
	struct ibv_pd *domain;
	const struct port_spec *spec;
	unsigned int paths;
	struct worker *worker;
	GQueue waiting; /* routes that have work left; new ones go before those that failed */
};

/* On a thread of the worker: makes the handles that are missing, or destroys a closed route's. */
static void
update_handles(void *context)
{
	struct verbs_route *route = context;
	const struct verbs_routes *routes = route->routes;
	struct ibv_ah_attr way = route->way;

	for (unsigned int path = 0; path < routes->paths && !route->closed; path++) {
		way.grh.flow_label =
			routes->device->kind == ADDRESS_ROCE ? verbs_flow_label(path) : 0;
		if (route->handles[path] == NULL)
			route->handles[path] = ibv_create_ah(routes->domain, &way);
		if (route->handles[path] == NULL)
			return;
	}
	if (route->closed)
		for (unsigned int path = 0; path < routes->paths; path++)
			g_clear_pointer(&route->handles[path], ibv_destroy_ah);
	else
		route->ready = true;
}

static void
on_updated(void *context)
{
	struct verbs_route *route = context;

	if (route->closed && route->handles[0] == NULL)
		g_free(route);
	else if (route->closed || !route->ready)
		g_queue_push_tail(&route->routes->waiting, route);
	else
		route->settled = true;
}

static bool
submit(struct verbs_route *route)
{
	return worker_submit(route->routes->worker,
			     &(struct task){update_handles, on_updated, route});
}

static void
schedule(struct verbs_route *route)
{
	route->settled = false;
	worker_collect(route->routes->worker);
	if (!submit(route))
		g_queue_push_head(&route->routes->waiting, route);
}

void
verbs_routes_retry(struct verbs_routes *routes)
{
	if (worker_pending(routes->worker) > 0)
		worker_collect(routes->worker);
	while (routes->waiting.length > 0 && submit(g_queue_peek_head(&routes->waiting)))
		g_queue_pop_head(&routes->waiting);
}

int
verbs_routes_create(const struct verbs_device *device, struct ibv_pd *domain,
		    const struct port_spec *spec, unsigned int paths, struct verbs_routes **routes,
		    struct error *err)
{
	static const struct worker_settings settings = {"verbs-routes", THREADS_MAX, g_free};

	*routes = g_new(struct verbs_routes, 1);
	**routes = (struct verbs_routes){device, domain, spec, paths};
	return worker_start(&settings, &(*routes)->worker, err);
}

void
verbs_routes_destroy(struct verbs_routes *routes)
{
	if (routes == NULL)
		return;
	/* The domain cannot go while a handle remains, so no task is left to be discarded. */
	while (routes->worker != NULL && worker_pending(routes->worker) > 0) {
		poll(&(struct pollfd){.fd = worker_fd(routes->worker), .events = POLLIN}, 1, -1);
		worker_collect(routes->worker);
	}
	for (const GList *each = routes->waiting.head; each != NULL; each = each->next)
		update_handles(each->data);
	g_queue_clear_full(&routes->waiting, g_free);
	worker_stop(routes->worker);
	g_free(routes);
}

static bool
is_ipv4(const uint8_t gid[16])
{
	struct in6_addr ip;

	memcpy(&ip, gid, sizeof(ip));
	return IN6_IS_ADDR_V4MAPPED(&ip);
}

int
verbs_route_open(struct verbs_routes *routes, const struct address *peer, struct route **opened,
		 struct error *err)
{
	static const char *const fabrics[] = {[ADDRESS_ROCE] = "RoCE",
					      [ADDRESS_INFINIBAND] = "InfiniBand",
					      [ADDRESS_EFA] = "EFA"};
	const struct verbs_device *device = routes->device;
	const uint8_t *own = device->gid.gid.raw;

	if (peer->kind != device->kind)
		return error_set(err, EPROTONOSUPPORT,
				 "it can reach only verbs ports on %s; give the rail one transport",
				 fabrics[device->kind]);
	if (device->kind == ADDRESS_INFINIBAND && memcmp(own, peer->ip, GID_PREFIX_BYTES) != 0)
		return error_set(err, ENETUNREACH,
				 "it and its peer are in different InfiniBand subnets; give each "
				 "subnet its own rail");
	if (is_ipv4(own) != is_ipv4(peer->ip))
		return error_set(err, EAFNOSUPPORT,
				 "it and its peer differ in IP version; choose with address=");

	struct verbs_route *made = g_new0(struct verbs_route, 1);

	made->routes = routes;
	made->queue_pair = ntohl(peer->queue_pair);
	made->queue_key = ntohl(peer->queue_key);
	made->way = verbs_device_way_to(device, routes->spec, peer);
	schedule(made);
	*opened = (struct route *)made;
	return 0;
}

void
verbs_route_close(struct verbs_route *route)
{
	route->closed = true;
	if (route->settled)
		schedule(route);
}
