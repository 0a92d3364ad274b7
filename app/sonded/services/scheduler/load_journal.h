/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/journal_io.h"
#include "sonded/services/scheduler/scheduler.h"

/* Writes the `load` records: how busy the watched resources were, and what the throttle advised. */
void load_journal_start(struct services *services, const struct scheduler *scheduler,
			struct journal_io *journal);
