/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/journal_io.h"
#include "sonded/services/service.h"

/* The queries `journal` and `journal_time`. A worker reads the files. */
int journal_service_start(struct services *services, struct journal_io *io, struct error *err);
