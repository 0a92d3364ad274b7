/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "probe/cluster_key.h"
#include "sonde/command.h"

static enum exit_status
run(UNUSED void *values, char **operands)
{
	struct cluster_key key;
	struct error err;
	int rc;

	if (operands[0] == NULL || operands[1] != NULL) {
		log_error("name one file: sonde keygen FILE");
		return EXIT_BAD_INPUT;
	}
	rc = cluster_key_generate(operands[0], &err);
	if (rc == 0)
		rc = cluster_key_load(operands[0], &key, &err);
	if (rc < 0)
		return log_failure(rc, &err);
	log_info("wrote %s, with the fingerprint %s; copy it to every node and name it with "
		 "--key-file",
		 operands[0], key.fingerprint);
	return EXIT_FINE;
}

const struct command cmd_keygen = {
	.name = "keygen",
	.summary = "Make the cluster's secret key",
	.operands = "FILE",
	.options = (const struct field[]){{0}},
	.run = run,
};
