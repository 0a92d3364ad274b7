/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>

/*
 * The reverse of hostlist_expand(): "gpu[01-08,12],login", sorted, with ranges over each name's
 * last number. Once the text is `bytes_wanted` long, the rest is "...". Free it with g_free().
 */
char *hostlist_fold(const char *const *names, size_t count, size_t bytes_wanted);
