/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

/*
 * Gives the same bytes as json_dump_callback() with JSON_COMPACT among its flags, several times as
 * fast: containers and plain ASCII are written here, and only the rest is left to jansson.
 */
int json_write(const json_t *json, json_dump_callback_t sink, void *context, size_t flags);
