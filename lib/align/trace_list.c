/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/trace_list.h"

#include <ctype.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "align/stamping.h"
#include "base/compare.h"
#include "base/folders.h"
#include "base/log.h"
#include "base/vector.h"

/* JAX writes perfetto_trace.json.gz as a second copy of its trace. */
#define TRACE_NAMES "!(*.sonde|perfetto_trace).json?(.gz|.zst|.zstd|" OTHER_PACKINGS ")"
#define OTHER_PACKINGS ".xz|.bz2|.lz4|.zip"
#define HOROVOD_ORIGIN "start_time_since_epoch_in_micros"
#define JAX_SUFFIX ".trace.json"
#define LARGEST_RANK INT32_MAX
#define SKIPPED 1

struct search {
	struct trace_list *list;
	struct output_set *outputs;
	struct progress *progress;
};

struct first_pass {
	struct trace *trace;
	bool has_events, has_base, is_aligned;
	bool has_phase_or_time;         /* in some event, unlike any other array of objects */
	int64_t earliest_ns, latest_ns; /* with metadata; all times here are from the base */
};

static void
see_distributed_info(struct trace *trace, struct token info)
{
	struct token groups = token_member(info, "pg_config"), group = {0};

	trace->rank = token_count(token_member(info, "rank"), RANK_UNKNOWN);
	trace->world_size = token_count(token_member(info, "world_size"), 0);
	while ((group = token_next_element(groups, group)).start) {
		struct token backends = token_member(group, "backend_config");

		if (token_count(token_member(group, "pg_size"), INT64_MAX) >= trace->world_size)
			continue;
		trace->has_subgroups[BACKEND_NCCL] |= token_contains(backends, "nccl");
		trace->has_subgroups[BACKEND_GLOO] |= token_contains(backends, "gloo");
	}
}

/* VizTracer and Horovod keep the base in places of their own. Kineto's place goes before those. */
static void
see_other_base(struct first_pass *pass, struct token base, int scale)
{
	if (base.start && !pass->has_base)
		pass->has_base = token_to_fixed(base, scale, &pass->trace->base_ns, NULL);
}

static int
see_member(void *context, struct token text UNUSED, struct token key, struct token value,
	   struct error *err)
{
	struct first_pass *pass = context;
	struct trace *trace = pass->trace;

	if (token_is(key, "baseTimeNanoseconds")) {
		pass->has_base = token_to_fixed(value, 0, &trace->base_ns, NULL);
		if (!pass->has_base)
			return error_set(err, EINVAL,
					 "%s: baseTimeNanoseconds is not a time; mend it",
					 trace->path);
	} else if (token_is(key, "distributedInfo")) {
		see_distributed_info(trace, value);
	} else if (token_is(key, "viztracer_metadata")) {
		see_other_base(pass, token_member(value, "baseTimeNanoseconds"), 0);
	} else if (token_is(key, "host_name") && token_is_string(value)) {
		snprintf(trace->host_name, sizeof(trace->host_name), "%.*s", (int)value.bytes - 2,
			 value.start + 1);
	}
	writer_marks_see_member(&trace->marks, key);
	pass->is_aligned |= token_is(key, SUMMARY_KEY);
	return 0;
}

static int
see_event(void *context, const struct trace_event *event, struct error *err UNUSED)
{
	struct first_pass *pass = context;
	struct trace *trace = pass->trace;

	trace->events += !event_is_empty(event);
	pass->has_phase_or_time |= event->has_start || event->fields[EVENT_PH].start;
	if (event->is_metadata)
		see_other_base(pass, token_member(event->fields[EVENT_ARGS], HOROVOD_ORIGIN), 3);
	if (!event->has_start)
		return 0;
	pass->earliest_ns = MIN(pass->earliest_ns, event->start_ns);
	pass->latest_ns = MAX(pass->latest_ns, event->end_ns);
	if (event->is_metadata)
		return 0;
	trace->first_ns = trace->has_span ? MIN(trace->first_ns, event->start_ns) : event->start_ns;
	trace->last_ns = trace->has_span ? MAX(trace->last_ns, event->end_ns) : event->end_ns;
	trace->has_span = true;
	writer_marks_see_event(&trace->marks, event);
	return 0;
}

static int
see_end(void *context, bool closed, struct error *err UNUSED)
{
	struct first_pass *pass = context;

	pass->has_events = true;
	if (!closed)
		log_warning("%s has no closing ']', so events may be missing from its end",
			    pass->trace->path);
	return 0;
}

/* HOST.trace.json.gz counts from a time that stands in HOST.xplane.pb. */
static int
read_jax_origin(struct trace *trace, struct output_set *outputs, struct error *err)
{
	const char *suffix = strstr(basename(trace->path), JAX_SUFFIX);
	struct xplane_origin origin;
	g_autofree char *path = NULL;
	int rc;

	if (!suffix)
		return 0;
	path = g_strdup_printf("%.*s.xplane.pb", (int)(suffix - trace->path), trace->path);
	if (access(path, F_OK) < 0)
		return 0;
	output_protect(outputs, path);
	rc = xplane_read_origin(path, &origin, err);
	trace->marks.is_jax = true;
	trace->base_ns = origin.start_wall_ns;
	memcpy(trace->host_name, origin.host_name, sizeof(trace->host_name));
	return rc;
}

/* "rank3", "rank-3" or "rank_3", as a word of its own. */
static int64_t
rank_in_name(const char *name)
{
	for (const char *at = name; (at = strcasestr(at, "rank")); at++) {
		const char *digits = at + 4 + (at[4] == '-' || at[4] == '_');

		if ((at == name || !isalpha((unsigned char)at[-1])) &&
		    isdigit((unsigned char)*digits))
			return MIN(strtoll(digits, NULL, 10), LARGEST_RANK);
	}
	return RANK_UNKNOWN;
}

/* Ascend writes FOLDER/ASCEND_PROFILER_OUTPUT/NAME and FOLDER/profiler_info_RANK.json. */
static int64_t
rank_of_ascend(const char *folder)
{
	g_autofree char *parent = g_path_get_dirname(folder);
	g_autoptr(GDir) entries = NULL;
	int64_t rank = RANK_UNKNOWN;

	if (strcmp(basename(folder), "ASCEND_PROFILER_OUTPUT") == 0)
		entries = g_dir_open(parent, 0, NULL);
	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		if (fnmatch("profiler_info_+([0-9]).json", name, FNM_EXTMATCH) != 0)
			continue;
		if (rank != RANK_UNKNOWN)
			return RANK_UNKNOWN;
		rank = MIN(strtoll(name + strlen("profiler_info_"), NULL, 10), LARGEST_RANK);
	}
	return rank;
}

static int64_t
rank_by_path(const char *path)
{
	g_autofree char *whole = g_canonicalize_filename(path, NULL);
	g_autofree char *folder = g_path_get_dirname(whole);
	int64_t rank = rank_in_name(basename(path));

	if (rank == RANK_UNKNOWN)
		rank = rank_of_ascend(folder);
	if (rank == RANK_UNKNOWN &&
	    fnmatch("rank?([-_])+([0-9])", basename(folder), FNM_EXTMATCH) == 0)
		rank = rank_in_name(basename(folder));
	return rank;
}

static bool
fits(int64_t base_ns, int64_t ns)
{
	return !__builtin_add_overflow(base_ns, ns, &ns) && time_in_range(ns);
}

/* Returns SKIPPED for a file in a folder that turns out not to be an input. */
static int
read_trace(struct trace *trace, const struct search *search, struct error *err)
{
	static const struct trace_visitor visitor = {
		.member = see_member, .event = see_event, .events_end = see_end};
	struct first_pass pass = {.trace = trace};
	int rc = trace_read(trace->path, &visitor, &pass, search->progress, err);
	const char *flaw = NULL;

	if (rc < 0 && rc != -ENOMSG)
		return rc;
	if (pass.is_aligned)
		flaw = "is aligned already";
	else if (rc < 0 || !pass.has_events || (trace->events > 0 && !pass.has_phase_or_time))
		flaw = "has no traceEvents, and so is no Chrome trace";
	if (flaw && trace->named)
		return error_set(err, EINVAL, "%s %s; name the profiler's own traces", trace->path,
				 flaw);
	if (flaw) {
		log_info("skipping %s, which %s", trace->path, flaw);
		if (!pass.is_aligned)
			output_protect(search->outputs, trace->path);
		return SKIPPED;
	}

	output_protect(search->outputs, trace->path);
	if (!pass.has_base && (rc = read_jax_origin(trace, search->outputs, err)) < 0)
		return rc;
	if (!fits(trace->base_ns, pass.earliest_ns) || !fits(trace->base_ns, pass.latest_ns))
		return error_set(err, EINVAL,
				 "%s holds times that are out of range, which is " TIME_RANGE_TEXT
				 "; ts is in microseconds",
				 trace->path);
	trace->first_ns += trace->base_ns;
	trace->last_ns += trace->base_ns;
	if (trace->rank == RANK_UNKNOWN)
		trace->rank = rank_by_path(trace->path);
	return 0;
}

static int
add_trace(const char *path, bool named, void *context, struct error *err)
{
	struct search *search = context;
	struct trace_list *list = search->list;
	struct trace trace = {.named = named, .number = list->count, .rank = RANK_UNKNOWN};
	struct stat status;

	if (!named && fnmatch("*@(" OTHER_PACKINGS ")", path, FNM_EXTMATCH) == 0) {
		log_warning("skipping %s; unpack it if it is a trace, or use gzip or zstd", path);
		output_protect(search->outputs, path);
		return 0;
	}
	if (stat(path, &status) < 0)
		return error_set(err, EINVAL, "cannot read %s: %s", path, strerror(errno));
	if (!S_ISREG(status.st_mode))
		return error_set(err, EINVAL,
				 "%s must be read twice; save it as a plain file first", path);
	trace.path = g_strdup(path);
	*APPEND(list->all, list->count) = trace;
	search->progress->total_bytes += 2 * status.st_size;
	return 0;
}

static int
by_rank(const void *left, const void *right)
{
	const struct trace *a = left, *b = right;

	return COMPARE((uint64_t)a->rank, (uint64_t)b->rank) ?: COMPARE(a->number, b->number);
}

int
trace_list_read(char *const *paths, struct output_set *outputs, struct progress *progress,
		struct trace_list *list, struct error *err)
{
	struct search search = {list, outputs, progress};
	size_t kept = 0;
	int rc = 0;

	for (size_t i = 0; rc == 0 && paths[i]; i++) {
		size_t before = list->count;

		rc = folder_walk(paths[i], TRACE_NAMES, add_trace, &search, err);
		if (rc == 0 && list->count == before)
			rc = error_set(
				err, EINVAL,
				"%s holds no *.json, *.json.gz or *.json.zst file; name the traces",
				paths[i]);
	}
	/* Leaves out files that are no traces, and those that were named before. */
	for (size_t i = 0; i < list->count; i++) {
		struct trace *trace = &list->all[i];

		if (rc >= 0)
			rc = output_is_input(outputs, trace->path)
				     ? SKIPPED
				     : read_trace(trace, &search, err);
		if (rc == 0)
			list->all[kept++] = *trace;
		else
			g_free(trace->path);
	}
	list->count = kept;
	if (rc < 0)
		return rc;
	if (list->count == 0)
		return error_set(err, EINVAL,
				 "found no trace; name the profiler's files or their folder");
	qsort(list->all, list->count, sizeof(*list->all), by_rank);
	for (size_t i = 0; i < list->count; i++)
		list->all[i].number = i;
	return 0;
}

void
trace_list_clear(struct trace_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		g_free(list->all[i].path);
		time_map_clear(&list->all[i].map);
	}
	g_free(list->all);
	*list = (struct trace_list){0};
}
