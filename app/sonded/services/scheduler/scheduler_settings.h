/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocator.h"
#include "sched/throttle/throttle_settings.h"

struct scheduler_settings {
	struct allocator_settings allocator;
	struct throttle_settings throttle;
	const char *zmq_address, *zmq_key_file;
};

extern const struct field scheduler_options[];
