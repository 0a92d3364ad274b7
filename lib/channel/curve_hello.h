/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "channel/zmtp.h"

/*
 * How a CURVE connection opens (ZeroMQ RFCs 23 and 26). The caller sends its greeting and, once it
 * has the server's, a HELLO with a box that only the server's secret key opens. The server's
 * greeting is the same under every key, so a gate can send it and choose the server afterwards.
 */

#define CURVE_OPENING_BYTES (ZMTP_GREETING_BYTES + 2 + 200)

extern const uint8_t curve_greeting[ZMTP_GREETING_BYTES];

/* Whether the first bytes from a caller can be the start of an opening. */
bool curve_opening_is_plausible(const uint8_t *opening, size_t bytes);

/* Whether a whole opening was made for the server that has this key. */
bool curve_opening_is_for(const uint8_t *opening, const uint8_t *secret_key);
