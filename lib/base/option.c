/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/option.h"

#include <assert.h>
#include <getopt.h>
#include <string.h>

#include "base/option_value.h"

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

/* NULL if an item is neither text nor a whole number. */
static json_t *
join_names(const json_t *names)
{
	char *text = NULL;
	size_t length = 0, i;
	FILE *out = open_memstream(&text, &length);
	json_t *name, *joined = NULL;

	if (out == NULL)
		return NULL;
	json_array_foreach(names, i, name) {
		if (json_is_string(name))
			fprintf(out, "%s%s", i > 0 ? "," : "", json_string_value(name));
		else if (json_is_integer(name))
			fprintf(out, "%s%lld", i > 0 ? "," : "", json_integer_value(name));
		else
			break;
	}
	if (fclose(out) == 0 && i == json_array_size(names))
		joined = json_stringn(text, length);
	free(text);
	return joined;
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

static void
apply_preset(const struct field *def, void *field)
{
	struct error err;

	if (def->type == FIELD_TEXT || def->type == FIELD_NAMES) {
		*(const char **)field = def->preset;
		return;
	}

	json_t *value = json_string(def->preset);
	UNUSED int rc = option_value_read(def, value, field, &err);

	assert(rc == 0 && def->type != FIELD_LIST);
	json_decref(value);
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
	for (const struct entry *entry = flat.entries; entry < flat.entries + flat.count; entry++) {
		void *field = (char *)values + entry->offset;

		value = json_object_get(given, entry->key);
		if (value == NULL || json_is_null(value)) {
			if (entry->def->preset != NULL)
				apply_preset(entry->def, field);
		} else if (option_value_read(entry->def, reshape(entry, given, value), field,
					     err)) {
			if (place == NULL)
				return error_set(err, EINVAL, "--%s: %s", entry->def->name,
						 err->text);
			return error_set(err, EINVAL, "%s: \"%s\": %s", place, entry->key,
					 err->text);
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
	for (const struct entry *entry = flat.entries; entry < flat.entries + flat.count; entry++)
		json_object_set_new(
			object, entry->key,
			option_value_write(entry->def, (const char *)values + entry->offset));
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
