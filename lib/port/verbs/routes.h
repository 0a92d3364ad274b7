/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "port/verbs/device.h"

/*
 * The routes of a `verbs` port. On RoCE, making an address handle waits for ARP, a second if the
 * peer is dead, so a worker makes each route's on a thread of its own.
 */
struct verbs_routes;

struct verbs_route {
	_Atomic bool ready; /* until then there are no handles */
	struct ibv_ah *handles[PATHS_MAX];
	uint32_t queue_pair, queue_key;

	struct verbs_routes *routes;
	struct ibv_ah_attr way;
	bool settled;       /* it is neither with the worker nor waiting for it */
	atomic_bool closed; /* the worker is to destroy its handles */
};

/* Each label gives its own UDP source port, but 0 would give a random one. */
static inline uint32_t
verbs_flow_label(unsigned int path)
{
	return path + 1;
}

/* The device, the domain and the spec must outlive it. */
int verbs_routes_create(const struct verbs_device *device, struct ibv_pd *domain,
			const struct port_spec *spec, unsigned int paths,
			struct verbs_routes **routes, struct error *err);

/* Waits for the handles that are being made. Every route must be closed. */
void verbs_routes_destroy(struct verbs_routes *routes);

/* Tries the unresolved routes again. Call it a few times a second. */
void verbs_routes_retry(struct verbs_routes *routes);

int verbs_route_open(struct verbs_routes *routes, const struct address *peer, struct route **opened,
		     struct error *err);
void verbs_route_close(struct verbs_route *route);
