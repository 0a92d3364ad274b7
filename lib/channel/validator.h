/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/channel.h"

/*
 * Decides whose control messages a channel lets in, and knows why a node is kept out or keeps us
 * out. A message that is kept out is answered with a refusal, so that both ends know the cause.
 * Refusals pass between protocol versions, so their fields must not change.
 */
struct validator {
	const struct members *members;
	char self[NODE_NAME_SIZE];
	json_t *complaints; /* by node name */
	json_t *ages;       /* of the complaints, in calls of validator_age() */
};

void validator_init(struct validator *validator, const struct members *members, const char *self);
void validator_free(struct validator *validator);

/* Returns the counter under which the message falls. It may be NULL, or any JSON. */
enum channel_counter validator_judge(struct validator *validator, const json_t *message);

/* The answer to a message from a stranger or in another protocol. */
json_t *validator_refuse(const struct validator *validator, const json_t *message);

/* Complains of the member that sent this refusal, and returns its name. NULL if it is malformed. */
const char *validator_take_refusal(struct validator *validator, const json_t *refusal);

/* Logs each complaint once. It stands until it is withdrawn or grows old. Takes over `words`. */
void validator_complain(struct validator *validator, const char *name, json_t *words);
void validator_withdraw(struct validator *validator, const char *name);

/* Call about once a second. It withdraws the complaints that have not been made again of late. */
void validator_age(struct validator *validator);
