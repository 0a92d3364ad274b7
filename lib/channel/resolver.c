/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/resolver.h"

#include <netdb.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptors.h"
#include "base/errand.h"
#include "base/hostlist.h"
#include "base/log.h"
#include "base/nanotime.h"

#define FRESH_NS (2 * NS_PER_S)
#define RETRY_MIN_NS (250 * NS_PER_MS)
#define RETRY_MAX_NS (16 * NS_PER_S)
/* A lookup that takes longer is said to have failed, though its answer is still taken. */
#define PATIENCE_NS (750 * NS_PER_MS)
#define LOOKUPS_MAX 1024

struct name {
	char host[HOSTLIST_NAME_SIZE]; /* first, so that a name is its own search key */
	char address[ADDRESS_TEXT_SIZE];
	const char *failure;
	int64_t asked_ns; /* TIME_NEVER unless a lookup is under way */
	int64_t due_ns, retry_ns;
};

struct lookup {
	struct errand errand;
	char host[HOSTLIST_NAME_SIZE];
	char address[ADDRESS_TEXT_SIZE];
	int code;
};

struct resolver {
	struct errands *lookups;
	unsigned int lookups_max;
	void *names;
};

static int
compare_hosts(const void *a, const void *b)
{
	return strcmp(a, b);
}

static struct name *
find_name(const struct resolver *resolver, const char *host)
{
	struct name **found = tfind(host, &resolver->names, compare_hosts);

	return found != NULL ? *found : NULL;
}

static int
look_up(const char *host, int flags, char address[ADDRESS_TEXT_SIZE])
{
	struct addrinfo *found, hints = {.ai_flags = flags, .ai_socktype = SOCK_STREAM};
	int code = getaddrinfo(host, NULL, &hints, &found);

	if (code != 0)
		return code;
	code = getnameinfo(found->ai_addr, found->ai_addrlen, address, ADDRESS_TEXT_SIZE, NULL, 0,
			   NI_NUMERICHOST);
	freeaddrinfo(found);
	return code;
}

static struct name *
add_name(struct resolver *resolver, const char *host)
{
	struct name *name = malloc(sizeof(*name));

	if (name == NULL)
		return NULL;
	*name = (struct name){.asked_ns = TIME_NEVER};
	snprintf(name->host, sizeof(name->host), "%s", host);
	if (look_up(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, AI_NUMERICHOST,
		    name->address) == 0)
		name->due_ns = TIME_NEVER;
	if (tsearch(name, &resolver->names, compare_hosts) != NULL)
		return name;
	free(name);
	return NULL;
}

static void
run_lookup(struct errand *errand)
{
	struct lookup *lookup = CONTAINER_OF(errand, struct lookup, errand);

	lookup->code = look_up(lookup->host, 0, lookup->address);
}

static void
free_lookup(struct errand *errand)
{
	free(CONTAINER_OF(errand, struct lookup, errand));
}

static void
start_lookup(struct resolver *resolver, struct name *name, int64_t now_ns)
{
	/* Names that have failed before leave most of the threads to the others. */
	unsigned int most = resolver->lookups_max / (name->failure != NULL ? 4 : 1);
	struct lookup *lookup;
	struct error err;

	if (errands_count(resolver->lookups) >= most || (lookup = malloc(sizeof(*lookup))) == NULL)
		return;
	*lookup = (struct lookup){.errand = {run_lookup, free_lookup}};
	memcpy(lookup->host, name->host, sizeof(lookup->host));
	if (errands_start(resolver->lookups, "sonde-resolve", &lookup->errand, &err) == 0) {
		name->asked_ns = now_ns;
		return;
	}
	free(lookup);
	name->due_ns = now_ns + RETRY_MIN_NS;
}

static void
note_failure(struct name *name, const char *failure)
{
	if (name->failure == NULL)
		log_warning("cannot resolve %s: %s; %s%s", name->host, failure,
			    name->address[0] != '\0' ? "keeping its last address, "
						     : "still trying",
			    name->address);
	name->failure = failure;
}

const char *
resolver_address(struct resolver *resolver, const char *host)
{
	struct name *name = find_name(resolver, host) ?: add_name(resolver, host);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (name == NULL)
		return NULL;
	if (name->asked_ns == TIME_NEVER && now_ns >= name->due_ns)
		start_lookup(resolver, name, now_ns);
	else if (name->failure == NULL && now_ns - PATIENCE_NS > name->asked_ns)
		note_failure(name, "the resolver does not answer");
	return name->address[0] != '\0' ? name->address : NULL;
}

static bool
take_answer(struct name *name, const struct lookup *lookup)
{
	bool changed = strcmp(name->address, lookup->address) != 0;

	name->asked_ns = TIME_NEVER;
	if (lookup->code != 0) {
		note_failure(name, lookup->code == EAI_AGAIN ? "the resolver does not answer"
							     : gai_strerror(lookup->code));
		name->retry_ns = CLAMPED(2 * name->retry_ns, RETRY_MIN_NS, RETRY_MAX_NS);
		name->due_ns = clock_ns(CLOCK_MONOTONIC) + name->retry_ns;
		return false;
	}
	if (name->failure != NULL || (changed && name->address[0] != '\0'))
		log_info("%s now resolves to %s", name->host, lookup->address);
	memcpy(name->address, lookup->address, sizeof(name->address));
	name->failure = NULL;
	name->retry_ns = 0;
	name->due_ns = clock_ns(CLOCK_MONOTONIC) + FRESH_NS;
	return changed;
}

bool
resolver_collect(struct resolver *resolver)
{
	struct errand *errand;
	bool changed = false;

	while ((errand = errands_collect(resolver->lookups)) != NULL) {
		struct lookup *lookup = CONTAINER_OF(errand, struct lookup, errand);
		struct name *name = find_name(resolver, lookup->host);

		changed |= name != NULL && take_answer(name, lookup);
		free(lookup);
	}
	return changed;
}

const char *
resolver_failure(const struct resolver *resolver, const char *host)
{
	const struct name *name = find_name(resolver, host);

	return name != NULL ? name->failure : NULL;
}

struct resolver *
resolver_open(void)
{
	struct resolver *resolver = calloc(1, sizeof(*resolver));

	if (resolver == NULL || (resolver->lookups = errands_open()) == NULL) {
		free(resolver);
		return NULL;
	}
	/* A lookup holds a socket for each name server that it has tried, of up to three. */
	resolver->lookups_max = CLAMPED(descriptors_limit() / 8, 4, LOOKUPS_MAX);
	return resolver;
}

void
resolver_close(struct resolver *resolver)
{
	if (resolver == NULL)
		return;
	errands_close(resolver->lookups);
	tdestroy(resolver->names, free);
	free(resolver);
}

int
resolver_fd(const struct resolver *resolver)
{
	return errands_fd(resolver->lookups);
}
