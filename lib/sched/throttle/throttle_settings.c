/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/throttle/throttle_settings.h"

#include <fnmatch.h>
#include <string.h>

#include "sched/lease/lease.h"

#define SETTING(flag, kind, field) FIELD_OF(flag, kind, struct throttle_settings, field)

const char *const throttle_action_names[] = {"NONE", "REDUCE_BATCH", "DELAY_LAUNCH", "FALLBACK_CPU",
					     NULL};

static const char *const sampling_names[] = {"auto", "prompt", "off", NULL};

const struct field throttle_options[] = {
	{SETTING("load-sampling", CHOICE, sampling), NULL,
	 "read the load every 10 ms while the advice is in use, always, or not at all", "auto",
	 .choices = sampling_names},
	{SETTING("resource", LIST, resources), "NAME=FILE,GBPS",
	 "also watch a file that holds a running count of bytes, against this capacity"},
	{SETTING("nic-speed", LIST, nic_speeds), "NIC=GBPS",
	 "a NIC's capacity, where its link speed is unknown or more than it may use"},
	{SETTING("memory-gbps", REAL, memory_gbps), "GBPS",
	 "the host's memory bandwidth, to hold resctrl's counts against; 0: unknown", "0", 0, 1e6},
	{SETTING("reduce-batch-above", REAL, above[ACTION_REDUCE_BATCH]), "RATIO",
	 "advise REDUCE_BATCH above this utilisation", "0.85", 0.01, 10},
	{SETTING("delay-launch-above", REAL, above[ACTION_DELAY_LAUNCH]), "RATIO",
	 "advise DELAY_LAUNCH above this utilisation", "0.90", 0.01, 10},
	{SETTING("fallback-cpu-above", REAL, above[ACTION_FALLBACK_CPU]), "RATIO",
	 "advise FALLBACK_CPU above this utilisation; for a NIC, only if it is congested", "0.95",
	 0.01, 10},
	{SETTING("throttle-hysteresis", REAL, hysteresis), "RATIO",
	 "how far utilisation must fall below a threshold to end its advice", "0.02", 0, 0.5},
	{SETTING("throttle-smoothing", DURATION, smoothing_ns), "D",
	 "how long a change of load must last to show in full", "60ms", 20 * NS_PER_MS, NS_PER_S},
	{SETTING("queue-limit", DURATION, queue_limit_ns), "D",
	 "the probes' median queueing delay that means congestion", "200us", NS_PER_US, NS_PER_S},
	{SETTING("loss-limit", REAL, loss_limit), "RATIO",
	 "the share of probes lost that means congestion", "0.01", 1e-6, 1},
	{SETTING("pause-limit", REAL, pause_limit), "RATIO",
	 "the share of time that a NIC is paused or out of credit that means congestion", "0.1",
	 1e-6, 8},
	{SETTING("congestion-limit", REAL, congestion_limit_per_s), "PER_S",
	 "the pause frames or congestion notices a second that mean congestion; 0: none do", "0", 0,
	 1e12},
	{SETTING("launch-delay", DURATION, launch_delay_ns), "D",
	 "the delay that work_packet advises for a heavy operation", "10ms", NS_PER_MS,
	 60 * NS_PER_S},
	{SETTING("tokens", INTEGER, tokens), "N", "how many heavy operations may run at once", "1",
	 1, LEASES_MAX},
	{SETTING("token-ttl", DURATION, token_ttl_ns), "D",
	 "how long a token lasts if its request does not say", "60s", NS_PER_MS, TOKEN_TTL_MAX_NS},
	{SETTING("heavy-operations", NAMES, heavy_operations), "LIST",
	 "the operations that need a token; patterns are allowed",
	 "expert_ffn,attention_compute,attention_qkv_proj,large_matmul"},
	{0},
};

int
throttle_settings_check(const struct throttle_settings *settings, struct error *err)
{
	const double *above = settings->above;

	if (above[ACTION_REDUCE_BATCH] > above[ACTION_DELAY_LAUNCH] ||
	    above[ACTION_DELAY_LAUNCH] > above[ACTION_FALLBACK_CPU])
		return error_set(err, EINVAL,
				 "--reduce-batch-above (%g), --delay-launch-above (%g) and "
				 "--fallback-cpu-above (%g) must not fall from one to the next",
				 above[ACTION_REDUCE_BATCH], above[ACTION_DELAY_LAUNCH],
				 above[ACTION_FALLBACK_CPU]);
	if (settings->hysteresis >= above[ACTION_REDUCE_BATCH])
		return error_set(
			err, EINVAL,
			"--throttle-hysteresis (%g) must be less than --reduce-batch-above (%g), "
			"or the advice would never end",
			settings->hysteresis, above[ACTION_REDUCE_BATCH]);
	return 0;
}

bool
operation_is_heavy(const struct throttle_settings *settings, const char *operation)
{
	for (const char *rest = settings->heavy_operations; *rest != '\0';) {
		size_t length = strcspn(rest, ", ");
		char pattern[OPERATION_SIZE];

		snprintf(pattern, sizeof(pattern), "%.*s", (int)length, rest);
		if (fnmatch(pattern, operation, 0) == 0)
			return true;
		rest += length + strspn(rest + length, ", ");
	}
	return false;
}
