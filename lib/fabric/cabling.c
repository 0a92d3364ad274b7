/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/cabling.h"

#include <limits.h>

/* IEEE 802.1AB: each field has seven bits of type and nine of length. The first three are fixed. */
enum lldp_field {
	LLDP_END,
	LLDP_CHASSIS,
	LLDP_PORT,
	LLDP_LIFETIME,
	LLDP_SYSTEM_NAME = 5,
	LLDP_CAPABILITIES = 7,
};

#define LLDP_BRIDGE 0x04
#define LLDP_ROUTER 0x10

/* FNV-1a, since every host must come to the same number. */
static uint64_t
digest(const uint8_t *bytes, size_t count)
{
	uint64_t hash = 0xcbf29ce484222325U;

	for (size_t i = 0; i < count; i++)
		hash = (hash ^ bytes[i]) * 0x100000001b3U;
	return hash ?: 1;
}

static void
copy_name(const uint8_t *bytes, size_t count, char name[SWITCH_NAME_HEARD_SIZE])
{
	count = strnlen((const char *)bytes, MIN(count, SWITCH_NAME_HEARD_SIZE - 1));
	for (size_t i = 0; i < count; i++)
		name[i] = g_ascii_isprint(bytes[i]) ? (char)bytes[i] : '?';
	name[count] = '\0';
}

bool
lldp_read(const uint8_t *frame, size_t bytes, struct lldp_sender *sender)
{
	unsigned int number = 1;

	*sender = (struct lldp_sender){0};
	for (size_t at = 0; bytes - at >= 2 && frame[at] >> 1 != LLDP_END; number++) {
		unsigned int type = frame[at] >> 1, length = (frame[at] & 1) << 8 | frame[at + 1];
		const uint8_t *value = frame + at + 2;

		if (length > bytes - at - 2 ||
		    (number <= LLDP_LIFETIME ? type != number || length < 2
					     : type <= LLDP_LIFETIME))
			return false;
		if (type == LLDP_CHASSIS)
			sender->chassis = digest(value, length);
		else if (type == LLDP_LIFETIME)
			sender->lifetime_s = value[0] << 8 | value[1];
		else if (type == LLDP_SYSTEM_NAME)
			copy_name(value, length, sender->name);
		else if (type == LLDP_CAPABILITIES && length == 4 &&
			 (value[1] & (LLDP_BRIDGE | LLDP_ROUTER)) == 0)
			return false;
		at += 2 + length;
	}
	return number > LLDP_LIFETIME;
}

const struct neighbour *
cabling_missed(const struct neighbour *all, size_t count, unsigned int port)
{
	const struct neighbour *missed = NULL;

	for (size_t i = 0; i < count; i++) {
		const struct neighbour *one = &all[i];

		if (one->port != port || one->home != port)
			continue;
		if (one->answers)
			return NULL;
		missed = missed ?: one;
	}
	return missed;
}

/* The only other port whose neighbours answer on this one. */
static unsigned int
heard_home(const struct neighbour *all, size_t count, unsigned int port)
{
	unsigned int home = UINT_MAX;

	for (size_t i = 0; i < count; i++) {
		const struct neighbour *one = &all[i];

		if (one->port != port || !one->answers || one->home == UINT_MAX)
			continue;
		if (home != UINT_MAX && home != one->home)
			return UINT_MAX;
		home = one->home;
	}
	return home;
}

unsigned int
cabling_crossed(const struct neighbour *all, size_t count, unsigned int port)
{
	unsigned int other = heard_home(all, count, port);

	if (other == UINT_MAX || heard_home(all, count, other) != port ||
	    cabling_missed(all, count, port) == NULL || cabling_missed(all, count, other) == NULL)
		return UINT_MAX;
	return other;
}
