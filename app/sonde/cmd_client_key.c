/* SPDX-License-Identifier: BSD-3-Clause */
#include <zmq.h>

#include "base/log.h"
#include "probe/cluster_key.h"
#include "render/table.h"
#include "sonde/command.h"

static json_t *
z85(const uint8_t *key)
{
	char text[CLUSTER_KEY_BYTES * 5 / 4 + 1];

	return json_string(zmq_z85_encode(text, key, CLUSTER_KEY_BYTES));
}

static enum exit_status
run(UNUSED void *values, char **operands)
{
	struct cluster_key key;
	struct error err;
	int rc;

	if (operands[0] == NULL || operands[1] != NULL) {
		log_error("name the daemon's --zmq-key-file: sonde client-key FILE");
		return EXIT_BAD_INPUT;
	}
	rc = cluster_key_load(operands[0], &key, &err);
	if (rc < 0)
		return log_failure(rc, &err);

	/* Without the listener's secret, a client cannot pose as the daemon to other clients. */
	json_t *keys = json_pack("{so so so}", "curve_serverkey", z85(key.listener.public_key),
				 "curve_publickey", z85(key.caller.public_key), "curve_secretkey",
				 z85(key.caller.secret_key));

	reply_print_json(stdout, keys);
	json_decref(keys);
	return EXIT_FINE;
}

const struct command cmd_client_key = {
	.name = "client-key",
	.summary = "Print the CURVE keys that ZeroMQ clients need for a --zmq-key-file",
	.operands = "FILE",
	.options = (const struct field[]){{0}},
	.run = run,
};
