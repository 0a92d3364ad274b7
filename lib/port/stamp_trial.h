/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port_types.h"

/*
 * Picks one direction's source of stamps from real packets. The best that the device claims is
 * taken as soon as it proves itself; a lesser one only after a trial. A source that fails for a
 * second is put on trial again. Until there is a choice, and from other sources, no stamp is used.
 */
struct stamp_trial {
	_Atomic enum stamp_source chosen; /* any thread may read it */
	enum stamp_source claimed;
	enum stamp_source best_seen;
	unsigned int packets; /* since the trial began, or since the last good stamp */
	int64_t since_ns;
};

/* Notes a sound stamp. Returns whether it is from the chosen source. */
bool stamp_trial_saw(struct stamp_trial *trial, enum stamp_source source);

/* Notes that a packet has passed, or surely left, without a stamp from the chosen source. */
void stamp_trial_missed(struct stamp_trial *trial, int64_t now_ns);

/*
 * Fills in the status's sources, and returns -ENOTSUP if one is less than the spec demands.
 * `reason` says why that might be.
 */
int stamp_trial_report(const struct stamp_trial *tx, const struct stamp_trial *rx,
		       const struct port_spec *spec, const char *reason, struct port_status *status,
		       struct error *err);
