/* SPDX-License-Identifier: BSD-3-Clause */
/* The input is read as a member file, as what sinfo printed, and as the value of --discover. */
#include <stdlib.h>
#include <string.h>

#include "fleet/member_source.h"
#include "fleet/own_entry.h"
#include "fuzz.h"

/* Each further member only costs time. */
#define MEMBERS_WALKED_MAX 300

static void
walk(const struct members *members)
{
	const struct own_identity own = {"a", "a.example.org", (const char *[]){"10.0.0.1", NULL},
					 CONTROL_PORT_DEFAULT};
	struct members rest;
	struct error err;
	uint32_t self;

	for (uint32_t i = 0; i < members->count; i++) {
		const struct member *member = &members->list[i];

		require(members_find(members, member->name) == i);
		require(member->unnamed || is_node_name(member->name));
		require(is_host_name(member->listed.host) && member->listed.port != 0);
	}
	if (own_entry_in_source(members, &own, &self, &err) < 0)
		return;
	rest = members_beyond(members, &(struct members){0}, &own, self);
	require(self == MEMBER_NONE || members_find_id(&rest, member_id_of("a")) != MEMBER_NONE);
	members_free(&rest);
}

static void
read_answer(const char *answer)
{
	const struct member_source source = {SOURCE_FILE, "file:members", "members"};
	struct error err = {""};
	struct members members;

	if (source_members(&source, answer, CONTROL_PORT_DEFAULT, &members, &err) < 0)
		require(err.text[0] != '\0' && members.count == 0);
	else if (members.count <= MEMBERS_WALKED_MAX)
		walk(&members);
	members_free(&members);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size);
	g_autofree char *answer = NULL;
	struct member_source source;
	struct error err;

	source_parse(text, &source, &err);
	read_answer(text);
	if (source_answer_of_sinfo(text, &answer, &err) == 0)
		read_answer(answer);
	free(text);
	return 0;
}
