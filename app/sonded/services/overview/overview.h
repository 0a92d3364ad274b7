/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "overview/snapshot.h"
#include "sonded/services/remote.h"

/*
 * Answers questions about the whole fleet from snapshots, on workers, and lets other nodes ask what
 * this one holds. inquiry.h is the side that asks.
 */
struct overview;

struct fleet_question {
	const char *name;
	unsigned int parts; /* of the snapshot */
	/*
	 * The reference answers, and its reply must fit a message. Otherwise the statuses are
	 * fetched and the node that was asked answers. Each of the two kinds has one thread, so
	 * questions of a kind may share a state without a lock.
	 */
	bool at_reference;
	/* On the worker. The snapshot is settled, and has the members in the request's `nodes`. */
	json_t *(*answer)(void *state, const struct snapshot *snapshot, const json_t *request);
	void (*free_state)(void *state); /* once the workers have stopped; may be NULL */
	/* A job waits for it, so it has a third thread, and never waits for a diagnosis. */
	bool is_urgent;
};

struct overview *overview_start(struct services *services, const struct node *node,
				const struct channel *channel);

void overview_register(struct overview *overview, const struct fleet_question *question,
		       void *state);

/* NULL if there is none of that name. */
const struct fleet_question *overview_find(const struct overview *overview, const char *name);

struct snapshot_source overview_source(const struct overview *overview);
bool overview_is_reference(const struct overview *overview);

/*
 * The faults of the latest standing diagnosis, as in the reply to `diagnose`. Borrowed, and never
 * to be changed. NULL unless this node is the reference and has made one.
 */
json_t *overview_open_faults(const struct overview *overview);

/* For standing.c. Takes over the array. */
void overview_set_open_faults(struct overview *overview, json_t *faults);

/* Takes over the reply. */
typedef void answer_sink(void *context, json_t *reply);

/*
 * Queues a question, and takes over the snapshot's contents. With none, it goes by what this node
 * holds when its turn comes, and equal questions share one answer. The sink is called once, perhaps
 * at once with an error.
 */
void overview_answer(struct overview *overview, const struct fleet_question *question,
		     const json_t *request, struct snapshot *snapshot, answer_sink *sink,
		     void *context);

/* Waits for the workers, calls every sink, and refuses more. A service with a sink calls it first
 * as it stops. */
void overview_drain(struct overview *overview);

/* The queries of daemons to each other: `own_status`, `held_statuses` and `held_answer`. */
struct status_request {
	unsigned int parts;
	const json_t *nodes;
	uint32_t cursor; /* from the last page of `held_statuses`, whose reply has one unless it is
			    the last */
	const char *question; /* for `held_answer` */
	const json_t *request;
};

extern const struct field status_request_fields[];
