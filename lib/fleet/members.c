/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/members.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"

struct parser {
	struct members *members;
	uint32_t capacity;
	uint32_t next_unplaced; /* the first member that has no host yet */
};

static bool
is_name(const char *text, const char *also_allowed)
{
	for (const char *c = text; *c != '\0'; c++)
		if (!(isascii(*c) && isalnum(*c)) && strchr(also_allowed, *c) == NULL)
			return false;
	return *text != '\0';
}

static int
add_name(const char *name, void *context, struct error *err)
{
	struct parser *parser = context;
	struct members *members = parser->members;

	if (!is_name(name, "._-") || strlen(name) >= NODE_NAME_SIZE)
		return error_set(
			err, EINVAL,
			"\"%.80s\" is no node name: use up to %d letters, digits, dots, "
			"dashes and underscores, and write NAME=HOST:PORT to give an address",
			name, NODE_NAME_SIZE - 1);
	if (members_find(members, name) != MEMBER_NONE)
		return error_set(err, EINVAL, "node %s is listed twice", name);
	if (members->count == parser->capacity) {
		parser->capacity = 2 * parser->capacity + 16;

		struct member *list = reallocarray(members->list, parser->capacity, sizeof(*list));

		if (list == NULL)
			return error_no_memory(err);
		members->list = list;
	}
	members->list[members->count] = (struct member){0};
	strncpy(members->list[members->count].name, name, NODE_NAME_SIZE - 1);
	if (json_object_set_new(members->numbers, name, json_integer(members->count++)) < 0)
		return error_no_memory(err);
	return 0;
}

/* "host", "host:7000", "fd00::1", "[fd00::1]" or "[fd00::1]:7000" */
static int
place_member(const char *address, void *context, struct error *err)
{
	struct parser *parser = context;
	struct member *member = &parser->members->list[parser->next_unplaced++];
	bool bracketed = address[0] == '[';
	const char *host = address + bracketed;
	bool bare_ipv6 = !bracketed && strchr(address, ':') != strrchr(address, ':');
	size_t length = bare_ipv6 ? strlen(host) : strcspn(host, bracketed ? "]" : ":");
	const char *rest = host + length + (bracketed && host[length] == ']');
	char *end = NULL;
	unsigned long port = *rest == ':' ? strtoul(rest + 1, &end, 10) : 0;

	member->host = strndup(host, length);
	member->port = port;
	if (member->host == NULL)
		return error_no_memory(err);
	if (!is_name(member->host, "._-:%"))
		return error_set(err, EINVAL, "node %s: \"%.80s\" is no host name or address",
				 member->name, member->host);
	if (*rest != '\0' && (end == NULL || *end != '\0' || port < 1 || port > UINT16_MAX))
		return error_set(err, EINVAL, "node %s: \"%.80s\" needs a port from 1 to 65535",
				 member->name, address);
	return 0;
}

static int
place_members(struct parser *parser, const char *addresses, struct error *err)
{
	uint32_t unplaced = parser->members->count - parser->next_unplaced;
	int rc = 0, count = hostlist_count(addresses, err);

	if (count < 0)
		return count;
	if (count != 1 && (uint32_t)count != unplaced)
		return error_set(err, EINVAL, "\"%.80s\" gives %d hosts for %u nodes", addresses,
				 count, unplaced);
	while (rc == 0 && parser->next_unplaced < parser->members->count)
		rc = hostlist_expand(addresses, place_member, parser, err);
	return rc;
}

static int
add_item(const char *item, void *context, struct error *err)
{
	const char *equals = strchr(item, '=');
	char *names = strndup(item, strcspn(item, "="));
	int rc;

	if (names == NULL)
		return error_no_memory(err);
	rc = hostlist_expand(names, add_name, context, err);
	if (rc == 0)
		rc = place_members(context, equals != NULL ? equals + 1 : names, err);
	free(names);
	return rc;
}

/* Gives ports to those that named none, and refuses two members at one address. */
static int
assign_ports(struct members *members, uint16_t default_port, struct error *err)
{
	json_t *sharers = json_object(), *owners = json_object();
	int rc = 0;

	for (uint32_t i = 0; i < members->count && rc == 0; i++) {
		struct member *member = &members->list[i];
		char address[HOSTLIST_NAME_SIZE + sizeof(":65535")];

		if (member->port == 0) {
			json_int_t before =
				json_integer_value(json_object_get(sharers, member->host));

			member->port = MIN(default_port + before, UINT16_MAX);
			json_object_set_new(sharers, member->host, json_integer(before + 1));
		}
		snprintf(address, sizeof(address), "%s:%u", member->host, member->port);

		const char *owner = json_string_value(json_object_get(owners, address));

		if (owner != NULL)
			rc = error_set(err, EINVAL,
				       "nodes %s and %s are both at %s: give each a port", owner,
				       member->name, address);
		json_object_set_new(owners, address, json_string(member->name));
	}
	json_decref(sharers);
	json_decref(owners);
	return rc;
}

int
members_parse(const char *text, uint16_t default_port, struct members *members, struct error *err)
{
	struct parser parser = {.members = members};
	int rc;

	*members = (struct members){.numbers = json_object()};
	rc = hostlist_split(text, add_item, &parser, err);
	if (rc == 0)
		rc = assign_ports(members, default_port, err);
	if (rc < 0)
		members_free(members);
	return rc;
}

void
members_free(struct members *members)
{
	for (uint32_t i = 0; i < members->count; i++)
		free(members->list[i].host);
	free(members->list);
	json_decref(members->numbers);
	*members = (struct members){0};
}

uint32_t
members_find(const struct members *members, const char *name)
{
	const json_t *number = json_object_get(members->numbers, name);

	return number != NULL ? (uint32_t)json_integer_value(number) : MEMBER_NONE;
}

bool
member_on_loopback(const struct member *member)
{
	struct in6_addr ipv6;
	struct in_addr ipv4;

	if (inet_pton(AF_INET, member->host, &ipv4) == 1)
		return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, member->host, &ipv6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&ipv6);
	return strcmp(member->host, "localhost") == 0;
}
