/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/export_xla.h"
#include "base/draft_file.h"
#include "base/log.h"
#include "journal/journal_reader.h"
#include "render/csv_writer.h"
#include "sonde/command.h"

enum export_format {
	EXPORT_EDGES,
	EXPORT_CLOCKS,
	EXPORT_WALL,
	EXPORT_XLA,
};

struct export_flags {
	json_t *journals;
	const char *output;
	enum export_format format;
	struct xla_settings xla;
};

#define FLAG(flag, kind, field) FIELD_OF(flag, kind, struct export_flags, field)

static const struct field options[] = {
	{FLAG("journal", LIST, journals), "PATH", "a journal file or folder; repeat it for more"},
	{FLAG("format", CHOICE, format), NULL, "CSV of one kind of record, or XLA's files", "edges",
	 .choices = (const char *const[]){"edges", "clocks", "wall", "xla", NULL}},
	{FLAG("output", TEXT, output), "OUT", "the CSV file [standard output], or a folder for xla",
	 .letter = 'o'},
	{FLAG("nodes", NAMES, xla.nodes), "LIST", "for xla: the job's nodes in XLA's order"},
	{FLAG("meta", TEXT, xla.meta), "FILE", "for xla: the profiler's own round_offsets.jsonl"},
	{FLAG("window", DURATION, xla.window_ns), "D", "for xla: the length of a round", "4s", 1e7,
	 3600e9},
	{0},
};

#define OFFSET_FIELDS                                                                              \
	"status", "offset_ns", "offset_lo_ns", "offset_hi_ns", "drift_ppb", "drift_lo_ppb",        \
		"drift_hi_ppb"
#define DELAY_FIELDS(name) name ".min", name ".p50", name ".p99", name ".max"

static const char *const edge_columns[] = {
	/* clang-format off */
	"src", "dst", "src_port", "dst_port", "boot_id", "logged_ns", "start_ns", "end_ns", "t_ns",
	OFFSET_FIELDS, "sent", "completed", "pure", "lost_forward", "lost_backward",
	"dropped_forward", "dropped_backward", DELAY_FIELDS("rtt_ns"),
	DELAY_FIELDS("one_way_forward_ns"), DELAY_FIELDS("one_way_backward_ns"),
	"stamps.src_tx", "stamps.src_rx", "stamps.dst_tx", "stamps.dst_rx", NULL,
	/* clang-format on */
};

static const char *const clock_columns[] = {
	"node",        "reference", "boot_id",         "timescale_id",  "t_ns", "cluster_ns",
	OFFSET_FIELDS, "utc_ns",    "utc_earliest_ns", "utc_latest_ns", NULL};

static const char *const wall_columns[] = {"node",     "boot_id", "t_ns", "wall_ns",
					   "doubt_ns", "stepped", NULL};

struct sheet {
	const char *type;
	const char *const *columns;
	FILE *out;
	size_t rows;
};

static const struct sheet sheets[] = {
	[EXPORT_EDGES] = {.type = "edge", .columns = edge_columns},
	[EXPORT_CLOCKS] = {.type = "clock", .columns = clock_columns},
	[EXPORT_WALL] = {.type = "wall", .columns = wall_columns},
};

static int
print_record(const json_t *record, void *context, struct error *err UNUSED)
{
	struct sheet *sheet = context;

	/* The header waits, so that an input that cannot be read leaves no output. */
	if (sheet->rows++ == 0)
		csv_print_header(sheet->out, sheet->columns);
	csv_print_row(sheet->out, sheet->columns, record);
	return 0;
}

static int
write_csv(const struct export_flags *flags, const char *const *journals, struct output_set *outputs,
	  struct error *err)
{
	const char *path = flags->output ? flags->output : "-";
	struct sheet sheet = sheets[flags->format];
	struct draft_file draft = {0};
	int rc = output_refuse_input(outputs, path, err);

	if (flags->xla.nodes || flags->xla.meta)
		return error_set(err, EINVAL,
				 "--nodes and --meta go with --format xla; add that or drop them");
	if (rc == 0)
		rc = draft_file_open(path, &draft, err);
	if (rc < 0)
		return rc;
	sheet.out = draft.stream;
	rc = journal_read(journals, (const char *[]){sheet.type, NULL}, print_record, &sheet, err);
	if (rc < 0) {
		draft_file_discard(&draft);
		return rc;
	}
	if (sheet.rows == 0) {
		log_warning("the journal holds no %s records", sheet.type);
		csv_print_header(sheet.out, sheet.columns);
	}
	return draft_file_commit(&draft, err);
}

static int
write_xla(const struct export_flags *flags, const char *const *journals, struct output_set *outputs,
	  struct error *err)
{
	int rc;

	if (!flags->output)
		return error_set(err, EINVAL, "name a folder for XLA's files with -o");
	if (!flags->xla.nodes)
		return error_set(err, EINVAL,
				 "XLA knows nodes by number; list them in its order with --nodes");
	rc = export_xla(&flags->xla, journals, flags->output, outputs, err);
	return rc < 0 ? rc : output_commit(outputs, err);
}

static enum exit_status
run(void *values, char **operands UNUSED)
{
	const struct export_flags *flags = values;
	struct output_set *outputs = output_set_create();
	g_autofree const char **journals = NULL;
	struct error err;
	int rc = output_take_journals(outputs, flags->journals, &journals, &err);

	if (rc == 0)
		rc = (flags->format == EXPORT_XLA ? write_xla : write_csv)(flags, journals, outputs,
									   &err);
	output_set_destroy(outputs);
	return rc < 0 ? log_failure(rc, &err) : EXIT_FINE;
}

const struct command cmd_export = {
	.name = "export",
	.summary = "Write a journal as CSV, or as XLA's clock offsets",
	.options = options,
	.values_bytes = sizeof(struct export_flags),
	.run = run,
};
