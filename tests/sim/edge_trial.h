/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/nanotime.h"
#include "estimate/edge_tracker.h"
#include "sim_edge.h"

#define SCORE_WIDTHS_MAX 4096

/* Estimates of one kind against the truth. All zeroes is empty. */
struct score {
	unsigned asked, given;
	unsigned unscored;     /* given, but not counted as such: a step was too fresh to notice */
	unsigned wrong;        /* the true offset or drift was outside its bounds */
	int64_t worst_miss_ns; /* how far outside the true offset was */
	double square_ns2, drift_square_ppb2;
	double half_widths_ns[SCORE_WIDTHS_MAX]; /* of the first ones */
};

void score_add(struct score *score, const struct offset *offset, struct sim_truth truth);
double score_rms_ns(const struct score *score);
double score_drift_rms_ppb(const struct score *score);
double score_median_half_width_ns(const struct score *score);

/* Scores add up over any number of runs; the rest is of the last. All zeroes is a fresh trial. */
struct trial {
	int64_t notice_ns; /* set it if a step needs more than a refresh to be noticed */
	int64_t carry_ns;  /* 0 for half a second */
	struct score windows, nic;
	struct score live, carried; /* each 250 ms: as given, and carry_ns after asking */
	unsigned statuses[FIT_CONTRADICTION + 1]; /* of windows */
	int64_t first_live_ns;                    /* true time; 0 if there was none */
	struct edge_record last_whole, last;      /* window; `last` may be cut short */
	struct edge_record recent;
};

/* Runs the engines, a reducer and a tracker in a world. Only the scores see the truth. */
void trial_run(struct trial *trial, const struct sim_world *world,
	       const struct fit_settings *settings, int64_t duration_ns, struct seeded *random);

void trial_print(struct trial *trial, const char *name);
