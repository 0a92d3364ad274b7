/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/port_flaps.h"

#include "base/vector.h"

static const struct field record_fields[] = {
	{FIELD_OF("port", TEXT, struct port_record, port), .required = true},
	{FIELD_OF("sign", CHOICE, struct port_record, sign),
	 .choices = (const char *const[]){"probes", "errors", "link_count", "link", NULL}},
	{TABLE_OF(flap_history_fields, struct port_record, history)},
	{0},
};

static const struct field file_fields[] = {
	{ARRAY_OF("ports", record_fields, struct port_flaps, records, count), .required = true},
	{0},
};

void
port_flaps_free(struct port_flaps *flaps)
{
	g_free(flaps->records);
	*flaps = (struct port_flaps){0};
}

struct port_record *
port_flaps_find(const struct port_flaps *flaps, const char *port)
{
	for (size_t i = 0; i < flaps->count; i++)
		if (strcmp(flaps->records[i].port, port) == 0)
			return &flaps->records[i];
	return NULL;
}

struct port_record *
port_flaps_add(struct port_flaps *flaps, const char *port)
{
	struct port_record *record =
		port_flaps_find(flaps, port) ?: APPEND(flaps->records, flaps->count);

	g_strlcpy(record->port, port, sizeof(record->port));
	return record;
}

void
port_record_describe(const struct port_record *record, char text[FLAPPING_TEXT_SIZE])
{
	char drops[FLAP_TEXT_SIZE];

	flap_history_describe(&record->history, drops);
	g_snprintf(text, FLAPPING_TEXT_SIZE, "%s: %s",
		   record->sign == SIGN_PROBES   ? "its probes keep failing, with its link up"
		   : record->sign == SIGN_ERRORS ? "its link keeps having errors"
						 : "it keeps losing its link",
		   drops);
}

GBytes *
port_flaps_pack(const struct port_flaps *flaps, int64_t now_ns, int64_t wall_ns)
{
	struct port_flaps stored = {0};
	GBytes *packed;

	for (size_t i = 0; i < flaps->count; i++) {
		struct port_record record = flaps->records[i];

		if (flap_history_is_spent(&record.history, now_ns))
			continue;
		flap_history_shift(&record.history, wall_ns - now_ns, wall_ns);
		*APPEND(stored.records, stored.count) = record;
	}
	packed = fields_pack(file_fields, &stored);
	port_flaps_free(&stored);
	return packed;
}

void
port_flaps_unpack(struct port_flaps *flaps, struct blob packed, int64_t now_ns, int64_t wall_ns)
{
	if (!fields_unpack(packed, file_fields, flaps))
		port_flaps_free(flaps);
	for (size_t i = 0; i < flaps->count; i++)
		flap_history_shift(&flaps->records[i].history, now_ns - wall_ns, now_ns);
}

json_t *
port_flaps_to_json(struct blob packed)
{
	struct port_flaps flaps = {0};
	json_t *json;

	fields_unpack(packed, file_fields, &flaps);
	json = fields_to_json(file_fields, &flaps);
	port_flaps_free(&flaps);
	return json;
}

GBytes *
port_flaps_from_json(const json_t *json)
{
	struct port_flaps flaps = {0};
	struct error err;
	GBytes *packed = fields_read(json, file_fields, &flaps, &err) == 0
				 ? fields_pack(file_fields, &flaps)
				 : NULL;

	port_flaps_free(&flaps);
	return packed;
}
