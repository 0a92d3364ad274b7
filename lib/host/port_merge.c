/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/port_merge.h"

#include <glib.h>
#include <string.h>

#include "host/rails.h"

struct merge {
	struct port_roster *roster;
	const struct port_list *found;
	const struct nic_list *nics;
	struct port_identity identities[PORTS_MAX]; /* for each port found */
	struct roster_entry *entry_of[PORTS_MAX];   /* for each port found */
	bool claimed[PORTS_MAX];                    /* for each entry */
};

typedef bool entry_test(const struct merge *merge, const struct roster_entry *entry, size_t found);

static bool
has_its_name(const struct merge *merge, const struct roster_entry *entry, size_t found)
{
	return strcmp(entry->spec.name, merge->found->specs[found].name) == 0;
}

static bool
has_its_nic(const struct merge *merge, const struct roster_entry *entry, size_t found)
{
	return entry->origin != PORT_NAMED &&
	       port_identity_equal(&entry->identity, &merge->identities[found]);
}

/* A rail that has worked and is now down or gone is a fault to report, and so it stays. */
static bool
was_mistaken(const struct merge *merge, const struct roster_entry *entry, UNUSED size_t found)
{
	const struct nic *nic = port_spec_nic(merge->nics, &entry->spec);

	if (entry->origin != PORT_AUTO)
		return entry->origin == PORT_FALLBACK;
	return !entry->proven || (nic != NULL && rail_is_ruled_out(nic));
}

/* Gives each port found that has no entry yet the first unclaimed one that fits. */
static void
claim(struct merge *merge, entry_test *fits)
{
	for (size_t found = 0; found < merge->found->count; found++)
		for (size_t i = 0; i < merge->roster->count && merge->entry_of[found] == NULL; i++)
			if (!merge->claimed[i] && fits(merge, &merge->roster->entries[i], found)) {
				merge->entry_of[found] = &merge->roster->entries[i];
				merge->claimed[i] = true;
			}
}

/* Whether the ports found are worse than those in use, because of a passing outage. */
static bool
is_step_back(const struct merge *merge)
{
	bool has_rails = false, has_proven_rails = false, finds_rails = false, keeps_a_rail = false;

	for (size_t i = 0; i < merge->roster->count; i++) {
		const struct roster_entry *entry = &merge->roster->entries[i];

		has_rails |= entry->origin == PORT_AUTO;
		has_proven_rails |= entry->origin == PORT_AUTO && !was_mistaken(merge, entry, 0);
	}
	for (size_t i = 0; i < merge->found->count; i++) {
		const struct roster_entry *entry = merge->entry_of[i];
		enum port_origin origin = merge->found->origins[i];

		finds_rails |= origin == PORT_AUTO;
		keeps_a_rail |= origin == PORT_AUTO && entry != NULL;
		if (origin == PORT_FALLBACK && entry == NULL && has_rails)
			return true;
		/* While the RDMA driver reloads. The peers still use verbs. */
		if (entry != NULL && entry->spec.transport == TRANSPORT_VERBS &&
		    merge->found->specs[i].transport != TRANSPORT_VERBS)
			return true;
	}
	/* When every rail is down, `auto` picks storage or management ports in their place. */
	return has_proven_rails && finds_rails && !keeps_a_rail;
}

/* Changed rail numbers alone are no news: without ports.json, a NIC that vanishes shifts them. */
static bool
has_news(const struct merge *merge)
{
	for (size_t i = 0; i < merge->found->count; i++) {
		const struct roster_entry *entry = merge->entry_of[i];

		if (entry == NULL || !has_its_name(merge, entry, i) ||
		    entry->origin != merge->found->origins[i] ||
		    (entry->origin != PORT_NAMED &&
		     strcmp(entry->spec.rail, entry->spec.name) == 0))
			return true;
		if (port_spec_nic(merge->nics, &merge->found->specs[i]) != NULL &&
		    !port_identity_equal(&entry->identity, &merge->identities[i]))
			return true;
	}
	return false;
}

void
port_roster_merge(struct port_roster *roster, const struct port_list *found,
		  const struct nic_list *nics)
{
	struct merge merge = {roster, found, nics};

	for (size_t i = 0; i < found->count; i++)
		merge.identities[i] = port_identify(nics, &found->specs[i]);
	claim(&merge, has_its_name);
	claim(&merge, has_its_nic);
	if (is_step_back(&merge) || !has_news(&merge))
		return;
	claim(&merge, was_mistaken);
	/* What is left over must pair with no rail of another host, so it gets one of its own. */
	for (size_t i = 0; i < roster->count; i++) {
		struct port_spec *spec = &roster->entries[i].spec;
		bool numbered = spec->rail[strspn(spec->rail, "0123456789")] == '\0';

		for (size_t j = 0; j < found->count && numbered && !merge.claimed[i]; j++)
			if (strcmp(found->specs[j].rail, spec->rail) == 0)
				g_strlcpy(spec->rail, spec->name, sizeof(spec->rail));
	}
	for (size_t i = 0; i < found->count; i++) {
		struct roster_entry *entry = merge.entry_of[i];

		if (entry == NULL && roster->count == PORTS_MAX)
			continue;
		if (entry == NULL)
			entry = &roster->entries[roster->count++];
		*entry = (struct roster_entry){
			.spec = found->specs[i],
			.origin = found->origins[i],
			.identity = merge.identities[i],
			.proven = entry->proven && has_its_name(&merge, entry, i),
		};
	}
}
