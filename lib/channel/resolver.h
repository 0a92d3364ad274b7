/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>

#define ADDRESS_TEXT_SIZE (INET6_ADDRSTRLEN + IF_NAMESIZE)

/*
 * The last known address of each host name. Lookups run on other threads, so nothing here waits for
 * the system's resolver. Use it from one thread.
 */
struct resolver;

struct resolver *resolver_open(void);
void resolver_close(struct resolver *resolver);

/* Readable while resolver_collect() has something. */
int resolver_fd(const struct resolver *resolver);

/* Takes in the lookups that have ended. True if one gave a new address. */
bool resolver_collect(struct resolver *resolver);

/*
 * The host's address as text, or NULL while none is known. It starts a lookup if one is due, so ask
 * again for as long as the address does not work. An address stands for itself.
 */
const char *resolver_address(struct resolver *resolver, const char *host);

/* Why the name does not resolve. NULL if it does, or if it is too early to say. */
const char *resolver_failure(const struct resolver *resolver, const char *host);
