/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/remote.h"

/* The queries `force_quorum` and `forget`. */
void quorum_service_start(struct services *services, struct node *node, struct remote *remote);
