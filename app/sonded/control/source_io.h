/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/member_source.h"

/* Asks a source of members. The answer is for source_members(); free it with g_free(). */

/*
 * It may hang, so give it a thread of its own. `known` is the last answer, or NULL: a file that
 * differs from it is read until it has come to rest.
 */
int source_ask(const struct member_source *source, const char *known, char **answer,
	       struct error *err);

/* Gives up after a few seconds, and leaves no thread behind. Call it before any has started. */
int source_ask_briefly(const struct member_source *source, char **answer, struct error *err);
