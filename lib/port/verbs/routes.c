/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/verbs/routes.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"

#define RETRY_NS (250 * NS_PER_MS)
#define HOP_LIMIT 64
#define GID_PREFIX_BYTES 8
#define THREADS_MAX 64

struct verbs_routes {
	const struct verbs_device *device;
	struct ibv_pd *domain;
	const struct port_spec *spec;
	unsigned int paths;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct verbs_route *list; /* only the threads remove from it */
	bool stopping;
	unsigned int thread_count, resolving_count;
	pthread_t threads[THREADS_MAX];
};

static void
resolve(const struct verbs_routes *routes, struct verbs_route *route)
{
	struct ibv_ah_attr way = route->way;

	for (unsigned int path = 0; path < routes->paths; path++) {
		/* Each label gives its own UDP source port, but 0 would give a random one. */
		way.grh.flow_label = routes->device->kind == ADDRESS_ROCE ? path + 1 : 0;
		if (route->handles[path] == NULL)
			route->handles[path] = ibv_create_ah(routes->domain, &way);
		if (route->handles[path] == NULL)
			return;
	}
	route->ready = true;
}

/* Frees the closed routes, and returns the unresolved one that has waited longest. */
static struct verbs_route *
sweep(struct verbs_routes *routes)
{
	struct verbs_route *due = NULL;

	for (struct verbs_route **link = &routes->list, *route; (route = *link) != NULL;) {
		if (!route->resolving && (route->closed || routes->stopping)) {
			for (unsigned int i = 0; i < PATHS_MAX && route->handles[i] != NULL; i++)
				ibv_destroy_ah(route->handles[i]);
			*link = route->next;
			free(route);
			continue;
		}
		if (!route->resolving && !route->ready &&
		    (due == NULL || route->retry_ns < due->retry_ns))
			due = route;
		link = &route->next;
	}
	return due;
}

static void *run(void *argument);

static int
add_thread(struct verbs_routes *routes, struct error *err)
{
	int rc = thread_start(&routes->threads[routes->thread_count], "verbs-routes", run, routes,
			      err);

	routes->thread_count += rc == 0;
	return rc;
}

/* Leaves another thread free meanwhile, so that no route waits behind a dead peer's. */
static void
resolve_unlocked(struct verbs_routes *routes, struct verbs_route *route)
{
	struct error ignored;

	route->resolving = true;
	if (++routes->resolving_count == routes->thread_count && routes->thread_count < THREADS_MAX)
		add_thread(routes, &ignored);
	pthread_cond_signal(&routes->changed);
	pthread_mutex_unlock(&routes->lock);
	resolve(routes, route);
	pthread_mutex_lock(&routes->lock);
	routes->resolving_count--;
	route->resolving = false;
	route->retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
}

static void *
run(void *argument)
{
	struct verbs_routes *routes = argument;
	struct verbs_route *due;

	pthread_mutex_lock(&routes->lock);
	while ((due = sweep(routes)) != NULL || !routes->stopping) {
		if (due == NULL) {
			pthread_cond_wait(&routes->changed, &routes->lock);
		} else if (due->retry_ns > clock_ns(CLOCK_MONOTONIC)) {
			struct timespec until = ns_timespec(due->retry_ns);

			pthread_cond_clockwait(&routes->changed, &routes->lock, CLOCK_MONOTONIC,
					       &until);
		} else {
			resolve_unlocked(routes, due);
		}
	}
	pthread_mutex_unlock(&routes->lock);
	return NULL;
}

int
verbs_routes_create(const struct verbs_device *device, struct ibv_pd *domain,
		    const struct port_spec *spec, unsigned int paths, struct verbs_routes **routes,
		    struct error *err)
{
	struct verbs_routes *made = malloc(sizeof(*made));

	if (made == NULL)
		return error_no_memory(err);
	*made = (struct verbs_routes){
		.device = device,
		.domain = domain,
		.spec = spec,
		.paths = paths,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};

	pthread_mutex_lock(&made->lock);
	int rc = add_thread(made, err);

	pthread_mutex_unlock(&made->lock);
	if (rc == 0)
		*routes = made;
	else
		free(made);
	return rc;
}

void
verbs_routes_destroy(struct verbs_routes *routes)
{
	if (routes == NULL)
		return;
	pthread_mutex_lock(&routes->lock);
	routes->stopping = true; /* and so no thread is added */
	pthread_cond_broadcast(&routes->changed);
	pthread_mutex_unlock(&routes->lock);
	for (unsigned int i = 0; i < routes->thread_count; i++)
		pthread_join(routes->threads[i], NULL);
	free(routes);
}

static bool
is_ipv4(const uint8_t gid[16])
{
	struct in6_addr ip;

	memcpy(&ip, gid, sizeof(ip));
	return IN6_IS_ADDR_V4MAPPED(&ip);
}

static int
check_reach(const struct verbs_routes *routes, const struct address *peer, struct error *err)
{
	static const char *const fabrics[] = {[ADDRESS_ROCE] = "RoCE",
					      [ADDRESS_INFINIBAND] = "InfiniBand",
					      [ADDRESS_EFA] = "EFA"};
	enum address_kind kind = routes->device->kind;
	const uint8_t *own = routes->device->gid.gid.raw;

	if (peer->kind != kind)
		return error_set(err, EPROTONOSUPPORT,
				 "it can reach only verbs ports on %s; give the rail one transport",
				 fabrics[kind]);
	if (kind == ADDRESS_INFINIBAND && memcmp(own, peer->ip, GID_PREFIX_BYTES) != 0)
		return error_set(err, ENETUNREACH,
				 "it and its peer are in different InfiniBand subnets; give each "
				 "subnet its own rail");
	if (is_ipv4(own) != is_ipv4(peer->ip))
		return error_set(err, EAFNOSUPPORT,
				 "it and its peer differ in IP version; choose with address=");
	return 0;
}

int
verbs_route_open(struct verbs_routes *routes, const struct address *peer,
		 struct verbs_route **route, struct error *err)
{
	const struct verbs_device *device = routes->device;
	int rc = check_reach(routes, peer, err);

	if (rc != 0)
		return rc;

	struct verbs_route *made = calloc(1, sizeof(*made));

	if (made == NULL)
		return error_no_memory(err);
	made->queue_pair = ntohl(peer->queue_pair);
	made->queue_key = ntohl(peer->queue_key);
	made->way = (struct ibv_ah_attr){
		.grh.sgid_index = device->gid.gid_index,
		.grh.hop_limit = HOP_LIMIT,
		.grh.traffic_class = routes->spec->traffic_class,
		.dlid = ntohs(peer->lid),
		.sl = routes->spec->service_level,
		.is_global = device->kind != ADDRESS_INFINIBAND ||
			     (device->link.flags & IBV_QPF_GRH_REQUIRED),
		.port_num = device->number,
	};
	memcpy(made->way.grh.dgid.raw, peer->ip, sizeof(peer->ip));

	pthread_mutex_lock(&routes->lock);
	made->next = routes->list;
	routes->list = made;
	pthread_cond_signal(&routes->changed);
	pthread_mutex_unlock(&routes->lock);
	*route = made;
	return 0;
}

void
verbs_route_close(struct verbs_routes *routes, struct verbs_route *route)
{
	pthread_mutex_lock(&routes->lock);
	route->closed = true;
	pthread_cond_signal(&routes->changed);
	pthread_mutex_unlock(&routes->lock);
}
