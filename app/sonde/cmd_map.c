/* SPDX-License-Identifier: BSD-3-Clause */
#include <sys/stat.h>

#include "base/compare.h"
#include "base/log.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "fabric/fabric_file.h"
#include "fabric/map_reply.h"
#include "journal/journal_reader.h"
#include "render/map_view.h"
#include "sonde/ask.h"
#include "sonde/command.h"
#include "sonde/verdict.h"

enum map_format {
	FORMAT_TABLE,
	FORMAT_SLURM,
	FORMAT_DOT,
	FORMAT_LABELS
};

static const char *const format_names[] = {"table", "slurm", "dot", "labels", NULL};

struct map_settings {
	struct ask_settings ask;
	int format;
	const char *fabric, *expect;
};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct map_settings, field)

static const struct field options[] = {
	{FIELD("format", CHOICE, format), NULL,
	 "for people, Slurm's topology.conf, Graphviz or Kubernetes", "table",
	 .choices = format_names},
	{FIELD("fabric", TEXT, fabric), "FILE",
	 "switches' names and addresses, a saved map, or ibnetdiscover's output"},
	{FIELD("expect", TEXT, expect), "FILE",
	 "fail if a port has moved, or anything in this file is missing"},
	{TABLE_OF(ask_options, struct map_settings, ask)},
	{0},
};

struct files {
	struct fabric_file *known, *expected;
};

static json_t *
reply_of(struct fabric_map *map)
{
	json_t *reply = map_reply(map);

	map_unref(map);
	return reply;
}

static double
time_of(const json_t *record)
{
	return number_of(record, "logged_ns") ?: number_of(record, "t_ns");
}

/* One record for each pair of ports, whatever the order of the files. */
static int
keep_latest(const json_t *record, void *context, struct error *err)
{
	struct host_routes trial = {0};
	int rc = host_routes_take_record(&trial, record, err);

	host_routes_free(&trial);
	if (rc < 0)
		return rc;

	g_autofree char *key = g_strjoin("\n", text_of(record, "src"), text_of(record, "src_port"),
					 text_of(record, "dst"), text_of(record, "dst_port"), NULL);
	const json_t *before = json_object_get(context, key);

	if (before == NULL || time_of(before) <= time_of(record))
		json_object_set(context, key, (json_t *)record);
	return 0;
}

static int
compare_records(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;

	return strcmp(text_of(a, "src"), text_of(b, "src")) ?: COMPARE(time_of(a), time_of(b));
}

static int
map_journal(const char *const *paths, const struct files *files, json_t **reply, struct error *err)
{
	g_autoptr(GPtrArray) records = g_ptr_array_new();
	json_auto_t *latest = json_object();
	int rc =
		journal_read(paths, (const char *const[]){"route", NULL}, keep_latest, latest, err);
	const char *key;
	json_t *record;

	if (rc < 0)
		return rc;
	if (json_object_size(latest) == 0)
		return error_set(
			err, EINVAL,
			"%s has no route records; give three minutes or more of the journals "
			"of daemons that trace, or a saved map",
			paths[0]);
	json_object_foreach(latest, key, record)
		g_ptr_array_add(records, record);
	g_ptr_array_sort(records, compare_records);

	struct map_builder *builder = map_builder_create();

	for (unsigned int i = 0; i < records->len;) {
		const char *node = text_of(records->pdata[i], "src");
		struct host_routes routes = {0};

		for (; i < records->len && text_is(records->pdata[i], "src", node); i++)
			rc = rc ?: host_routes_take_record(&routes, records->pdata[i], err);
		map_builder_add(builder, &routes);
		host_routes_free(&routes);
	}
	*reply = reply_of(map_build(builder, files->known, files->expected));
	return rc;
}

/* A journal's first record names its type, and a saved map has none. */
static bool
is_journal(const struct input *input)
{
	return input_kind_of(input) != INPUT_TABLE && strstr(input_head(input), "\"type\"") != NULL;
}

static int
map_operands(const char *const *paths, const struct files *files, json_t **reply, struct error *err)
{
	struct fabric_file *saved = NULL;
	struct input *input;
	struct stat status;
	int rc;

	/* A pipe cannot be looked into and then opened again. */
	if (paths[1] != NULL || stat(paths[0], &status) < 0 || !S_ISREG(status.st_mode))
		return map_journal(paths, files, reply, err);
	if ((rc = input_open(paths[0], &input, err)) < 0)
		return rc;
	if (!is_journal(input))
		rc = fabric_file_read_input(input, &saved, err);
	input_close(input);
	if (saved == NULL)
		return rc < 0 ? rc : map_journal(paths, files, reply, err);
	*reply = reply_of(map_of_file(saved, files->known, files->expected));
	fabric_file_unref(saved);
	return 0;
}

static int
map_live(const char *dir, const struct files *files, json_t **reply, struct error *err)
{
	*reply = ask_once(dir, OBJECT({"type", json_string("map")}), FLEET_TIMEOUT_NS, err);
	if (*reply == NULL)
		return -EIO;
	if (reply_is_error(*reply) || (files->known == NULL && files->expected == NULL))
		return 0;
	return map_reply_revise(reply, files->known, files->expected, err);
}

/* Texts, or findings. An export has no room for them. */
static void
warn_of(const json_t *remarks)
{
	json_t *remark;
	size_t i;

	json_array_foreach(remarks, i, remark)
		log_warning("%s", json_string_value(remark) ?: text_of(remark, "summary"));
}

static enum exit_status
show(const struct map_settings *settings, json_t *reply)
{
	static void (*const views[])(FILE *, const json_t *) = {map_print, map_print_slurm,
								map_print_dot, map_print_labels};
	const json_t *miswired = json_object_get(reply, "miswired");
	const json_t *missing = json_object_get(reply, "missing");
	bool is_export = settings->format != FORMAT_TABLE && !reply_is_error(reply);
	bool as_expected = json_array_size(miswired) + json_array_size(missing) == 0;

	if (is_export && json_array_size(json_object_get(reply, "groups")) == 0) {
		log_error("no port has a place yet; sonde map without --format says why");
		json_decref(reply);
		return EXIT_FAILED;
	}
	if (is_export) {
		warn_of(miswired);
		warn_of(missing);
		warn_of(json_object_get(reply, "gaps"));
		warn_of(json_object_get(reply, "notes"));
	}
	if (settings->expect != NULL && !reply_is_error(reply) &&
	    number_of(json_object_get(reply, "coverage"), "ports_compared") == 0) {
		log_error("%s has none of the ports that are placed now, so nothing was compared",
			  settings->expect);
		as_expected = false;
	}
	return verdict_give(reply, as_expected || settings->expect == NULL, settings->ask.json,
			    views[settings->format]);
}

static enum exit_status
run(void *values, char **operands)
{
	const struct map_settings *settings = values;
	struct files files = {0};
	json_t *reply = NULL;
	struct error err;
	int rc = 0;

	if (settings->ask.json && settings->format != FORMAT_TABLE) {
		log_error("give --json or --format, not both");
		return EXIT_BAD_INPUT;
	}
	if (settings->fabric != NULL)
		rc = fabric_file_read(settings->fabric, &files.known, &err);
	if (rc == 0 && settings->expect != NULL)
		rc = fabric_file_read(settings->expect, &files.expected, &err);
	/* As in the daemon, a port that is not where --fabric has it is miswired. */
	if (settings->expect == NULL)
		files.expected = fabric_file_ref(files.known);
	if (rc == 0 && operands[0] != NULL)
		rc = map_operands((const char *const *)operands, &files, &reply, &err);
	else if (rc == 0)
		rc = map_live(settings->ask.dir, &files, &reply, &err);
	fabric_file_unref(files.known);
	fabric_file_unref(files.expected);
	if (rc == 0)
		return show(settings, reply);
	json_decref(reply);
	return log_failure(rc, &err);
}

const struct command cmd_map = {
	.name = "map",
	.summary = "Show the fabric's switches and links, and each port's place",
	.operands = "[SAVED_MAP | IBNETDISCOVER_OUTPUT | JOURNAL...]",
	.options = options,
	.values_bytes = sizeof(struct map_settings),
	.run = run,
};
