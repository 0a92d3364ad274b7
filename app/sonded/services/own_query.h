/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon.h"

/*
 * Puts a query without fields to this daemon, for features that pass its figures on. The type must
 * be one that is answered at once. Returns the named field of the reply, or NULL.
 */
json_t *own_query(struct daemon *daemon, const char *type, const char *field);

struct query;

bool query_is_own(const struct query *query);
