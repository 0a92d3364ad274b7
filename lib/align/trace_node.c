/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/trace_node.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "align/side_note.h"
#include "base/hostlist.h"

/* The first source that gives a name decides. */
static void
settle(struct trace *trace, const char *node, const char *source)
{
	if (!*node || trace->node_source)
		return;
	snprintf(trace->node, sizeof(trace->node), "%s", node);
	trace->node_source = source;
}

static int
apply_host_option(const struct groups *by_place, const char *option, struct error *err)
{
	const char *equals = strrchr(option, '=');
	char place[PATH_MAX], real[PATH_MAX];

	if (!equals || equals == option || !equals[1])
		return error_set(err, EINVAL, "--host %s: write TRACE=NODE", option);
	snprintf(place, sizeof(place), "%.*s", (int)(equals - option), option);
	if (!realpath(place, real))
		real[0] = '\0';

	const GPtrArray *found[] = {groups_get(by_place, TEXT_KEY(place)),
				    groups_get(by_place, TEXT_KEY(real))};

	if (found[0]->len == 0 && found[1]->len == 0)
		return error_set(err, EINVAL, "--host %s: %s is none of the traces; give its path",
				 option, place);
	for (size_t group = 0; group < ARRAY_SIZE(found); group++) {
		for (size_t i = 0; i < found[group]->len; i++) {
			struct trace *trace = found[group]->pdata[i];

			if (trace->node_source && strcmp(trace->node, equals + 1) != 0)
				return error_set(err, EINVAL,
						 "--host gives both %s and %s for %s; drop one",
						 trace->node, equals + 1, trace->path);
			settle(trace, equals + 1, "--host");
		}
	}
	return 0;
}

struct rank_walk {
	struct trace *next, *end; /* in order of rank */
	int64_t ranks_per_host, ranks;
};

static int
give_ranks(const char *host, void *context, struct error *err UNUSED)
{
	struct rank_walk *walk = context;

	walk->ranks += walk->ranks_per_host;
	for (; walk->next < walk->end && (uint64_t)walk->next->rank < (uint64_t)walk->ranks;
	     walk->next++)
		settle(walk->next, host, "--rank-hosts");
	return 0;
}

/* A list that does not fit the job's size would put ranks on the wrong hosts unnoticed. */
static int
apply_rank_hosts(struct trace_list *list, const struct align_settings *settings, struct error *err)
{
	struct rank_walk walk = {list->all, list->all + list->count, settings->ranks_per_host, 0};
	int rc = hostlist_expand(settings->rank_hosts, give_ranks, &walk, err);

	if (rc < 0)
		return error_set(err, -rc, "--rank-hosts: %s", err->text);
	for (const struct trace *trace = list->all; trace < walk.end; trace++) {
		int64_t needed = trace->world_size ? trace->world_size : trace->rank + 1;

		if (needed > walk.ranks || (trace->world_size && needed < walk.ranks))
			return error_set(err, EINVAL,
					 "--rank-hosts places %" PRId64
					 " ranks, but %s is from a job of %s%" PRId64
					 "; list every host, and set --ranks-per-host",
					 walk.ranks, trace->path,
					 trace->world_size ? "" : "at least ", needed);
	}
	return 0;
}

/* As the journal spells it. Empty unless just one node fits. */
static const char *
node_by_host_name(const struct clock_history *history, const char *host)
{
	const struct node_history *node = clock_history_node(history, host);

	return node ? node->name : "";
}

/* Empty unless just one node fits. */
static const char *
node_by_file_name(const struct clock_history *history, const char *name)
{
	const char *found = "";

	for (size_t bytes = 0; (bytes = next_host_bytes(name, bytes)) && bytes < NODE_NAME_SIZE;) {
		const struct node_history *node;
		char start[NODE_NAME_SIZE];

		snprintf(start, sizeof(start), "%.*s", (int)bytes, name);
		node = clock_history_node(history, start);
		if (node && *found && found != node->name)
			return "";
		if (node)
			found = node->name;
	}
	return found;
}

/*
 * Ascend's profiler names its folder as others name their files. Any other folder must have just a
 * node's name. One that holds all of several traces may be only where they were gathered.
 */
static const char *
node_by_folder_name(const struct clock_history *history, const char *path, size_t shared_bytes)
{
	g_autofree char *folder = g_canonicalize_filename(path, NULL);
	const char *node = "";

	for (char *slash; !*node && (slash = strrchr(folder, '/'));) {
		*slash = '\0';
		if (fnmatch("*_ascend_@(pt|ms)", folder, FNM_EXTMATCH) == 0)
			return node_by_file_name(history, basename(folder));
		if ((size_t)(slash - folder) >= shared_bytes && *folder)
			node = node_by_host_name(history, basename(folder));
	}
	return node;
}

/* How much of their absolute paths all traces have in common. */
static size_t
shared_path_bytes(const struct trace_list *list)
{
	g_autofree char *first = g_canonicalize_filename(list->all[0].path, NULL);
	size_t bytes = strlen(first);

	for (size_t i = 1; i < list->count; i++) {
		g_autofree char *path = g_canonicalize_filename(list->all[i].path, NULL);

		while (strncmp(first, path, bytes) != 0)
			bytes--;
	}
	return bytes;
}

int
traces_find_nodes(struct trace_list *list, const struct align_settings *settings,
		  const struct clock_history *history, struct output_set *outputs,
		  struct error *err)
{
	struct groups by_place = {0};
	struct side_notes notes = {outputs};
	size_t shared_bytes = shared_path_bytes(list);
	int rc = 0;

	/* --host may name a trace by its file name, its real path or any folder above that. */
	for (size_t i = 0; settings->hosts && i < list->count; i++) {
		struct trace *trace = &list->all[i];
		char real[PATH_MAX];

		groups_add(&by_place, TEXT_KEY(basename(trace->path)), trace);
		if (!realpath(trace->path, real))
			continue;
		for (const char *end = real; *end;) {
			end = strchrnul(end + 1, '/');
			groups_add(&by_place, (struct map_key){real, end - real}, trace);
		}
	}
	for (size_t i = 0; rc == 0 && i < json_array_size(settings->hosts); i++)
		rc = apply_host_option(&by_place,
				       json_string_value(json_array_get(settings->hosts, i)), err);
	if (rc == 0 && settings->rank_hosts)
		rc = apply_rank_hosts(list, settings, err);

	for (size_t i = 0; rc == 0 && i < list->count; i++) {
		struct trace *trace = &list->all[i];
		const struct node_history *node;
		struct noted_node noted;

		rc = side_notes_find(&notes, trace, &noted, err);
		if (trace->node_source)
			rc = 0; /* an option named its node, so a bad note does no harm */
		settle(trace, noted.certain, "side note");
		settle(trace, node_by_host_name(history, trace->host_name), "host name");
		settle(trace, node_by_file_name(history, basename(trace->path)), "file name");
		settle(trace, noted.only, "side note");
		settle(trace, trace->host_name, "host name");
		if (!trace->node_source)
			settle(trace, node_by_folder_name(history, trace->path, shared_bytes),
			       "folder name");
		node = clock_history_node(history, trace->node);
		if (node)
			g_strlcpy(trace->node, node->name, sizeof(trace->node));
	}

	groups_clear(&by_place);
	side_notes_clear(&notes);
	return rc;
}
