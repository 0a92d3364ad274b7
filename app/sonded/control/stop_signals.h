/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"

/* SIGTERM and SIGINT end the daemon whatever it waits for. */

/* For the first steps of a start, which leave nothing to undo: they end it at once. */
void stop_signals_obey(void);

/* Leaves them to the event loop. Call it before any thread starts. */
int stop_signals_defer(struct error *err);

/* Starts a thread that exits if the daemon is still there long after one came. */
int stop_signals_watch(struct error *err);

/* Starts that same deadline. */
void stop_signals_note_stop(void);
