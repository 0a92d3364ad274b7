/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"

/*
 * Turns the older files of SERIES_ALL into NAME.zst, on a thread of its own. Such a file is one
 * zstd frame. Its `span` record follows once more as plain text, in a frame that decoders skip, so
 * that journal_file_span() needs no unpacking.
 */
struct journal_packer;

/* The folder must stay open. */
int journal_packer_start(int folder_fd, struct journal_packer **started, struct error *err);

/* Leaves the file in hand as it was. NULL is allowed. */
void journal_packer_stop(struct journal_packer *packer);

/* Has it pack every older file that is still plain. One that fails waits for the next call. */
void journal_packer_wake(struct journal_packer *packer);

/* Another descriptor for the text of a journal file, packed or not; or a negative errno. */
int journal_file_text(int fd);
