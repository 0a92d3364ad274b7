/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/hostlist.h"

#include <ctype.h>
#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define MAX_DIGITS 18

struct range {
	int64_t first, last;
	int width;
};

struct expansion {
	hostlist_visitor *visit;
	void *context;
	char name[HOSTLIST_NAME_SIZE];
};

struct tally {
	int64_t names;
	bool up_to_equals;
};

static bool
opens_ranges(const char *at)
{
	return *at == '[' && at[strcspn(at, ":]")] != ':';
}

/* Whether white space between two characters is only for looks. */
static bool
space_joins(char before, char after, bool in_brackets)
{
	if (in_brackets)
		return !isdigit((unsigned char)before) || !isdigit((unsigned char)after);
	return before == '=' || after == '=';
}

/* Copies the item at *cursor to `item`, and moves the cursor past it. */
static int
read_item(const char **cursor, char *item, struct error *err)
{
	const char *at = *cursor;
	bool in_brackets = false;
	size_t length = 0;

	for (; *at && (*at != ',' || in_brackets); at++) {
		size_t spaces = strspn(at, SPACES);

		if (spaces && space_joins(at[-1], at[spaces], in_brackets)) {
			at += spaces - 1;
			continue;
		}
		if (spaces && in_brackets)
			return error_set(err, EINVAL, "two numbers have no comma between them");
		if (spaces && opens_ranges(at + spaces))
			return error_set(err, EINVAL, "a space stands before '['; remove it");
		if (spaces)
			break;
		if (*at < ' ' || *at > '~')
			return error_set(
				err, EINVAL,
				"byte 0x%02x is not plain ASCII; retype any dash, quote or "
				"space that was pasted from a document",
				(unsigned char)*at);
		if (*at == (in_brackets ? '[' : ']'))
			return error_set(err, EINVAL, "a '%c' is out of place", *at);
		if (*at == '[' || *at == ']')
			in_brackets = !in_brackets;
		item[length++] = *at;
	}
	item[length] = '\0';
	*cursor = at;
	return in_brackets ? error_set(err, EINVAL, "a '[' is never closed; add ']'") : 0;
}

static int
each_item(const char *list, hostlist_visitor *visit, void *context, const char **failed_at,
	  struct error *err)
{
	g_autofree char *item = g_malloc0(strlen(list) + 1);
	int rc = 0;

	while (rc == 0 && *(list += strspn(list, "," SPACES))) {
		if (failed_at)
			*failed_at = list;
		rc = read_item(&list, item, err);
		if (rc == 0)
			rc = visit(item, context, err);
	}
	return rc;
}

/* Reads "7" or "08-10", and leaves the cursor on the ',' or ']' that follows. */
static int
read_range(const char **cursor, struct range *range, struct error *err)
{
	const char *first = *cursor;
	size_t first_digits = strspn(first, DIGITS);
	const char *last = first[first_digits] == '-' ? first + first_digits + 1 : first;
	size_t last_digits = strspn(last, DIGITS);

	*cursor = last + last_digits;
	if (!first_digits || !last_digits || (**cursor != ',' && **cursor != ']'))
		return error_set(err, EINVAL, "brackets hold numbers and ranges, as in [01-04,07]");
	if (MAX(first_digits, last_digits) > MAX_DIGITS)
		return error_set(err, EINVAL, "a number has more than %d digits", MAX_DIGITS);
	*range = (struct range){strtoll(first, NULL, 10), strtoll(last, NULL, 10), first_digits};
	if (range->first > range->last)
		return error_set(err, EINVAL, "a range runs backwards; put the lower number first");
	if (*last == '0' && last_digits != first_digits)
		return error_set(err, EINVAL, "a range's ends are padded differently; pad both");
	return 0;
}

/* Counts without expanding, so that a huge list costs no more than a small one. */
static int
tally_item(const char *item, void *context, struct error *err)
{
	struct tally *tally = context;
	int64_t names = 1;
	size_t longest = 0;

	for (const char *at = item; *at && !(*at == '=' && tally->up_to_equals); at++) {
		int64_t choices = opens_ranges(at) ? 0 : 1;
		int widest = 1;

		for (bool more = !choices; more; more = *at == ',') {
			struct range range = {0};
			int rc;

			at++;
			rc = read_range(&at, &range, err);
			if (rc < 0)
				return rc;
			choices = MIN(choices + range.last - range.first, HOSTLIST_MAX_NAMES) + 1;
			widest = MAX(widest,
				     snprintf(NULL, 0, "%0*" PRId64, range.width, range.last));
		}
		names = MIN(names * choices, HOSTLIST_MAX_NAMES + 1);
		longest += widest;
	}
	if (longest >= HOSTLIST_NAME_SIZE)
		return error_set(err, EINVAL, "a name is longer than %d characters",
				 HOSTLIST_NAME_SIZE - 1);
	tally->names += names;
	if (tally->names > HOSTLIST_MAX_NAMES)
		return error_set(err, EINVAL, "it expands to more than %d names; check its ranges",
				 HOSTLIST_MAX_NAMES);
	return 0;
}

static int
check(const char *list, bool up_to_equals, struct error *err)
{
	struct tally tally = {.up_to_equals = up_to_equals};
	const char *failed_at = list;
	int rc = each_item(list, tally_item, &tally, &failed_at, err);

	if (rc < 0) {
		rc = error_set(err, -rc, "hostlist, at \"%.48s\": %s", failed_at, err->text);
		log_defuse(err->text);
		return rc;
	}
	if (tally.names == 0)
		return error_set(err, EINVAL,
				 "the hostlist is empty; write one such as gpu[01-04]");
	return tally.names;
}

/* `rest` is what remains of an item whose expansion so far fills `length` bytes of the name. */
static int
expand_rest(struct expansion *out, size_t length, const char *rest, struct error *err)
{
	int rc = 0;

	while (*rest && !opens_ranges(rest))
		out->name[length++] = *rest++;
	out->name[length] = '\0';
	if (!*rest)
		return out->visit(out->name, out->context, err);

	for (const char *close = strchr(rest, ']'); rc == 0 && rest < close;) {
		struct range range = {0};

		rest++;
		rc = read_range(&rest, &range, err);
		for (; rc == 0 && range.first <= range.last; range.first++) {
			int digits = snprintf(out->name + length, sizeof(out->name) - length,
					      "%0*" PRId64, range.width, range.first);

			rc = expand_rest(out, length + digits, close + 1, err);
		}
	}
	return rc;
}

static int
expand_item(const char *item, void *context, struct error *err)
{
	return expand_rest(context, 0, item, err);
}

int
hostlist_expand(const char *list, hostlist_visitor *visit, void *context, struct error *err)
{
	struct expansion out = {.visit = visit, .context = context};
	int rc = check(list, false, err);

	return rc < 0 ? rc : each_item(list, expand_item, &out, NULL, err);
}

int
hostlist_split(const char *list, hostlist_visitor *visit, void *context, struct error *err)
{
	int rc = check(list, true, err);

	return rc < 0 ? rc : each_item(list, visit, context, NULL, err);
}

int
hostlist_count(const char *list, struct error *err)
{
	return check(list, false, err);
}

static int
is_wanted(const char *name, void *wanted, struct error *err UNUSED)
{
	return strcmp(name, wanted) == 0;
}

int
hostlist_contains(const char *list, const char *name, struct error *err)
{
	return hostlist_expand(list, is_wanted, (void *)name, err);
}
