/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon_parts.h"

/* Tells the parts of a zeroed daemon about each other. */
void daemon_wire(struct daemon *daemon);

/* Starts every service, once the node, the channel and the files are there. */
int daemon_start_services(struct daemon *daemon, struct error *err);
