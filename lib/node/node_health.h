/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/monitor.h"

/* What a health monitor needs of its node. Their context is the struct node. */
extern const struct health_node_actions node_health_actions;
