/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/service.h"

/* The query `force_quorum`. */
void quorum_service_start(struct services *services, struct node *node);
