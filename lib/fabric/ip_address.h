/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

#include "base/field.h"

/* IPv6, or IPv4 as ::ffff:a.b.c.d. All zeroes is no address. */
struct ip_address {
	uint8_t bytes[16];
};

struct ip_text {
	char text[INET6_ADDRSTRLEN];
};

static inline bool
ip_equal(const struct ip_address *a, const struct ip_address *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool
ip_is_set(const struct ip_address *address)
{
	uint64_t halves[2];

	memcpy(halves, address, sizeof(halves));
	return (halves[0] | halves[1]) != 0;
}

static inline bool
ip_is_v4(const struct ip_address *address)
{
	return memcmp(address, &(struct ip_address){{[10] = 0xff, 0xff}}, 12) == 0;
}

/* From four bytes in network order. */
static inline struct ip_address
ip_from_v4(const void *bytes)
{
	struct ip_address address = {{[10] = 0xff, 0xff}};

	memcpy(&address.bytes[12], bytes, 4);
	return address;
}

bool ip_parse(const char *text, struct ip_address *address);

/* "10.0.0.1" or "fd00::1"; "" for no address. */
struct ip_text ip_text(const struct ip_address *address);

/* For a FIELD_CUSTOM. No address is null. */
extern const struct field_codec ip_address_codec;
