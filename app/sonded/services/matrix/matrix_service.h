/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/remote.h"
#include "sonded/services/service.h"

/* The queries that start, follow and cancel a matrix. A node leads one, and keeps the last. */
void matrix_service_start(struct services *services, struct remote *remote);
