/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/channel.h"

/*
 * Decides whose control messages a channel lets in, and knows why a node is kept out or keeps us
 * out. A message that is kept out is answered with a refusal, so that both ends know the cause.
 * Refusals pass between protocol versions, so their fields must not change.
 */
struct doorman {
	const struct members *members;
	char self[NODE_NAME_SIZE];
	json_t *complaints; /* by node name */
	json_t *ages;       /* of the complaints, in calls of doorman_age() */
};

void doorman_init(struct doorman *doorman, const struct members *members, const char *self);
void doorman_free(struct doorman *doorman);

/* Returns the counter under which the message falls. It may be NULL, or any JSON. */
enum channel_counter doorman_judge(struct doorman *doorman, const json_t *message);

/* The answer to a message from a stranger or in another protocol. */
json_t *doorman_refuse(const struct doorman *doorman, const json_t *message);

/* Complains of the member that sent this refusal, and returns its name. NULL if it is malformed. */
const char *doorman_take_refusal(struct doorman *doorman, const json_t *refusal);

/* Logs each complaint once. It stands until it is withdrawn or grows old. Takes over `words`. */
void doorman_complain(struct doorman *doorman, const char *name, json_t *words);
void doorman_withdraw(struct doorman *doorman, const char *name);

/* Call about once a second. It withdraws the complaints that have not been made again of late. */
void doorman_age(struct doorman *doorman);
