/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/pack.h"
#include "sonded/control/setup.h"

/* A JSON file in the state folder that a worker rewrites whole. Its content is passed packed. */
struct state_file;

struct state_format {
	const char *file_name, *thread_name;
	const char *if_unstored; /* what the operator must reckon with while it cannot be written */
	json_t *(*to_json)(struct blob packed);   /* on the worker */
	GBytes *(*from_json)(const json_t *json); /* NULL if it is damaged */
	const char *if_unread;                    /* what the daemon then does */
};

/* timescale.json, by which cluster time outlasts a restart of every daemon; and roster.json. */
extern const struct state_format timescale_format, roster_format;

/* Called once the content that was given with this tag is on the disk. */
typedef void state_stored(void *context, uint64_t tag);

/* Also gives what an earlier run stored, or NULL. `on_stored` may be NULL. */
int state_file_open(const struct setup *setup, const struct state_format *format,
		    state_stored *on_stored, void *context, struct state_file **opened,
		    GBytes **stored, struct error *err);

/* Writes what is still waiting. NULL is allowed. */
void state_file_close(struct state_file *file);

/* Takes over the content, which replaces any that is waiting. What it already has is not written.
 */
void state_file_write(struct state_file *file, GBytes *content, uint64_t tag);

/* Call now and then, for a write that has failed. */
void state_file_retry(struct state_file *file);
