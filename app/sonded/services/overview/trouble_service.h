/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/overview/overview.h"

/*
 * On the reference: the query `troubles`, by which nodes with subscribers follow the fleet. It puts
 * the question "troubles" about once a second, and only while somebody asks.
 */
void trouble_service_start(struct services *services, struct overview *overview);
