/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/curve_hello.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"

#define GREETING_MECHANISM_AT 12
#define NONCE_PREFIX "CurveZMQHELLO---"

struct hello {
	uint8_t frame_flags, frame_bytes;
	char name[6];
	uint8_t version[2], padding[72];
	uint8_t caller_key[crypto_box_PUBLICKEYBYTES]; /* public, and for this connection alone */
	uint8_t nonce[crypto_box_NONCEBYTES - (sizeof(NONCE_PREFIX) - 1)];
	uint8_t box[crypto_box_MACBYTES + 64];
};

_Static_assert(ZMTP_GREETING_BYTES + sizeof(struct hello) == CURVE_OPENING_BYTES, "RFC 26");

/* The signature, version 3.1 and the mechanism. */
const uint8_t curve_greeting[] = {0xff, [8] = 1, 0x7f, 3, 1, 'C', 'U', 'R', 'V', 'E'};

static bool
may_hold(const uint8_t *opening, size_t bytes, size_t at, const char *text)
{
	return bytes <= at || memcmp(opening + at, text, MIN(strlen(text), bytes - at)) == 0;
}

bool
curve_opening_is_plausible(const uint8_t *opening, size_t bytes)
{
	return may_hold(opening, bytes, 0, "\xff") &&
	       may_hold(opening, bytes, GREETING_MECHANISM_AT, "CURVE") &&
	       may_hold(opening, bytes, ZMTP_GREETING_BYTES, "\4\xc8\5HELLO");
}

bool
curve_opening_is_for(const uint8_t *opening, const uint8_t *secret_key)
{
	uint8_t nonce[crypto_box_NONCEBYTES] = NONCE_PREFIX;
	struct hello hello;
	uint8_t content[sizeof(hello.box) - crypto_box_MACBYTES];

	memcpy(&hello, opening + ZMTP_GREETING_BYTES, sizeof(hello));
	memcpy(nonce + sizeof(nonce) - sizeof(hello.nonce), hello.nonce, sizeof(hello.nonce));
	return crypto_box_open_easy(content, hello.box, sizeof(hello.box), nonce, hello.caller_key,
				    secret_key) == 0;
}
