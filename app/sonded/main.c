/* SPDX-License-Identifier: BSD-3-Clause */
#include "daemon.h"
#include "log.h"

static enum exit_status
run(int argc, char **argv, json_t *flags)
{
	struct error err;
	int first_operand = options_read_flags(config_options, argc, argv, flags, &err);

	if (first_operand < 0)
		return log_failure(first_operand, &err);
	if (json_object_get(flags, "version") != NULL) {
		puts("sonded " SONDE_VERSION);
		return EXIT_FINE;
	}
	if (json_object_get(flags, "help") != NULL) {
		puts("Usage: sonded [OPTION]...\n"
		     "Probe the other nodes, keep cluster time and answer queries.\n");
		options_print_help(config_options, stdout);
		return EXIT_FINE;
	}
	if (first_operand < argc) {
		log_error("unexpected \"%s\"; see sonded --help", argv[first_operand]);
		return EXIT_BAD_INPUT;
	}
	return daemon_run(flags);
}

int
main(int argc, char **argv)
{
	json_t *flags = json_object();
	enum exit_status status = run(argc, argv, flags);

	json_decref(flags);
	return status;
}
