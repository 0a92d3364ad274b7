/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel.h"

/* Decides whose control messages a channel lets in, and says why others are kept out. */
struct doorman {
	const struct members *members;
	char self[NODE_NAME_SIZE];
	json_t *complaints; /* by node name */
};

/* Returns the counter under which the message falls. It may be NULL, or any JSON. */
enum channel_counter doorman_judge(struct doorman *doorman, const json_t *message);

/* Logs each complaint once, until the node is heard properly. Takes over `words`. */
void doorman_complain(struct doorman *doorman, const char *name, json_t *words);
