/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "check/card.h"
#include "host/port_spec.h"

/* Runs a daemon on each of two ports of this host, and gathers all that a bug report needs. */

struct card_trial_settings {
	const char *ports[CARD_ENDS]; /* as written */
	struct port_spec specs[CARD_ENDS];
	char **daemon_options; /* ends with NULL */
	int64_t duration_ns;
	enum stamp_source least;
};

/* Two virtual devices may have one name. They are then called as they were written. */
const char *card_trial_port_name(const struct card_trial_settings *settings, int end);

/* Returns the report, as docs/hardware.md describes it. Whatever goes wrong is a failed check. */
json_t *card_trial_run(const struct card_trial_settings *settings);
