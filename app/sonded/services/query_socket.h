/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/service.h"

/* Serves queries on the Unix socket in the run folder. */
int query_socket_start(struct services *services, struct error *err);
