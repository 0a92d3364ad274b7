/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/side_note.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "align/groups.h"
#include "base/input.h"
#include "base/phrase.h"

#define NOTE_SUFFIX ".sonde.json"
#define NOTE_MAX_MIB 1
#define FOLDER_NOTE_NAMES "@(*.sonde-note|!(*.json|*.gz)" NOTE_SUFFIX ")"
/* JAX puts its trace in plugins/profile/DATE under the folder that it is given. */
#define FOLDERS_SEARCHED 4

/* What the notes that match a trace say. */
struct vote {
	const char *node; /* NULL until one has matched */
	bool split;
};

struct rank_key {
	char text[24];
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

static struct rank_key
key_of(int64_t rank)
{
	struct rank_key key;

	snprintf(key.text, sizeof(key.text), "%" PRId64, rank);
	return key;
}

/* A shelf holds the notes of one place, grouped by node, by host name and by rank. */
static bool
shelve(json_t *shelf, json_t *note)
{
	const char *host = text_of(note, "host_name"), *node = text_of(note, "node");
	const json_t *rank = json_object_get(note, "rank");
	struct rank_key key = key_of(json_integer_value(rank));

	if (!group_add(json_object_get(shelf, "by_node"), node, strlen(node), note))
		return false;
	if (*host &&
	    !group_add(json_object_get(shelf, "by_host"), host, strlen(host), json_incref(note)))
		return false;
	return !json_is_integer(rank) || group_add(json_object_get(shelf, "by_rank"), key.text,
						   strlen(key.text), json_incref(note));
}

static int
add_note(struct side_notes *notes, const char *path, json_t *shelf, struct error *err)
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
	if (!shelve(shelf, note))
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
read_folder(struct side_notes *notes, const char *folder, json_t *shelf, struct error *err)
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
		rc = add_note(notes, path, shelf, err);
	}
	closedir(entries);
	return rc;
}

/* The notes under a key, which is a folder or the path of one note. */
static int
shelf_of(struct side_notes *notes, const char *key, bool is_folder, json_t **shelf,
	 struct error *err)
{
	*shelf = json_object_get(notes->by_folder, key);
	if (*shelf)
		return 0;
	*shelf = json_pack("{s{} s{} s{}}", "by_node", "by_host", "by_rank");
	if (json_object_set_new_nocheck(notes->by_folder, key, *shelf) < 0)
		return error_no_memory(err);
	return is_folder ? read_folder(notes, key, *shelf, err) : add_note(notes, key, *shelf, err);
}

/* Empty unless all its notes name one. */
static const char *
lone_node(const json_t *shelf)
{
	json_t *by_node = json_object_get(shelf, "by_node");

	return json_object_size(by_node) == 1 ? json_object_iter_key(json_object_iter(by_node))
					      : "";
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

static void
take_votes(const json_t *group, const struct trace *trace, struct vote *vote)
{
	for (size_t i = 0; i < json_array_size(group) && !vote->split; i++) {
		const json_t *note = json_array_get(group, i);

		if (is_of_another_run(note, trace))
			continue;
		vote->node = vote->node ?: text_of(note, "node");
		vote->split = strcmp(text_of(note, "node"), vote->node) != 0;
	}
}

static void
vote_by_host(const json_t *by_host, const struct trace *trace, struct vote *vote)
{
	const char *name = basename(trace->path);

	if (*trace->host_name) {
		take_votes(json_object_get(by_host, trace->host_name), trace, vote);
		return;
	}
	for (size_t bytes = 0; (bytes = next_host_bytes(name, bytes));)
		take_votes(json_key_get(by_host, name, bytes), trace, vote);
}

/* For notes that match it neither by rank nor by host name. */
static bool
all_rule_out(const json_t *group, const struct trace *trace)
{
	const json_t *note;
	size_t i;

	json_array_foreach(group, i, note) {
		bool other_rank = json_is_integer(json_object_get(note, "rank")) &&
				  trace->rank != RANK_UNKNOWN;
		bool other_host = *text_of(note, "host_name") && *trace->host_name;

		if (!other_rank && !other_host && !is_of_another_run(note, trace))
			return false;
	}
	return true;
}

/* Matches by rank count, or else those by host name, and only if they agree. */
static struct noted_node
choose(const json_t *shelf, const struct trace *trace)
{
	const json_t *by_rank = json_object_get(shelf, "by_rank");
	const char *lone = lone_node(shelf);
	struct vote vote = {0};

	if (trace->rank != RANK_UNKNOWN)
		take_votes(json_object_get(by_rank, key_of(trace->rank).text), trace, &vote);
	if (!vote.node)
		vote_by_host(json_object_get(shelf, "by_host"), trace, &vote);
	if (vote.node)
		return (struct noted_node){vote.split ? "" : vote.node, ""};
	if (all_rule_out(json_object_get(json_object_get(shelf, "by_node"), lone), trace))
		lone = "";
	return (struct noted_node){"", lone};
}

int
side_notes_find(struct side_notes *notes, const struct trace *trace, struct noted_node *found,
		struct error *err)
{
	char path[PATH_MAX], *slash;
	json_t *shelf = NULL;
	int rc = 0;

	*found = (struct noted_node){"", ""};
	snprintf(path, sizeof(path), "%s" NOTE_SUFFIX, trace->path);
	if (access(path, F_OK) == 0) {
		rc = shelf_of(notes, path, false, &shelf, err);
		found->certain = rc == 0 ? lone_node(shelf) : "";
		return rc;
	}
	if (!realpath(trace->path, path))
		return error_errno(err, errno, "cannot read %s", trace->path);
	for (int i = 0; i < FOLDERS_SEARCHED && (slash = strrchr(path, '/')); i++) {
		*slash = '\0';
		rc = shelf_of(notes, path, true, &shelf, err);
		if (rc < 0)
			return rc;
		if (json_object_size(json_object_get(shelf, "by_node")) > 0) {
			*found = choose(shelf, trace);
			break;
		}
	}
	return 0;
}
