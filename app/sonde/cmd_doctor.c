/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/phrase.h"
#include "check/doctor.h"
#include "render/health_view.h"
#include "sonde/command.h"
#include "sonde/verdict.h"

struct doctor_options {
	const char *sysroot;
	bool json;
};

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct doctor_options *options = values;
	json_t *reply = doctor_examine(options->sysroot);

	return verdict_give(reply, flag_of(reply, "ready"), options->json, doctor_print);
}

const struct command cmd_doctor = {
	.name = "doctor",
	.summary = "Say what this host can do, and how to mend what it cannot",
	.options =
		(const struct field[]){
			{FIELD_OF("sysroot", TEXT, struct doctor_options, sysroot), "DIR",
			 "read sys/, proc/ and dev/ under this folder"},
			{FIELD_OF("json", FLAG, struct doctor_options, json), NULL, "print JSON"},
			{0},
		},
	.values_bytes = sizeof(struct doctor_options),
	.run = run,
};
