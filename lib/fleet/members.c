/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/members.h"

#include <arpa/inet.h>
#include <endian.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/node_name.h"
#include "base/vector.h"

const char *const member_state_names[] = {"unknown", "absent", "active", "silent", "left", NULL};

/* Two hash tables of member numbers, chained through the members. They double together. */
struct member_index {
	uint32_t mask;
	struct chain {
		uint32_t first, next; /* of bucket i; after member i */
	} * by_id, *by_short_name;
};

static uint64_t
hash_bytes(const char *text, size_t bytes)
{
	/* Every node must get the same, and only holders of the cluster's key choose names. */
	static const uint8_t key[crypto_shorthash_KEYBYTES] = "sonde-member-id";
	uint64_t hash;

	crypto_shorthash((uint8_t *)&hash, (const uint8_t *)text, bytes, key);
	return le64toh(hash);
}

uint64_t
member_id_of(const char *name)
{
	return hash_bytes(name, strlen(name)) ?: 1;
}

static uint32_t
short_name_bucket(const struct member_index *index, const char *name)
{
	return hash_bytes(name, short_name_length(name)) & index->mask;
}

static void
chain_add(struct chain *chains, uint32_t bucket, uint32_t number)
{
	chains[number].next = chains[bucket].first;
	chains[bucket].first = number;
}

static void
chain_remove(struct chain *chains, uint32_t bucket, uint32_t number)
{
	uint32_t *link = &chains[bucket].first;

	while (*link != number)
		link = &chains[*link].next;
	*link = chains[number].next;
}

static void
index_add(struct members *members, uint32_t number)
{
	struct member_index *index = members->index;
	const struct member *member = &members->list[number];

	chain_add(index->by_id, member->id & index->mask, number);
	chain_add(index->by_short_name, short_name_bucket(index, member->name), number);
}

static void
index_grow(struct members *members)
{
	struct member_index *index = members->index ?: g_new0(struct member_index, 1);
	size_t room = MAX(2 * members->count, 16);

	members->index = index;
	index->mask = room - 1;
	index->by_id = g_renew(struct chain, index->by_id, room);
	index->by_short_name = g_renew(struct chain, index->by_short_name, room);
	for (size_t i = 0; i < room; i++)
		index->by_id[i].first = index->by_short_name[i].first = MEMBER_NONE;
	for (uint32_t i = 0; i < members->count; i++)
		index_add(members, i);
}

uint32_t
members_add(struct members *members, const char *name)
{
	size_t count = members->count;

	if (count == MEMBERS_MAX)
		return MEMBER_NONE;
	if (members->index == NULL || count > members->index->mask)
		index_grow(members);
	*APPEND(members->list, count) =
		(struct member){g_strdup(name), member_id_of(name), .rank = RANK_NONE};
	index_add(members, members->count);
	return members->count++;
}

void
members_rename(struct members *members, uint32_t number, const char *name)
{
	struct member_index *index = members->index;
	struct member *member = &members->list[number];

	chain_remove(index->by_id, member->id & index->mask, number);
	chain_remove(index->by_short_name, short_name_bucket(index, member->name), number);
	g_free(member->name);
	member->name = g_strdup(name);
	member->id = member_id_of(name);
	member->unnamed = false;
	members->changes++;
	index_add(members, number);
}

void
members_free(struct members *members)
{
	for (uint32_t i = 0; i < members->count; i++) {
		g_free(members->list[i].name);
		g_free(members->list[i].address.host);
		g_free(members->list[i].listed.host);
	}
	if (members->index != NULL) {
		g_free(members->index->by_id);
		g_free(members->index->by_short_name);
	}
	g_free(members->index);
	g_free(members->list);
	*members = (struct members){0};
}

uint32_t
members_find_id(const struct members *members, uint64_t id)
{
	const struct member_index *index = members->index;
	uint32_t number = index != NULL ? index->by_id[id & index->mask].first : MEMBER_NONE;

	while (number != MEMBER_NONE && members->list[number].id != id)
		number = index->by_id[number].next;
	return number;
}

uint32_t
members_find(const struct members *members, const char *name)
{
	const struct member_index *index = members->index;
	uint32_t found, matches = 0;

	if (name == NULL || index == NULL)
		return MEMBER_NONE;
	found = members_find_id(members, member_id_of(name));
	if (found != MEMBER_NONE)
		return found;
	for (uint32_t number = index->by_short_name[short_name_bucket(index, name)].first;
	     number != MEMBER_NONE; number = index->by_short_name[number].next) {
		if (node_names_match(members->list[number].name, name)) {
			found = number;
			matches++;
		}
	}
	return matches == 1 ? found : MEMBER_NONE;
}

int
member_compare(const struct member *a, const struct member *b)
{
	if (a->position != b->position)
		return a->position < b->position ? -1 : 1;
	return strverscmp(a->name, b->name);
}

static int
compare_numbers(const void *a, const void *b, void *list)
{
	const struct member *members = list;

	return member_compare(&members[*(const uint32_t *)a], &members[*(const uint32_t *)b]);
}

void
members_sort(const struct members *members, uint32_t *numbers, uint32_t count)
{
	qsort_r(numbers, count, sizeof(*numbers), compare_numbers, members->list);
}

uint32_t
members_count_in(const struct members *members, enum member_state state)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < members->count; i++)
		count += members->list[i].state == state;
	return count;
}

uint32_t *
members_in_order(const struct members *members, uint32_t *count)
{
	uint32_t *numbers = g_new(uint32_t, members->count + 1);

	*count = 0;
	for (uint32_t i = 0; i < members->count; i++)
		if (member_is_shown(&members->list[i]))
			numbers[(*count)++] = i;
	members_sort(members, numbers, *count);
	return numbers;
}

void
member_warn_of_double(const struct member *member, const struct endpoint *second)
{
	log_warning("two daemons call themselves %s, at %s port %u and at %s port %u, and the "
		    "second is kept out: give each its own --name",
		    member->name, member->address.host ?: "?", member->address.port,
		    second->host ?: "?", second->port);
}

static bool
is_made_of(const char *text, const char *punctuation)
{
	for (const char *c = text; *c != '\0'; c++)
		if (!g_ascii_isalnum(*c) && strchr(punctuation, *c) == NULL)
			return false;
	return *text != '\0';
}

bool
is_node_name(const char *text)
{
	return is_made_of(text, "._-") && strlen(text) < NODE_NAME_SIZE;
}

bool
is_host_name(const char *text)
{
	return is_made_of(text, "._-:%");
}

void
endpoint_set(struct endpoint *endpoint, const char *host, uint16_t port)
{
	char *before = endpoint->host;

	*endpoint = (struct endpoint){g_strdup(host), port};
	g_free(before);
}

bool
endpoints_equal(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && g_strcmp0(a->host, b->host) == 0;
}

bool
endpoint_on_loopback(const struct endpoint *endpoint)
{
	struct in6_addr ipv6;
	struct in_addr ipv4;

	if (endpoint->host == NULL)
		return false;
	if (inet_pton(AF_INET, endpoint->host, &ipv4) == 1)
		return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, endpoint->host, &ipv6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&ipv6);
	return strcmp(endpoint->host, "localhost") == 0;
}

char *
endpoint_text(const struct endpoint *endpoint)
{
	return g_strdup_printf(strchr(endpoint->host, ':') != NULL ? "[%s]:%u" : "%s:%u",
			       endpoint->host, endpoint->port);
}
