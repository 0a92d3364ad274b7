/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/hostlist_fold.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/compare.h"

#define DIGITS_MAX 18

/* A name, cut round its last number. Without one, all of it is the prefix. */
struct cut_name {
	const char *text, *suffix;
	int prefix_bytes, digit_count;
	uint64_t number;
};

static struct cut_name
cut(const char *text)
{
	int bytes = (int)strlen(text), end = bytes, start;

	while (end > 0 && !g_ascii_isdigit(text[end - 1]))
		end--;
	for (start = end; start > 0 && g_ascii_isdigit(text[start - 1]);)
		start--;
	/* A bracket is part of an IPv6 address. */
	if (start == end || end - start > DIGITS_MAX || strchr(text, '[') != NULL)
		return (struct cut_name){text, "", bytes};
	return (struct cut_name){text, text + end, start, end - start,
				 strtoull(text + start, NULL, 10)};
}

/* 0 for names that can share a bracket. */
static int
compare_patterns(const struct cut_name *a, const struct cut_name *b)
{
	return strncmp(a->text, b->text, MIN(a->prefix_bytes, b->prefix_bytes))
		       ?: a->prefix_bytes - b->prefix_bytes
		       ?: (a->digit_count > 0) - (b->digit_count > 0)
		       ?: strcmp(a->suffix, b->suffix);
}

static int
compare_names(const void *left, const void *right)
{
	const struct cut_name *a = left, *b = right;

	return compare_patterns(a, b)
		       ?: a->digit_count - b->digit_count
		       ?: COMPARE(a->number, b->number);
}

/* A range pads each number to the width of its first. */
static bool
continues(const struct cut_name *first, const struct cut_name *last, const struct cut_name *next)
{
	return next->number == last->number + 1 &&
	       (next->digit_count == first->digit_count || next->text[next->prefix_bytes] != '0');
}

/* Writes the ranges of names that share a pattern. False if it ran out of room. */
static bool
write_ranges(GString *out, const struct cut_name *names, size_t count, size_t bytes_wanted)
{
	for (size_t first = 0, last; first < count; first = last + 1) {
		if (first > 0)
			g_string_append_c(out, ',');
		if (first > 0 && out->len >= bytes_wanted) {
			g_string_append(out, "...");
			return false;
		}
		for (last = first;
		     last + 1 < count && continues(&names[first], &names[last], &names[last + 1]);)
			last++;
		g_string_append_len(out, names[first].text + names[first].prefix_bytes,
				    names[first].digit_count);
		if (last > first)
			g_string_append_len(g_string_append_c(out, '-'),
					    names[last].text + names[last].prefix_bytes,
					    names[last].digit_count);
	}
	return true;
}

char *
hostlist_fold(const char *const *names, size_t count, size_t bytes_wanted)
{
	g_autofree struct cut_name *sorted = g_new(struct cut_name, count + 1);
	GString *out = g_string_new(NULL);
	bool whole = true;

	for (size_t i = 0; i < count; i++)
		sorted[i] = cut(names[i]);
	qsort(sorted, count, sizeof(*sorted), compare_names);
	for (size_t first = 0, end; whole && first < count; first = end) {
		const struct cut_name *name = &sorted[first];

		if (first > 0)
			g_string_append_c(out, ',');
		if (first > 0 && out->len >= bytes_wanted) {
			g_string_append(out, "...");
			break;
		}
		for (end = first + 1; end < count && name->digit_count > 0 &&
				      compare_patterns(name, &sorted[end]) == 0;)
			end++;
		if (end == first + 1) {
			g_string_append(out, name->text);
			continue;
		}
		g_string_append_printf(out, "%.*s[", name->prefix_bytes, name->text);
		whole = write_ranges(out, name, end - first, bytes_wanted);
		g_string_append_printf(out, "]%s", name->suffix);
	}
	return g_string_free(out, false);
}
