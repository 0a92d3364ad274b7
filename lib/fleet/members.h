/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

#define CONTROL_PORT_DEFAULT 7770
#define MEMBER_NONE UINT32_MAX

struct member {
	char name[NODE_NAME_SIZE];
	char *host; /* for control traffic: a name or an address, without brackets */
	uint16_t port;
};

/* The fleet's nodes, in the order in which they were listed. */
struct members {
	uint32_t count;
	struct member *list;
	GHashTable *numbers; /* name to place in the list, plus 1 */
};

/*
 * Reads NAME[=HOST[:PORT]] items, where both sides may be hostlists of equal length, or the right
 * one a single host. Nodes that share a host and name no port get default_port and those after it.
 */
int members_parse(const char *text, uint16_t default_port, struct members *members,
		  struct error *err);
void members_free(struct members *members);

/* A member's place in the list, or MEMBER_NONE. A NULL name is nobody's. */
uint32_t members_find(const struct members *members, const char *name);

bool member_on_loopback(const struct member *member);
