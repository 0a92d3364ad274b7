/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"

/* One line each on standard error, from any thread but a poll core. */
#define log_info(...) log_line("", __VA_ARGS__)
#define log_warning(...) log_line("warning: ", __VA_ARGS__)
#define log_error(...) log_line("error: ", __VA_ARGS__)

void log_line(const char *level, const char *format, ...) PRINTF_LIKE(2);

/* How many lines could not be written since the last call. */
unsigned long log_take_unwritten(void);

/* Logs a library call's failure and returns the exit status that goes with it. */
enum exit_status log_failure(int rc, const struct error *err);

/* Replaces control characters, so that foreign text cannot forge lines or drive a terminal. */
void log_defuse(char *text);
