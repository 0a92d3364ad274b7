/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"

/*
 * From now on, no write to standard error or standard output blocks, whoever makes it. Both lead
 * into a pipe of our own, and threads pass its lines on to the real standard error. If that is not
 * read, the oldest lines are dropped and counted. At an exit or an abort the rest is written,
 * unless the reader has stalled.
 */
int log_relay_open(struct error *err);

/* Starts the threads, unless they run. Until then, lines wait in the pipe. */
int log_relay_start(struct error *err);

/* For a program that ends with _exit(). It is safe in a signal handler. */
void log_relay_finish(void);
