/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

/*
 * Reading a query's fields and starting its reply. A field that is absent or null leaves the value
 * as it was; one of the wrong kind or out of range gives -EINVAL and a text that names it.
 */

int request_flag(const json_t *request, const char *key, bool *value, struct error *err);
int request_integer(const json_t *request, const char *key, int64_t least, int64_t most,
		    int64_t *value, struct error *err);

/* Not empty, and shorter than `size` bytes. The text lives as long as the request. */
int request_text(const json_t *request, const char *key, size_t size, const char **value,
		 struct error *err);

/* The index of the field's text in `choices`, which end with NULL. */
int request_choice(const json_t *request, const char *key, const char *const *choices, int *value,
		   struct error *err);

/* {"status": "success"}, for the caller to add to. */
json_t *reply_success(void);

/* `code` is for programs and never changes; the text is for people. */
json_t *reply_error(const char *code, const char *format, ...) PRINTF_LIKE(2);
json_t *reply_bad_request(const struct error *err);

bool reply_is_error(const json_t *reply);
