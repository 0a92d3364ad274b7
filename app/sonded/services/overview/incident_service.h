/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/overview/incident_keeper.h"

/* The query `incidents`. The reference answers it or, failing that, a keeper. */
void incident_service_start(struct services *services, struct incident_keeper *keeper,
			    struct remote *remote, struct journal_io *journal);
