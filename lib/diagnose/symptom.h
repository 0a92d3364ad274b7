/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"
#include "diagnose/evidence.h"

/* What one edge shows, before anybody is blamed for it. */

#define LOST_PACKETS_TO_JUDGE 5
#define EXCHANGES_TO_JUDGE 3
#define MAX_LOSS_DEFAULT 0.002

struct health_limits {
	int64_t threshold_ns; /* a median round trip above it is slow; 0: go by the other edges */
	double max_loss;      /* the share of packets that may be lost */
};

/* --slow-rtt and --max-loss */
extern const struct field health_options[];

/* `threshold_ns` and `max_loss`, in a request or a saved matrix */
extern const struct field health_limits_fields[];

/* From better to worse. */
enum symptom {
	SYMPTOM_UNKNOWN,
	SYMPTOM_NONE,
	SYMPTOM_LATE, /* exchanges fail, yet the network loses nothing */
	SYMPTOM_SLOW,
	SYMPTOM_LOSSY,
	SYMPTOM_DEAD,
};

struct symptoms {
	enum symptom ways[DIRECTIONS];
	bool undirected; /* both ways bear a symptom that may be only one's */
	bool unanswered; /* many exchanges failed, and the far end never told why */
	/* Masks of paths. One near the limit is in neither: it neither accuses nor clears. */
	uint32_t slow_paths, quick_paths;
	int64_t slow_from_ns;    /* the limit */
	int64_t plainly_slow_ns; /* a limit that was not given must be passed by a margin */
};

static inline void
mark_both_ways(struct symptoms *symptoms, enum symptom symptom)
{
	symptoms->ways[FORWARD] = symptoms->ways[BACKWARD] = symptom;
	symptoms->undirected = true;
}

/* `common_rtt_ns` is what a sound edge with such stamps takes in this fabric. */
struct symptoms symptoms_of(const struct edge_figures *figures, const struct health_limits *limits,
			    int64_t common_rtt_ns);
