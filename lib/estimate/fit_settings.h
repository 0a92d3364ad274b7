/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "base/option.h"

/* What an edge's figures depend on besides its exchanges. */
struct fit_settings {
	int64_t window_ns;
	double max_wander_ppb_per_s;     /* of each host's oscillator */
	double max_nic_wander_ppb_per_s; /* of each NIC's clock, which may be steered */
	int64_t min_delay_ns;            /* that any packet needs from stamp to stamp */
};

/* --window, --max-wander, --max-nic-wander and --min-delay, for a struct fit_settings. */
extern const struct field fit_options[];
