/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/resolver.h"

#include <glib.h>
#include <netdb.h>
#include <string.h>

#include "base/descriptors.h"
#include "base/hostlist.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/worker.h"

#define FRESH_NS (2 * NS_PER_S)
#define RETRY_MIN_NS (250 * NS_PER_MS)
#define RETRY_MAX_NS (16 * NS_PER_S)
/* A lookup that takes longer is said to have failed, though its answer is still taken. */
#define PATIENCE_NS (750 * NS_PER_MS)
#define LOOKUPS_MAX 1024

struct name {
	char host[HOSTLIST_NAME_SIZE];
	char address[ADDRESS_TEXT_SIZE];
	const char *failure;
	int64_t asked_ns; /* TIME_NEVER unless a lookup is under way */
	int64_t due_ns, retry_ns;
};

struct lookup {
	struct resolver *resolver; /* not for the lookup's thread */
	char host[HOSTLIST_NAME_SIZE];
	char address[ADDRESS_TEXT_SIZE];
	int code;
};

struct resolver {
	struct worker *lookups;
	unsigned int lookups_max;
	GHashTable *names;
	bool changed;
};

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

static void
run_lookup(void *context)
{
	struct lookup *lookup = context;

	lookup->code = look_up(lookup->host, 0, lookup->address);
}

static void
take_answer(void *context)
{
	g_autofree struct lookup *lookup = context;
	struct name *name = g_hash_table_lookup(lookup->resolver->names, lookup->host);
	bool changed = strcmp(name->address, lookup->address) != 0;

	name->asked_ns = TIME_NEVER;
	if (lookup->code != 0) {
		note_failure(name, lookup->code == EAI_AGAIN ? "the resolver does not answer"
							     : gai_strerror(lookup->code));
		name->retry_ns = CLAMPED(2 * name->retry_ns, RETRY_MIN_NS, RETRY_MAX_NS);
		name->due_ns = clock_ns(CLOCK_MONOTONIC) + name->retry_ns;
		return;
	}
	if (name->failure != NULL || (changed && name->address[0] != '\0'))
		log_info("%s now resolves to %s", name->host, lookup->address);
	memcpy(name->address, lookup->address, sizeof(name->address));
	name->failure = NULL;
	name->retry_ns = 0;
	name->due_ns = clock_ns(CLOCK_MONOTONIC) + FRESH_NS;
	lookup->resolver->changed |= changed;
}

static void
start_lookup(struct resolver *resolver, struct name *name, int64_t now_ns)
{
	/* Names that have failed before leave most of the threads to the others. */
	unsigned int most = resolver->lookups_max / (name->failure != NULL ? 4 : 1);
	struct lookup *lookup;

	if (worker_pending(resolver->lookups) >= most)
		return;
	lookup = g_new0(struct lookup, 1);
	lookup->resolver = resolver;
	memcpy(lookup->host, name->host, sizeof(lookup->host));
	if (worker_submit(resolver->lookups, &(struct task){run_lookup, take_answer, lookup})) {
		name->asked_ns = now_ns;
		return;
	}
	g_free(lookup);
	name->due_ns = now_ns + RETRY_MIN_NS;
}

const char *
resolver_address(struct resolver *resolver, const char *host)
{
	struct name *name = g_hash_table_lookup(resolver->names, host);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (name == NULL) {
		name = g_new(struct name, 1);
		*name = (struct name){.asked_ns = TIME_NEVER};
		g_strlcpy(name->host, host, sizeof(name->host));
		/* An address never needs a lookup. */
		if (look_up(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, AI_NUMERICHOST,
			    name->address) == 0)
			name->due_ns = TIME_NEVER;
		g_hash_table_insert(resolver->names, name->host, name);
	}
	if (name->asked_ns == TIME_NEVER && now_ns >= name->due_ns)
		start_lookup(resolver, name, now_ns);
	else if (name->failure == NULL && now_ns - PATIENCE_NS > name->asked_ns)
		note_failure(name, "the resolver does not answer");
	return name->address[0] != '\0' ? name->address : NULL;
}

bool
resolver_collect(struct resolver *resolver)
{
	resolver->changed = false;
	worker_collect(resolver->lookups);
	return resolver->changed;
}

const char *
resolver_failure(const struct resolver *resolver, const char *host)
{
	const struct name *name = g_hash_table_lookup(resolver->names, host);

	return name != NULL ? name->failure : NULL;
}

struct resolver *
resolver_open(void)
{
	struct resolver *resolver = g_new0(struct resolver, 1);
	struct error err;

	if (worker_start(&(struct worker_settings){"sonde-resolve", LOOKUPS_MAX, g_free},
			 &resolver->lookups, &err) < 0) {
		g_free(resolver);
		return NULL;
	}
	resolver->names = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	/* A lookup holds a socket for each name server that it has tried, of up to three. */
	resolver->lookups_max = CLAMPED(descriptors_limit() / 8, 4, LOOKUPS_MAX);
	return resolver;
}

void
resolver_close(struct resolver *resolver)
{
	if (resolver == NULL)
		return;
	worker_stop(resolver->lookups);
	g_hash_table_destroy(resolver->names);
	g_free(resolver);
}

int
resolver_fd(const struct resolver *resolver)
{
	return worker_fd(resolver->lookups);
}
