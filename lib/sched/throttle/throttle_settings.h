/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "base/option.h"

enum throttle_action {
	ACTION_NONE,
	ACTION_REDUCE_BATCH,
	ACTION_DELAY_LAUNCH,
	ACTION_FALLBACK_CPU,
	THROTTLE_ACTIONS,
};

extern const char *const throttle_action_names[];

enum load_sampling {
	SAMPLING_AUTO, /* prompt while somebody uses the advice */
	SAMPLING_PROMPT,
	SAMPLING_OFF,
};

struct throttle_settings {
	enum load_sampling sampling;
	json_t *resources;  /* "NAME=COUNTER_FILE,GBPS" */
	json_t *nic_speeds; /* "NIC=GBPS" */
	double memory_gbps;

	double above[THROTTLE_ACTIONS]; /* the utilisation at which each action begins */
	double hysteresis;
	int64_t smoothing_ns;
	int64_t queue_limit_ns;
	double loss_limit;
	double pause_limit;
	double congestion_limit_per_s; /* 0: none */
	int64_t launch_delay_ns;

	int64_t tokens;
	int64_t token_ttl_ns;
	const char *heavy_operations;
};

extern const struct field throttle_options[];

/* What the table cannot check: that the thresholds rise. */
int throttle_settings_check(const struct throttle_settings *settings, struct error *err);

bool operation_is_heavy(const struct throttle_settings *settings, const char *operation);
