/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/*
 * Appends the bytes that json_dumps() gives with JSON_COMPACT among its flags, several times as
 * fast: containers and plain ASCII are written here, and only the rest is left to jansson.
 */
bool json_append(GString *out, const json_t *json, size_t flags);

/*
 * A reply of many megabytes would hold up the thread that sends it, and takes ten times the memory
 * as a tree. So its maker may write some members itself, as in `"hosts":[...]`, and attach the
 * text. Such a reply must have other members too, and only reply_append() can write it.
 */
void reply_attach_members(json_t *reply, const GString *text);
bool reply_append(GString *out, const json_t *reply, size_t flags);
