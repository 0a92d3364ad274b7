/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN, MAX */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CLAMPED(value, least, most) MIN(MAX(value, least), most)
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define CACHE_LINE_BYTES 64

/* Sizes include the terminator. */
#define NODE_NAME_SIZE 254 /* the longest name in DNS */
#define PORT_NAME_SIZE 64

enum exit_status {
	EXIT_FINE,
	EXIT_FAILED,    /* the answer is "no", or the work failed */
	EXIT_BAD_INPUT, /* wrong usage or bad input */
};
