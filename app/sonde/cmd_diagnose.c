/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/log.h"
#include "base/phrase.h"
#include "diagnose/saved_diagnosis.h"
#include "fabric/fabric_file.h"
#include "matrix/saved_matrix.h"
#include "render/diagnosis_view.h"
#include "sonde/ask.h"
#include "sonde/command.h"
#include "sonde/verdict.h"

struct diagnose_settings {
	struct ask_settings ask;
	const char *nodes, *fabric;
	struct health_limits limits;
};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct diagnose_settings, field)

static const struct field options[] = {
	{FIELD("nodes", NAMES, nodes), "LIST", "only the standing edges among these nodes"},
	{FIELD("fabric", TEXT, fabric), "FILE",
	 "for a journal: switches' names, a saved map, or ibnetdiscover's output"},
	{FIELD("threshold", DURATION, limits.threshold_ns), "D",
	 "median round trip above which an edge is slow", .least = 1, .most = NS_PER_S},
	{FIELD("max-loss", REAL, limits.max_loss), "RATIO",
	 "share of packets above which an edge is lossy", .most = 1},
	{TABLE_OF(ask_options, struct diagnose_settings, ask)},
	{0},
};

static enum exit_status
run(void *values, char **operands)
{
	const struct diagnose_settings *settings = values;
	struct health_limits limits = settings->limits;
	struct error err;
	json_t *reply = NULL;
	int rc;

	/* A negative limit stands for the daemon's, or the saved matrix's own. */
	if (json_object_get(command_given(), "max_loss") == NULL)
		limits.max_loss = -1;
	if (operands[0] != NULL && settings->nodes != NULL) {
		log_error("--nodes is for the standing probes, not for files");
		return EXIT_BAD_INPUT;
	}
	if (operands[0] == NULL && settings->fabric != NULL) {
		log_error("--fabric is for journals; for the standing probes, give it to sonded");
		return EXIT_BAD_INPUT;
	}
	if (operands[0] != NULL) {
		struct fabric_file *known = NULL;

		rc = settings->fabric != NULL ? fabric_file_read(settings->fabric, &known, &err)
					      : 0;
		rc = rc
			     ?: diagnose_files((const char *const *)operands, limits, known,
					       diagnose_matrix, &reply, &err);
		fabric_file_unref(known);
	} else {
		json_t *request = OBJECT(
			{"type", json_string("diagnose")}, {"nodes", text_or_null(settings->nodes)},
			{"threshold_ns", integer_if(limits.threshold_ns > 0, limits.threshold_ns)},
			{"max_loss", real_if(limits.max_loss >= 0, limits.max_loss)});

		reply = ask_once(settings->ask.dir, request, FLEET_TIMEOUT_NS, &err);
		rc = reply != NULL ? 0 : -EIO;
	}
	if (rc < 0)
		return log_failure(rc, &err);
	return verdict_give(reply, json_array_size(json_object_get(reply, "faults")) == 0,
			    settings->ask.json, diagnosis_print);
}

const struct command cmd_diagnose = {
	.name = "diagnose",
	.summary = "Say which host, port, cable or switch is at fault",
	.operands = "[SAVED_MATRIX | JOURNAL...]",
	.options = options,
	.values_bytes = sizeof(struct diagnose_settings),
	.run = run,
};
