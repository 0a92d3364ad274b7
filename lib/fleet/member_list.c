/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/member_list.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"

/* Repeats included, so that a small file of large ranges cannot take minutes. */
#define LISTINGS_MAX (16 * HOSTLIST_MAX_NAMES)

struct parser {
	struct members *members;
	uint32_t next_unplaced; /* the first member that has no host yet */
};

static int
refuse_name(const char *name, struct error *err)
{
	return error_set(err, EINVAL,
			 "\"%.80s\" is no node name: use up to %d letters, digits, dots, "
			 "dashes and underscores, and write NAME=HOST:PORT to give an address",
			 name, NODE_NAME_SIZE - 1);
}

static int
add_name(const char *name, void *context, struct error *err)
{
	struct members *members = ((struct parser *)context)->members;

	if (!is_node_name(name))
		return refuse_name(name, err);
	if (members_find_id(members, member_id_of(name)) != MEMBER_NONE)
		return error_set(err, EINVAL, "node %s is listed twice", name);
	members_add(members, name);
	return 0;
}

/* "host", "host:7000", "fd00::1", "[fd00::1]" or "[fd00::1]:7000". False if the port is bad. */
static bool
split_endpoint(const char *address, struct endpoint *endpoint)
{
	bool bracketed = address[0] == '[';
	const char *host = address + bracketed;
	bool bare_ipv6 = !bracketed && strchr(address, ':') != strrchr(address, ':');
	size_t length = bare_ipv6 ? strlen(host) : strcspn(host, bracketed ? "]" : ":");
	const char *rest = host + length + (bracketed && host[length] == ']');
	char *end = NULL;
	unsigned long port = *rest == ':' ? strtoul(rest + 1, &end, 10) : 0;

	*endpoint = (struct endpoint){g_strndup(host, length), port};
	return *rest == '\0' || (end != NULL && *end == '\0' && port >= 1 && port <= UINT16_MAX);
}

static int
place_member(const char *address, void *context, struct error *err)
{
	struct parser *parser = context;
	struct member *member = &parser->members->list[parser->next_unplaced++];
	bool has_good_port = split_endpoint(address, &member->listed);

	if (!is_host_name(member->listed.host))
		return error_set(err, EINVAL, "node %s: \"%.80s\" is no host name or address",
				 member->name, member->listed.host);
	if (!has_good_port)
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
	for (uint32_t i = 0; i < members->count; i++)
		members->list[i].position = i;
	return rc;
}

/* Files */

struct file_parser {
	struct members *members;
	uint16_t default_port;
	size_t visits;
	/* Of the present line. */
	unsigned int items;
	bool has_bare_address, has_bare_name, has_commas;
};

/* Spells an address as the kernel's are spelt, so that they can be compared. False for a name. */
static bool
normalise_address(struct endpoint *endpoint)
{
	int family = strchr(endpoint->host, ':') != NULL ? AF_INET6 : AF_INET;
	char text[INET6_ADDRSTRLEN];
	struct in6_addr address;

	if (inet_pton(family, endpoint->host, &address) != 1)
		return false;
	endpoint_set(endpoint, inet_ntop(family, &address, text, sizeof(text)), endpoint->port);
	return true;
}

/* Batch systems write a host once for each of its processes, so a plain repeat is no error. */
static int
add_once(struct file_parser *parser, const char *name, const struct endpoint *endpoint,
	 struct error *err)
{
	struct members *members = parser->members;
	g_autofree char *stand_in = name == NULL ? endpoint_text(endpoint) : NULL;
	uint32_t number = members_find_id(members, member_id_of(name ?: stand_in));

	if (++parser->visits > LISTINGS_MAX)
		return error_set(err, EINVAL, "with its repeats it has more than %d entries",
				 LISTINGS_MAX);
	if (number != MEMBER_NONE && endpoints_equal(&members->list[number].listed, endpoint))
		return 0;
	if (number != MEMBER_NONE)
		return error_set(err, EINVAL, "node %s is listed twice, at different addresses",
				 name);
	if (members->count == HOSTLIST_MAX_NAMES)
		return error_set(err, EINVAL, "there are more than %d nodes", HOSTLIST_MAX_NAMES);
	number = members_add(members, name ?: stand_in);
	members->list[number].unnamed = name == NULL;
	endpoint_set(&members->list[number].listed, endpoint->host, endpoint->port);
	return 0;
}

/* A name or an address alone. MPICH adds a count of processes, as in gpu1:8. */
static int
add_bare_host(const char *text, void *context, struct error *err)
{
	struct file_parser *parser = context;
	struct endpoint endpoint;
	bool well_formed = split_endpoint(text, &endpoint);
	int rc;

	if (endpoint.port < IPPORT_RESERVED)
		endpoint.port = 0;
	if (well_formed && normalise_address(&endpoint)) {
		parser->has_bare_address = true;
		endpoint.port = endpoint.port ?: parser->default_port;
		rc = add_once(parser, NULL, &endpoint, err);
	} else if (well_formed && endpoint.port == 0 && is_node_name(endpoint.host)) {
		parser->has_bare_name = true;
		rc = add_once(parser, endpoint.host, &endpoint, err);
	} else {
		rc = refuse_name(text, err);
	}
	g_free(endpoint.host);
	return rc;
}

/* What MPI's hostfiles say after a host: a count alone, or a setting such as slots=8. */
static bool
is_hostfile_setting(const char *item)
{
	static const char *const keys[] = {"slots", "max_slots", "max-slots", "cpu",
					   "count", "port",      "user",      "username",
					   "ifhn",  "binding",   NULL};
	g_autofree char *key = g_strndup(item, strcspn(item, "="));

	if (strchr(item, '=') != NULL)
		return g_strv_contains(keys, key);
	return item[strspn(item, "0123456789")] == '\0';
}

/* In "n7 rack=3" or an Ansible inventory, NAME=VALUE is no node with its address. */
static bool
is_foreign_setting(const struct file_parser *parser, const char *item)
{
	return g_str_has_prefix(item, "ansible_") ||
	       ((parser->has_bare_name || parser->has_bare_address) && !parser->has_commas);
}

static bool
has_comma_between_items(const char *line)
{
	bool in_brackets = false;

	for (; *line != '\0' && (*line != ',' || in_brackets); line++)
		in_brackets = *line == '[' || (in_brackets && *line != ']');
	return *line == ',';
}

static int
add_file_item(const char *item, void *context, struct error *err)
{
	struct file_parser *parser = context;
	struct members named = {0};
	int rc;

	if (parser->items++ > 0 && is_hostfile_setting(item))
		return 0;
	if (strchr(item, '=') == NULL)
		return hostlist_expand(item, add_bare_host, parser, err);
	if (is_foreign_setting(parser, item))
		return error_set(err, EINVAL,
				 "\"%.80s\" looks like a host's setting: write NAME=ADDRESS for an "
				 "address, and give any other node its own line",
				 item);
	rc = add_item(item, &(struct parser){&named}, err);
	for (uint32_t i = 0; rc == 0 && i < named.count; i++) {
		normalise_address(&named.list[i].listed);
		rc = add_once(parser, named.list[i].name, &named.list[i].listed, err);
	}
	members_free(&named);
	return rc;
}

static int
add_line(struct file_parser *parser, const char *start, size_t bytes, struct error *err)
{
	g_autofree char *line = g_strndup(start, bytes);
	int rc;

	line[strcspn(line, "#")] = '\0';
	if (line[strspn(line, ", \t")] == '\0')
		return 0;
	parser->items = 0;
	parser->has_bare_address = parser->has_bare_name = false;
	parser->has_commas = has_comma_between_items(line);
	rc = hostlist_split(line, add_file_item, parser, err);
	/* As in /etc/hosts or a table, where the two are one host. */
	if (rc == 0 && parser->has_bare_address && parser->has_bare_name)
		return error_set(
			err, EINVAL,
			"a name stands beside an address: write NAME=ADDRESS for one node, "
			"or give each a line");
	return rc;
}

int
members_parse_lines(const char *text, const char *place, uint16_t default_port,
		    struct members *members, struct error *err)
{
	struct file_parser parser = {members, default_port};
	int rc = 0;

	*members = (struct members){0};
	for (unsigned int line = 1; rc == 0 && *text != '\0'; line++) {
		size_t bytes = strcspn(text, "\r\n");

		if (add_line(&parser, text, bytes, err) < 0)
			rc = error_set(err, EINVAL, "%s, line %u: %s", place, line, err->text);
		text += bytes;
		text += *text == '\r';
		text += *text == '\n';
	}
	if (rc == 0 && assign_ports(members, default_port, err) < 0)
		rc = error_set(err, EINVAL, "%s: %s", place, err->text);
	if (rc < 0)
		members_free(members);
	return rc;
}
