/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_selection.h"

#include "base/hostlist.h"
#include "base/map.h"
#include "base/nanotime.h"
#include "estimate/floors.h"

/* The offset hardly moves within the error of a first guess. */
static int64_t
cluster_ns_of(const struct saved_history *history, int64_t wall_ns)
{
	int64_t cluster_ns = wall_ns;

	for (int round = 0; round < 2 && wall_ns != INT64_MIN && wall_ns != INT64_MAX; round++)
		cluster_ns = ns_minus(
			wall_ns, ns_minus(saved_history_wall_ns(history, cluster_ns), cluster_ns));
	return cluster_ns;
}

struct naming {
	const struct evidence *names;
	bool *hosts;
	GHashTable *numbers; /* from full and short names to places, plus 1 */
};

static int
choose_host(const char *name, void *context, struct error *err)
{
	struct naming *naming = context;
	size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(naming->numbers, name));

	if (number > 0)
		naming->hosts[number - 1] = true;
	return number > 0 ? 0
			  : error_set(err, EINVAL,
				      "the journal knows no node %.80s; it has such as %s", name,
				      naming->names->hosts[0].name);
}

static int
choose_hosts(const char *nodes, const struct evidence *names, bool *hosts, struct error *err)
{
	g_autoptr(GHashTable) numbers = name_map_create(NULL);

	for (int whole = 0; whole <= 1; whole++)
		for (size_t i = 0; i < names->host_count; i++) {
			const char *name = names->hosts[i].name;

			g_hash_table_insert(numbers,
					    g_strndup(name, strcspn(name, whole ? "" : ".")),
					    GSIZE_TO_POINTER(i + 1));
		}
	if (hostlist_expand(nodes, choose_host, &(struct naming){names, hosts, numbers}, err) < 0)
		return error_set(err, EINVAL, "--nodes: %s", err->text);
	return 0;
}

int
saved_choice_of(const struct saved_selection *selection, const struct saved_history *history,
		struct saved_choice *choice, struct error *err)
{
	*choice = (struct saved_choice){selection->since_ns, selection->until_ns};
	if (selection->by_wall_clock) {
		choice->since_ns = cluster_ns_of(history, selection->since_ns);
		choice->until_ns = cluster_ns_of(history, selection->until_ns);
	}
	if (!history->dated && (choice->since_ns != INT64_MIN || choice->until_ns != INT64_MAX))
		return error_set(
			err, EINVAL,
			"the journal's records have no dates; leave out --since and --until");
	if (choice->since_ns > history->until_ns || choice->until_ns < history->since_ns)
		return error_set(
			err, EINVAL,
			"the journal has no probes in that span; it runs from %.19sZ to %.19sZ",
			unix_time_text(saved_history_wall_ns(history, history->since_ns)).text,
			unix_time_text(saved_history_wall_ns(history, history->until_ns)).text);
	if (selection->nodes == NULL)
		return 0;
	choice->hosts = g_new0(bool, history->names.host_count);
	return choose_hosts(selection->nodes, &history->names, choice->hosts, err);
}

bool
choice_has_port(const struct saved_choice *choice, const struct evidence *names, uint32_t port)
{
	return choice->hosts == NULL ||
	       (port != EVIDENCE_NONE && choice->hosts[names->ports[port].host]);
}

bool
choice_has_fault(const struct saved_choice *choice, const struct evidence *names,
		 const struct fault *fault)
{
	const struct fault_details *details = fault->details;

	if (choice->hosts == NULL || fault->scope == SCOPE_FABRIC)
		return true;
	if (fault->scope < SCOPE_FABRIC)
		return choice->hosts[fault->host] ||
		       choice_has_port(choice, names, fault->peer_port);
	for (size_t i = 0; i < details->member_count; i++)
		if (choice_has_port(choice, names, details->members[i]))
			return true;
	for (size_t i = 0; i < details->affected_count; i++)
		if (choice_has_port(choice, names, details->affected[i]))
			return true;
	return false;
}
