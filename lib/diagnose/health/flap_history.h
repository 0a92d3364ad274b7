/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"

/*
 * The drops of one port or link, and whether they make it flapping. The caller decides what a drop
 * is. Times are on any one clock. Start from all zeroes, which is also how a history is cleared.
 */

#define FLAP_DROPS_KEPT 32
#define FLAP_TEXT_SIZE 128

struct flap_limits {
	unsigned int drops; /* within window_ns; 0 turns this test off */
	int64_t window_ns;
	unsigned int daily_drops; /* likewise */
	int64_t hold_ns;          /* the first hold */
};

/* --flap-drops, --flap-window, --flap-daily-drops and --flap-hold */
extern const struct field flap_options[];

struct flap_history {
	int64_t drops_ns[FLAP_DROPS_KEPT]; /* the latest, oldest first */
	size_t count;
	int64_t quiet_since_ns;
	int64_t hold_ns; /* how long it must be quiet, or had to be the last time; else 0 */
	bool held;       /* the last drop began or prolonged a hold */
};

extern const struct field flap_history_fields[];

/*
 * The first hold lasts limits->hold_ns. Each drop during a hold adds a quarter of that, and each
 * new hold is twice the last, up to a day. A day without a drop or a hold wipes the record.
 */
void flap_history_add_drop(struct flap_history *history, const struct flap_limits *limits,
			   int64_t now_ns);

/* The last drop is not over yet, so this time does not count as quiet. */
void flap_history_still_out(struct flap_history *history, int64_t now_ns);

/* How much longer it must be quiet. It is flapping while this is above 0. */
int64_t flap_history_hold_left_ns(const struct flap_history *history, int64_t now_ns);

/* Whether nothing in it matters any more, so that it need not be kept. */
bool flap_history_is_spent(const struct flap_history *history, int64_t now_ns);

/* Moves it to a clock that is `ahead_ns` ahead and reads now_ns. No time ends up in the future. */
void flap_history_shift(struct flap_history *history, int64_t ahead_ns, int64_t now_ns);

/* "4 drops in 61 s; it is held until it has been quiet for 75 s". It changes only with a drop. */
void flap_history_describe(const struct flap_history *history, char text[FLAP_TEXT_SIZE]);
