/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/job_rails.h"

#include <glib.h>
#include <inttypes.h>

static const struct field rail_fields[] = {
	{FIELD_OF("rail", TEXT, struct job_rail, name), .required = true},
	{FIELD_OF("nic", TEXT, struct job_rail, nic)},
	{FIELD_OF("left_out", TEXT, struct job_rail, left_out)},
	{0},
};

const struct field job_rails_fields[] = {
	{ARRAY_OF("rails", rail_fields, struct job_rails, rails, count), .most = RAILS_MAX},
	{FIELD_OF("obstacle", TEXT, struct job_rails, obstacle)},
	{0},
};

static const struct field hash_field[] = {{ELEMENT_OF(INTEGER, uint32_t)}, {0}};

const struct field job_pledge_fields[] = {
	{FIELD_OF("job", ID, struct job_pledge, job)},
	{ARRAY_OF("rail_ids", hash_field, struct job_pledge, rails, rail_count),
	 .unset = UNSET_OMITTED},
	{0},
};

/* Not a keyed hash, which differs from process to process. */
static uint64_t
digest_of(const char *text)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

	digest[16] = '\0';
	return g_ascii_strtoull(digest, NULL, 16) ?: 1;
}

uint64_t
job_id(const char *name, uint64_t nodes_id, bool is_roots)
{
	g_autofree char *text = g_strdup_printf("%d%016" PRIx64 "%s", is_roots, nodes_id, name);

	return digest_of(text);
}

struct job_pledge
job_pledge_of(uint64_t job, const struct job_rails *rails)
{
	struct job_pledge pledge = {job};

	for (size_t i = 0; i < rails->count; i++)
		if (rails->rails[i].left_out == NULL)
			pledge.rails[pledge.rail_count++] =
				(uint32_t)digest_of(rails->rails[i].name);
	return pledge;
}

bool
job_pledge_has(const struct job_pledge *pledge, const char *rail)
{
	uint32_t id = (uint32_t)digest_of(rail);

	for (size_t i = 0; i < pledge->rail_count; i++)
		if (pledge->rails[i] == id)
			return true;
	return false;
}
