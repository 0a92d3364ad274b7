/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/json_scan.h"

#include <stdlib.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/util.h"

#define MAX_DEPTH 256
#define LARGEST_FIXED (INT64_C(1) << 62)
/* These fit in 64 bits. */
#define PLAIN_DIGITS_MAX 19
#define EXPONENT_MAX 100
#define HOT inline __attribute__((always_inline))

const char *
scan_fail(struct scan *scan, const char *at, const char *expected)
{
	scan->fault_at = at;
	scan->expected = expected;
	return NULL;
}

static HOT bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* The next quote, backslash or NUL. */
static HOT const char *
string_stop(const char *at)
{
#ifdef __SSE2__
	for (;; at += sizeof(__m128i)) {
		__m128i text = _mm_loadu_si128((const __m128i *)at);
		int stops = _mm_movemask_epi8(_mm_cmpeq_epi8(text, _mm_set1_epi8('"')) |
					      _mm_cmpeq_epi8(text, _mm_set1_epi8('\\')) |
					      _mm_cmpeq_epi8(text, _mm_setzero_si128()));

		if (stops != 0)
			return at + __builtin_ctz(stops);
	}
#else
	return at + strcspn(at, "\"\\");
#endif
}

static HOT const char *
scan_string(struct scan *scan, const char *at)
{
	for (at++;;) {
		at = string_stop(at);
		if (*at == '"')
			return at + 1;
		if (at >= scan->end)
			return scan_fail(scan, scan->end, "the end of a string");
		at += *at == '\\' ? 2 : 1;
	}
}

static const char *
scan_word(struct scan *scan, const char *at)
{
	static const char *const words[] = {"true", "false",    "null", "NaN",
					    "nan",  "Infinity", "inf"};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strncmp(at, words[i], strlen(words[i])) == 0)
			return at + strlen(words[i]);
	return scan_fail(scan, at, "a value");
}

static HOT const char *
scan_digits(struct scan *scan, const char *at)
{
	if (!is_digit(*at))
		return scan_fail(scan, at, "a digit");
	while (is_digit(*++at))
		continue;
	return at;
}

static HOT const char *
scan_number(struct scan *scan, const char *at)
{
	at += *at == '-';
	if (!is_digit(*at))
		return scan_word(scan, at);
	at = scan_digits(scan, at);
	if (*at == '.')
		at = scan_digits(scan, at + 1);
	if (at && (*at == 'e' || *at == 'E'))
		at = scan_digits(scan, at + 1 + (at[1] == '-' || at[1] == '+'));
	return at;
}

static HOT const char *
key_at(struct scan *scan, const char *at, struct token *key)
{
	const char *after =
		*at == '"' ? scan_string(scan, at) : scan_fail(scan, at, "a name in quotes");

	if (!after)
		return NULL;
	*key = (struct token){at + 1, after - at - 2};
	at = scan_space(after);
	return *at == ':' ? scan_space(at + 1) : scan_fail(scan, at, "':'");
}

static const char *scan_nested(struct scan *scan, const char *at, int depth);

static HOT const char *
value_at(struct scan *scan, const char *at, int depth)
{
	if (*at == '"')
		return scan_string(scan, at);
	return *at == '{' || *at == '[' ? scan_nested(scan, at, depth + 1) : scan_number(scan, at);
}

static const char *
scan_nested(struct scan *scan, const char *at, int depth)
{
	char closer = *at == '{' ? '}' : ']';
	struct token key;

	if (depth > MAX_DEPTH)
		return scan_fail(scan, at, "at most 256 levels of nesting");
	at = scan_space(at + 1);
	if (*at == closer)
		return at + 1;
	for (;; at = scan_space(at + 1)) {
		if (closer == '}')
			at = key_at(scan, at, &key);
		at = at ? value_at(scan, at, depth) : NULL;
		if (!at)
			return NULL;
		at = scan_space(at);
		if (*at == closer)
			return at + 1;
		if (*at != ',')
			return scan_fail(scan, at, closer == '}' ? "',' or '}'" : "',' or ']'");
	}
}

const char *
scan_value(struct scan *scan, const char *at)
{
	return value_at(scan, at, 0);
}

const char *
scan_key(struct scan *scan, const char *at, struct token *key)
{
	return key_at(scan, at, key);
}

static HOT enum event_field
field_named(struct token key)
{
	static const char *const names[] = {
		[EVENT_TS] = "ts",   [EVENT_DUR] = "dur",         [EVENT_PH] = "ph",
		[EVENT_PID] = "pid", [EVENT_TID] = "tid",         [EVENT_ID] = "id",
		[EVENT_ID2] = "id2", [EVENT_BIND_ID] = "bind_id", [EVENT_NAME] = "name",
		[EVENT_CAT] = "cat", [EVENT_ARGS] = "args",
	};

	/* Unrolled, each comparison is one or two instructions. */
#pragma GCC unroll 16
	for (enum event_field field = 0; field < EVENT_OTHER; field++)
		if (token_is(key, names[field]))
			return field;
	return EVENT_OTHER;
}

const char *
scan_event(struct scan *scan, const char *at, struct token fields[EVENT_FIELDS])
{
	for (int i = 0; i < EVENT_FIELDS; i++)
		fields[i].start = NULL;
	if (*at != '{')
		return scan_fail(scan, at, "an event, which starts with '{'");
	at = scan_space(at + 1);
	if (*at == '}')
		return at + 1;
	for (;; at = scan_space(at + 1)) {
		struct token key = {0};
		const char *value = key_at(scan, at, &key);

		at = value ? value_at(scan, value, 1) : NULL;
		if (!at)
			return NULL;
		fields[field_named(key)] = (struct token){value, at - value};
		at = scan_space(at);
		if (*at != ',')
			return *at == '}' ? at + 1 : scan_fail(scan, at, "',' or '}'");
	}
}

struct token
token_member(struct token object, const char *key)
{
	struct scan scan = {0};
	const char *at = object.start;

	if (!at || *at != '{')
		return (struct token){0};
	scan.end = at + object.bytes;
	do {
		struct token name = {0};
		const char *value = scan_key(&scan, scan_space(at + 1), &name);

		at = value ? scan_value(&scan, value) : NULL;
		if (!at)
			break;
		if (token_is(name, key))
			return (struct token){value, at - value};
		at = scan_space(at);
	} while (*at == ',');
	return (struct token){0};
}

struct token
token_next_element(struct token array, struct token previous)
{
	struct scan scan = {0};
	const char *at, *end;

	if (!array.start || *array.start != '[')
		return (struct token){0};
	at = previous.start ? scan_space(previous.start + previous.bytes) : array.start;
	if (*at == ']')
		return (struct token){0};
	scan.end = array.start + array.bytes;
	at = scan_space(at + 1);
	end = scan_value(&scan, at);
	return end ? (struct token){at, end - at} : (struct token){0};
}

/* The digits of a number, in order and without its point, and zeroes once they run out. */
struct digits {
	const char *at, *end;
};

static HOT int
next_digit(struct digits *digits)
{
	digits->at += *digits->at == '.';
	return digits->at < digits->end ? *digits->at++ - '0' : 0;
}

/* The fast path, for nearly all numbers: plain digits, with at most `scale` decimals. */
static HOT bool
plain_to_fixed(struct token token, int scale, int64_t *value)
{
	const char *at = token.start, *end = at + token.bytes;
	uint64_t whole = 0;

	for (; is_digit(*at); at++)
		whole = 10 * whole + (*at - '0');
	if (at - token.start + scale > PLAIN_DIGITS_MAX)
		return false;
	for (at += *at == '.'; scale > 0; scale--)
		whole = 10 * whole + (at < end && is_digit(*at) ? *at++ - '0' : 0);
	*value = (int64_t)whole;
	return at == end && whole < LARGEST_FIXED;
}

static bool
any_to_fixed(struct token token, int scale, int64_t *value, int *rest)
{
	struct token text = token_unquoted(token);
	const char *start = text.start + (*text.start == '-'), *end = text.start + text.bytes;
	int sign = *text.start == '-' ? -1 : 1, thousandths = 0;
	struct digits digits = {start, start};
	struct scan scan = {0};
	int64_t whole = 0, places;

	if (!is_digit(*start) || (text.start != token.start && scan_number(&scan, start) != end))
		return false;
	while (is_digit(*digits.end))
		digits.end++;
	places = digits.end - start + scale;
	while (digits.end < end && (*digits.end == '.' || is_digit(*digits.end)))
		digits.end++;
	if (digits.end < end) {
		long exponent = strtol(digits.end + 1, NULL, 10);

		places += CLAMPED(exponent, -EXPONENT_MAX, EXPONENT_MAX);
	}

	for (int64_t i = 0; i < places; i++) {
		if (whole >= LARGEST_FIXED / 10)
			return false;
		whole = 10 * whole + next_digit(&digits);
	}
	for (int i = 0; i < 3; i++)
		thousandths = 10 * thousandths + (places + i >= 0 ? next_digit(&digits) : 0);
	*value = sign * (whole + (thousandths >= 500));
	if (rest)
		*rest = sign * (thousandths >= 500 ? thousandths - 1000 : thousandths);
	return true;
}

bool
token_to_fixed(struct token token, int scale, int64_t *value, int *rest)
{
	if (!plain_to_fixed(token, scale, value))
		return any_to_fixed(token, scale, value, rest);
	if (rest)
		*rest = 0;
	return true;
}
