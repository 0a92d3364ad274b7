/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "record/record.h"

/* One definition of cluster time: a fixed linear function of one node's clock in one boot. */
struct timescale {
	uint64_t id;  /* 0: there is none */
	int64_t term; /* greater than that of every timescale that its founder knew of */
	char reference[NODE_NAME_SIZE];
	uint64_t reference_boot_id;
	int64_t origin_local_ns, origin_cluster_ns;
	double rate_ppb;
	uint64_t parent_id;    /* the timescale that this one continues, or 0 */
	int64_t join_doubt_ns; /* the uncertainty of that join, under its released name */
	int64_t history_ns;    /* how long those that it continues had run, at its origin */
};

/* Terms stop rising here. Only a false message can bring one this far. */
#define TIMESCALE_TERM_MAX INT32_MAX

/* Whether the offset is plausible for a clock, so that timescale_apply() cannot overflow. */
bool timescale_covers(const struct timescale *timescale, const struct offset *to_reference);

/* Turns the reference's clock minus a node's into cluster time minus that node's clock. */
struct offset timescale_apply(const struct timescale *timescale, const struct offset *to_reference);

/*
 * Cluster time minus the reference's clock, from a third node's `anchor` (cluster time minus its
 * clock) and `solved` (its clock minus the reference's). Only the offset's bounds are set. False
 * if the two are too far apart to say anything.
 */
bool timescale_reach(const struct offset *anchor, const struct offset *solved,
		     double max_wander_ppb_per_s, struct offset *cluster);

/* How long it and those that it continues have run, at this cluster time. */
int64_t timescale_history_ns(const struct timescale *timescale, int64_t cluster_ns);

/* For control messages and the state folder. */
extern const struct field timescale_definition_fields[];

/*
 * An offset as it travels, in small integers. Bounds are distances from the estimate. Drifts are in
 * thousandths of a ppb, with their bounds rounded outward.
 */
struct compact_offset {
	int64_t t_ns, ns, below_ns, above_ns;
	int64_t drift, drift_below, drift_above;
};

extern const struct field compact_offset_fields[];

/* Whether a clock could have it. Only then can it be made compact. */
bool offset_is_plausible(const struct offset *offset);
struct compact_offset offset_compact(const struct offset *offset);
struct offset offset_expand(const struct compact_offset *compact);

/* A struct offset in a message of JSON. */
extern const struct field_codec offset_codec;
