/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/validator.h"

#include <string.h>

#include "base/log.h"
#include "base/phrase.h"

#define STRANGERS_MAX 256
/* Neighbours greet each second, and a connection that fails is tried again sooner. */
#define COMPLAINT_AGE_MAX 3

void
validator_init(struct validator *validator, const struct members *members, const char *self)
{
	*validator =
		(struct validator){members, .complaints = json_object(), .ages = json_object()};
	snprintf(validator->self, sizeof(validator->self), "%s", self);
}

void
validator_free(struct validator *validator)
{
	json_decref(validator->complaints);
	json_decref(validator->ages);
}

void
validator_complain(struct validator *validator, const char *name, json_t *words)
{
	const json_t *before = json_object_get(validator->complaints, name);

	if (words != NULL && (before != NULL || json_object_size(validator->ages) < STRANGERS_MAX ||
			      members_find(validator->members, name) != MEMBER_NONE)) {
		if (!json_equal(words, before))
			log_warning("%s", json_string_value(words));
		json_object_set(validator->complaints, name, words);
		json_object_set_new(validator->ages, name, json_integer(0));
	}
	json_decref(words);
}

void
validator_withdraw(struct validator *validator, const char *name)
{
	json_object_del(validator->complaints, name);
	json_object_del(validator->ages, name);
}

void
validator_age(struct validator *validator)
{
	const char *name;
	json_t *age;
	void *next;

	json_object_foreach_safe(validator->ages, next, name, age) {
		json_integer_set(age, json_integer_value(age) + 1);
		if (json_integer_value(age) > COMPLAINT_AGE_MAX)
			validator_withdraw(validator, name);
	}
}

static json_t *
other_protocol(const char *name, const json_t *protocol)
{
	return json_sprintf("node %s speaks protocol version %lld and we speak version %d: "
			    "upgrade the older one",
			    name, json_integer_value(protocol), CONTROL_PROTOCOL);
}

json_t *
validator_refuse(const struct validator *validator, const json_t *message)
{
	return json_pack("{ss ss si sO* sO*}", "type", "refusal", "from", validator->self,
			 "protocol", CONTROL_PROTOCOL, "meant_for", json_object_get(message, "to"),
			 "serial", json_object_get(message, "serial"));
}

const char *
validator_take_refusal(struct validator *validator, const json_t *refusal)
{
	uint32_t number = members_find(validator->members, text_of(refusal, "meant_for"));
	const json_t *protocol = json_object_get(refusal, "protocol");
	const char *from = text_of(refusal, "from");
	const struct member *member;
	json_t *words;

	if (number == MEMBER_NONE || !json_is_integer(protocol) || strlen(from) >= NODE_NAME_SIZE)
		return NULL;
	member = &validator->members->list[number];
	if (json_integer_value(protocol) != CONTROL_PROTOCOL)
		words = other_protocol(member->name, protocol);
	else if (strcmp(from, member->name) != 0)
		words = json_sprintf("node %s is not at %s port %u, where the daemon calls itself "
				     "%s: check its --name, and give every node the same --nodes",
				     member->name, member->host, member->port, from);
	else
		words = json_sprintf("node %s runs with a member list that lacks %s: give every "
				     "node the same --nodes, and send SIGHUP",
				     member->name, validator->self);
	validator_complain(validator, member->name, words);
	return member->name;
}

enum channel_counter
validator_judge(struct validator *validator, const json_t *message)
{
	const char *from = json_string_value(json_object_get(message, "from"));
	const json_t *protocol = json_object_get(message, "protocol");

	if (from == NULL || strlen(from) >= NODE_NAME_SIZE || !json_is_integer(protocol))
		return CHANNEL_MALFORMED;
	if (json_integer_value(protocol) != CONTROL_PROTOCOL) {
		validator_complain(validator, from, other_protocol(from, protocol));
		return CHANNEL_OTHER_PROTOCOL;
	}
	if (members_find(validator->members, from) == MEMBER_NONE) {
		validator_complain(
			validator, from,
			json_sprintf(
				"node %s has our key but is not in our member list: give every "
				"node the same --nodes",
				from));
		return CHANNEL_STRANGER;
	}
	if (json_object_get(message, "to") != NULL && !text_is(message, "to", validator->self))
		return CHANNEL_STRANGER;
	if (strcmp(from, validator->self) == 0) {
		validator_complain(
			validator, from,
			json_sprintf("another node also calls itself %s: check --name and --nodes",
				     from));
		return CHANNEL_STRANGER;
	}
	if (!json_is_string(json_object_get(message, "type")))
		return CHANNEL_MALFORMED;
	validator_withdraw(validator, from);
	return CHANNEL_RECEIVED;
}
