/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "align/alignment.h"
#include "align/trace_node.h"
#include "base/request.h"

#define SETTING(flag, kind, field) FIELD_OF(flag, kind, struct align_settings, field)

const struct field align_options[] = {
	{SETTING("journal", LIST, journals), "PATH",
	 "a journal file or folder; repeat it for more"},
	{SETTING("output", TEXT, output), "OUT", "the merged trace; gzipped if it ends in .gz",
	 .letter = 'o'},
	{SETTING("per-rank", FLAG, per_rank), NULL,
	 "make OUT a folder with one corrected file for each trace"},
	{SETTING("check", FLAG, check), NULL,
	 "count collectives that end on one rank before they begin on another"},
	{SETTING("host", LIST, hosts), "TRACE=NODE",
	 "the node of a trace, or of a folder of them; repeat it for more"},
	{SETTING("rank-hosts", NAMES, rank_hosts), "LIST",
	 "the job's nodes in order of rank, as a hostlist"},
	{SETTING("ranks-per-host", INTEGER, ranks_per_host), "N",
	 "ranks on each node of --rank-hosts", "1", 1, 65536},
	{SETTING("allow-outside", FLAG, allow_outside), NULL,
	 "take times that the journal does not cover, with no bound"},
	{SETTING("allow-unknown-host", FLAG, allow_unknown_host), NULL,
	 "take traces of unknown nodes, uncorrected"},
	{0},
};

static int
check_usage(const struct align_settings *settings, char *const *paths, struct error *err)
{
	if (!paths[0])
		return error_set(err, EINVAL,
				 "name the traces: sonde align --journal PATH -o OUT TRACE...");
	if (!settings->output && !settings->check)
		return error_set(err, EINVAL,
				 "name the output with -o, or pass --check to only count");
	return 0;
}

static json_t *
reply_for(struct alignment *alignment)
{
	json_t *reply = reply_success();

	json_object_update_new(
		reply, alignment_report(alignment, alignment->traces.all, alignment->traces.count));
	if (alignment->settings->check)
		json_object_set_new(reply, "check", collectives_report(&alignment->collectives));
	return reply;
}

static int
align(struct alignment *alignment, char *const *paths, struct error *err)
{
	const struct align_settings *settings = alignment->settings;
	const char **journals = NULL;
	int rc = output_take_journals(alignment->outputs, settings->journals, &journals, err);

	if (rc == 0)
		rc = clock_history_read(journals, &alignment->history, err);
	free(journals);
	if (rc == 0)
		rc = traces_survey(paths, alignment->outputs, alignment->progress,
				   &alignment->traces, err);
	if (rc == 0)
		rc = traces_find_nodes(&alignment->traces, settings, &alignment->history,
				       alignment->outputs, err);
	if (rc == 0)
		rc = alignment_plan(alignment, err);
	if (rc == 0)
		rc = alignment_write(alignment, err);
	return rc < 0 ? rc : output_commit(alignment->outputs, err);
}

int
align_traces(const struct align_settings *settings, char *const *paths, struct progress *progress,
	     json_t **reply, struct error *err)
{
	struct alignment alignment = {settings, progress, .outputs = output_set_create()};
	int rc = check_usage(settings, paths, err);

	if (!alignment.outputs)
		return error_no_memory(err);
	if (rc == 0)
		rc = align(&alignment, paths, err);
	if (rc == 0)
		*reply = reply_for(&alignment);
	collectives_clear(&alignment.collectives);
	traces_clear(&alignment.traces);
	clock_history_clear(&alignment.history);
	output_set_destroy(alignment.outputs);
	return rc;
}
