/* SPDX-License-Identifier: BSD-3-Clause */
#include "trace_node.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "hostlist.h"
#include "side_note.h"

/* The first to tell decides. An empty name does not tell. */
static void
settle(struct trace *trace, const char *node, const char *source)
{
	if (!*node || trace->node_source)
		return;
	snprintf(trace->node, sizeof(trace->node), "%s", node);
	trace->node_source = source;
}

/* `place` is its file name, a path to it, or a folder that holds it. `real` may be empty. */
static bool
is_at(const struct trace *trace, const char *place, const char *real)
{
	size_t bytes = strlen(real);
	char own[PATH_MAX];

	if (strcmp(basename(trace->path), place) == 0)
		return true;
	return bytes > 0 && realpath(trace->path, own) && strncmp(own, real, bytes) == 0 &&
	       (own[bytes] == '\0' || own[bytes] == '/');
}

static int
apply_host_option(struct trace_list *list, const char *option, struct error *err)
{
	const char *equals = strrchr(option, '=');
	char place[PATH_MAX], real[PATH_MAX];
	bool used = false;

	if (!equals || equals == option || !equals[1])
		return error_set(err, EINVAL, "--host %s: write TRACE=NODE", option);
	snprintf(place, sizeof(place), "%.*s", (int)(equals - option), option);
	if (!realpath(place, real))
		*real = '\0';

	for (struct trace *trace = list->all; trace < list->all + list->count; trace++) {
		if (!is_at(trace, place, real))
			continue;
		if (trace->node_source && strcmp(trace->node, equals + 1) != 0)
			return error_set(err, EINVAL,
					 "--host gives both %s and %s for %s; drop one",
					 trace->node, equals + 1, trace->path);
		settle(trace, equals + 1, "--host");
		used = true;
	}
	return used ? 0
		    : error_set(err, EINVAL, "--host %s: %s is none of the traces; give its path",
				option, place);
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

/* One of the two may lack the other's domain. */
static bool
has_host_name(const struct trace *trace, const char *node)
{
	const char *host = trace->host_name;
	size_t bytes = short_bytes(node);

	return bytes == short_bytes(host) && strncmp(host, node, bytes) == 0 &&
	       (!host[bytes] || !node[bytes]);
}

static bool
has_file_name(const struct trace *trace, const char *node)
{
	return name_starts_with_host(trace->path, node, strlen(node));
}

static const char *
only_node(const struct clock_history *history, const struct trace *trace,
	  bool (*fits)(const struct trace *trace, const char *node))
{
	const char *found = "";

	for (size_t i = 0; i < history->node_count; i++) {
		if (!fits(trace, history->nodes[i].name))
			continue;
		if (*found)
			return "";
		found = history->nodes[i].name;
	}
	return found;
}

static int
find_node(struct trace *trace, const struct clock_history *history, struct side_notes *notes,
	  struct error *err)
{
	struct noted_node noted;
	int rc = side_notes_find(notes, trace, &noted, err);

	if (rc < 0)
		return trace->node_source ? 0 : rc;
	settle(trace, noted.certain, "side note");
	if (clock_history_node(history, trace->host_name))
		settle(trace, trace->host_name, "host name");
	settle(trace, only_node(history, trace, has_host_name), "host name");
	settle(trace, only_node(history, trace, has_file_name), "file name");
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
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < json_array_size(settings->hosts); i++)
		rc = apply_host_option(list, json_string_value(json_array_get(settings->hosts, i)),
				       err);
	if (rc == 0 && settings->rank_hosts)
		rc = apply_rank_hosts(list, settings, err);
	for (size_t i = 0; rc == 0 && i < list->count; i++)
		rc = find_node(&list->all[i], history, &notes, err);
	json_decref(notes.by_folder);
	return rc;
}
