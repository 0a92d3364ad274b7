/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/hostlist_fold.h"
#include "base/vector.h"
#include "fabric/fabric_file.h"
#include "fabric/map_draft.h"

/* Says what a file has and the map lacks, and what the probes contradict in it. */

#define ITEMS_SHOWN_MAX 8
#define HOSTS_TEXT_BYTES 60

struct comparison {
	const struct map_builder *draft;
	const struct fabric_file *file;
	struct map_remarks *remarks;
	uint32_t *matches; /* for each of the map's switches */
	bool *seen;        /* for each of the file's */

	/* The remark in the making. */
	GString *items;
	size_t item_count;
};

static void add_item(struct comparison *with, const char *format, ...) PRINTF_LIKE(2);

static void
add_item(struct comparison *with, const char *format, ...)
{
	va_list arguments;

	if (with->item_count++ >= ITEMS_SHOWN_MAX)
		return;
	g_string_append(with->items, with->item_count > 1 ? "; " : "");
	va_start(arguments, format);
	g_string_append_vprintf(with->items, format, arguments);
	va_end(arguments);
}

/* Makes a remark of the items, if there are any. */
static void
remark(struct comparison *with, const char *heading)
{
	if (with->item_count > ITEMS_SHOWN_MAX)
		g_string_append_printf(with->items, "; and %zu more",
				       with->item_count - ITEMS_SHOWN_MAX);
	if (with->item_count > 0)
		*APPEND(with->remarks->all, with->remarks->count) =
			map_text(with->draft->map, "%s: %s", heading, with->items->str);
	g_string_truncate(with->items, 0);
	with->item_count = 0;
}

static uint32_t
listed_owner(const struct comparison *with, const struct map_switch *one, size_t address)
{
	return fabric_file_owner(with->file, &one->addresses[address]);
}

static struct comparison
comparison_start(const struct map_builder *draft, const struct fabric_file *file,
		 struct map_remarks *remarks)
{
	struct comparison with = {draft,
				  file,
				  remarks,
				  draft_match_switches(draft, file),
				  g_new0(bool, file->switch_count + 1),
				  g_string_new("")};

	for (size_t i = 0; i < draft->map->switch_count; i++) {
		const struct map_switch *one = &draft->map->switches[i];

		/* A silent switch has only the name that was made up for it. */
		if (with.matches[i] == MAP_NONE && one->address_count == 0)
			with.matches[i] = fabric_file_named(file, one->name);
		if (with.matches[i] != MAP_NONE)
			with.seen[with.matches[i]] = true;
		for (size_t k = 0; k < one->address_count; k++) {
			uint32_t listed = listed_owner(&with, one, k);

			if (listed != MAP_NONE)
				with.seen[listed] = true;
		}
	}
	return with;
}

static void
comparison_free(struct comparison *with)
{
	g_free(with->matches);
	g_free(with->seen);
	g_string_free(with->items, true);
}

enum port_match {
	PORT_ABSENT,
	PORT_UNPLACED,
	PORT_PLACED,
};

/* One for each of the file's ports; g_free() them. */
static enum port_match *
match_ports(const struct comparison *with)
{
	const struct fabric_map *map = with->draft->map;
	enum port_match *found = g_new0(enum port_match, with->file->port_count + 1);

	for (size_t i = 0; i < map->port_count; i++) {
		const struct map_port *port = &map->ports[i];
		uint32_t listed = fabric_file_port(with->file, port->node, port->name, port->guid);

		if (listed != MAP_NONE)
			found[listed] = port->leaf == MAP_NONE || map->switches[port->leaf].unjoined
						? PORT_UNPLACED
						: PORT_PLACED;
	}
	return found;
}

static void
list_ports(struct comparison *with, enum port_match wanted, const char *heading)
{
	const struct fabric_file *file = with->file;
	g_autofree enum port_match *found = match_ports(with);
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	struct groups hosts = {0};

	for (size_t i = 0; i < file->port_count; i++) {
		const struct file_port *port = &file->ports[i];

		if (found[i] != wanted || port->node[0] == '\0' || port->leaf == MAP_NONE ||
		    file->switches[port->leaf].unjoined)
			continue;
		if (groups_get(&hosts, TEXT_KEY(port->name))->len == 0)
			g_ptr_array_add(names, (void *)port->name);
		groups_add(&hosts, TEXT_KEY(port->name), (void *)port->node);
	}
	for (unsigned int i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];
		const GPtrArray *nodes = groups_get(&hosts, TEXT_KEY(name));
		g_autofree char *folded = hostlist_fold((const char *const *)nodes->pdata,
							nodes->len, HOSTS_TEXT_BYTES);

		add_item(with, "%s:%s", folded, name);
	}
	groups_clear(&hosts);
	remark(with, heading);
}

/* A switch with nothing but ports is judged by those. */
static void
list_absent_switches(struct comparison *with)
{
	const struct fabric_file *file = with->file;
	g_autofree bool *traceable = g_new0(bool, file->switch_count + 1);

	for (size_t i = 0; i < file->address_count; i++)
		traceable[file->addresses[i].owner] = true;
	for (size_t i = 0; i < file->link_count; i++)
		traceable[file->links[i].from] = traceable[file->links[i].to] = true;
	for (size_t i = 0; i < file->switch_count; i++)
		if (traceable[i] && !with->seen[i] && !file->switches[i].unjoined)
			add_item(with, "%s", file->switches[i].name);
	remark(with, "switches of the file that are not on the map");
}

/* By their number between two switches, since not every link has addresses. */
static void
list_absent_links(struct comparison *with)
{
	const struct fabric_map *map = with->draft->map;
	const struct fabric_file *file = with->file;
	struct tally before = {0}, now = {0};
	size_t total = 0;

	for (size_t i = 0; i < file->link_count; i++)
		tally_add(&before, file->links[i].from, file->links[i].to, 1);
	for (size_t i = 0; i < map->link_count; i++)
		tally_add(&now, with->matches[map->links[i].from], with->matches[map->links[i].to],
			  1);
	for (size_t i = 0; i < before.count; i++) {
		const struct tally_entry *ends = &before.entries[i];
		const struct file_switch *from = &file->switches[ends->a];
		const struct file_switch *to = &file->switches[ends->b];
		uint32_t left = tally_get(&now, ends->a, ends->b);

		if (left >= ends->count || from->unjoined || to->unjoined)
			continue;
		total += ends->count - left;
		if (ends->count == 1)
			add_item(with, "%s to %s", from->name, to->name);
		else
			add_item(with, "%s to %s (%u of %u)", from->name, to->name,
				 ends->count - left, ends->count);
	}

	g_autofree char *heading =
		g_strdup_printf("directed links of the file that are not on the map (%zu of %zu)",
				total, file->link_count);

	remark(with, heading);
	tally_free(&before);
	tally_free(&now);
}

void
draft_find_missing(struct map_builder *draft, const struct fabric_file *expected)
{
	struct comparison with = comparison_start(draft, expected, &draft->map->missing);

	/* A subnet has adapters that run no daemon. */
	if (!expected->from_infiniband || draft->from_infiniband)
		list_ports(&with, PORT_ABSENT, "ports of the file that match no port on the map");
	list_ports(&with, PORT_UNPLACED, "ports of the file whose leaf is not known now");
	list_absent_switches(&with);
	list_absent_links(&with);
	comparison_free(&with);
}

static void
list_double_names(struct comparison *with)
{
	const struct fabric_map *map = with->draft->map;
	const struct file_switch *listed = with->file->switches;

	for (size_t i = 0; i < map->switch_count; i++) {
		const struct map_switch *one = &map->switches[i];
		uint32_t first = MAP_NONE;
		size_t first_at = 0;

		for (size_t k = 0; k < one->address_count; k++) {
			uint32_t owner = listed_owner(with, one, k);

			if (first == MAP_NONE) {
				first = owner;
				first_at = k;
			} else if (owner != MAP_NONE && owner != first) {
				add_item(with, "%s (%s) and %s (%s)", listed[first].name,
					 ip_text(&one->addresses[first_at]).text,
					 listed[owner].name, ip_text(&one->addresses[k]).text);
				break;
			}
		}
	}
	remark(with, "the file has two names for what the probes show as one switch; keep one");
}

static void
list_refused_names(struct comparison *with)
{
	const struct fabric_map *map = with->draft->map;

	for (size_t i = 0; i < map->switch_count; i++)
		if (with->matches[i] != MAP_NONE && with->draft->refused[with->matches[i]])
			add_item(with, "%s for %s", with->file->switches[with->matches[i]].name,
				 map->switches[i].name);
	remark(with, "the file has one name for switches that the probes show apart, so it is not "
		     "used; give each its own line");
}

static bool
matches_anything(const struct comparison *with)
{
	g_autofree enum port_match *found = match_ports(with);

	for (size_t i = 0; i < with->file->switch_count; i++)
		if (with->seen[i])
			return true;
	for (size_t i = 0; i < with->file->port_count; i++)
		if (found[i] != PORT_ABSENT)
			return true;
	return false;
}

void
draft_find_mistakes(struct map_builder *draft, const struct fabric_file *known)
{
	struct map_remarks *mistakes = &draft->map->mistakes;
	struct comparison with = comparison_start(draft, known, mistakes);

	if (!matches_anything(&with))
		*APPEND(mistakes->all, mistakes->count) =
			"the fabric file matches no address and no port on the map; is it this "
			"fabric's?";
	list_refused_names(&with);
	/* The other kinds of file are not typed, and may hold more than is probed. */
	if (known->is_list) {
		list_double_names(&with);
		list_ports(&with, PORT_ABSENT, "ports of the file that match no port on the map");
		list_absent_switches(&with);
	}
	comparison_free(&with);
}
