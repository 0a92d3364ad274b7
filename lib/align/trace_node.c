/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/trace_node.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "align/groups.h"
#include "align/side_note.h"
#include "base/hostlist.h"

/* The first to tell decides. An empty name does not tell. */
static void
settle(struct trace *trace, const char *node, const char *source)
{
	if (!*node || trace->node_source)
		return;
	snprintf(trace->node, sizeof(trace->node), "%s", node);
	trace->node_source = source;
}

/* Files its number under its file name, its real path and each folder above that. */
static bool
add_places(json_t *by_place, const struct trace *trace)
{
	const char *name = basename(trace->path);
	bool whole = group_add(by_place, name, strlen(name), json_integer(trace->number));
	char real[PATH_MAX];

	if (!realpath(trace->path, real))
		return whole;
	for (const char *end = real; whole && *end;) {
		end = strchrnul(end + 1, '/');
		whole = group_add(by_place, real, end - real, json_integer(trace->number));
	}
	return whole;
}

static int
give_node(struct trace_list *list, const json_t *numbers, const char *node, struct error *err)
{
	for (size_t i = 0; i < json_array_size(numbers); i++) {
		struct trace *trace = &list->all[json_integer_value(json_array_get(numbers, i))];

		if (trace->node_source && strcmp(trace->node, node) != 0)
			return error_set(err, EINVAL,
					 "--host gives both %s and %s for %s; drop one",
					 trace->node, node, trace->path);
		settle(trace, node, "--host");
	}
	return 0;
}

static int
apply_host_option(struct trace_list *list, const json_t *by_place, const char *option,
		  struct error *err)
{
	const char *equals = strrchr(option, '=');
	char place[PATH_MAX], real[PATH_MAX];
	const json_t *named, *within;
	int rc;

	if (!equals || equals == option || !equals[1])
		return error_set(err, EINVAL, "--host %s: write TRACE=NODE", option);
	snprintf(place, sizeof(place), "%.*s", (int)(equals - option), option);
	named = json_key_get(by_place, place, strlen(place));
	within = realpath(place, real) ? json_key_get(by_place, real, strlen(real)) : NULL;
	if (!named && !within)
		return error_set(err, EINVAL, "--host %s: %s is none of the traces; give its path",
				 option, place);
	rc = give_node(list, named, equals + 1, err);
	return rc < 0 ? rc : give_node(list, within, equals + 1, err);
}

static int
apply_host_options(struct trace_list *list, const json_t *options, struct error *err)
{
	json_t *by_place = json_object();
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < list->count; i++)
		if (!add_places(by_place, &list->all[i]))
			rc = error_no_memory(err);
	for (size_t i = 0; rc == 0 && i < json_array_size(options); i++)
		rc = apply_host_option(list, by_place,
				       json_string_value(json_array_get(options, i)), err);
	json_decref(by_place);
	return rc;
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

static size_t
short_bytes(const char *host)
{
	/* The first number of an address is no name. */
	return host[strspn(host, "0123456789.")] ? strcspn(host, ".") : strlen(host);
}

/* One of the two may lack the other's domain. Empty unless just one node fits. */
static const char *
node_by_host_name(const struct clock_history *history, const json_t *by_short_name,
		  const char *host)
{
	size_t bytes = short_bytes(host);
	const json_t *namesakes = json_key_get(by_short_name, host, bytes);
	char short_name[HOST_NAME_SIZE];
	const struct node_history *node;

	if (!host[bytes] && json_array_size(namesakes) == 1)
		return json_string_value(json_array_get(namesakes, 0));
	snprintf(short_name, sizeof(short_name), "%.*s", (int)bytes, host);
	node = clock_history_node(history, host) ?: clock_history_node(history, short_name);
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
		if (node && *found)
			return "";
		if (node)
			found = node->name;
	}
	return found;
}

static int
find_node(struct trace *trace, const struct clock_history *history, const json_t *by_short_name,
	  struct side_notes *notes, struct error *err)
{
	struct noted_node noted;
	int rc = side_notes_find(notes, trace, &noted, err);

	if (rc < 0)
		return trace->node_source ? 0 : rc;
	settle(trace, noted.certain, "side note");
	settle(trace, node_by_host_name(history, by_short_name, trace->host_name), "host name");
	settle(trace, node_by_file_name(history, basename(trace->path)), "file name");
	settle(trace, noted.only, "side note");
	settle(trace, trace->host_name, "host name");
	return 0;
}

int
traces_find_nodes(struct trace_list *list, const struct align_settings *settings,
		  const struct clock_history *history, struct output_set *outputs,
		  struct error *err)
{
	struct side_notes notes = {json_object(), outputs};
	json_t *by_short_name = json_object();
	int rc = settings->hosts ? apply_host_options(list, settings->hosts, err) : 0;

	for (size_t i = 0; rc == 0 && i < history->node_count; i++) {
		const char *name = history->nodes[i].name;

		if (!group_add(by_short_name, name, short_bytes(name), json_string_nocheck(name)))
			rc = error_no_memory(err);
	}
	if (rc == 0 && settings->rank_hosts)
		rc = apply_rank_hosts(list, settings, err);
	for (size_t i = 0; rc == 0 && i < list->count; i++)
		rc = find_node(&list->all[i], history, by_short_name, &notes, err);
	json_decref(by_short_name);
	json_decref(notes.by_folder);
	return rc;
}
