/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "record/record_types.h"

/* Each returns a new object with `type` and `v`. */
json_t *record_create(const char *type, const struct field *table, const void *values);
json_t *edge_record_to_json(const struct edge_record *record);
json_t *clock_record_to_json(const struct clock_record *record);
json_t *wall_record_to_json(const struct wall_record *record);
json_t *timescale_record_to_json(const struct timescale_record *record);
json_t *verdict_record_to_json(const struct verdict_record *record);

/* Each skips fields that it does not know, and fails with -EINVAL naming a wrong or missing one. */
int edge_record_from_json(const json_t *json, struct edge_record *record, struct error *err);
int clock_record_from_json(const json_t *json, struct clock_record *record, struct error *err);
int wall_record_from_json(const json_t *json, struct wall_record *record, struct error *err);
int timescale_record_from_json(const json_t *json, struct timescale_record *record,
			       struct error *err);

/* A `run` record. It takes over the reference to `settings`. */
json_t *run_record_create(const char *node, uint64_t boot_id, bool simulated, json_t *settings);

/* "" unless `json` is a record. */
const char *record_type(const json_t *json);
bool record_is(const json_t *json, const char *type);

/* For json_dump*(): one line, and drifts without the noise of binary fractions. */
#define RECORD_DUMP_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(15))

/* An edge's two ends as one text, for a map. */
struct edge_key {
	char text[2 * (NODE_NAME_SIZE + PORT_NAME_SIZE) + 1];
};

struct edge_key edge_key(const char *src, const char *src_port, const char *dst,
			 const char *dst_port);
