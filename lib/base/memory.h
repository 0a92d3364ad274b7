/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <jansson.h>

/*
 * A small allocation that fails ends the program, as GLib's g_new() and g_strdup() do, so no
 * caller checks one. Only a block whose size follows the input, and may be many megabytes, is
 * taken with g_try_new() and reported with error_no_memory(). libsonde never ends its host.
 *
 * This call, first in main(), holds jansson to the same rule.
 */
static inline void
memory_init(void)
{
	json_set_alloc_funcs(g_malloc, g_free);
}
