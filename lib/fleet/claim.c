/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/claim.h"

#include "base/hostlist.h"

#define CLAIM(kind, member) FIELD_OF(#member, kind, struct claim, member)

const struct field claim_fields[] = {
	{CLAIM(TEXT, name), .required = true, .most = NODE_NAME_SIZE - 1},
	{CLAIM(TEXT, host), .most = HOSTLIST_NAME_SIZE - 1},
	{CLAIM(INTEGER, port)},
	{CLAIM(INTEGER, position)},
	{CLAIM(INTEGER, rank), .most = RANK_NONE},
	{0},
};

struct claim
member_claim(const struct member *member)
{
	return (struct claim){member->name, member->address.host, member->address.port,
			      member->position, member->rank};
}

bool
claim_is_valid(const struct claim *claim)
{
	return is_node_name(claim->name) && (claim->host == NULL || is_host_name(claim->host));
}
