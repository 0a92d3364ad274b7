/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/service.h"

/* The `subscribe` query. The server that carries a stream deals with a client that lags. */
struct subscriptions;

struct subscriptions *subscriptions_start(struct services *services);
bool subscriptions_want(const struct subscriptions *subscriptions, const char *type);

/* Announces a change that is not journalled. Takes over `fields`. */
void subscriptions_announce(struct subscriptions *subscriptions, const char *type, json_t *fields);

/* A subscription is to this node's records and changes, as above, or else to the fleet's changes.
 */
struct subscriber;

/* Whoever follows the fleet wants the type "gap". */
bool subscriptions_want_fleet(const struct subscriptions *subscriptions, const char *type);
void subscriptions_announce_fleet(struct subscriptions *subscriptions, const char *type,
				  json_t *fields);

/* `greet` is called for each new subscriber to the fleet, which it may tell of changes alone. */
void subscriptions_greet_with(struct subscriptions *subscriptions,
			      void (*greet)(void *context, struct subscriber *subscriber),
			      void *context);

/* The context is the subscriber. */
void subscriber_tell(void *context, const char *type, json_t *fields);
