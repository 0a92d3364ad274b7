/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/types.h>

/* Finds the edges of lines in an open file without reading all of it. */

/* Just after the last newline before `end`; 0 if there is none; or a negative errno. */
off_t line_start_before(int fd, off_t end);

/* Just after the first newline at or after `begin`; `end` if there is none before that. */
off_t line_end_after(int fd, off_t begin, off_t end);
