/* SPDX-License-Identifier: BSD-3-Clause */
#include "doorman.h"

#include <string.h>

#include "log.h"

#define COMPLAINTS_MAX 256

void
doorman_complain(struct doorman *doorman, const char *name, json_t *words)
{
	if (words != NULL && !json_equal(words, json_object_get(doorman->complaints, name)) &&
	    json_object_size(doorman->complaints) < COMPLAINTS_MAX) {
		log_warning("%s", json_string_value(words));
		json_object_set(doorman->complaints, name, words);
	}
	json_decref(words);
}

enum channel_counter
doorman_judge(struct doorman *doorman, const json_t *message)
{
	const char *from = json_string_value(json_object_get(message, "from"));
	const json_t *protocol = json_object_get(message, "protocol");

	if (from == NULL || strlen(from) >= NODE_NAME_SIZE || !json_is_integer(protocol))
		return CHANNEL_MALFORMED;
	if (json_integer_value(protocol) != CONTROL_PROTOCOL) {
		doorman_complain(
			doorman, from,
			json_sprintf(
				"node %s speaks protocol version %lld and we speak version %d: "
				"upgrade the older one",
				from, json_integer_value(protocol), CONTROL_PROTOCOL));
		return CHANNEL_OTHER_PROTOCOL;
	}
	if (members_find(doorman->members, from) == MEMBER_NONE) {
		doorman_complain(
			doorman, from,
			json_sprintf(
				"node %s has our key but is not in our member list: give every "
				"node the same --nodes",
				from));
		return CHANNEL_STRANGER;
	}
	if (strcmp(from, doorman->self) == 0) {
		doorman_complain(
			doorman, from,
			json_sprintf("another node also calls itself %s: check --name and --nodes",
				     from));
		return CHANNEL_STRANGER;
	}
	if (!json_is_string(json_object_get(message, "type")))
		return CHANNEL_MALFORMED;
	json_object_del(doorman->complaints, from);
	return CHANNEL_RECEIVED;
}
