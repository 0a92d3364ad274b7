/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port.h"

#define PAIR_PAYLOAD_BYTES 144

/* Two ports of one process, and a route from the first to the second and back. */
struct port_pair {
	struct port *ports[2];
	struct route *routes[2];
	uint64_t serial; /* of the last packet; it is the cookie, and the payload starts with it */
};

/* One packet's stamps, and the local times that enclose its whole trip. */
struct trip {
	uint64_t serial;
	int64_t before_ns, after_ns;
	struct stamp tx, rx;
	uint8_t hop_limit;
};

struct port_settings pair_settings(enum transport transport, const char *device);
void pair_open(struct port_pair *pair, const struct port_settings *settings);
void pair_close(struct port_pair *pair);

/* Returns false if the packet was refused. */
bool pair_send(struct port_pair *pair, int from, uint16_t path, struct trip *trip);

/* Waits as a sleeping poll core does, for the packet and for its stamp or the count of its loss. */
void pair_finish(struct port_pair *pair, int from, struct trip *trip);

struct trip pair_trip(struct port_pair *pair, int from);

/* Sends both ways until both ports report these sources. Returns the first one's status. */
struct port_status pair_settle(struct port_pair *pair, enum stamp_source tx, enum stamp_source rx);

/* Sends both ways until the first port's check fails. */
int pair_await_failure(struct port_pair *pair, struct error *err);

#define expect_text(text, part) cr_expect(strstr(text, part) != NULL, "it says: %s", text)
