/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/service.h"

/* The `subscribe` query. The service that carries a stream hangs up on a client that lags. */
struct subscriptions;

struct subscriptions *subscriptions_start(struct services *services);
bool subscriptions_want(const struct subscriptions *subscriptions, const char *type);

/* Announces a change that is not journalled. Takes over `fields`. */
void subscriptions_announce(struct subscriptions *subscriptions, const char *type, json_t *fields);
