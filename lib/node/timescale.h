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

/* For control messages and the state folder. JSON null stands for no timescale. */
json_t *timescale_to_json(const struct timescale *timescale);
bool timescale_from_json(const json_t *json, struct timescale *timescale);
json_t *offset_to_json(const struct offset *offset);

/* The same, for field tables. */
extern const struct field_codec timescale_codec, offset_codec;
