/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/phrase.h"

#include <ctype.h>
#include <glib.h>
#include <stdarg.h>
#include <string.h>

json_t *
phrase(const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list arguments;
	json_t *string;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (text[0] == '\0')
		return json_null();
	string = json_string(text);
	for (size_t i = 0; string == NULL && text[i] != '\0'; i++)
		text[i] = isascii(text[i]) ? text[i] : '?';
	return string ?: json_string(text);
}

json_t *
object_of(const struct named_value *fields)
{
	json_t *object = json_object();

	for (; fields->name != NULL; fields++)
		json_object_set_new_nocheck(object, fields->name, fields->value);
	return object;
}

struct shell_word
shell_word(const char *name)
{
	struct shell_word word = {"'"};
	char *end = word.text + 1;
	bool plain = true;

	for (size_t i = 0; i < PORT_NAME_SIZE && name[i] != '\0'; i++) {
		plain &= isalnum((unsigned char)name[i]) || strchr("_-.:", name[i]) != NULL;
		end = name[i] == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, name + i, 1);
	}
	if (plain)
		memmove(word.text, word.text + 1, end - word.text);
	else
		*end = '\'';
	return word;
}
