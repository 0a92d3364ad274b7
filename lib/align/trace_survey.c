/* SPDX-License-Identifier: BSD-3-Clause */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "align/trace.h"
#include "base/folders.h"
#include "base/log.h"
#include "base/vector.h"

/* JAX writes perfetto_trace.json.gz as a second copy of its trace. */
#define TRACE_NAMES "!(*.sonde|perfetto_trace).json?(.gz)"
#define JAX_SUFFIX ".trace.json"
#define LARGEST_RANK INT32_MAX

struct finding {
	struct trace_list *list;
	struct output_set *outputs;
	struct progress *progress;
};

struct survey {
	struct trace *trace;
	bool has_events, has_base, is_aligned;
	int64_t earliest_ns, latest_ns; /* with metadata; all times here are from the base */
};

static int64_t
small_number(struct token token, int64_t otherwise)
{
	int64_t value;

	return token.start && token_to_fixed(token, 0, &value, NULL) && value >= 0 &&
			       value <= LARGEST_RANK
		       ? value
		       : otherwise;
}

static int
survey_member(void *context, struct token text UNUSED, struct token key, struct token value,
	      struct error *err)
{
	struct survey *survey = context;
	struct trace *trace = survey->trace;

	if (token_is(key, "baseTimeNanoseconds")) {
		survey->has_base = token_to_fixed(value, 0, &trace->base_ns, NULL);
		if (!survey->has_base)
			return error_set(err, EINVAL,
					 "%s: baseTimeNanoseconds is not a time; mend it",
					 trace->path);
	} else if (token_is(key, "distributedInfo")) {
		trace->rank = small_number(token_member(value, "rank"), RANK_UNKNOWN);
		trace->world_size = small_number(token_member(value, "world_size"), 0);
	} else if (token_is(key, "host_name") && token_is_string(value)) {
		snprintf(trace->host_name, sizeof(trace->host_name), "%.*s", (int)value.bytes - 2,
			 value.start + 1);
	}
	writer_marks_see_member(&trace->marks, key);
	survey->is_aligned |= token_is(key, SUMMARY_KEY);
	return 0;
}

static int
survey_event(void *context, const struct trace_event *event, struct error *err UNUSED)
{
	struct survey *survey = context;
	struct trace *trace = survey->trace;

	trace->events += !event_is_empty(event);
	if (!event->has_start)
		return 0;
	survey->earliest_ns = MIN(survey->earliest_ns, event->start_ns);
	survey->latest_ns = MAX(survey->latest_ns, event->end_ns);
	if (event->is_metadata)
		return 0;
	trace->first_ns = trace->has_span ? MIN(trace->first_ns, event->start_ns) : event->start_ns;
	trace->last_ns = trace->has_span ? MAX(trace->last_ns, event->end_ns) : event->end_ns;
	trace->has_span = true;
	writer_marks_see_event(&trace->marks, event);
	return 0;
}

static int
survey_end(void *context, bool closed, struct error *err UNUSED)
{
	struct survey *survey = context;

	survey->has_events = true;
	if (!closed)
		log_warning("%s has no closing ']', so events may be missing from its end",
			    survey->trace->path);
	return 0;
}

/* HOST.trace.json.gz counts from a time that stands in HOST.xplane.pb. */
static int
read_jax_origin(struct trace *trace, struct output_set *outputs, struct error *err)
{
	const char *suffix = strstr(basename(trace->path), JAX_SUFFIX);
	struct xplane_origin origin;
	char path[PATH_MAX];
	int rc;

	if (!suffix)
		return 0;
	snprintf(path, sizeof(path), "%.*s.xplane.pb", (int)(suffix - trace->path), trace->path);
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

static bool
fits(int64_t base_ns, int64_t ns)
{
	return !__builtin_add_overflow(base_ns, ns, &ns) && time_in_range(ns);
}

/* Returns 1 for a file in a folder that turns out not to be an input. */
static int
survey_trace(struct trace *trace, const struct finding *finding, struct error *err)
{
	static const struct trace_visitor visitor = {
		.member = survey_member, .event = survey_event, .events_end = survey_end};
	struct survey survey = {.trace = trace};
	int rc = trace_read(trace->path, &visitor, &survey, finding->progress, err);
	const char *flaw = survey.is_aligned   ? "is aligned already"
			   : survey.has_events ? NULL
					       : "has no traceEvents";

	if (rc < 0)
		return rc;
	if (flaw && trace->named)
		return error_set(err, EINVAL, "%s %s; name the profiler's own traces", trace->path,
				 flaw);
	if (flaw) {
		log_info("skipping %s, which %s", trace->path, flaw);
		if (!survey.is_aligned)
			output_protect(finding->outputs, trace->path);
		return 1;
	}

	output_protect(finding->outputs, trace->path);
	if (!survey.has_base && (rc = read_jax_origin(trace, finding->outputs, err)) < 0)
		return rc;
	if (!fits(trace->base_ns, survey.earliest_ns) || !fits(trace->base_ns, survey.latest_ns))
		return error_set(err, EINVAL,
				 "%s holds times that are out of range, which is " TIME_RANGE_TEXT
				 "; ts is in microseconds",
				 trace->path);
	trace->first_ns += trace->base_ns;
	trace->last_ns += trace->base_ns;
	if (trace->rank == RANK_UNKNOWN)
		trace->rank = rank_in_name(basename(trace->path));
	return 0;
}

static int
add_trace(const char *path, bool named, void *context, struct error *err)
{
	struct finding *finding = context;
	struct trace *trace;
	struct stat status;

	if (stat(path, &status) < 0)
		return error_set(err, EINVAL, "cannot read %s: %s", path, strerror(errno));
	if (!S_ISREG(status.st_mode))
		return error_set(err, EINVAL,
				 "%s must be read twice; save it as a plain file first", path);
	trace = APPEND(finding->list->all, finding->list->count);
	if (!trace)
		return error_no_memory(err);
	*trace = (struct trace){strdup(path), named, finding->list->count, .rank = RANK_UNKNOWN};
	finding->progress->total_bytes += 2 * status.st_size;
	return trace->path ? 0 : error_no_memory(err);
}

static int
by_rank(const void *left, const void *right)
{
	const struct trace *a = left, *b = right;

	if (a->rank != b->rank)
		return (uint64_t)a->rank < (uint64_t)b->rank ? -1 : 1;
	return a->number < b->number ? -1 : 1;
}

/* Leaves out files that are no inputs, and those that were named before. */
static int
survey_all(const struct finding *finding, struct error *err)
{
	struct trace_list *list = finding->list;
	size_t kept = 0;
	int rc = 0;

	for (size_t i = 0; i < list->count; i++) {
		struct trace *trace = &list->all[i];

		if (rc >= 0)
			rc = output_is_input(finding->outputs, trace->path)
				     ? 1
				     : survey_trace(trace, finding, err);
		if (rc == 0)
			list->all[kept++] = *trace;
		else
			free(trace->path);
	}
	list->count = kept;
	return MIN(rc, 0);
}

int
traces_survey(char *const *paths, struct output_set *outputs, struct progress *progress,
	      struct trace_list *list, struct error *err)
{
	struct finding finding = {list, outputs, progress};
	int rc = 0;

	for (size_t i = 0; rc == 0 && paths[i]; i++) {
		size_t before = list->count;

		rc = folder_walk(paths[i], TRACE_NAMES, add_trace, &finding, err);
		if (rc == 0 && list->count == before)
			rc = error_set(err, EINVAL,
				       "%s holds no *.json or *.json.gz file; name the traces",
				       paths[i]);
	}
	if (rc == 0)
		rc = survey_all(&finding, err);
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
traces_clear(struct trace_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->all[i].path);
		time_map_clear(&list->all[i].map);
	}
	free(list->all);
	*list = (struct trace_list){0};
}
