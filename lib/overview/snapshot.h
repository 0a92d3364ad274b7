/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/pack.h"
#include "node/node.h"

/*
 * What is known of the members at one moment: whether each is there, and its statuses, still
 * packed. Every question about the fleet is answered from one. It is cheap to make on the control
 * core, from what the reference holds or from the members' own replies, and owns all that it points
 * to, so that a worker can take it over.
 */

enum attendance {
	ATTENDANCE_HEARD,
	ATTENDANCE_NO_NEWS, /* its report is late, or it was not asked: it may be well, or not */
	ATTENDANCE_SILENT,
	ATTENDANCE_HUNG_UP, /* silent, since it closed its connection */
	ATTENDANCE_REFUSES, /* silent, for a cause that is known */
	ATTENDANCE_LEFT,
	ATTENDANCE_ABSENT,
	ATTENDANCES,
};

static inline bool
attendance_is_fault(enum attendance attendance)
{
	return attendance >= ATTENDANCE_SILENT && attendance <= ATTENDANCE_REFUSES;
}

/* A set of parts. */
#define PART(part) (1U << (part))

struct snapshot_host {
	const char *name;
	uint32_t position;       /* in the member list */
	enum member_state state; /* by the roster */
	enum attendance attendance;
	const char *reason; /* why it is not heard; else NULL */
	/* A host that is heard has every part that was wanted, but perhaps for its routes. */
	GBytes *parts[STATUS_PARTS];
	int64_t taken_ns[STATUS_PARTS]; /* on this node's clock; no part is older */
};

/* Start from all zeroes but `parts`. */
struct snapshot {
	unsigned int parts;
	const char *reference; /* whose knowledge this is; NULL if the members were asked */
	int64_t now_ns;
	struct snapshot_host *hosts; /* a vector */
	size_t count;
	size_t explained;    /* hosts that never joined, for a cause that is known */
	json_t *open_faults; /* of the standing diagnosis, if this is the reference; or NULL */
	GStringChunk *texts;
};

/* A node, as a source of snapshots. */
struct snapshot_source {
	const struct node *node;
	const struct plan *plan;
	const json_t *complaints; /* as from channel_complaints(); may be NULL */
	int64_t now_ns;
};

void snapshot_free(struct snapshot *snapshot);
void snapshot_set_reference(struct snapshot *snapshot, const char *name);

/* Adds what the node holds of a member. Only the reference holds anything of others. */
void snapshot_add_held(struct snapshot *snapshot, const struct snapshot_source *source,
		       uint32_t number);

/* Adds a member from its own packed snapshot, or from an error of questions_gather(). */
void snapshot_add_reply(struct snapshot *snapshot, const struct snapshot_source *source,
			uint32_t number, const json_t *reply, int64_t asked_ns);

/* Roughly what a host takes when packed. */
size_t snapshot_host_bytes(const struct snapshot_host *host);

/* For another node. `asked_ns` is when that one asked, by its own clock. */
GBytes *snapshot_pack(const struct snapshot *snapshot, int64_t now_ns);
bool snapshot_add_packed(struct snapshot *snapshot, struct blob packed, int64_t asked_ns);

/*
 * Of a host that was added twice, keeps the last entry that is heard, or else the first. Puts all
 * in the order of the member list. It is for the worker, as is all that follows.
 */
void snapshot_settle(struct snapshot *snapshot);

/*
 * Adds `reference` and `partial` to a reply, and to its `notes` a line for the hosts that have
 * left, one for those that have never joined, and one for those without news.
 */
void snapshot_describe(const struct snapshot *snapshot, json_t *reply);
