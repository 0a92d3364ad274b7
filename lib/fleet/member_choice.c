/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/member_choice.h"

#include "base/hostlist.h"
#include "base/vector.h"

struct choice {
	const struct members *members;
	bool *taken; /* by number */
	uint32_t *chosen;
	size_t count;
	int rc;
};

static int
choose_member(const char *name, void *context, struct error *err)
{
	struct choice *choice = context;
	uint32_t number = members_find(choice->members, name);

	if (number == MEMBER_NONE && choice->rc == 0)
		choice->rc = error_set(err, ENOENT, "%.253s is not in the member list", name);
	if (number != MEMBER_NONE && !choice->taken[number]) {
		choice->taken[number] = true;
		*APPEND(choice->chosen, choice->count) = number;
	}
	return 0;
}

int
members_choose(const struct members *members, const json_t *nodes, uint32_t **chosen, size_t *count,
	       struct error *err)
{
	g_autofree bool *taken = g_new0(bool, members->count + 1);
	struct choice choice = {members, taken};
	bool valid = json_array_size(nodes) > 0;
	int rc = 0;

	if (!names_members(nodes)) {
		uint32_t shown;

		*chosen = members_in_order(members, &shown);
		*count = shown;
		return 0;
	}
	for (size_t i = 0; i < json_array_size(nodes) && valid; i++) {
		const char *name = json_string_value(json_array_get(nodes, i));

		valid = name != NULL && choose_member(name, &choice, err) == 0;
	}
	if (json_string_length(nodes) > 0)
		rc = hostlist_expand(json_string_value(nodes), choose_member, &choice, err);
	else if (!valid)
		rc = error_set(err, EINVAL, "\"nodes\" must be a hostlist or an array of names");
	*chosen = choice.chosen;
	*count = choice.count;
	return rc ?: choice.rc;
}
