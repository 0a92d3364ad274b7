/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/service.h"

/* Takes a new member list on SIGHUP. A worker reads the config file, for that may hang. */
int reload_start(struct services *services, struct setup *setup, struct node *node,
		 struct error *err);
