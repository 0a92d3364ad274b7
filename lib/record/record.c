/* SPDX-License-Identifier: BSD-3-Clause */
#include "record/record.h"

#include <string.h>

#include "record/record_field.h"
#include "record/record_tables.h"

json_t *
record_create(const char *type, const struct field *table, const void *values)
{
	return fields_write(json_pack("{s:s, s:i}", "type", type, "v", RECORD_VERSION), table,
			    values);
}

json_t *
edge_record_to_json(const struct edge_record *record)
{
	json_t *json = record_create("edge", edge_fields, record), *nic = json_null();

	if (record->has_nic)
		nic = offset_fields_write(fields_to_json(nic_fields, record), &record->nic);
	offset_fields_write(json, record->has_offset ? &record->offset : NULL);
	json_object_set_new(json, "nic", nic);
	fields_write(json, traffic_fields, record);
	json_object_set_new(json, "stamps", fields_to_json(stamp_fields, record));
	return fields_write(json, paths_fields, record);
}

json_t *
clock_record_to_json(const struct clock_record *record)
{
	json_t *json = record_create("clock", clock_fields, record);

	offset_fields_write(json, record->has_offset ? &record->offset : NULL);
	if (record->unbounded) {
		json_object_del(json, "offset_lo_ns");
		json_object_del(json, "offset_hi_ns");
	}
	return record->has_cluster ? fields_write(json, cluster_fields, record) : json;
}

json_t *
wall_record_to_json(const struct wall_record *record)
{
	return record_create("wall", wall_fields, record);
}

json_t *
timescale_record_to_json(const struct timescale_record *record)
{
	return record_create("timescale", timescale_fields, record);
}

json_t *
verdict_record_to_json(const struct verdict_record *record)
{
	return record_create("verdict", verdict_fields, record);
}

json_t *
run_record_create(const char *node, uint64_t boot_id, bool simulated, json_t *settings)
{
	return json_pack("{s:s, s:i, s:s, s:s*, s:o*, s:o*, s:o*}", "type", "run", "v",
			 RECORD_VERSION, "version", SONDE_VERSION, "node", node, "boot_id",
			 boot_id != 0 ? id_to_json(boot_id) : NULL, "simulated_clock",
			 simulated ? json_true() : NULL, "settings", settings);
}

const char *
record_type(const json_t *json)
{
	return json_string_value(json_object_get(json, "type")) ?: "";
}

bool
record_is(const json_t *json, const char *type)
{
	return strcmp(record_type(json), type) == 0;
}

static int
bounded_offset_read(const json_t *json, struct offset *offset, bool *known, struct error *err)
{
	int presence = offset_fields_read(json, offset, err);

	if (presence == OFFSET_UNBOUNDED)
		return error_set(err, EINVAL, "\"offset_lo_ns\" and \"offset_hi_ns\" are missing");
	*known = presence == OFFSET_BOUNDED;
	return MIN(presence, 0);
}

int
edge_record_from_json(const json_t *json, struct edge_record *record, struct error *err)
{
	const json_t *nic = json_object_get(json, "nic");
	int rc;

	memset(record, 0, sizeof(*record));
	rc = fields_read(json, edge_fields, record, err);
	if (rc == 0)
		rc = bounded_offset_read(json, &record->offset, &record->has_offset, err);
	if (rc == 0)
		rc = fields_read(nic, nic_fields, record, err);
	if (rc == 0)
		rc = bounded_offset_read(nic, &record->nic, &record->has_nic, err);
	if (rc == 0)
		rc = fields_read(json, traffic_fields, record, err);
	if (rc == 0)
		rc = fields_read(json_object_get(json, "stamps"), stamp_fields, record, err);
	if (rc == 0 && json_is_array(json_object_get(json, "paths")))
		rc = fields_read(json, paths_fields, record, err);
	return rc;
}

int
clock_record_from_json(const json_t *json, struct clock_record *record, struct error *err)
{
	int rc;

	memset(record, 0, sizeof(*record));
	rc = fields_read(json, clock_fields, record, err);
	if (rc == 0)
		rc = fields_read(json, cluster_fields, record, err);
	if (rc == 0)
		rc = offset_fields_read(json, &record->offset, err);
	record->has_offset = rc == OFFSET_BOUNDED || rc == OFFSET_UNBOUNDED;
	record->unbounded = rc == OFFSET_UNBOUNDED;
	record->has_cluster = json_is_number(json_object_get(json, "cluster_ns"));
	return MIN(rc, 0);
}

int
wall_record_from_json(const json_t *json, struct wall_record *record, struct error *err)
{
	memset(record, 0, sizeof(*record));
	return fields_read(json, wall_fields, record, err);
}

int
timescale_record_from_json(const json_t *json, struct timescale_record *record, struct error *err)
{
	memset(record, 0, sizeof(*record));
	return fields_read(json, timescale_fields, record, err);
}

struct edge_key
edge_key(const char *src, const char *src_port, const char *dst, const char *dst_port)
{
	const char *const parts[] = {src, src_port, dst, dst_port};
	struct edge_key key;
	char *end = key.text;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		end = stpcpy(stpcpy(end, parts[i]), "\n");
	return key;
}
