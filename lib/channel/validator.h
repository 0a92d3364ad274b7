/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "channel/protocol.h"
#include "fleet/members.h"

/*
 * The fields that every message shares, and those of a refusal. They pass between protocol
 * versions, so they must not change. An absent text is NULL.
 */
struct envelope {
	const char *type, *from, *to;
	int64_t protocol;
	uint64_t channel_id;   /* in place of `to`: lets a sender that has called itself see that */
	const char *meant_for; /* in a refusal: the `to` of the refused message */
	bool has_serial;
	json_t *serial; /* of a message that expects an answer; its refusal repeats it */
};

/* The message may be NULL, or any JSON. The envelope borrows from it. False if it is malformed. */
bool envelope_read(const json_t *message, struct envelope *envelope);
json_t *envelope_to_json(const struct envelope *envelope);

/*
 * Decides which messages from holders of the key a channel lets in, and knows why a node is kept
 * out or keeps us out. A message that is kept out gets a refusal, so that both ends know the cause.
 */
struct validator {
	const struct members *members;
	char self[NODE_NAME_SIZE];
	GHashTable *ages;   /* by node name: calls of validator_age() since its last complaint */
	json_t *complaints; /* their words, as the telemetry shows them */
};

void validator_init(struct validator *validator, const struct members *members, const char *self);
void validator_free(struct validator *validator);

bool validator_is_self(const struct validator *validator, const char *name);

/* Returns the counter under which the message falls. */
enum channel_counter validator_check(struct validator *validator, const struct envelope *envelope);

/* Complains of the member that this refusal is about. False if it shows no cause. */
bool validator_take_refusal(struct validator *validator, const struct member *member,
			    const struct envelope *refusal);

/* Logs each complaint once. It stands until it is withdrawn or grows old. Takes over `words`. */
void validator_complain(struct validator *validator, const char *name, json_t *words);
void validator_withdraw(struct validator *validator, const char *name);

/* Call about once a second. It withdraws the complaints that have not been made again of late. */
void validator_age(struct validator *validator);
