/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/validator.h"

#include <string.h>

#include "base/log.h"
#include "base/node_name.h"

#define STRANGERS_MAX 256
/* Neighbours greet each second, and a connection that fails is tried again sooner. */
#define COMPLAINT_AGE_MAX 3

#define ENVELOPE(kind, member) FIELD_OF(#member, kind, struct envelope, member)

static const struct field envelope_fields[] = {
	{ENVELOPE(TEXT, type), .unset = UNSET_OMITTED},
	{ENVELOPE(TEXT, from), .required = true, .most = NODE_NAME_SIZE - 1},
	{ENVELOPE(TEXT, to), .unset = UNSET_OMITTED},
	{ENVELOPE(INTEGER, protocol), .required = true},
	{FIELD_OF("channel", ID, struct envelope, channel_id)},
	{ENVELOPE(TEXT, meant_for), .unset = UNSET_OMITTED},
	{ENVELOPE(JSON, serial), KNOWN_IF(struct envelope, has_serial), .unset = UNSET_OMITTED},
	{0},
};

bool
envelope_read(const json_t *message, struct envelope *envelope)
{
	struct error err;

	*envelope = (struct envelope){0};
	return fields_read(message, envelope_fields, envelope, &err) == 0 &&
	       is_node_name(envelope->from);
}

json_t *
envelope_to_json(const struct envelope *envelope)
{
	return fields_to_json(envelope_fields, envelope);
}

void
validator_init(struct validator *validator, const struct members *members, const char *self)
{
	validator->members = members;
	g_strlcpy(validator->self, self, sizeof(validator->self));
	validator->ages = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	validator->complaints = json_object();
}

void
validator_free(struct validator *validator)
{
	g_hash_table_destroy(validator->ages);
	json_decref(validator->complaints);
}

void
validator_complain(struct validator *validator, const char *name, json_t *words)
{
	const json_t *before = json_object_get(validator->complaints, name);

	if (words != NULL &&
	    (before != NULL || g_hash_table_size(validator->ages) < STRANGERS_MAX ||
	     members_find(validator->members, name) != MEMBER_NONE)) {
		if (!json_equal(words, before))
			log_warning("%s", json_string_value(words));
		json_object_set(validator->complaints, name, words);
		g_hash_table_insert(validator->ages, g_strdup(name), g_new0(int, 1));
	}
	json_decref(words);
}

void
validator_withdraw(struct validator *validator, const char *name)
{
	if (g_hash_table_remove(validator->ages, name))
		json_object_del(validator->complaints, name);
}

static gboolean
expire(void *name, void *age, void *complaints)
{
	return ++*(int *)age > COMPLAINT_AGE_MAX && json_object_del(complaints, name) == 0;
}

void
validator_age(struct validator *validator)
{
	g_hash_table_foreach_remove(validator->ages, expire, validator->complaints);
}

static json_t *
other_protocol(const char *name, int64_t protocol)
{
	return json_sprintf("node %s speaks protocol version %lld and we speak version %d: "
			    "upgrade the older one",
			    name, (long long)protocol, CONTROL_PROTOCOL);
}

static json_t *
same_name(const char *name)
{
	return json_sprintf("another node also calls itself %s: check --name and --nodes", name);
}

static bool
is_listed_as(const struct members *members, const char *name)
{
	uint32_t number = members_find_id(members, member_id_of(name));

	return number != MEMBER_NONE && member_is_expected(&members->list[number]);
}

/* A short name and a full one are one node's, unless the list has both. */
static bool
is_same_node(const struct validator *validator, const char *a, const char *b)
{
	if (!node_names_match(a, b))
		return false;
	return strcmp(a, b) == 0 || !is_listed_as(validator->members, a) ||
	       !is_listed_as(validator->members, b);
}

bool
validator_is_self(const struct validator *validator, const char *name)
{
	return is_same_node(validator, name, validator->self);
}

bool
validator_take_refusal(struct validator *validator, const struct member *member,
		       const struct envelope *refusal)
{
	const struct endpoint *place = member->address.host ? &member->address : &member->listed;

	if (refusal->protocol != CONTROL_PROTOCOL)
		validator_complain(validator, member->name,
				   other_protocol(member->name, refusal->protocol));
	else if (member->unnamed && validator_is_self(validator, refusal->from))
		validator_complain(validator, validator->self, same_name(validator->self));
	else if (!member->unnamed && !is_same_node(validator, refusal->from, member->name))
		validator_complain(
			validator, member->name,
			json_sprintf("node %s is not at %s port %u, where the daemon calls itself "
				     "%s: check its --name, and that address in the member list",
				     member->name, place->host ?: "its last address,", place->port,
				     refusal->from));
	else
		return false;
	return true;
}

enum channel_counter
validator_check(struct validator *validator, const struct envelope *envelope)
{
	uint32_t number = members_find(validator->members, envelope->from);
	const char *from =
		number != MEMBER_NONE ? validator->members->list[number].name : envelope->from;

	if (envelope->protocol != CONTROL_PROTOCOL) {
		validator_complain(validator, from, other_protocol(from, envelope->protocol));
		return CHANNEL_OTHER_PROTOCOL;
	}
	if (envelope->to != NULL && !validator_is_self(validator, envelope->to))
		return CHANNEL_STRANGER;
	if (validator_is_self(validator, envelope->from)) {
		validator_complain(validator, validator->self, same_name(validator->self));
		return CHANNEL_STRANGER;
	}
	if (envelope->type == NULL)
		return CHANNEL_MALFORMED;
	validator_withdraw(validator, from);
	return CHANNEL_RECEIVED;
}
