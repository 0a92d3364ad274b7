/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/service.h"

/* Tells systemd how the daemon fares, if systemd has started it. */
int supervisor_start(struct services *services, const struct node *node, struct error *err);
