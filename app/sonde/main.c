/* SPDX-License-Identifier: BSD-3-Clause */
#include <locale.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "sonde/command.h"

/* clang-format off */
#define COMMANDS(X) \
	X(align) X(alloc) X(at) X(check) X(check_card) X(clear) X(client_key) X(demo) \
	X(diagnose) X(doctor) X(export) X(fleet) X(force_quorum) X(forget) X(health) X(incidents) \
	X(journal) X(keygen) X(map) X(matrix) X(now) X(place) X(query) X(replay) X(report) \
	X(stability) X(status) X(stragglers) X(throttle) X(top) X(topo) X(wait)
/* clang-format on */

#define DECLARE(name) extern const struct command cmd_##name;
#define ADDRESS(name) &cmd_##name,
COMMANDS(DECLARE)
static const struct command *const commands[] = {COMMANDS(ADDRESS) NULL};

static const json_t *running_given;

const json_t *
command_given(void)
{
	return running_given;
}

static void
print_commands(FILE *out)
{
	fprintf(out, "Usage: sonde COMMAND [OPTION]...\n\n");
	for (size_t i = 0; commands[i] != NULL; i++)
		fprintf(out, "  %-14s%s\n", commands[i]->name, commands[i]->summary);
	fprintf(out, "\n`sonde COMMAND --help` lists a command's options.\n");
}

static enum exit_status
run(const struct command *command, int argc, char **argv)
{
	g_autofree void *values = g_malloc0(command->values_bytes);
	json_auto_t *given = json_object();
	struct error err;
	int rc, first_operand = options_read_flags(command->options, argc, argv, given, &err);

	if (first_operand < 0)
		return log_failure(first_operand, &err);
	if (json_object_get(given, "version") != NULL) {
		puts("sonde " SONDE_VERSION);
		return EXIT_FINE;
	}
	if (json_object_get(given, "help") != NULL) {
		printf("Usage: sonde %s [OPTION]... %s\n%s.\n\n", command->name,
		       command->operands != NULL ? command->operands : "", command->summary);
		options_print_help(command->options, stdout);
		return EXIT_FINE;
	}
	if (command->operands == NULL && first_operand < argc) {
		log_error("unexpected \"%s\"; see sonde %s --help", argv[first_operand],
			  command->name);
		return EXIT_BAD_INPUT;
	}
	running_given = given;
	rc = options_apply(command->options, given, NULL, values, &err);
	return rc < 0 ? log_failure(rc, &err) : command->run(values, argv + first_operand);
}

int
main(int argc, char **argv)
{
	memory_init();
	/* For the widths of characters alone: numbers keep one form everywhere. */
	setlocale(LC_CTYPE, "");
	if (argc < 2) {
		print_commands(stderr);
		return EXIT_BAD_INPUT;
	}
	for (size_t i = 0; commands[i] != NULL; i++) {
		if (strcmp(argv[1], commands[i]->name) != 0)
			continue;

		enum exit_status status = run(commands[i], argc - 1, argv + 1);

		if ((fflush(stdout) == 0 && !ferror(stdout)) || status != EXIT_FINE)
			return status;
		log_error("cannot write to standard output: %s", strerror(errno));
		return EXIT_FAILED;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("sonde " SONDE_VERSION);
		return EXIT_FINE;
	}
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
	    strcmp(argv[1], "help") == 0) {
		print_commands(stdout);
		return EXIT_FINE;
	}
	log_error("unknown command \"%s\"; sonde --help lists the commands", argv[1]);
	return EXIT_BAD_INPUT;
}
