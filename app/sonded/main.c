/* SPDX-License-Identifier: BSD-3-Clause */
#include <malloc.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/option.h"
#include "sonded/control/config.h"
#include "sonded/control/config_check.h"
#include "sonded/control/daemon.h"

#define LARGE_BLOCK_BYTES (1 << 20)

/* Only for reading flags and printing help: config_load() fills the fields. */
static const struct field options[] = {
	{"check-config", FIELD_FLAG, .help = "check the settings, print those in force and exit"},
	{.type = FIELD_TABLE, .table = config_options},
	{0},
};

static enum exit_status
run(int argc, char **argv, json_t *flags)
{
	struct error err;
	int rc, first_operand = options_read_flags(options, argc, argv, flags, &err);

	if (first_operand < 0)
		return log_failure(first_operand, &err);
	if (json_object_get(flags, "version") != NULL) {
		puts("sonded " SONDE_VERSION);
		return EXIT_FINE;
	}
	if (json_object_get(flags, "help") != NULL) {
		puts("Usage: sonded [OPTION]...\n"
		     "Probe the other nodes, keep cluster time and answer queries.\n");
		options_print_help(options, stdout);
		return EXIT_FINE;
	}
	if (first_operand < argc) {
		log_error("unexpected \"%s\"; see sonded --help", argv[first_operand]);
		return EXIT_BAD_INPUT;
	}
	if (json_object_del(flags, "check_config") < 0)
		return daemon_run(flags);
	rc = config_check(flags, &err);
	return rc < 0 ? log_failure(rc, &err) : EXIT_FINE;
}

int
main(int argc, char **argv)
{
	memory_init();
	/*
	 * Left alone, glibc raises these to the largest block yet freed. Each worker would then
	 * keep its peak for good, such as the packer's 14 MB.
	 */
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
	mallopt(M_TRIM_THRESHOLD, LARGE_BLOCK_BYTES);

	json_auto_t *flags = json_object();

	return run(argc, argv, flags);
}
