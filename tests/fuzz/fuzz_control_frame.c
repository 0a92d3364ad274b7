/* SPDX-License-Identifier: BSD-3-Clause */
/* Bytes from the control port: a caller's opening, or a frame, which must survive a round trip. */
#include <sodium.h>

#include "channel/control_frame.h"
#include "channel/curve_hello.h"
#include "channel/validator.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint8_t unknown_key[crypto_box_SECRETKEYBYTES] =
		"no input is made for this key";
	json_auto_t *message = control_frame_decode((struct blob){data, size}), *again = NULL;
	g_autoptr(GBytes) frame = NULL;
	struct envelope envelope;

	if (curve_opening_is_plausible(data, size) && size >= CURVE_OPENING_BYTES)
		require(!curve_opening_is_for(data, unknown_key));
	if (message == NULL)
		return 0;
	if (envelope_read(message, &envelope))
		require(is_node_name(envelope.from));
	frame = control_frame_encode(message);
	require(frame != NULL);
	again = control_frame_decode(blob_of(frame));
	require(json_equal(again, message));
	return 0;
}
