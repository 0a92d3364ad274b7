/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/align.h"

#include "align/alignment.h"
#include "align/trace_node.h"

int
alignment_run(struct alignment *alignment, char *const *paths, struct error *err)
{
	const struct align_settings *settings = alignment->settings;
	struct output_set *outputs = alignment->outputs = output_set_create();
	struct trace_list *traces = &alignment->traces;
	int rc = output_take_journals(outputs, settings->journals, &alignment->journals, err);

	if (rc == 0)
		rc = clock_history_read(alignment->journals, &alignment->history, err);
	if (rc == 0)
		rc = trace_list_read(paths, outputs, alignment->progress, traces, err);
	if (rc == 0)
		rc = traces_find_nodes(traces, settings, &alignment->history, outputs, err);
	if (rc == 0)
		rc = alignment_plan(alignment, err);
	if (rc < 0)
		return rc;
	alignment->captures = captures_find(traces);
	return alignment_write(alignment, err) ?: output_commit(outputs, err);
}

void
alignment_clear(struct alignment *alignment)
{
	collectives_clear(&alignment->collectives);
	g_free(alignment->captures.all);
	trace_list_clear(&alignment->traces);
	clock_history_clear(&alignment->history);
	g_free(alignment->journals);
	output_set_destroy(alignment->outputs);
}

int
align_traces(const struct align_settings *settings, char *const *paths, struct progress *progress,
	     struct align_summary *summary, struct error *err)
{
	struct alignment alignment = {settings, progress};
	int rc = alignment_run(&alignment, paths, err);

	if (rc == 0) {
		*summary = align_summary_of(alignment.traces.all, alignment.traces.count,
					    alignment.join_uncertainty_ns);
		summary->missing_ranks = alignment.captures.missing_ranks;
		summary->check = collectives_count(&alignment.collectives);
	}
	alignment_clear(&alignment);
	return rc;
}
