/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/side_note.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/field.h"
#include "base/input.h"
#include "base/vector.h"

#define NOTE_SUFFIX ".sonde.json"
#define NOTE_MAX_MIB 1
#define FOLDER_NOTE_NAMES "@(*.sonde-note|!(*.json|*.gz|*.zst|*.zstd)" NOTE_SUFFIX ")"
/* JAX puts its trace in plugins/profile/DATE under the folder that it is given. */
#define FOLDERS_SEARCHED 4
#define UNSTATED INT64_MIN

struct note {
	json_t *json; /* holds the texts */
	const char *node, *host_name;
	int64_t rank, start_wall_ns, end_wall_ns;
	double version;
};

static const struct field note_fields[] = {
	{FIELD_OF("v", REAL, struct note, version)},
	{FIELD_OF("node", TEXT, struct note, node)},
	{FIELD_OF("host_name", TEXT, struct note, host_name)},
	{FIELD_OF("rank", INTEGER, struct note, rank)},
	{FIELD_OF("start_wall_ns", INTEGER, struct note, start_wall_ns)},
	{FIELD_OF("end_wall_ns", INTEGER, struct note, end_wall_ns)},
	{0},
};

/* The notes of one folder, or a trace's own. */
struct note_set {
	struct note **all;
	size_t count;
	struct groups by_host, by_rank;
	const char *lone_node; /* empty unless all name the same */
};

size_t
next_host_bytes(const char *file_name, size_t bytes)
{
	/* After any other '-', the host's name may go on. */
	while (file_name[bytes] != '\0') {
		const char *rest = file_name + ++bytes;

		if (*rest == '.' || *rest == '_' || strncmp(rest, "-rank", strlen("-rank")) == 0)
			return bytes;
	}
	return 0;
}

static int
add_note(struct side_notes *notes, const char *path, struct note_set *set, struct error *err)
{
	struct input *input = NULL;
	struct note *note;
	json_t *json = NULL;
	int rc = input_open(path, &input, err);

	if (rc == 0)
		rc = input_read_json(input, NOTE_MAX_MIB, &json, err);
	input_close(input);
	output_protect(notes->outputs, path);
	if (rc < 0)
		return rc;

	note = *APPEND(set->all, set->count) = g_new(struct note, 1);
	*note = (struct note){json, "", "", UNSTATED, UNSTATED, UNSTATED};
	/* People write notes too, so a field of the wrong type only counts as absent. */
	for (const struct field *field = note_fields; !field_ends_table(field); field++)
		field_read(field, json_object_get(json, field->name), (char *)note + field->offset,
			   err);
	set->lone_node =
		set->count == 1 || strcmp(set->lone_node, note->node) == 0 ? note->node : "";
	if (*note->host_name)
		groups_add(&set->by_host, TEXT_KEY(note->host_name), note);
	if (note->rank != UNSTATED)
		groups_add(&set->by_rank, VALUE_KEY(note->rank), note);

	if (note->version > 1)
		return error_set(err, EINVAL,
				 "%s is a note of version %g, which only a later Sonde can read",
				 path, note->version);
	if (!*note->node)
		return error_set(err, EINVAL,
				 "%s is not {\"v\": 1, \"node\": NAME}; mend or remove it", path);
	return 0;
}

/* `path` is a folder, or one note. */
static int
read_notes(struct side_notes *notes, const char *path, bool is_folder, struct note_set **set,
	   struct error *err)
{
	DIR *entries;
	int rc = 0;

	*set = byte_map_get(&notes->by_path, TEXT_KEY(path));
	if (*set)
		return 0;
	*set = g_new0(struct note_set, 1);
	(*set)->lone_node = "";
	byte_map_add(&notes->by_path, TEXT_KEY(path), *set);
	if (!is_folder)
		return add_note(notes, path, *set, err);

	entries = opendir(*path ? path : "/");
	if (!entries)
		return 0;
	for (const struct dirent *entry; rc == 0 && (entry = readdir(entries));) {
		g_autofree char *file = g_strconcat(path, "/", entry->d_name, NULL);

		if (entry->d_name[0] != '.' &&
		    fnmatch(FOLDER_NOTE_NAMES, entry->d_name, FNM_EXTMATCH) == 0)
			rc = add_note(notes, file, *set, err);
	}
	closedir(entries);
	return rc;
}

static bool
is_of_another_run(const struct note *note, const struct trace *trace)
{
	return trace->has_span && note->start_wall_ns != UNSTATED &&
	       note->end_wall_ns != UNSTATED &&
	       (note->start_wall_ns > trace->last_ns || note->end_wall_ns < trace->first_ns);
}

/* `node` is NULL until a note matches the trace, and empty once two that do disagree. */
static const char *
agree(const char *node, const GPtrArray *notes, const struct trace *trace)
{
	for (size_t i = 0; i < notes->len && !(node && !*node); i++) {
		const struct note *note = notes->pdata[i];

		if (!is_of_another_run(note, trace))
			node = !node || strcmp(node, note->node) == 0 ? note->node : "";
	}
	return node;
}

/* Notes with the trace's rank decide, or else those with its host name. */
static struct noted_node
choose(const struct note_set *set, const struct trace *trace)
{
	const char *name = basename(trace->path), *node = NULL;

	if (trace->rank != RANK_UNKNOWN)
		node = agree(node, groups_get(&set->by_rank, VALUE_KEY(trace->rank)), trace);
	if (!node && *trace->host_name)
		node = agree(node, groups_get(&set->by_host, TEXT_KEY(trace->host_name)), trace);
	else if (!node)
		for (size_t bytes = 0; (bytes = next_host_bytes(name, bytes));)
			node = agree(node, groups_get(&set->by_host, (struct map_key){name, bytes}),
				     trace);
	if (node)
		return (struct noted_node){node, ""};

	/* None matched, so any rank or host name that a note states is another trace's. */
	for (size_t i = 0; i < set->count && *set->lone_node; i++) {
		const struct note *note = set->all[i];
		bool other_rank = note->rank != UNSTATED && trace->rank != RANK_UNKNOWN;
		bool other_host = *note->host_name && *trace->host_name;

		if (!other_rank && !other_host && !is_of_another_run(note, trace))
			return (struct noted_node){"", set->lone_node};
	}
	return (struct noted_node){"", ""};
}

int
side_notes_find(struct side_notes *notes, const struct trace *trace, struct noted_node *found,
		struct error *err)
{
	char path[PATH_MAX], *slash;
	struct note_set *set;
	int rc;

	*found = (struct noted_node){"", ""};
	snprintf(path, sizeof(path), "%s" NOTE_SUFFIX, trace->path);
	if (access(path, F_OK) == 0) {
		rc = read_notes(notes, path, false, &set, err);
		found->certain = set->lone_node;
		return rc;
	}
	if (!realpath(trace->path, path))
		return error_errno(err, errno, "cannot read %s", trace->path);
	for (int i = 0; i < FOLDERS_SEARCHED && (slash = strrchr(path, '/')); i++) {
		*slash = '\0';
		rc = read_notes(notes, path, true, &set, err);
		if (rc < 0)
			return rc;
		if (set->count > 0) {
			*found = choose(set, trace);
			break;
		}
	}
	return 0;
}

static void
note_set_free(void *pointer)
{
	struct note_set *set = pointer;

	for (size_t i = 0; i < set->count; i++) {
		json_decref(set->all[i]->json);
		g_free(set->all[i]);
	}
	groups_clear(&set->by_host);
	groups_clear(&set->by_rank);
	g_free(set->all);
	g_free(set);
}

void
side_notes_clear(struct side_notes *notes)
{
	byte_map_clear(&notes->by_path, note_set_free);
}
