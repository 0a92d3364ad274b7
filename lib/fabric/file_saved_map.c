/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/file_entries.h"
#include "fabric/map_entries.h"

static int
find_switch(const struct fabric_file *file, const char *name, uint32_t *index, struct error *err)
{
	if ((*index = fabric_file_named(file, name)) != UINT32_MAX)
		return 0;
	return error_set(err, EINVAL, "\"%.80s\" is not among the `switches`; add it there", name);
}

static int
read_switch(struct fabric_file *file, const json_t *object, struct error *err)
{
	struct switch_entry entry = {0};
	uint32_t index;
	int rc;

	if ((rc = fields_read(object, switch_entry_fields, &entry, err)) < 0 ||
	    (rc = file_add_switch(file, entry.name, &index, err)) < 0)
		return rc;
	file->switches[index].tier = entry.tier;
	file->switches[index].unjoined = entry.unjoined;
	file->switches[index].silent = entry.silent;
	if (entry.addresses != NULL && !json_is_array(entry.addresses))
		return error_set(err, EINVAL, "`addresses` must be an array");
	for (size_t i = 0; i < json_array_size(entry.addresses); i++) {
		const char *text = json_string_value(json_array_get(entry.addresses, i)) ?: "";

		if ((rc = file_add_address(file, text, index, err)) == 0)
			rc = error_set(err, EINVAL, "\"%.80s\" is no IP address", text);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int
read_link(struct fabric_file *file, const json_t *object, struct error *err)
{
	struct link_entry entry = {0};
	int rc = fields_read(object, link_entry_fields, &entry, err);
	struct file_link link = {.from_address = entry.from_address,
				 .to_address = entry.to_address,
				 .flows = entry.flows};

	if (rc < 0 || (rc = find_switch(file, entry.from, &link.from, err)) < 0 ||
	    (rc = find_switch(file, entry.to, &link.to, err)) < 0)
		return rc;
	return file_add_link(file, &link, err);
}

static int
read_port(struct fabric_file *file, const json_t *object, struct error *err)
{
	struct port_entry entry = {0};
	int rc = fields_read(object, port_entry_fields, &entry, err);
	struct file_port port = {entry.node, entry.name ?: "", entry.rail ?: "", entry.address,
				 entry.guid, UINT32_MAX,       entry.placed_by};

	if (rc < 0 ||
	    (entry.leaf != NULL && (rc = find_switch(file, entry.leaf, &port.leaf, err)) < 0))
		return rc;
	return file_add_port(file, &port, err);
}

static int
read_each(struct fabric_file *file, const json_t *map, const char *key,
	  int (*read)(struct fabric_file *file, const json_t *object, struct error *err),
	  struct error *err)
{
	const json_t *array = json_object_get(map, key);

	if (array != NULL && !json_is_array(array))
		return error_set(err, EINVAL, "`%s` must be an array", key);
	for (size_t i = 0; i < json_array_size(array); i++)
		if (read(file, json_array_get(array, i), err) < 0)
			return error_set(err, EINVAL, "%s[%zu]: %s", key, i, err->text);
	return 0;
}

int
file_read_map(struct fabric_file *file, const json_t *map, struct error *err)
{
	const json_t *version = json_object_get(map, "version");

	if (json_object_get(map, "switches") == NULL)
		return error_set(err, EINVAL,
				 "it has no `switches`; save a map with sonde map --json");
	if (version != NULL && json_number_value(version) != SAVED_MAP_VERSION)
		return error_set(err, EINVAL,
				 "this Sonde reads only `version` %d of a map; upgrade it, or save "
				 "the map again",
				 SAVED_MAP_VERSION);
	return read_each(file, map, "switches", read_switch, err)
		       ?: read_each(file, map, "links", read_link, err)
		       ?: read_each(file, map, "ports", read_port, err);
}
