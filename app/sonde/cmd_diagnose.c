/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/log.h"
#include "base/nanotime.h"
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
	const char *nodes, *fabric, *since, *until;
	struct health_limits limits;
};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct diagnose_settings, field)

static const struct field options[] = {
	{FIELD("nodes", NAMES, nodes), "LIST",
	 "only the standing edges among these nodes; for a journal, only their faults"},
	{FIELD("since", TEXT, since), "T",
	 "for a journal: a time ago (12h), Unix time or RFC 3339"},
	{FIELD("until", TEXT, until), "T", "likewise"},
	{FIELD("fabric", TEXT, fabric), "FILE",
	 "for a journal: switches' names, a saved map, or ibnetdiscover's output"},
	{FIELD("threshold", DURATION, limits.threshold_ns), "D",
	 "median round trip above which an edge is slow", .least = 1, .most = NS_PER_S},
	{FIELD("max-loss", REAL, limits.max_loss), "RATIO",
	 "share of packets above which an edge is lossy", .most = 1},
	{TABLE_OF(ask_options, struct diagnose_settings, ask)},
	{0},
};

static int
read_selection(const struct diagnose_settings *settings, struct saved_selection *selection,
	       struct error *err)
{
	int64_t now_ns = clock_ns(CLOCK_REALTIME);

	*selection = (struct saved_selection){INT64_MIN, INT64_MAX, true, settings->nodes};
	if (settings->since != NULL &&
	    unix_time_parse(settings->since, now_ns, &selection->since_ns, err) < 0)
		return error_set(err, EINVAL, "--since: %s", err->text);
	if (settings->until != NULL &&
	    unix_time_parse(settings->until, now_ns, &selection->until_ns, err) < 0)
		return error_set(err, EINVAL, "--until: %s", err->text);
	if (selection->since_ns > selection->until_ns)
		return error_set(err, EINVAL, "--since, %s, is later than --until, %s",
				 settings->since, settings->until);
	return 0;
}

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
	if (operands[0] == NULL && (settings->since != NULL || settings->until != NULL)) {
		log_error("--since and --until are for journals; `sonde incidents` gives a running "
			  "fleet's past faults");
		return EXIT_BAD_INPUT;
	}
	if (operands[0] == NULL && settings->fabric != NULL) {
		log_error("--fabric is for journals; for the standing probes, give it to sonded");
		return EXIT_BAD_INPUT;
	}
	if (operands[0] != NULL) {
		struct saved_selection selection;
		struct fabric_file *known = NULL;

		rc = read_selection(settings, &selection, &err);
		if (rc == 0 && settings->fabric != NULL)
			rc = fabric_file_read(settings->fabric, &known, &err);
		if (rc == 0)
			rc = diagnose_files((const char *const *)operands, limits, selection, known,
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
