/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/map.h"
#include "sonded/services/overview/inquiry.h"

/* Answers `map`, keeps a map for diagnoses, and reads --fabric again on SIGHUP. */
struct map_service;

int map_service_start(struct services *services, struct overview *overview,
		      struct inquiries *inquiries, struct map_service **started, struct error *err);

/*
 * A recent map, for a snapshot with STATUS_ROUTES; map_unref() it. Only the thread that answers
 * at the reference may call this.
 */
struct fabric_map *map_service_map(struct map_service *service, const struct snapshot *snapshot,
				   bool is_whole_fleet);

/* The same for any thread: the standing diagnosis's map or, without one, a new one. */
struct fabric_map *map_service_at_hand(struct map_service *service,
				       const struct snapshot *snapshot);
