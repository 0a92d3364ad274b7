/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/align.h"

#include "align/alignment.h"
#include "align/trace_node.h"

int
align_traces(const struct align_settings *settings, char *const *paths, struct progress *progress,
	     struct align_summary *summary, struct error *err)
{
	struct output_set *outputs = output_set_create();
	struct alignment alignment = {settings, progress, outputs};
	struct trace_list *traces = &alignment.traces;
	g_autofree const char **journals = NULL;
	int rc = output_take_journals(outputs, settings->journals, &journals, err);

	if (rc == 0)
		rc = clock_history_read(journals, &alignment.history, err);
	if (rc == 0)
		rc = trace_list_read(paths, outputs, progress, traces, err);
	if (rc == 0)
		rc = traces_find_nodes(traces, settings, &alignment.history, outputs, err);
	if (rc == 0)
		rc = alignment_plan(&alignment, err);
	if (rc == 0)
		rc = alignment_write(&alignment, err);
	if (rc == 0)
		rc = output_commit(outputs, err);
	if (rc == 0) {
		*summary =
			align_summary_of(traces->all, traces->count, alignment.join_uncertainty_ns);
		summary->check = collectives_count(&alignment.collectives);
	}
	collectives_clear(&alignment.collectives);
	trace_list_clear(traces);
	clock_history_clear(&alignment.history);
	output_set_destroy(outputs);
	return rc;
}
