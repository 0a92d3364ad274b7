/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/channel.h"
#include "sonded/services/service.h"

/* Takes new cluster keys on SIGHUP, and shows in the telemetry which are held. */
int key_reload_start(struct services *services, struct setup *setup, struct channel *channel,
		     struct error *err);
