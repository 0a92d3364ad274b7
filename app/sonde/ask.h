/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"

/* Putting queries to the daemon on this host. */

struct ask_settings {
	const char *dir;
	bool json;
};

/* --dir and --json; and --dir alone. */
extern const struct field ask_options[], ask_dir_options[];

#define ASK_TIMEOUT_NS INT64_C(10000000000)

struct asker {
	FILE *replies;
	int fd;
};

/* `dir` is as the user gave it, or NULL. -ECONNREFUSED means that no daemon is there. */
int asker_open(const char *dir, struct asker *asker, struct error *err);
void asker_close(struct asker *asker);

/*
 * Sends the request, whose reference it takes over, and returns the reply, even one that is an
 * error. NULL if none came in time. A NULL request only reads, and a timeout of 0 is none.
 */
json_t *asker_ask(struct asker *asker, json_t *request, int64_t timeout_ns, struct error *err);

/* One query on a connection of its own. */
json_t *ask_once(const char *dir, json_t *request, int64_t timeout_ns, struct error *err);

/* The same with the usual timeout, and the reason for a NULL is logged. */
json_t *ask_or_complain(const char *dir, json_t *request);

/*
 * Prints the reply with --json, else shows a successful one through `show` or logs the error. It
 * takes over the reply, which may be NULL, and the status follows from that.
 */
enum exit_status reply_show(const struct ask_settings *settings, json_t *reply,
			    void (*show)(const json_t *reply));

/* Those two together, for a command that is one query. */
enum exit_status ask_and_show(const struct ask_settings *settings, json_t *request,
			      void (*show)(const json_t *reply));

/* EXIT_BAD_INPUT for an error that blames the request. */
enum exit_status reply_exit_status(const json_t *reply);
