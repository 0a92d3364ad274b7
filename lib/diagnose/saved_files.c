/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_diagnosis.h"

struct reading {
	struct health_limits limits;
	const struct fabric_file *known;
	bool selects;
	matrix_diagnoser *diagnose_matrix;
	struct saved_history history;
	json_t *matrix_reply;
};

static int
take_entry(const struct journal_entry *entry, void *context, struct error *err)
{
	struct reading *reading = context;

	if (reading->matrix_reply != NULL ||
	    (entry->kind == ENTRY_MATRIX && reading->history.windows.count > 0))
		return error_set(err, EINVAL,
				 "a saved matrix is diagnosed alone; name only one file");
	if (entry->kind == ENTRY_MATRIX && reading->known != NULL)
		return error_set(err, EINVAL,
				 "a saved matrix has no routes to name; leave out --fabric");
	if (entry->kind == ENTRY_MATRIX && reading->selects)
		return error_set(err, EINVAL,
				 "a saved matrix is diagnosed whole; leave out --since, --until "
				 "and --nodes");
	if (entry->kind == ENTRY_MATRIX)
		return reading->diagnose_matrix(entry->json, reading->limits,
						&reading->matrix_reply, err);
	return saved_history_add(&reading->history, entry, err);
}

int
diagnose_files(const char *const *paths, struct health_limits limits,
	       struct saved_selection selection, const struct fabric_file *known,
	       matrix_diagnoser *diagnose_matrix, json_t **reply, struct error *err)
{
	bool selects = selection.since_ns != INT64_MIN || selection.until_ns != INT64_MAX ||
		       selection.nodes != NULL;
	struct reading reading = {limits, known, selects, diagnose_matrix};
	int rc = journal_read_entries(paths, saved_history_types, take_entry, &reading, err);

	if (limits.max_loss < 0)
		limits.max_loss = MAX_LOSS_DEFAULT;
	if (rc == 0 && reading.matrix_reply != NULL)
		*reply = json_incref(reading.matrix_reply);
	else if (rc == 0 && reading.history.windows.count > 0)
		rc = diagnose_history(&reading.history, &limits, selection, known, reply, NULL,
				      err);
	else if (rc == 0)
		rc = error_set(err, EINVAL,
			       "%s holds no edge records; give what sonde journal or sonde matrix "
			       "--json wrote",
			       paths[0]);
	json_decref(reading.matrix_reply);
	saved_history_free(&reading.history);
	return rc;
}
