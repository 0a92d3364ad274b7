/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/option.h"

#include <assert.h>
#include <getopt.h>
#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/nanotime.h"
#include "base/vector.h"

#define OPTIONS_MAX 128
#define KEY_SIZE 40
#define HELP_COLUMN 28
/* getopt_long() returns this plus an entry's index, clear of every letter. */
#define LONG_OPTION_BASE 256

/* A table with its nested tables laid out in line. */
struct flat_table {
	size_t count;
	struct entry {
		const struct field *def;
		size_t offset;
		char key[KEY_SIZE];
	} entries[OPTIONS_MAX];
};

static void
flatten(const struct field *def, size_t base, struct flat_table *flat)
{
	for (; !field_ends_table(def); def++) {
		if (def->table != NULL) {
			flatten(def->table, base + def->offset, flat);
			continue;
		}
		assert(flat->count < OPTIONS_MAX);

		struct entry *entry = &flat->entries[flat->count++];

		*entry = (struct entry){.def = def, .offset = base + def->offset};
		snprintf(entry->key, sizeof(entry->key), "%s", def->name);
		for (char *dash = entry->key; (dash = strchr(dash, '-')) != NULL;)
			*dash = '_';
	}
}

static size_t
edit_distance(const char *typed, const char *key)
{
	size_t row[KEY_SIZE], length = strlen(key);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; typed[i] != '\0' && i < KEY_SIZE; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replaced = diagonal + ((typed[i] | 0x20) != (key[j - 1] | 0x20));

			diagonal = row[j];
			row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

static int
refuse_unknown(const struct flat_table *flat, const char *typed, const char *place,
	       struct error *err)
{
	const struct entry *nearest = NULL;
	size_t least = 3;

	for (size_t i = 0; i < flat->count; i++) {
		size_t distance = edit_distance(typed + strspn(typed, "-"), flat->entries[i].key);

		if (distance < least) {
			least = distance;
			nearest = &flat->entries[i];
		}
	}
	if (place != NULL)
		error_set(err, EINVAL, "%s: unknown key \"%.60s\"", place, typed);
	else
		error_set(err, EINVAL, "unknown option %.60s", typed);
	if (nearest == NULL)
		return error_set(err, EINVAL, "%s; --help lists the known ones", err->text);
	return error_set(err, EINVAL, "%s; did you mean %s%s?", err->text, place ? "" : "--",
			 place ? nearest->key : nearest->def->name);
}

static void
keep_flag(const struct entry *entry, const char *argument, json_t *given)
{
	/* Unchecked, since a path need not be UTF-8. */
	json_t *value = argument != NULL ? json_string_nocheck(argument) : json_true();

	if (entry->def->type != FIELD_LIST) {
		json_object_set_new(given, entry->key, value);
		return;
	}
	if (json_object_get(given, entry->key) == NULL)
		json_object_set_new(given, entry->key, json_array());
	json_array_append_new(json_object_get(given, entry->key), value);
}

/* The flag that getopt_long() has just read, which its value may follow. */
static const char *
last_flag(char **argv, char flag[KEY_SIZE + 2])
{
	const char *word = argv[optind - 1 - (optarg == argv[optind - 1])];

	snprintf(flag, KEY_SIZE + 2, "%.*s", (int)strcspn(word, "="), word);
	return flag;
}

int
options_read_flags(const struct field *table, int argc, char **argv, json_t *given,
		   struct error *err)
{
	static const struct field common[] = {
		{.name = "help", .letter = 'h'}, {.name = "version"}, {0}};
	struct option longs[OPTIONS_MAX + 1] = {0};
	char letters[2 * OPTIONS_MAX + 2] = ":", *end = letters + 1;
	struct flat_table flat = {0};
	char flag[KEY_SIZE + 2];
	int found;

	flatten(table, 0, &flat);
	flatten(common, 0, &flat);
	for (size_t i = 0; i < flat.count; i++) {
		const struct field *def = flat.entries[i].def;

		longs[i] = (struct option){def->name, def->type != FIELD_FLAG, NULL,
					   LONG_OPTION_BASE + i};
		if (def->letter != '\0') {
			*end++ = def->letter;
			end = stpcpy(end, def->type != FIELD_FLAG ? ":" : "");
		}
	}
	optind = 0;
	while ((found = getopt_long(argc, argv, letters, longs, NULL)) != -1) {
		if (found == ':')
			return error_set(err, EINVAL, "%s needs a value", argv[optind - 1]);
		if (found == '?' && optopt >= LONG_OPTION_BASE)
			return error_set(err, EINVAL, "%.60s takes no value", argv[optind - 1]);
		if (found == '?' && optopt != 0)
			return error_set(err, EINVAL, "unknown option -%c; see --help", optopt);
		/* It accepts abbreviations, which a later option could make ambiguous. */
		if (found == '?' || (found >= LONG_OPTION_BASE &&
				     strcmp(last_flag(argv, flag) + 2,
					    longs[found - LONG_OPTION_BASE].name ?: "") != 0))
			return refuse_unknown(&flat, last_flag(argv, flag), NULL, err);
		for (size_t i = 0; i < flat.count; i++)
			if (found == longs[i].val || found == flat.entries[i].def->letter)
				keep_flag(&flat.entries[i], optarg, given);
	}
	return optind;
}

static int
check_range(const struct field *def, double value, struct error *err)
{
	if (def->least == def->most || (value >= def->least && value <= def->most))
		return 0;
	if (def->type == FIELD_DURATION)
		return error_set(err, EINVAL, "%s is out of range: give %s to %s",
				 duration_text(value).text, duration_text(def->least).text,
				 duration_text(def->most).text);
	return error_set(err, EINVAL, "%.15g is out of range: give %.15g to %.15g", value,
			 def->least, def->most);
}

/* The factor that "", "K", "MB" or "GiB" stands for, or 0. */
static double
byte_multiple(const char *suffix)
{
	static const char *const names[][3] = {
		{"", "B", ""}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};

	for (size_t power = 0; power < ARRAY_SIZE(names); power++)
		for (size_t form = 0; form < ARRAY_SIZE(names[0]); form++)
			if (strcasecmp(suffix, names[power][form]) == 0)
				return pow(1024, power);
	return 0;
}

static int
read_number(const struct field *def, const char *text, void *field, struct error *err)
{
	char *end;
	double value = strtod(text, &end);
	const char *suffix = end + strspn(end, " ");
	double multiple = def->type == FIELD_BYTES ? byte_multiple(suffix) : *suffix == '\0';

	value *= multiple;
	if (end == text || multiple == 0 || !isfinite(value))
		return error_set(err, EINVAL, "\"%.40s\" is not %s", text,
				 def->type == FIELD_BYTES ? "a size such as 64M" : "a number");
	if (def->type == FIELD_REAL)
		*(double *)field = value;
	else if (value == floor(value) && fabs(value) <= 0x1p53)
		*(int64_t *)field = value;
	else
		return error_set(err, EINVAL, "\"%.40s\" is not a whole number below 2^53", text);
	return check_range(def, value, err);
}

static int
read_choice(const char *const *choices, const char *text, int *index, struct error *err)
{
	for (*index = 0; choices[*index] != NULL; (*index)++)
		if (strcasecmp(text, choices[*index]) == 0)
			return 0;
	error_set(err, EINVAL, "\"%.40s\" is not a choice: give %s", text, choices[0]);
	for (int i = 1; choices[i] != NULL; i++)
		error_set(err, EINVAL, "%s%s %s", err->text, choices[i + 1] != NULL ? "," : " or",
			  choices[i]);
	return -EINVAL;
}

static int
read_text(const struct field *def, const char *text, void *field, struct error *err)
{
	static const char *const truths[] = {"false", "true", NULL};
	int rc, truth;

	switch (def->type) {
	case FIELD_FLAG:
		rc = read_choice(truths, text, &truth, err);
		*(bool *)field = truth == 1;
		return rc;
	case FIELD_CHOICE:
		return read_choice(def->choices, text, field, err);
	case FIELD_DURATION:
		if (def->may_be_auto && strcasecmp(text, "auto") == 0) {
			*(int64_t *)field = OPTION_AUTO;
			return 0;
		}
		rc = duration_parse(text, field, err);
		return rc < 0 ? rc : check_range(def, *(int64_t *)field, err);
	default:
		return read_number(def, text, field, err);
	}
}

static int
read_value(const struct field *def, json_t *value, void *field, struct error *err)
{
	char scalar[32];
	size_t length;

	if (def->type == FIELD_LIST) {
		*(json_t **)field = value;
		return 0;
	}
	if (def->type == FIELD_TEXT || def->type == FIELD_NAMES) {
		*(const char **)field = json_string_value(value);
		if (!json_is_string(value))
			return error_set(err, EINVAL, "write the value as text in double quotes");
		return json_string_length(value) > 0 ? 0 : error_set(err, EINVAL, "it is empty");
	}
	if (json_is_string(value))
		return read_text(def, json_string_value(value), field, err);
	if (json_is_array(value) || json_is_object(value))
		return error_set(err, EINVAL, "it takes a single value, not a list or an object");
	length = json_dumpb(value, scalar, sizeof(scalar) - 1, JSON_ENCODE_ANY);
	scalar[MIN(length, sizeof(scalar) - 1)] = '\0';
	return read_text(def, scalar, field, err);
}

/* NULL if an item is neither text nor a whole number. */
static json_t *
join_names(const json_t *names)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const json_t *name;
	size_t i;

	json_array_foreach(names, i, name) {
		g_string_append(text, i > 0 ? "," : "");
		if (json_is_string(name))
			g_string_append(text, json_string_value(name));
		else if (json_is_integer(name))
			g_string_append_printf(text, "%lld", json_integer_value(name));
		else
			return NULL;
	}
	return json_string(text->str);
}

/* Lets a file give one value for a list, and a list for names. `given` keeps the result alive. */
static json_t *
reshape(const struct entry *entry, json_t *given, json_t *value)
{
	json_t *shaped = NULL;

	if (entry->def->type == FIELD_LIST && !json_is_array(value))
		shaped = json_pack("[O]", value);
	else if (entry->def->type == FIELD_NAMES && json_is_array(value))
		shaped = join_names(value);
	else if (entry->def->type == FIELD_NAMES && json_is_integer(value))
		shaped = json_sprintf("%lld", json_integer_value(value));
	return json_object_set_new(given, entry->key, shaped) == 0 ? shaped : value;
}

int
options_apply(const struct field *table, json_t *given, const char *place, void *values,
	      struct error *err)
{
	struct flat_table flat = {0};
	const char *key;
	json_t *value;

	flatten(table, 0, &flat);
	json_object_foreach(given, key, value) {
		size_t i = 0;

		while (i < flat.count && strcmp(flat.entries[i].key, key) != 0)
			i++;
		if (i == flat.count)
			return refuse_unknown(&flat, key, place, err);
	}
	FOR_EACH(entry, flat.entries, flat.count) {
		const struct field *def = entry->def;
		void *field = (char *)values + entry->offset;

		value = json_object_get(given, entry->key);
		if (value != NULL && !json_is_null(value)) {
			if (read_value(def, reshape(entry, given, value), field, err) == 0)
				continue;
			if (place == NULL)
				return error_set(err, EINVAL, "--%s: %s", def->name, err->text);
			return error_set(err, EINVAL, "%s: \"%s\": %s", place, entry->key,
					 err->text);
		}

		if (def->preset != NULL && (def->type == FIELD_TEXT || def->type == FIELD_NAMES)) {
			*(const char **)field = def->preset;
		} else if (def->preset != NULL) {
			UNUSED int rc = read_text(def, def->preset, field, err);

			assert(rc == 0 && def->type != FIELD_LIST);
		}
	}
	return 0;
}

json_t *
options_to_json(const struct field *table, const void *values)
{
	struct flat_table flat = {0};
	json_t *object = json_object();

	flatten(table, 0, &flat);
	FOR_EACH(entry, flat.entries, flat.count) {
		const struct field *def = entry->def;
		const void *field = (const char *)values + entry->offset;
		json_t *value;

		if (def->may_be_auto && *(const int64_t *)field == OPTION_AUTO)
			value = json_string("auto");
		else if (def->type == FIELD_DURATION)
			value = json_string(duration_text(*(const int64_t *)field).text);
		else if (def->is_pointer)
			value = json_string(*(const char *const *)field);
		else
			value = field_write(def, field);
		if (value != NULL && !json_is_null(value))
			json_object_set_new(object, entry->key, value);
	}
	return object;
}

void
options_print_help(const struct field *table, FILE *out)
{
	struct flat_table flat = {0};

	flatten(table, 0, &flat);
	for (size_t i = 0; i < flat.count; i++) {
		const struct field *def = flat.entries[i].def;
		int used = def->letter != '\0' ? fprintf(out, "  -%c, --%s", def->letter, def->name)
					       : fprintf(out, "  --%s", def->name);

		if (def->argument != NULL)
			used += fprintf(out, " %s", def->argument);
		for (size_t c = 0; def->choices != NULL && def->choices[c] != NULL; c++)
			used += fprintf(out, "%c%s", c == 0 ? ' ' : '|', def->choices[c]);
		if (used >= HELP_COLUMN)
			used = fprintf(out, "\n") - 1;
		fprintf(out, "%*s%s", HELP_COLUMN - used, "", def->help);
		if (def->preset != NULL)
			fprintf(out, " [%s]", def->preset);
		fputc('\n', out);
	}
}
