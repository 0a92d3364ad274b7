/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/service.h"

/* Serves queries over ZeroMQ, if --zmq is given. */
int zmq_service_start(struct services *services, struct error *err);
