/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <criterion/criterion.h>
#include <glib.h>
#include <jansson.h>

/* Parses JSON in which single quotes stand for double ones. A mistake in it fails the test. */
static inline json_t *
quoted_json(const char *text)
{
	g_autofree char *copy = g_strdelimit(g_strdup(text), "'", '"');
	json_error_t error;
	json_t *json = json_loads(copy, 0, &error);

	if (json == NULL)
		cr_assert_fail("%s in %s", error.text, text);
	return json;
}
