/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "port/verbs/device.h"

/*
 * The routes of a `verbs` port. On RoCE, making an address handle waits for ARP, a second if the
 * peer is dead, so threads of their own make them and keep trying.
 */
struct verbs_routes;

struct verbs_route {
	_Atomic bool ready; /* until then there are no handles */
	struct ibv_ah *handles[PATHS_MAX];
	uint32_t queue_pair, queue_key;

	/* Under the lock of its verbs_routes. */
	struct ibv_ah_attr way;
	int64_t retry_ns;
	bool resolving, closed;
	struct verbs_route *next;
};

/* The device, the domain and the spec must outlive it. */
int verbs_routes_create(const struct verbs_device *device, struct ibv_pd *domain,
			const struct port_spec *spec, unsigned int paths,
			struct verbs_routes **routes, struct error *err);
void verbs_routes_destroy(struct verbs_routes *routes);

int verbs_route_open(struct verbs_routes *routes, const struct address *peer,
		     struct verbs_route **route, struct error *err);
void verbs_route_close(struct verbs_routes *routes, struct verbs_route *route);
