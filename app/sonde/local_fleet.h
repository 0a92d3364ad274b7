/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/errors.h"

/* Real daemons, named n0, n1 and so on, that a command runs on this host. They end when it does. */

#define LOCAL_NODES_MAX 64

#define ADD_WORD(words, ...) g_ptr_array_add(words, g_strdup_printf(__VA_ARGS__))

struct local_node {
	char name[16];
	char *dir;
	GPtrArray *words; /* its command line, to add to before the start */
	/* If not NULL, this is called between fork and exec. */
	int (*prepare)(void *context, unsigned int index, struct error *err);
	void *context;
	int reserved_port; /* a socket, or -1 */
	pid_t pid;         /* 0 unless it runs */
	char failure[64];  /* how it ended, unless that was in good order */
	long journal_read; /* bytes */
};

struct local_fleet {
	char *temporary_dir, *key_file;
	bool interrupted;
	unsigned int count;
	struct local_node nodes[LOCAL_NODES_MAX];
};

/*
 * Makes the nodes' folders in `dir`, or in a temporary folder if that is NULL, and a key for this
 * run alone. From here on, a signal to stop only ends local_fleet_pause(). Call local_fleet_free()
 * whatever the result.
 */
int local_fleet_create(unsigned int count, const char *dir, struct local_fleet *fleet,
		       struct error *err);

/* Gives the nodes free ports of loopback for their control traffic. */
int local_fleet_use_loopback(struct local_fleet *fleet, struct error *err);

int local_fleet_start(struct local_fleet *fleet, struct error *err);

/* Sleeps a moment. False once the command has been interrupted or a daemon has ended. */
bool local_fleet_pause(struct local_fleet *fleet);

/* Returns the first daemon that has failed, or NULL. */
const struct local_node *local_fleet_stop(struct local_fleet *fleet);

/* Removes the key, and the folders unless the user named them. */
void local_fleet_free(struct local_fleet *fleet);

/* Appends to `records` what the node has journalled since the last call. */
void local_node_read(struct local_node *node, json_t *records);

/* The lines of its log, as a new array. */
json_t *local_node_log(const struct local_node *node);

/* Logs how it ended, and its own log. */
void local_node_complain(const struct local_node *node);
