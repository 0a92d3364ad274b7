/* SPDX-License-Identifier: BSD-3-Clause */
#include <inttypes.h>
#include <stdlib.h>

#include "align/alignment.h"
#include "align/event_writer.h"
#include "base/folders.h"
#include "base/phrase.h"

/* The second pass over the traces. */
struct pass {
	struct alignment *alignment;
	struct trace *trace;
	struct event_writer writer; /* its `out` is NULL if only checking */
	bool wrote_event, wrote_member;
	struct groups by_name; /* --per-rank: the traces, by file name */
	FILE *members; /* when merging: the traces' other members, which go after all events */
};

static void
separate(struct output_set *out, bool *wrote_one)
{
	output_bytes(out, ",", *wrote_one);
	*wrote_one = true;
}

static int
take_event(void *context, const struct trace_event *event, struct error *err)
{
	struct pass *pass = context;
	struct alignment *alignment = pass->alignment;
	struct placed_event placed = {0};
	int rc;

	if (event->has_start)
		placed = trace_place(pass->trace, event);
	if (alignment->settings->check &&
	    (rc = collectives_add(&alignment->collectives, pass->trace, event, &placed, err)) < 0)
		return rc;
	if (!pass->writer.out || (pass->members && event_is_empty(event)))
		return 0;
	separate(pass->writer.out, &pass->wrote_event);
	rc = event_write(&pass->writer, event, &placed, err);
	return rc == -EINVAL ? error_set(err, EINVAL, "%s: %s", pass->trace->path, err->text) : rc;
}

static int
read_again(struct pass *pass, const struct trace_visitor *visitor, struct error *err)
{
	int rc;

	pass->wrote_member = false;
	rc = trace_read(pass->trace->path, visitor, pass, pass->alignment->progress, err);
	if (rc == 0)
		collectives_end_trace(&pass->alignment->collectives, pass->trace);
	return rc;
}

/* Adds the base and the summary to the outer object, and leaves it open. */
static void
write_summary(struct alignment *alignment, struct trace *traces, size_t count)
{
	struct align_summary summary =
		align_summary_of(traces, count, alignment->join_uncertainty_ns);
	char text[96];

	snprintf(text, sizeof(text),
		 ",\n\"baseTimeNanoseconds\": %" PRId64 ",\n\"" SUMMARY_KEY "\": ",
		 alignment->base_ns);
	output_text(alignment->outputs, text);
	output_json(alignment->outputs, summary.json);
	align_summary_clear(&summary);
}

static int
copy_member(void *context, struct token text, struct token key, struct token value UNUSED,
	    struct error *err UNUSED)
{
	struct pass *pass = context;

	if (!token_is(key, "baseTimeNanoseconds")) {
		separate(pass->writer.out, &pass->wrote_member);
		output_bytes(pass->writer.out, text.start, text.bytes);
	}
	return 0;
}

static int
open_events(void *context, struct error *err UNUSED)
{
	struct pass *pass = context;

	separate(pass->writer.out, &pass->wrote_member);
	output_text(pass->writer.out, "\n\"traceEvents\": [");
	pass->wrote_event = false;
	return 0;
}

static int
close_events(void *context, bool closed UNUSED, struct error *err UNUSED)
{
	output_text(((struct pass *)context)->writer.out, "\n]");
	return 0;
}

static int
write_apart(struct pass *pass, struct error *err)
{
	static const struct trace_visitor visitor = {copy_member, open_events, take_event,
						     close_events};
	struct alignment *alignment = pass->alignment;
	const struct trace_list *traces = &alignment->traces;
	const char *name = basename(pass->trace->path), *folder = alignment->settings->output;
	g_autofree char *path = NULL;
	char *rest;
	size_t other = strtoul(name, &rest, 10);
	int rc;

	/* It keeps its name. Its number goes in front if that could clash with another output's. */
	if (groups_get(&pass->by_name, TEXT_KEY(name))->len > 1 ||
	    (rest != name && *rest == '.' && other < traces->count &&
	     strcmp(rest + 1, basename(traces->all[other].path)) == 0))
		path = g_strdup_printf("%s/%zu.%s", folder, pass->trace->number, name);
	else
		path = g_strdup_printf("%s/%s", folder, name);
	rc = output_begin(alignment->outputs, path, err);
	if (rc < 0)
		return rc;

	output_text(alignment->outputs, "{");
	rc = read_again(pass, &visitor, err);
	if (rc < 0)
		return rc;
	write_summary(alignment, pass->trace, 1);
	output_text(alignment->outputs, "\n}\n");
	return output_end(alignment->outputs, err);
}

static int
only_check(struct pass *pass, struct error *err)
{
	return read_again(pass, &(struct trace_visitor){.event = take_event}, err);
}

static int
set_member_aside(void *context, struct token text, struct token key UNUSED,
		 struct token value UNUSED, struct error *err UNUSED)
{
	struct pass *pass = context;

	if (pass->wrote_member)
		fputc(',', pass->members);
	pass->wrote_member = true;
	fwrite(text.start, 1, text.bytes, pass->members);
	return 0;
}

static int
merge_one(struct pass *pass, struct error *err)
{
	static const struct trace_visitor visitor = {.member = set_member_aside,
						     .event = take_event};
	const struct trace *trace = pass->trace;
	const char *host = *trace->node ? trace->node : basename(trace->path);
	json_auto_t *label = trace->rank == RANK_UNKNOWN
				     ? phrase("%s: ", host)
				     : phrase("%s rank %" PRId64 ": ", host, trace->rank);
	g_autofree char *quoted = json_dumps(label, JSON_ENCODE_ANY);
	int rc;

	/* The writer takes the label escaped, but without its quotes. */
	quoted[strlen(quoted) - 1] = '\0';
	pass->writer.label = quoted + 1;
	pass->writer.trace_number = trace->number;

	fputs(trace->number ? ",\n{" : "\n{", pass->members);
	rc = read_again(pass, &visitor, err);
	fputc('}', pass->members);
	track_table_finish(pass->writer.tracks, pass->writer.label, pass->writer.out);
	return rc;
}

static int
each_trace(struct pass *pass, int (*take)(struct pass *pass, struct error *err), struct error *err)
{
	const struct trace_list *traces = &pass->alignment->traces;
	int rc = 0;

	for (pass->trace = traces->all; rc == 0 && pass->trace < traces->all + traces->count;
	     pass->trace++)
		rc = take(pass, err);
	return rc;
}

/* The events come first, since Perfetto has been known to stop at an unknown member. */
static int
write_merged(struct pass *pass, struct error *err)
{
	struct alignment *alignment = pass->alignment;
	struct output_set *out = alignment->outputs;
	int rc = output_begin(out, alignment->settings->output, err);
	char block[BUFSIZ];

	if (rc < 0)
		return rc;
	while (pass->writer.id_factor < alignment->traces.count)
		pass->writer.id_factor *= 10;
	output_text(out, "{\"traceEvents\": [");
	rc = each_trace(pass, merge_one, err);
	if (rc < 0)
		return rc;
	output_text(out, "\n]");
	write_summary(alignment, alignment->traces.all, alignment->traces.count);
	output_text(out, ",\n\"" SUMMARY_KEY "_inputs\": [");
	if (fseek(pass->members, 0, SEEK_SET) == 0)
		for (size_t bytes; (bytes = fread(block, 1, sizeof(block), pass->members));)
			output_bytes(out, block, bytes);
	output_text(out, "]\n}\n");
	return ferror(pass->members) ? temporary_file_failure(err) : output_end(out, err);
}

int
alignment_write(struct alignment *alignment, struct error *err)
{
	const struct align_settings *settings = alignment->settings;
	struct track_table tracks = {0};
	struct pass pass = {alignment, .writer = {.base_ns = alignment->base_ns, .id_factor = 1}};
	int rc;

	if (!settings->output)
		return each_trace(&pass, only_check, err);
	pass.writer.out = alignment->outputs;
	if (settings->per_rank) {
		for (size_t i = 0; i < alignment->traces.count; i++) {
			struct trace *trace = &alignment->traces.all[i];

			groups_add(&pass.by_name, TEXT_KEY(basename(trace->path)), trace);
		}
		rc = output_folder(settings->output, err);
		if (rc == 0)
			rc = each_trace(&pass, write_apart, err);
		groups_clear(&pass.by_name);
		return rc;
	}
	pass.writer.tracks = &tracks;
	pass.members = temporary_file_open(err);
	if (!pass.members)
		return -EIO;
	rc = write_merged(&pass, err);
	fclose(pass.members);
	return rc;
}
