/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/errors.h"

/* Starting the reply to a query. */

/* {"status": "success"}, for the caller to add to. */
json_t *reply_success(void);

/* `code` is for programs and never changes; the text is for people. */
json_t *reply_error(const char *code, const char *format, ...) PRINTF_LIKE(2);
json_t *reply_bad_request(const struct error *err);

bool reply_is_error(const json_t *reply);
