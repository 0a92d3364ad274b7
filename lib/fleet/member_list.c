/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/member_list.h"

#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"

struct parser {
	struct members *members;
	uint32_t next_unplaced; /* the first member that has no host yet */
};

static int
add_name(const char *name, void *context, struct error *err)
{
	struct members *members = ((struct parser *)context)->members;

	if (!is_node_name(name))
		return error_set(
			err, EINVAL,
			"\"%.80s\" is no node name: use up to %d letters, digits, dots, "
			"dashes and underscores, and write NAME=HOST:PORT to give an address",
			name, NODE_NAME_SIZE - 1);
	if (members_find_id(members, member_id_of(name)) != MEMBER_NONE)
		return error_set(err, EINVAL, "node %s is listed twice", name);
	members_add(members, name);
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

	member->listed.host = g_strndup(host, length);
	member->listed.port = port;
	if (!is_host_name(member->listed.host))
		return error_set(err, EINVAL, "node %s: \"%.80s\" is no host name or address",
				 member->name, member->listed.host);
	if (*rest != '\0' && (end == NULL || *end != '\0' || port < 1 || port > UINT16_MAX))
		return error_set(err, EINVAL, "node %s: \"%.80s\" needs a port from 1 to 65535",
				 member->name, address);
	return 0;
}

/* NAMES or NAMES=ADDRESSES */
static int
add_item(const char *item, void *context, struct error *err)
{
	struct parser *parser = context;
	g_autofree char *names = g_strndup(item, strcspn(item, "="));
	const char *equals = strchr(item, '='), *addresses = equals != NULL ? equals + 1 : names;
	int rc = hostlist_expand(names, add_name, parser, err);
	int count = rc < 0 ? rc : hostlist_count(addresses, err);
	uint32_t unplaced = parser->members->count - parser->next_unplaced;

	if (count < 0)
		return count;
	if (count != 1 && (uint32_t)count != unplaced)
		return error_set(err, EINVAL, "\"%.80s\" gives %d hosts for %u nodes", addresses,
				 count, unplaced);
	while (rc == 0 && parser->next_unplaced < parser->members->count)
		rc = hostlist_expand(addresses, place_member, parser, err);
	return rc;
}

/* Gives ports to those that named none, and refuses two members at one address. */
static int
assign_ports(struct members *members, uint16_t default_port, struct error *err)
{
	g_autoptr(GHashTable) sharers = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (uint32_t i = 0; i < members->count; i++) {
		struct member *member = &members->list[i];

		if (member->listed.port == 0) {
			size_t before =
				GPOINTER_TO_SIZE(g_hash_table_lookup(sharers, member->listed.host));

			member->listed.port = MIN(default_port + before, UINT16_MAX);
			g_hash_table_insert(sharers, member->listed.host,
					    GSIZE_TO_POINTER(before + 1));
		}

		char *address = g_strdup_printf("%s:%u", member->listed.host, member->listed.port);
		const char *owner = g_hash_table_lookup(owners, address);

		g_hash_table_replace(owners, address, member->name);
		if (owner != NULL)
			return error_set(err, EINVAL,
					 "nodes %s and %s are both at %s: give each a port", owner,
					 member->name, address);
		member->position = i;
		endpoint_set(&member->address, member->listed.host, member->listed.port);
	}
	return 0;
}

int
members_parse(const char *text, uint16_t default_port, struct members *members, struct error *err)
{
	struct parser parser = {.members = members};
	int rc;

	*members = (struct members){0};
	rc = hostlist_split(text, add_item, &parser, err);
	if (rc == 0)
		rc = assign_ports(members, default_port, err);
	if (rc < 0)
		members_free(members);
	return rc;
}
