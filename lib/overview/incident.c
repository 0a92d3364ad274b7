/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/incident.h"

#include "base/hostlist.h"
#include "record/record.h"

#define FIELD(member, kind) FIELD_OF(#member, kind, struct incident, member)

static const struct field incident_fields[] = {
	{FIELD(node, TEXT)},
	{FIELD(run_id, ID), .required = true},
	{FIELD(serial, INTEGER), .required = true, .least = 1, .most = 1e15},
	{FIELD_OF("incident", ID, struct incident, id), .required = true},
	{FIELD(revision, INTEGER), .most = 1e15},
	{FIELD(open, FLAG)},
	{FIELD(first_ns, INTEGER), .required = true},
	{FIELD(last_ns, INTEGER), .required = true},
	{FIELD(wall_offset_ns, INTEGER)},
	{FIELD(fault_id, ID), .required = true},
	{FIELD(kind, TEXT), .required = true, .least = 1, .most = RECORD_STATUS_SIZE},
	{FIELD(hosts, TEXT)},
	{FIELD(drops, JSON), .unset = UNSET_OMITTED},
	{FIELD(fault, JSON)},
	{0},
};

json_t *
incident_to_json(const struct incident *incident)
{
	return record_create("incident", incident_fields, incident);
}

int
incident_from_json(const json_t *record, struct incident *incident, struct error *err)
{
	*incident = (struct incident){0};
	return fields_read(record, incident_fields, incident, err);
}

bool
incident_is_newer(const struct incident *a, const struct incident *b)
{
	if (a->last_ns != b->last_ns)
		return a->last_ns > b->last_ns;
	return a->revision != b->revision ? a->revision > b->revision : a->run_id > b->run_id;
}

static int
is_among(const char *name, void *names, UNUSED struct error *err)
{
	return g_hash_table_contains(names, name);
}

bool
hosts_meet(const char *hosts, GHashTable *names)
{
	struct error ignored;

	return hosts == NULL || hosts[0] == '\0' ||
	       hostlist_expand(hosts, is_among, names, &ignored) != 0;
}
