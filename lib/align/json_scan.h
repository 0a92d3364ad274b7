/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/*
 * Finds where JSON values lie in text, and builds nothing, so that they can be copied as they are.
 * It takes what profilers really write: any byte in a string, and NaN or inf as a number.
 */

/* This many zero bytes must follow the text. */
#define SCAN_PADDING 32

/* Absent if `start` is NULL. A string's token includes its quotes. */
struct token {
	const char *start;
	size_t bytes;
};

/* The functions return what follows the thing scanned, or NULL after filling in the fault. */
struct scan {
	const char *end;
	const char *fault_at, *expected;
};

const char *scan_fail(struct scan *scan, const char *at, const char *expected);
const char *scan_value(struct scan *scan, const char *at);

/* From a member's name to the start of its value. `key` is without its quotes. */
const char *scan_key(struct scan *scan, const char *at, struct token *key);

/* The members of a trace event that matter here. */
enum event_field {
	EVENT_TS,
	EVENT_DUR,
	EVENT_PH,
	EVENT_PID,
	EVENT_TID,
	EVENT_ID,
	EVENT_ID2,
	EVENT_BIND_ID,
	EVENT_NAME,
	EVENT_CAT,
	EVENT_ARGS,
	EVENT_OTHER,
	EVENT_FIELDS,
};

const char *scan_event(struct scan *scan, const char *at, struct token fields[EVENT_FIELDS]);

/* A member of a value that has been scanned; absent unless that is an object which has it. */
struct token token_member(struct token object, const char *key);

/* The element of a scanned array that follows `previous`, or the first if that is absent. */
struct token token_next_element(struct token array, struct token previous);

/*
 * A number, in quotes or not, times 10^scale and rounded. Fails for anything else, or past 2^62.
 * `rest`, if not NULL, gets what rounding took away, in thousandths.
 */
bool token_to_fixed(struct token token, int scale, int64_t *value, int *rest);

static inline const char *
scan_space(const char *at)
{
	while (*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
		at++;
	return at;
}

static inline bool
token_is(struct token token, const char *text)
{
	return token.start && token.bytes == strlen(text) &&
	       memcmp(token.start, text, token.bytes) == 0;
}

static inline bool
token_starts_with(struct token token, const char *text)
{
	return token.start && token.bytes >= strlen(text) &&
	       memcmp(token.start, text, strlen(text)) == 0;
}

static inline bool
token_contains(struct token token, const char *text)
{
	return token.start && memmem(token.start, token.bytes, text, strlen(text));
}

static inline bool
token_is_string(struct token token)
{
	return token.start && *token.start == '"';
}

static inline bool
token_is_nested(struct token token)
{
	return token.start && (*token.start == '{' || *token.start == '[');
}

/* A whole number from 0 to 2^31 - 1, or else `otherwise`. */
static inline int64_t
token_count(struct token token, int64_t otherwise)
{
	int64_t value;

	return token.start && token_to_fixed(token, 0, &value, NULL) && value >= 0 &&
			       value <= INT32_MAX
		       ? value
		       : otherwise;
}

static inline struct token
token_unquoted(struct token token)
{
	return token_is_string(token) ? (struct token){token.start + 1, token.bytes - 2} : token;
}
