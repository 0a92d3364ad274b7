/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"

/*
 * Slurm hostlists: "login, gpu[08-10,12], rack[0-1]_blade[0-1]". Commas and white space part the
 * items. Text outside brackets passes through, as does an IPv6 address in brackets, so an item may
 * be "a=10.0.0.1:7000" or "a=[fd00::1]:7000". Names keep their order, and repeats are kept.
 *
 * Every call checks the whole list before it visits anything, and returns -EINVAL for one that is
 * malformed, empty or past a limit.
 */

#define HOSTLIST_MAX_NAMES 65536
#define HOSTLIST_NAME_SIZE 512 /* with the terminator */

/* `text` lasts until the visitor returns. Any result but 0 ends the walk and is passed on. */
typedef int hostlist_visitor(const char *text, void *context, struct error *err);

/* Visits each name. Several ranges in one item give every combination, the last varying fastest. */
int hostlist_expand(const char *list, hostlist_visitor *visit, void *context, struct error *err);

/*
 * Visits each item unexpanded and without white space, as "gpu[1-2]=10.0.0.[1-2]", for callers that
 * expand the two sides of `=` apart. Only the side before `=` counts towards the limit.
 */
int hostlist_split(const char *list, hostlist_visitor *visit, void *context, struct error *err);

/* The number of names. */
int hostlist_count(const char *list, struct error *err);

/* 1 if `name` is in the list, and 0 if not. */
int hostlist_contains(const char *list, const char *name, struct error *err);
