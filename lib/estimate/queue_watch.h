/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/pool_fit.h"

/*
 * Notices a standing queue by its round trip, and keeps the offset's course from before it for as
 * long as fits need that. All zeroes is a fresh watch. Times are local to src.
 */
struct queue_watch {
	bool started, holds_course;
	struct course course;
	int64_t looked_ns, followed_ns;
	int64_t held_since_ns, queued_ns; /* when the queue was first and last seen */
	double clear_rtt_ns, margin_ns;   /* a round trip beyond their sum is queued */
};

/* Whether it is time for another look. If so, that counts as taken. */
bool queue_watch_due(struct queue_watch *watch, int64_t now_ns);

/* The pools are those of a live fit. */
void queue_watch_look(struct queue_watch *watch, const struct pools *pools,
		      const struct assumptions *assumptions);
