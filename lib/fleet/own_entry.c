/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/own_entry.h"

#include <string.h>

#include "base/node_name.h"

int
own_entry_by_name(const struct members *members, const struct own_identity *own, uint32_t *number,
		  struct error *err)
{
	const char *fitting[2];
	size_t count = 0;

	*number = members_find(members, own->name);
	for (uint32_t i = 0; *number == MEMBER_NONE && i < members->count && count < 2; i++)
		if (node_names_match(members->list[i].name, own->name))
			fitting[count++] = members->list[i].name;
	if (count < 2)
		return 0;
	if (own->host_name != NULL && node_names_match(own->host_name, own->name))
		*number = members_find(members, own->host_name);
	if (*number != MEMBER_NONE)
		return 0;
	return error_set(err, ENOTUNIQ,
			 "this node's name, %s, fits both %s and %s: give the full one with --name",
			 own->name, fitting[0], fitting[1]);
}

static bool
is_here(const struct member *member, const struct own_identity *own)
{
	const char *host = member->listed.host;

	if (member->listed.port != own->port)
		return false;
	return (own->addresses != NULL && g_strv_contains(own->addresses, host)) ||
	       (own->host_name != NULL && node_names_match(own->host_name, host));
}

int
own_entry_in_source(const struct members *found, const struct own_identity *own, uint32_t *number,
		    struct error *err)
{
	int rc = own_entry_by_name(found, own, number, err);

	for (uint32_t i = 0; rc == 0 && *number == MEMBER_NONE && i < found->count; i++)
		if ((found->list[i].unnamed || own->host_name != NULL) &&
		    is_here(&found->list[i], own))
			*number = i;
	return rc;
}

struct members
members_beyond(const struct members *found, const struct members *given,
	       const struct own_identity *own, uint32_t self)
{
	g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct members rest = {0};

	for (uint32_t i = 0; i < given->count; i++)
		g_hash_table_add(taken, endpoint_text(&given->list[i].listed));
	for (uint32_t i = 0; i < found->count; i++) {
		const struct member *member = &found->list[i];
		const char *name = i == self ? own->name : member->name;
		g_autofree char *place = endpoint_text(&member->listed);
		struct member *copy;
		uint32_t number;

		if (members_find(given, name) != MEMBER_NONE ||
		    g_hash_table_contains(taken, place) ||
		    (i != self && member->unnamed && is_here(member, own)))
			continue;
		number = members_add(&rest, name);
		copy = &rest.list[number];
		copy->unnamed = member->unnamed && i != self;
		endpoint_set(&copy->listed, member->listed.host, member->listed.port);
		endpoint_set(&copy->address, member->listed.host, member->listed.port);
	}
	return rest;
}
