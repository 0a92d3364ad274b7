/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

/*
 * Prints an allocation's `env` for a shell's eval, less what the user or the site has set.
 * config/slurm/task-prolog.sh follows the same rules where no program of ours can run.
 */
void job_exports_print(json_t *env, const char *lease, const json_t *left_out);
