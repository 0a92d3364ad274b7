/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/fit_status.h"

#include "record/record.h"

const char *
fit_status_name(enum fit_status status)
{
	static const char *const names[] = {
		[FIT_OK] = RECORD_STATUS_OK,
		[FIT_NO_SAMPLES] = "no_samples",
		[FIT_TOO_FEW_SAMPLES] = "too_few_samples",
		[FIT_CLOCK_STEP] = "clock_step",
		[FIT_CONTRADICTION] = "contradiction",
	};

	return names[status];
}
