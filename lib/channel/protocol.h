/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#define CONTROL_PROTOCOL 2
#define CONTROL_MESSAGE_BYTES_MAX (4 << 20) /* a reference's telemetry of 10,000 nodes */

/* What can become of a message or a connection. */
enum channel_counter {
	CHANNEL_SENT,
	CHANNEL_SENT_BYTES,
	CHANNEL_RECEIVED,
	CHANNEL_RECEIVED_BYTES,
	CHANNEL_UNSENT, /* the member was not connected, or not reading */
	CHANNEL_MALFORMED,
	CHANNEL_OVERSIZED,
	CHANNEL_STRANGER, /* it had the key, but took us for another or has our name */
	CHANNEL_OTHER_PROTOCOL,
	CHANNEL_WRONG_KEY,   /* connections that failed the handshake */
	CHANNEL_TURNED_AWAY, /* connections dropped in mid-handshake, or for lack of descriptors */
	CHANNEL_COUNTERS,
};
