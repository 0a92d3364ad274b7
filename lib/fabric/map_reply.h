/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/map.h"

/* The reply to `map`. Its `gaps` say what is missing from it, and why. */
json_t *map_reply(const struct fabric_map *map);

/*
 * The same reply as it would have been with these files, of which either may be NULL. It keeps the
 * first one's notes and findings. Without the routes, a file's addresses join switches but supply
 * no links.
 */
int map_reply_revise(json_t **reply, const struct fabric_file *known,
		     const struct fabric_file *expected, struct error *err);
