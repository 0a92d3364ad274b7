/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/overview/diagnoser.h"
#include "sonded/services/overview/incident_keeper.h"

/*
 * The reference diagnoses the fleet all the time, and makes incidents of what it finds. The result
 * is overview_open_faults(), which the query `faults` gives on any node. `clear_fault` releases a
 * flapping link.
 */
void standing_start(struct services *services, struct overview *overview, struct remote *remote,
		    struct diagnoser *diagnoser, struct incident_keeper *keeper,
		    struct journal_io *journal);
