/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/member_mirror.h"

#include "base/phrase.h"
#include "base/vector.h"

struct known_member {
	enum member_state state;
	struct endpoint address;
};

static void
update_member(struct known_member *known, const struct member *member, change_sink *sink,
	      void *context)
{
	bool moved = member->address.host != NULL &&
		     (known->address.host == NULL ||
		      !endpoints_equal(&known->address, &member->address));

	if (sink != NULL &&
	    (member->state != known->state || (moved && member->state == MEMBER_ACTIVE))) {
		g_autofree char *address =
			member->address.host != NULL ? endpoint_text(&member->address) : NULL;

		sink(context, "member",
		     OBJECT({"node", json_string(member->name)},
			    {"state", json_string(member_state_names[member->state])},
			    {"previous", json_string(member_state_names[known->state])},
			    {"address", text_or_null(address)}));
	}
	known->state = member->state;
	if (moved)
		endpoint_set(&known->address, member->address.host, member->address.port);
}

void
member_mirror_update(struct member_mirror *mirror, const struct members *members,
		     const struct timescale *timescale, change_sink *sink, void *context)
{
	if (mirror->changes != members->changes || mirror->count != members->count) {
		mirror->changes = members->changes;
		while (mirror->count < members->count)
			APPEND(mirror->known, mirror->count);
		for (uint32_t i = 0; i < members->count; i++)
			update_member(&mirror->known[i], &members->list[i], sink, context);
	}
	if (timescale == NULL || timescale->id == mirror->timescale_id)
		return;
	if (sink != NULL)
		sink(context, "timescale",
		     OBJECT({"timescale_id", id_to_json(timescale->id)},
			    {"reference", text_or_null(timescale->reference)},
			    {"parent_id", id_to_json(timescale->parent_id)},
			    {"previous_id", id_to_json(mirror->timescale_id)}));
	mirror->timescale_id = timescale->id;
}

void
member_mirror_free(struct member_mirror *mirror)
{
	for (size_t i = 0; i < mirror->count; i++)
		g_free(mirror->known[i].address.host);
	g_free(mirror->known);
	*mirror = (struct member_mirror){0};
}
