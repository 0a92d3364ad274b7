/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/phrase.h"
#include "journal/journal_reader.h"
#include "matrix/matrix.h"
#include "matrix/saved_matrix.h"

static int
add_cells(struct evidence *evidence, const json_t *cells, struct error *err)
{
	struct edge_record record;
	const json_t *cell;
	size_t i;

	json_array_foreach(cells, i, cell) {
		const char *state = text_of(cell, "state");

		if (matrix_cell_read(cell, &record, err) < 0)
			return error_set(err, EINVAL, "cell %zu: %s", i + 1, err->text);
		if (record.sent > 0 && strcmp(state, "unrouted") != 0 &&
		    strcmp(state, "unmeasured") != 0)
			evidence_add_record(evidence, &record, DELAY_UNKNOWN);
	}
	return 0;
}

/* A host that dropped out has answered probes before; those would make it look alive. */
static void
forget_edges_of_silent_hosts(struct evidence *evidence)
{
	size_t kept = 0;

	for (size_t i = 0; i < evidence->edge_count; i++) {
		const uint32_t *ends = evidence->edges[i].senders;

		if (evidence->hosts[evidence->ports[ends[FORWARD]].host].silence[0] == '\0' &&
		    evidence->hosts[evidence->ports[ends[BACKWARD]].host].silence[0] == '\0')
			evidence->edges[kept++] = evidence->edges[i];
	}
	evidence->edge_count = kept;
}

static bool
is_out(struct evidence *evidence, const char *node, const char *name)
{
	uint32_t port = evidence_port(evidence, node, name);

	return port == EVIDENCE_NONE || evidence->ports[port].outage[0] != '\0' ||
	       evidence->hosts[evidence->ports[port].host].presence > HOST_ANSWERS;
}

/* Pairs that could not start have no figures, and so no part in the diagnosis. */
static void
list_unstarted(struct evidence *evidence, const json_t *cells, json_t *unexplained)
{
	const json_t *cell;
	size_t i;

	json_array_foreach(cells, i, cell) {
		if (number_of(cell, "sent") > 0 || !text_is(cell, "state", "dead") ||
		    is_out(evidence, text_of(cell, "src"), text_of(cell, "src_port")) ||
		    is_out(evidence, text_of(cell, "dst"), text_of(cell, "dst_port")))
			continue;
		json_array_append_new(
			unexplained,
			OBJECT({"kind", json_string("unanswered")}, {"src", field_of(cell, "src")},
			       {"src_port", field_of(cell, "src_port")},
			       {"dst", field_of(cell, "dst")},
			       {"dst_port", field_of(cell, "dst_port")},
			       {"evidence",
				phrase("it could not start: %s", text_of(cell, "reason"))}));
	}
}

static void
note_unmeasured(const json_t *cells, json_t *notes)
{
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(cells); i++)
		count += text_is(json_array_get(cells, i), "state", "unmeasured");
	if (count > 0)
		json_array_append_new(
			notes, phrase("%zu of %zu pairs were not measured, and may hide faults",
				      count, json_array_size(cells)));
}

int
diagnose_matrix(const json_t *matrix, struct health_limits limits, json_t **reply,
		struct error *err)
{
	struct health_limits own = {.max_loss = MAX_LOSS_DEFAULT};
	struct evidence evidence = {0};
	const json_t *item;
	size_t i;
	int rc;

	if (!json_is_array(json_object_get(matrix, "cells")))
		return error_set(err, EINVAL,
				 "it has no \"cells\"; save one with sonde matrix --json");
	if (health_limits_read(matrix, &own, err) < 0)
		return -EINVAL;
	limits.threshold_ns = limits.threshold_ns > 0 ? limits.threshold_ns : own.threshold_ns;
	limits.max_loss = limits.max_loss >= 0 ? limits.max_loss : own.max_loss;
	json_array_foreach(json_object_get(matrix, "hosts"), i, item)
		if (text_is(item, "state", "ERROR"))
			evidence_add_silence(&evidence, text_of(item, "node"),
					     flag_of(item, "cause_known") ? HOST_REFUSES
									  : HOST_SILENT,
					     text_of(item, "error"));
		else
			evidence_add_answer(&evidence, text_of(item, "node"), 0);
	json_array_foreach(json_object_get(matrix, "ports"), i, item) {
		struct port_facts facts = {.link = PORT_LINK_UP};

		if (fields_read(item, port_facts_fields, &facts, err) == 0)
			evidence_add_port(&evidence, text_of(item, "node"), &facts);
	}
	rc = add_cells(&evidence, json_object_get(matrix, "cells"), err);
	forget_edges_of_silent_hosts(&evidence);
	if (rc == 0) {
		*reply = diagnosis_reply(&evidence, &limits);
		list_unstarted(&evidence, json_object_get(matrix, "cells"),
			       json_object_get(*reply, "unexplained"));
		note_unmeasured(json_object_get(matrix, "cells"), json_object_get(*reply, "notes"));
	}
	evidence_free(&evidence);
	return rc;
}

void
matrix_add_verdict(json_t *matrix)
{
	bool passed = text_is(matrix, "state", "completed"), any_ok = false;
	json_t *diagnosis = NULL;
	const json_t *item;
	struct error err;
	size_t i;

	json_array_foreach(json_object_get(matrix, "cells"), i, item) {
		any_ok |= text_is(item, "state", "ok");
		passed &= text_is(item, "state", "ok") || text_is(item, "state", "unrouted");
	}
	/* A lost host's last pairs may all be unrouted ones. */
	json_array_foreach(json_object_get(matrix, "hosts"), i, item)
		passed &= !text_is(item, "state", "ERROR");
	json_array_foreach(json_object_get(matrix, "findings"), i, item)
		passed &= !text_is(item, "severity", "error");
	diagnose_matrix(matrix, (struct health_limits){.max_loss = -1}, &diagnosis, &err);
	json_object_set_new(matrix, "v", json_integer(SAVED_MATRIX_VERSION));
	json_object_set_new(matrix, "faults", field_of(diagnosis, "faults"));
	json_object_set_new(matrix, "unexplained", field_of(diagnosis, "unexplained"));
	json_object_set_new(matrix, "passed", json_boolean(passed && any_ok));
	json_decref(diagnosis);
}
