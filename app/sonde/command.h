/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"

/* A subcommand of `sonde`. The file cmd_NAME.c defines one, as cmd_NAME. */
struct command {
	const char *name;
	const char *summary;
	const char *operands;        /* for the usage line; NULL if it takes none */
	const struct field *options; /* their fields lie in a zeroed struct of values_bytes */
	size_t values_bytes;
	/* The operands end with NULL. */
	enum exit_status (*run)(void *values, char **operands);
};

/* The running command's flags that were really given, keyed as in a config file. */
const json_t *command_given(void);
