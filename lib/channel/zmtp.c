/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/zmtp.h"

#include <stdbool.h>
#include <string.h>

#include "base/util.h"

enum {
	FLAG_MORE = 1,
	FLAG_LONG = 2,
	FLAG_COMMAND = 4
};

/* Even an empty part takes a zmq_msg_t. */
#define PART_OVERHEAD_BYTES 64

static bool
has_header(const struct zmtp_stream *stream)
{
	return stream->header_bytes == (stream->header[0] & FLAG_LONG ? 9 : 2);
}

static void
start_body(struct zmtp_stream *stream)
{
	int flags = stream->header[0] & (FLAG_MORE | FLAG_COMMAND);

	stream->body_bytes = stream->body_bytes_read = 0;
	memset(stream->body_start, 0, sizeof(stream->body_start));
	for (size_t i = 1; i < stream->header_bytes; i++)
		stream->body_bytes = stream->body_bytes << 8 | stream->header[i];
	/* A heartbeat may come between two parts, and ends no message. */
	if (flags == FLAG_COMMAND)
		return;
	stream->message_bytes += MIN(stream->body_bytes, UINT32_MAX) + PART_OVERHEAD_BYTES;
	stream->largest_message_bytes = MAX(stream->largest_message_bytes, stream->message_bytes);
	if (flags == 0)
		stream->message_bytes = 0;
}

static void
end_frame(struct zmtp_stream *stream)
{
	stream->header_bytes = 0;
	if (!(stream->header[0] & FLAG_COMMAND))
		return;
	if (memcmp(stream->body_start, "\5READY", 6) == 0)
		stream->stage = ZMTP_READY;
	else if (memcmp(stream->body_start, "\7WELCOME", 8) == 0)
		stream->stage = ZMTP_WELCOMED;
	else if (memcmp(stream->body_start, "\5ERROR", 6) == 0)
		stream->stage = ZMTP_REFUSED;
}

void
zmtp_read(struct zmtp_stream *stream, const uint8_t *bytes, size_t length)
{
	for (size_t taken; length > 0; bytes += taken, length -= taken) {
		taken = 1;
		if (stream->greeting_bytes < ZMTP_GREETING_BYTES) {
			stream->greeting_bytes++;
		} else if (!has_header(stream)) {
			stream->header[stream->header_bytes++] = *bytes;
			if (has_header(stream))
				start_body(stream);
		} else if (stream->body_bytes_read < sizeof(stream->body_start)) {
			stream->body_start[stream->body_bytes_read++] = (char)*bytes;
		} else {
			taken = MIN(length, stream->body_bytes - stream->body_bytes_read);
			stream->body_bytes_read += taken;
		}
		if (has_header(stream) && stream->body_bytes_read == stream->body_bytes)
			end_frame(stream);
	}
}
