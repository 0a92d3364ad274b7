/* SPDX-License-Identifier: BSD-3-Clause */
#include "side_note.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "input.h"
#include "phrase.h"

#define NOTE_SUFFIX ".sonde.json"
#define NOTE_MAX_MIB 1
#define FOLDER_NOTE_NAMES "!(*.json|*.gz)" NOTE_SUFFIX
/* JAX puts its trace in plugins/profile/DATE under the folder that it is given. */
#define FOLDERS_SEARCHED 4

enum match {
	RULED_OUT,
	POSSIBLE,
	SAME_HOST_NAME,
	SAME_RANK,
};

bool
name_starts_with_host(const char *path, const char *host, size_t host_bytes)
{
	const char *name = basename(path);

	/* After any other '-', the host's name may go on. */
	return host_bytes > 0 && strncmp(name, host, host_bytes) == 0 &&
	       fnmatch("@([._]|-rank)*", name + host_bytes, FNM_EXTMATCH) == 0;
}

static int
add_note(struct side_notes *notes, const char *path, json_t *list, struct error *err)
{
	struct input *input = NULL;
	json_t *note = NULL;
	int rc = input_open(path, &input, err);

	if (rc == 0)
		rc = input_read_json(input, NOTE_MAX_MIB, &note, err);
	input_close(input);
	output_protect(notes->outputs, path);
	if (rc < 0)
		return rc;
	if (json_array_append_new(list, note) < 0)
		return error_no_memory(err);
	if (number_of(note, "v") > 1)
		return error_set(err, EINVAL,
				 "%s is a note of version %g, which only a later Sonde can read",
				 path, number_of(note, "v"));
	if (!*text_of(note, "node"))
		return error_set(err, EINVAL,
				 "%s is not {\"v\": 1, \"node\": NAME}; mend or remove it", path);
	return 0;
}

static int
read_folder(struct side_notes *notes, const char *folder, json_t *list, struct error *err)
{
	DIR *entries = opendir(*folder ? folder : "/");
	int rc = 0;

	if (!entries)
		return 0;
	for (const struct dirent *entry; rc == 0 && (entry = readdir(entries));) {
		char path[PATH_MAX + NAME_MAX + 1];

		if (fnmatch(FOLDER_NOTE_NAMES, entry->d_name, FNM_EXTMATCH) != 0 ||
		    entry->d_name[0] == '.')
			continue;
		snprintf(path, sizeof(path), "%s/%s", folder, entry->d_name);
		rc = add_note(notes, path, list, err);
	}
	closedir(entries);
	return rc;
}

/* The notes under a key, which is a folder or the path of one note. */
static int
notes_of(struct side_notes *notes, const char *key, bool is_folder, json_t **list,
	 struct error *err)
{
	*list = json_object_get(notes->by_folder, key);
	if (*list)
		return 0;
	*list = json_array();
	if (json_object_set_new_nocheck(notes->by_folder, key, *list) < 0)
		return error_no_memory(err);
	return is_folder ? read_folder(notes, key, *list, err) : add_note(notes, key, *list, err);
}

static bool
is_of_another_run(const json_t *note, const struct trace *trace)
{
	json_t *start = json_object_get(note, "start_wall_ns"),
	       *end = json_object_get(note, "end_wall_ns");

	return trace->has_span && json_is_integer(start) && json_is_integer(end) &&
	       (json_integer_value(start) > trace->last_ns ||
		json_integer_value(end) < trace->first_ns);
}

static enum match
match_of(const json_t *note, const struct trace *trace)
{
	const char *host = text_of(note, "host_name");
	json_t *rank = json_object_get(note, "rank");
	bool has_ranks = json_is_integer(rank) && trace->rank != RANK_UNKNOWN;

	if (is_of_another_run(note, trace))
		return RULED_OUT;
	if (has_ranks && json_integer_value(rank) == trace->rank)
		return SAME_RANK;
	if (*host && (*trace->host_name ? strcmp(host, trace->host_name) == 0
					: name_starts_with_host(trace->path, host, strlen(host))))
		return SAME_HOST_NAME;
	return has_ranks || (*host && *trace->host_name) ? RULED_OUT : POSSIBLE;
}

/* The best matches count, and only if they agree. */
static struct noted_node
choose(const json_t *list, const struct trace *trace)
{
	const char *node = "", *first = text_of(json_array_get(list, 0), "node");
	bool agree = true, all_agree = true;
	enum match best = RULED_OUT;
	const json_t *note;
	size_t i;

	json_array_foreach(list, i, note) {
		enum match match = match_of(note, trace);

		all_agree &= strcmp(text_of(note, "node"), first) == 0;
		if (match > best) {
			best = match;
			node = text_of(note, "node");
			agree = true;
		} else if (*node && match == best) {
			agree &= strcmp(text_of(note, "node"), node) == 0;
		}
	}
	return (struct noted_node){best > POSSIBLE && agree ? node : "", all_agree ? node : ""};
}

int
side_notes_find(struct side_notes *notes, const struct trace *trace, struct noted_node *found,
		struct error *err)
{
	char path[PATH_MAX], *slash;
	json_t *list = NULL;
	int rc = 0;

	*found = (struct noted_node){"", ""};
	snprintf(path, sizeof(path), "%s" NOTE_SUFFIX, trace->path);
	if (access(path, F_OK) == 0) {
		rc = notes_of(notes, path, false, &list, err);
		found->certain = rc == 0 ? text_of(json_array_get(list, 0), "node") : "";
		return rc;
	}
	if (!realpath(trace->path, path))
		return error_errno(err, errno, "cannot read %s", trace->path);
	for (int i = 0; i < FOLDERS_SEARCHED && (slash = strrchr(path, '/')); i++) {
		*slash = '\0';
		rc = notes_of(notes, path, true, &list, err);
		if (rc < 0)
			return rc;
		if (json_array_size(list) > 0) {
			*found = choose(list, trace);
			break;
		}
	}
	return 0;
}
