/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/types.h>

/*
 * Cuts off what follows a file's last newline, as a crash may leave. The descriptor must be open
 * for reading and writing. Returns the size that remains, or a negative errno.
 */
off_t torn_line_cut(int fd);
