/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/pack.h"

/*
 * A control message as it travels: the text of a JSON object and, if the message has a payload
 * (base/pack.h), a zero byte and the payload. JSON's parser and writer never see the payload.
 */

/* NULL if the message cannot be written, as when a text is not UTF-8. */
GBytes *control_frame_encode(const json_t *message);

/* NULL unless the frame begins with a JSON object. */
json_t *control_frame_decode(struct blob frame);
