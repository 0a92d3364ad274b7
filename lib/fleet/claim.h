/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "fleet/members.h"

/* What a member says of itself, and others repeat. It borrows its texts. */
struct claim {
	const char *name, *host; /* the host is NULL if it is not known */
	uint16_t port;
	uint32_t position, rank;
};

extern const struct field claim_fields[];

struct claim member_claim(const struct member *member);

/* It borrows the host. */
static inline struct endpoint
claim_endpoint(const struct claim *claim)
{
	return (struct endpoint){(char *)claim->host, claim->port};
}

/* What the table cannot check. */
bool claim_is_valid(const struct claim *claim);
