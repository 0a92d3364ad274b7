/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/file_entries.h"

#include "base/line_reader.h"
#include "base/node_name.h"
#include "base/vector.h"
#include "fabric/port_key.h"
#include "fabric/tally.h"

#define V4_MAPPED_BITS 96

struct fabric_file *
file_create(void)
{
	struct fabric_file *file = g_atomic_rc_box_new0(struct fabric_file);

	file->texts = g_string_chunk_new(4096);
	return file;
}

struct fabric_file *
fabric_file_ref(struct fabric_file *file)
{
	return file != NULL ? g_atomic_rc_box_acquire(file) : NULL;
}

static void
clear_file(void *context)
{
	struct fabric_file *file = context;

	g_free(file->switches);
	g_free(file->addresses);
	g_free(file->links);
	g_free(file->ports);
	byte_map_clear(&file->by_name, NULL);
	byte_map_clear(&file->by_prefix, NULL);
	byte_map_clear(&file->by_port, NULL);
	byte_map_clear(&file->by_short_port, NULL);
	byte_map_clear(&file->by_guid, NULL);
	g_string_chunk_free(file->texts);
}

void
fabric_file_unref(struct fabric_file *file)
{
	if (file != NULL)
		g_atomic_rc_box_release_full(file, clear_file);
}

static int
check_room(size_t count, const char *what, struct error *err)
{
	if (count < FABRIC_ENTRIES_MAX)
		return 0;
	return error_set(err, EINVAL, "more than %d %s; leave out what Sonde does not probe",
			 FABRIC_ENTRIES_MAX, what);
}

uint32_t
fabric_file_named(const struct fabric_file *file, const char *name)
{
	return index_get(&file->by_name, TEXT_KEY(name));
}

int
file_add_switch(struct fabric_file *file, const char *name, uint32_t *index, struct error *err)
{
	if ((*index = fabric_file_named(file, name)) != UINT32_MAX)
		return 0;
	if (name[0] == '\0' || strlen(name) > SWITCH_NAME_MAX || !g_utf8_validate(name, -1, NULL))
		return error_set(err, EINVAL, "a switch's name must be 1 to %d bytes of UTF-8",
				 SWITCH_NAME_MAX);
	if (file->switch_count == FABRIC_SWITCHES_MAX)
		return error_set(err, EINVAL,
				 "more than %d switches; leave out what Sonde does not probe",
				 FABRIC_SWITCHES_MAX);
	*index = file->switch_count;
	index_add(&file->by_name, TEXT_KEY(name), *index);
	APPEND(file->switches, file->switch_count)->name = g_string_chunk_insert(file->texts, name);
	return 0;
}

struct prefix {
	struct ip_address address;
	uint8_t bits;
};

static struct prefix
prefix_of(const struct ip_address *address, unsigned int bits)
{
	struct prefix prefix = {.bits = bits};

	memcpy(prefix.address.bytes, address->bytes, bits / 8);
	if (bits % 8 != 0)
		prefix.address.bytes[bits / 8] = address->bytes[bits / 8] & 0xff00 >> bits % 8;
	return prefix;
}

uint32_t
fabric_file_owner(const struct fabric_file *file, const struct ip_address *address)
{
	for (unsigned int bits = 128; bits > 0; bits--) {
		if (!file->has_bits[bits])
			continue;

		struct prefix prefix = prefix_of(address, bits);
		uint32_t owner = index_get(&file->by_prefix, VALUE_KEY(prefix));

		if (owner != UINT32_MAX)
			return owner;
	}
	return UINT32_MAX;
}

int
file_add_address(struct fabric_file *file, const char *text, uint32_t owner, struct error *err)
{
	const char *slash = strchrnul(text, '/');
	g_autofree char *start = g_strndup(text, slash - text);
	struct ip_address address;
	guint64 bits = 128;

	if (!ip_parse(start, &address))
		return 0;

	unsigned int skipped = ip_is_v4(&address) ? V4_MAPPED_BITS : 0;

	if (*slash == '/') {
		if (!g_ascii_string_to_unsigned(slash + 1, 10, 1, 128 - skipped, &bits, NULL))
			return error_set(err, EINVAL, "\"%.80s\": a prefix has 1 to %u bits", text,
					 128 - skipped);
		bits += skipped;
	}

	struct prefix prefix = prefix_of(&address, bits);

	/* "10.0.0.1/31" is how a switch prints its own address, and the other end is not its own.
	 */
	if (!ip_equal(&prefix.address, &address) || bits >= 126)
		prefix = prefix_of(&address, bits = 128);

	uint32_t before = index_get(&file->by_prefix, VALUE_KEY(prefix));

	if (before == owner)
		return 1;
	if (before != UINT32_MAX)
		return error_set(
			err, EINVAL,
			"%s belongs to %.80s already; leave out an address that switches share",
			text, file->switches[before].name);
	if (check_room(file->address_count, "addresses", err) < 0)
		return -EINVAL;
	index_add(&file->by_prefix, VALUE_KEY(prefix), owner);
	file->has_bits[bits] = true;
	*APPEND(file->addresses, file->address_count) = (struct file_address){address, owner, bits};
	return 1;
}

static struct map_key
short_port_key(char room[PORT_KEY_SIZE], const char *node, const char *port)
{
	char name[NODE_NAME_SIZE];

	g_strlcpy(name, node, MIN(short_name_length(node) + 1, sizeof(name)));
	return port_key(room, name, port);
}

static uint32_t
find_port(const struct fabric_file *file, const char *node, const char *port, uint64_t guid)
{
	char room[PORT_KEY_SIZE];
	uint32_t found = index_get(&file->by_guid, VALUE_KEY(guid));

	if (found != UINT32_MAX || file->from_infiniband)
		return found;
	if ((found = index_get(&file->by_port, port_key(room, node, port))) != UINT32_MAX)
		return found;
	found = index_get(&file->by_short_port, short_port_key(room, node, port));
	return found != UINT32_MAX && node_names_match(file->ports[found].node, node) ? found
										      : UINT32_MAX;
}

/* An operator may write eth1 for udp:eth1, and mlx5_0 for verbs:mlx5_0:1. */
uint32_t
fabric_file_port(const struct fabric_file *file, const char *node, const char *port, uint64_t guid)
{
	uint32_t found = find_port(file, node, port, guid);
	const char *colon = strchr(port, ':');

	if (found == UINT32_MAX && colon != NULL && !file->from_infiniband) {
		char device[PORT_NAME_SIZE];

		g_strlcpy(device, colon + 1, sizeof(device));
		found = find_port(file, node, device, 0);
		if (found == UINT32_MAX && g_str_has_suffix(device, ":1")) {
			device[strlen(device) - 2] = '\0';
			found = find_port(file, node, device, 0);
		}
	}
	return found;
}

uint32_t
fabric_file_leaf(const struct fabric_file *file, const char *node, const char *port, uint64_t guid)
{
	uint32_t found = fabric_file_port(file, node, port, guid);

	return found != UINT32_MAX ? file->ports[found].leaf : UINT32_MAX;
}

static void
index_if_new(struct byte_map *map, struct map_key key, uint32_t index)
{
	if (index_get(map, key) == UINT32_MAX)
		index_add(map, key, index);
}

int
file_add_port(struct fabric_file *file, const struct file_port *port, struct error *err)
{
	char room[PORT_KEY_SIZE];
	uint32_t index = file->port_count;
	uint32_t before = index_get(&file->by_port, port_key(room, port->node, port->name));

	if (strlen(port->node) >= NODE_NAME_SIZE || strlen(port->name) >= PORT_NAME_SIZE)
		return error_set(err, EINVAL,
				 "\"%.80s\": a host's name has at most %d bytes, and a port's %d",
				 port->node, NODE_NAME_SIZE - 1, PORT_NAME_SIZE - 1);
	if (before != UINT32_MAX && !file->from_infiniband) {
		if (file->ports[before].leaf == port->leaf)
			return 0;
		return error_set(err, EINVAL, "%s %s is on another switch already; list it once",
				 port->node, port->name);
	}
	if (check_room(file->port_count, "ports", err) < 0)
		return -EINVAL;
	index_if_new(&file->by_port, port_key(room, port->node, port->name), index);
	index_if_new(&file->by_short_port, short_port_key(room, port->node, port->name), index);
	if (port->guid != 0)
		index_if_new(&file->by_guid, VALUE_KEY(port->guid), index);

	struct file_port *added = APPEND(file->ports, file->port_count);

	*added = *port;
	added->node = g_string_chunk_insert(file->texts, port->node);
	added->name = g_string_chunk_insert(file->texts, port->name);
	added->rail = g_string_chunk_insert(file->texts, port->rail);
	return 0;
}

int
file_add_link(struct fabric_file *file, const struct file_link *link, struct error *err)
{
	if (check_room(file->link_count, "links", err) < 0)
		return -EINVAL;
	*APPEND(file->links, file->link_count) = *link;
	return 0;
}

int
file_read_lines(struct input *input, int (*visit)(char *line, void *context, struct error *err),
		void *context, struct error *err)
{
	g_autofree struct line_reader *reader = line_reader_create(input);
	struct text_line line;
	int rc;

	while ((rc = line_reader_next(reader, &line, err)) > 0) {
		if (input_offset(input) >> 20 >= FABRIC_FILE_MIB_MAX)
			return error_set(err, EINVAL, "%s is over %d MiB; is it the right file?",
					 input_path(input), FABRIC_FILE_MIB_MAX);
		if ((rc = visit(line.text, context, err)) < 0)
			return error_set(err, -rc, "%s:%" G_GUINT64_FORMAT ": %s",
					 input_path(input), line.number, err->text);
	}
	return rc;
}
