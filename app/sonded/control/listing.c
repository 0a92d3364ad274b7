/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/listing.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "base/node_name.h"
#include "fleet/member_list.h"
#include "fleet/own_entry.h"

/* Each may cost a resolver's whole timeout. */
#define ROUTE_LOOKUPS_MAX 3
#define LOOPBACK "127.0.0.1"

struct listing_rules *
listing_rules_renew(const struct listing_rules *model, const struct plan_settings *plan)
{
	struct listing_rules *rules = g_atomic_rc_box_new0(struct listing_rules);
	json_auto_t *texts = options_to_json(plan_options, plan);
	struct error never; /* the settings have been checked */

	rules->texts = json_deep_copy(texts);
	rules->plan.shape = PLAN_SHAPE_UNSET;
	options_apply(plan_options, rules->texts, NULL, &rules->plan, &never);
	rules->discover = g_strdup(model->discover);
	source_parse(rules->discover, &rules->source, &never);
	rules->name = g_strdup(model->name);
	rules->host_name = g_strdup(model->host_name);
	rules->has_key = model->has_key;
	endpoint_set(&rules->bound, model->bound.host, model->bound.port);
	return rules;
}

struct listing_rules *
listing_rules_create(const struct config *config, bool has_key, const struct endpoint *bound)
{
	const struct listing_rules model = {
		.discover = (char *)config->discover,
		.name = (char *)config->name,
		.host_name = (char *)config_host_name(config),
		.has_key = has_key,
		.bound = bound != NULL ? *bound : (struct endpoint){0},
	};

	return listing_rules_renew(&model, &config->plan);
}

struct listing_rules *
listing_rules_ref(struct listing_rules *rules)
{
	return g_atomic_rc_box_acquire(rules);
}

static void
clear_rules(void *box)
{
	struct listing_rules *rules = box;

	json_decref(rules->texts);
	g_free(rules->discover);
	g_free(rules->name);
	g_free(rules->host_name);
	g_free(rules->bound.host);
}

void
listing_rules_unref(struct listing_rules *rules)
{
	g_atomic_rc_box_release_full(rules, clear_rules);
}

/* This host's addresses */

/* NULL unless it is of IPv4 or IPv6. */
static char *
address_text(const struct sockaddr *address)
{
	char text[NI_MAXHOST];

	if (address == NULL || (address->sa_family != AF_INET && address->sa_family != AF_INET6) ||
	    getnameinfo(address, sizeof(struct sockaddr_in6), text, sizeof(text), NULL, 0,
			NI_NUMERICHOST) != 0)
		return NULL;
	return g_strdup(text);
}

static char **
interface_addresses(void)
{
	GPtrArray *texts = g_ptr_array_new();
	struct ifaddrs *all;

	if (getifaddrs(&all) == 0) {
		for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next) {
			char *text = address_text(one->ifa_addr);

			if (text != NULL)
				g_ptr_array_add(texts, text);
		}
		freeifaddrs(all);
	}
	g_ptr_array_add(texts, NULL);
	return (char **)g_ptr_array_free(texts, false);
}

/* The address that packets to `host` would come from, or NULL. Connecting sends nothing. */
static char *
route_source(const char *host)
{
	struct addrinfo *far, hints = {.ai_socktype = SOCK_DGRAM};
	struct sockaddr_in6 near = {0};
	socklen_t bytes = sizeof(near);
	char *text = NULL;
	int fd;

	if (getaddrinfo(host, "7770", &hints, &far) != 0)
		return NULL;
	fd = socket(far->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd >= 0 && connect(fd, far->ai_addr, far->ai_addrlen) == 0 &&
	    getsockname(fd, (struct sockaddr *)&near, &bytes) == 0)
		text = address_text((struct sockaddr *)&near);
	close(fd);
	freeaddrinfo(far);
	return text;
}

static char *
route_to_a_member(const struct members *members, unsigned int lookups)
{
	char *host = NULL;

	if (members->list == NULL)
		return NULL;
	for (uint32_t i = 0; host == NULL && i < members->count; i++)
		if (g_hostname_is_ip_address(members->list[i].listed.host))
			host = route_source(members->list[i].listed.host);
	/* Not always the same ones, which may be the ones that do not resolve. */
	for (; host == NULL && lookups > 0; lookups--)
		host = route_source(
			members->list[g_random_int_range(0, members->count)].listed.host);
	return host;
}

/* The plan */

/* What a plan is made of. */
struct parts {
	struct members given, found; /* by --nodes, and by the source */
	struct members added;        /* what plan_create() gets beside --nodes */
	char **addresses;
	struct own_identity own;
	uint32_t given_self, found_self;
};

static void
parts_clear(struct parts *parts)
{
	members_free(&parts->given);
	members_free(&parts->found);
	members_free(&parts->added);
	g_strfreev(parts->addresses);
}

/* Clear the parts whatever the result. */
static int
parts_read(const struct listing_rules *rules, const char *answer, struct parts *parts,
	   struct error *err)
{
	const struct plan_settings *plan = &rules->plan;
	int rc = 0;

	*parts = (struct parts){.addresses = answer != NULL ? interface_addresses() : NULL,
				.given_self = MEMBER_NONE,
				.found_self = MEMBER_NONE};
	parts->own =
		(struct own_identity){rules->name, rules->host_name,
				      (const char *const *)parts->addresses, plan->control_port};
	if (plan->nodes != NULL &&
	    members_parse(plan->nodes, plan->control_port, &parts->given, err) < 0)
		return error_set(err, EINVAL, "--nodes: %s", err->text);
	if (answer != NULL)
		rc = source_members(&rules->source, answer, plan->control_port, &parts->found, err);
	if (rc == 0)
		rc = own_entry_by_name(&parts->given, &parts->own, &parts->given_self, err);
	if (rc == 0 && parts->given_self == MEMBER_NONE)
		rc = own_entry_in_source(&parts->found, &parts->own, &parts->found_self, err);
	return rc;
}

int
listing_find_name(const struct config *config, const char *answer, char **name, struct error *err)
{
	struct listing_rules *rules = listing_rules_create(config, true, NULL);
	struct parts parts;
	int rc = parts_read(rules, answer, &parts, err);

	*name = NULL;
	if (parts.given_self != MEMBER_NONE)
		*name = g_strdup(parts.given.list[parts.given_self].name);
	else if (parts.found_self != MEMBER_NONE && !parts.found.list[parts.found_self].unnamed)
		*name = g_strdup(parts.found.list[parts.found_self].name);
	parts_clear(&parts);
	listing_rules_unref(rules);
	return rc;
}

/* Only an address narrows a listener. */
static bool
listens_at(const struct endpoint *bound, const struct endpoint *place)
{
	bool everywhere = bound->host == NULL ||
			  (!g_hostname_is_ip_address(bound->host) && !endpoint_on_loopback(bound));

	return bound->port == 0 || endpoints_equal(bound, place) ||
	       (everywhere && bound->port == place->port);
}

/* For a node that no list has, or has where it does not listen. */
static char *
choose_own_host(const struct listing_rules *rules, const struct parts *parts)
{
	unsigned int lookups = rules->bound.port != 0 ? ROUTE_LOOKUPS_MAX : 0;

	if (rules->bound.host != NULL || !rules->has_key)
		return g_strdup(rules->bound.host ?: LOOPBACK);
	return route_to_a_member(&parts->given, lookups)
		       ?: route_to_a_member(&parts->found, lookups);
}

/* Gives this node, which --nodes lacks, an entry among those that are added. */
static void
place_self(const struct listing_rules *rules, struct parts *parts, struct listing *listing)
{
	const struct member *entry =
		parts->found_self != MEMBER_NONE ? &parts->found.list[parts->found_self] : NULL;
	uint32_t number = members_find_id(&parts->added, member_id_of(rules->name));
	uint16_t port = rules->bound.port ?: rules->plan.control_port;
	bool is_by_name = entry != NULL && node_names_match(entry->name, rules->name);

	if (entry != NULL && listens_at(&rules->bound, &entry->listed)) {
		listing->own_host = g_strdup(entry->listed.host);
		port = entry->listed.port;
	} else {
		listing->own_host = choose_own_host(rules, parts);
	}
	listing->is_settled = is_by_name || (entry == NULL && rules->bound.host != NULL);

	if (entry != NULL && !listens_at(&rules->bound, &entry->listed)) {
		g_autofree char *place = endpoint_text(&entry->listed);

		listing->remark = g_strdup_printf(
			"%s has this node at %s: restart the daemon to listen there",
			rules->discover, place);
	} else if (entry != NULL && !entry->unnamed && !is_by_name) {
		listing->remark = g_strdup_printf(
			"%s calls this node %s: restart the daemon to take that name",
			rules->discover, entry->name);
	}

	if (number == MEMBER_NONE)
		number = members_add(&parts->added, rules->name);
	/* An address that was only worked out may change, so the listener is not tied to it. */
	if (rules->bound.port == 0 && rules->has_key && !is_by_name)
		endpoint_set(&parts->added.list[number].address, NULL, port);
	else
		endpoint_set(&parts->added.list[number].address, listing->own_host, port);
}

static int
refuse_beyond_loopback(const struct members *members, struct error *err)
{
	for (uint32_t i = 0; i < members->count; i++)
		if (!endpoint_on_loopback(&members->list[i].listed))
			return error_set(
				err, EINVAL,
				"node %s is not on loopback, so a key is needed: make one with "
				"`sonde keygen FILE`, and give each node a copy with --key-file",
				members->list[i].name);
	return 0;
}

static int
fill_listing(const struct listing_rules *rules, struct parts *parts, struct listing *listing,
	     struct error *err)
{
	bool discovers = rules->source.kind != SOURCE_NONE;

	if (!discovers && rules->plan.nodes == NULL)
		return error_set(err, EINVAL, "to go from --nodes to --discover needs a restart");
	parts->added = members_beyond(&parts->found, &parts->given, &parts->own, parts->found_self);
	if (!rules->has_key && (refuse_beyond_loopback(&parts->given, err) < 0 ||
				refuse_beyond_loopback(&parts->added, err) < 0))
		return -EINVAL;
	listing->found_count = parts->found.count;
	listing->expected_count = parts->given.count + parts->added.count;

	if (parts->given_self != MEMBER_NONE) {
		const struct endpoint *place = &parts->given.list[parts->given_self].listed;

		if (!listens_at(&rules->bound, place))
			return error_set(
				err, EINVAL,
				"this node's own address has changed, which needs a restart");
		listing->own_host = g_strdup(place->host);
		listing->is_settled = true;
	} else if (discovers) {
		place_self(rules, parts, listing);
	}
	return plan_create(&rules->plan, rules->name, discovers ? &parts->added : NULL,
			   &listing->plan, err);
}

int
listing_create(const struct listing_rules *rules, const char *answer, struct listing *listing,
	       struct error *err)
{
	struct parts parts;
	int rc = parts_read(rules, answer, &parts, err);

	*listing = (struct listing){0};
	if (rc == 0)
		rc = fill_listing(rules, &parts, listing, err);
	parts_clear(&parts);
	if (rc < 0)
		listing_free(listing);
	return rc;
}

void
listing_free(struct listing *listing)
{
	plan_free(&listing->plan);
	g_free(listing->own_host);
	g_free(listing->remark);
	*listing = (struct listing){0};
}
