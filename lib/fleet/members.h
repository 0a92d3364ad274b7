/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

#define CONTROL_PORT_DEFAULT 7770
#define MEMBER_NONE UINT32_MAX
#define MEMBERS_MAX 131072
#define RANK_NONE INT32_MAX

/* Where control traffic goes. */
struct endpoint {
	char *host; /* a name, or an address without brackets; NULL if it is not known */
	uint16_t port;
};

/* What the roster says of a member. */
enum member_state {
	MEMBER_UNKNOWN, /* nothing: this node alone expects it, or has merely heard of it */
	MEMBER_ABSENT,  /* the reference expects it, and it has never joined */
	MEMBER_ACTIVE,
	MEMBER_SILENT, /* the reference has not heard it for some seconds */
	MEMBER_LEFT,   /* it stopped in good order */
};

/* "unknown", "absent", "active", "silent" and "left", then NULL. */
extern const char *const member_state_names[];

struct member {
	char *name;
	uint64_t id; /* a hash of the name, the same on every node */
	bool is_self;
	bool unnamed; /* only its address is known, which stands in for the name */
	/* As the member itself gives them; until then, as this node's source does. */
	struct endpoint address;
	uint32_t position; /* in its member list */
	uint32_t rank;     /* as a candidate for reference, from 0; or RANK_NONE */

	struct endpoint listed; /* by this node's source, if that expects it */
	bool delisted;          /* the source expected it, and no longer does */

	enum member_state state;
	/* For roster.c: */
	int64_t epoch;      /* when its row last changed */
	uint64_t published; /* a hash of that row */
	int64_t heard_ns;
};

/*
 * The nodes that a source lists, or all that a daemon knows of. A member keeps its number, which
 * means nothing to other nodes. Adding one moves the list. All zeroes is an empty table.
 */
struct members {
	uint32_t count;
	struct member *list;
	uint64_t changes; /* rises whenever any member's name, listing or state changes */
	struct member_index *index;
};

void members_free(struct members *members);

/* A member's number, or MEMBER_NONE. A short host name finds a full one if it fits only that. */
uint32_t members_find(const struct members *members, const char *name);
uint32_t members_find_id(const struct members *members, uint64_t id);

/* No member may have exactly this name. MEMBER_NONE if the table is full. */
uint32_t members_add(struct members *members, const char *name);
void members_rename(struct members *members, uint32_t number, const char *name);

/*
 * The numbers of those that users see as members, who are in the roster, expected, or this node,
 * in the order of the member list. Free them with g_free().
 */
uint32_t *members_in_order(const struct members *members, uint32_t *count);

void members_sort(const struct members *members, uint32_t *numbers, uint32_t count);

uint32_t members_count_in(const struct members *members, enum member_state state);

/* By position, and then by name. */
int member_compare(const struct member *a, const struct member *b);

static inline bool
member_is_expected(const struct member *member)
{
	return member->listed.host != NULL;
}

static inline bool
member_is_shown(const struct member *member)
{
	return member->state != MEMBER_UNKNOWN || member_is_expected(member) || member->is_self;
}

/* Logs that a second daemon at this address has the member's name. */
void member_warn_of_double(const struct member *member, const struct endpoint *second);

uint64_t member_id_of(const char *name);
bool is_node_name(const char *text);
bool is_host_name(const char *text);

void endpoint_set(struct endpoint *endpoint, const char *host, uint16_t port);
bool endpoints_equal(const struct endpoint *a, const struct endpoint *b);
bool endpoint_on_loopback(const struct endpoint *endpoint);

/* The name of an unnamed member, as in "10.0.0.1:7770". Free it with g_free(). */
char *endpoint_text(const struct endpoint *endpoint);
