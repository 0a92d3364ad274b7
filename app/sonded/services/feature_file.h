/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/remote.h"

/* Writes --feature-file: this host's health and tiers, as labels for Node Feature Discovery. */
int feature_file_start(struct services *services, const struct node *node, struct remote *remote,
		       struct error *err);
