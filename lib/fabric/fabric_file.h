/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/input.h"
#include "base/map.h"
#include "fabric/ip_address.h"

/*
 * What an operator knows of the fabric: a list of switches, a map that `sonde map --json` saved, or
 * the output of ibnetdiscover. It never changes once read, so threads may share it.
 */

#define SAVED_MAP_VERSION 1
#define FABRIC_FILE_MIB_MAX 256
#define FABRIC_SWITCHES_MAX 65536
#define FABRIC_ENTRIES_MAX (1 << 20) /* of addresses, of ports and of links, each */
#define SWITCH_NAME_MAX 253

struct file_switch {
	const char *name;
	uint8_t tier; /* 0: not given */
	bool unjoined, silent;
};

struct file_address {
	struct ip_address address;
	uint32_t owner;
	uint8_t bits; /* of a prefix; 128 for one address */
};

struct file_link {
	uint32_t from, to;
	struct ip_address from_address, to_address;
	uint32_t flows;
};

struct file_port {
	const char *node, *name, *rail; /* "" where unknown */
	struct ip_address address;
	uint64_t guid;
	uint32_t leaf;     /* or UINT32_MAX */
	uint8_t placed_by; /* enum map_source, in a saved map */
};

struct fabric_file {
	struct file_switch *switches;
	struct file_address *addresses;
	struct file_link *links;
	struct file_port *ports;
	size_t switch_count, address_count, link_count, port_count;
	bool from_infiniband; /* ports are matched by GUID alone: descriptions are often wrong */
	bool is_list;

	/* The file's own. */
	struct byte_map by_name, by_prefix, by_port, by_short_port, by_guid;
	bool has_bits[129];
	GStringChunk *texts;
};

enum fabric_format {
	FABRIC_LIST,
	FABRIC_JSON,
	FABRIC_IBNETDISCOVER,
};

/* By the input's first lines. */
enum fabric_format fabric_format_of(const struct input *input);

/* Errors name the file and the line. */
int fabric_file_read_input(struct input *input, struct fabric_file **file, struct error *err);
int fabric_file_read(const char *path, struct fabric_file **file, struct error *err);

/* From a `map` reply. */
int fabric_file_of_map(const json_t *map, struct fabric_file **file, struct error *err);

/* Both allow NULL. */
struct fabric_file *fabric_file_ref(struct fabric_file *file);
void fabric_file_unref(struct fabric_file *file);

/* Each returns a switch's index, or UINT32_MAX. The longest prefix counts. */
uint32_t fabric_file_owner(const struct fabric_file *file, const struct ip_address *address);
uint32_t fabric_file_named(const struct fabric_file *file, const char *name);
uint32_t fabric_file_leaf(const struct fabric_file *file, const char *node, const char *port,
			  uint64_t guid);

/* The index of the port's entry, or UINT32_MAX. */
uint32_t fabric_file_port(const struct fabric_file *file, const char *node, const char *port,
			  uint64_t guid);
