/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

/* Why there is no offset. */
enum fit_status {
	FIT_OK,
	FIT_NO_SAMPLES,      /* no packet was stamped at both ends, in one direction or both */
	FIT_TOO_FEW_SAMPLES, /* so far */
	FIT_CLOCK_STEP,      /* within the window; live, too few samples have come since */
	FIT_CONTRADICTION,   /* the stamps cannot be true under --max-wander and --min-delay */
};

/* A record's `status`: "ok", "no_samples", "too_few_samples", "clock_step", "contradiction". */
const char *fit_status_name(enum fit_status status);
