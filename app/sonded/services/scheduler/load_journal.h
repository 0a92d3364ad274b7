/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/journal_io.h"
#include "sonded/services/scheduler/scheduler.h"
#include "sonded/services/service.h"

/* Writes the `load` records. */
void load_journal_start(struct services *services, const struct scheduler *scheduler,
			struct journal_io *journal);
