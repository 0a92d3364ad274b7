/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What can be told from the bytes of a ZeroMQ connection without a key (ZeroMQ RFCs 23 and 26). */

#define ZMTP_GREETING_BYTES 64

enum zmtp_stage {
	ZMTP_GREETING,
	ZMTP_WELCOMED, /* the caller knew the listener's public key, or repeats one who did */
	ZMTP_READY,    /* it has been admitted */
	ZMTP_REFUSED,  /* its own key is not known, and it has been told so */
};

/* One direction of a connection. It starts zeroed. */
struct zmtp_stream {
	enum zmtp_stage stage;  /* by the commands that a listener has sent */
	uint64_t message_bytes; /* that the message under way will take in ZeroMQ's memory */
	uint64_t largest_message_bytes;
	uint64_t greeting_bytes, body_bytes, body_bytes_read;
	uint8_t header[9], header_bytes;
	char body_start[8];
};

void zmtp_read(struct zmtp_stream *stream, const uint8_t *bytes, size_t length);
