/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_entry.h"

#include <string.h>

const char *const entry_types[ENTRY_OTHER] = {
	[ENTRY_EDGE] = "edge", [ENTRY_CLOCK] = "clock", [ENTRY_WALL] = "wall"};

const struct field logged_fields[] = {
	{FIELD_OF("logged_ns", ROUNDED, struct journal_entry, logged_ns)},
	{0},
};

enum entry_kind
entry_kind_of(const char *type)
{
	enum entry_kind kind = 0;

	while (kind < ENTRY_OTHER && strcmp(type, entry_types[kind]) != 0)
		kind++;
	return kind;
}

int
journal_entry_from_json(const json_t *record, struct journal_entry *entry, struct error *err)
{
	int rc = 0;

	entry->kind = entry_kind_of(record_type(record));
	entry->logged_ns = RECORD_UNDATED;
	if (entry->kind == ENTRY_EDGE)
		rc = edge_record_from_json(record, &entry->edge, err);
	else if (entry->kind == ENTRY_CLOCK)
		rc = clock_record_from_json(record, &entry->clock, err);
	else if (entry->kind == ENTRY_WALL)
		rc = wall_record_from_json(record, &entry->wall, err);
	else
		entry->json = record;
	return rc < 0 ? rc : fields_read(record, logged_fields, entry, err);
}
