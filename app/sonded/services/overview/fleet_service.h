/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/overview/inquiry.h"

/* The query `fleet`. */
void fleet_service_start(struct services *services, struct overview *overview,
			 struct inquiries *inquiries);
