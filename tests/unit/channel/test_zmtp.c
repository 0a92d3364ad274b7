/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "channel/zmtp.h"

#define READ(stream, text) read_in_steps(stream, text, sizeof(text) - 1)

static size_t step;

static void
read_in_steps(struct zmtp_stream *stream, const char *text, size_t length)
{
	for (size_t at = 0; at < length; at += step)
		zmtp_read(stream, (const uint8_t *)text + at,
			  length - at < step ? length - at : step);
}

static struct zmtp_stream
greeted(void)
{
	struct zmtp_stream stream = {0};

	read_in_steps(&stream, (char[ZMTP_GREETING_BYTES]){0}, ZMTP_GREETING_BYTES);
	return stream;
}

Test(zmtp, only_a_whole_ready_command_admits_however_the_bytes_are_cut)
{
	for (step = 1; step < 30; step++) {
		struct zmtp_stream stream = greeted();

		READ(&stream, "\4\20\7WELCOME\4\6\5READY");
		cr_assert_eq(stream.stage, ZMTP_WELCOMED);
		READ(&stream, "\0\6\5READY\4\6\5ERROR\6\0\0\0\0\0\0\0\12\5READYxyz");
		cr_assert_eq(stream.stage, ZMTP_REFUSED);
		READ(&stream, "z");
		cr_assert_eq(stream.stage, ZMTP_READY);
	}
}

Test(zmtp, parts_add_up_across_heartbeats_until_the_last)
{
	for (step = 1; step < 30; step++) {
		struct zmtp_stream stream = greeted();

		READ(&stream, "\1\0\4\5\4PING\1\2xy\0\1z\0\3xyz");
		cr_assert_eq(stream.largest_message_bytes, 3 * 64 + 3);
		cr_assert_eq(stream.message_bytes, 0);
		READ(&stream, "\3\377\377\377\377\377\377\377\377");
		cr_assert_gt(stream.largest_message_bytes, UINT32_MAX);
	}
}
