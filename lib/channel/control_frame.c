/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/control_frame.h"

#include <string.h>

GBytes *
control_frame_encode(const json_t *message)
{
	struct blob payload = payload_of(message);
	/* A shallow copy, since the sender may go on to send the same message to others. */
	json_auto_t *head = payload.start != NULL ? json_copy((json_t *)message) : NULL;
	size_t text_bytes;
	char *frame;

	json_object_del(head, "payload");
	frame = json_dumps(head ?: message, JSON_COMPACT);
	if (frame == NULL)
		return NULL;
	text_bytes = strlen(frame);
	if (payload.start == NULL)
		return g_bytes_new_take(frame, text_bytes);
	frame = g_realloc(frame, text_bytes + 1 + payload.bytes);
	memcpy(frame + text_bytes + 1, payload.start, payload.bytes);
	return g_bytes_new_take(frame, text_bytes + 1 + payload.bytes);
}

json_t *
control_frame_decode(struct blob frame)
{
	const uint8_t *zero = frame.bytes > 0 ? memchr(frame.start, 0, frame.bytes) : NULL;
	size_t text_bytes = zero != NULL ? (size_t)(zero - frame.start) : frame.bytes;
	json_auto_t *message = json_loadb((const char *)frame.start, text_bytes, 0, NULL);

	if (!json_is_object(message))
		return NULL;
	if (zero != NULL)
		payload_set(message, (struct blob){zero + 1, frame.bytes - text_bytes - 1});
	return json_incref(message);
}
