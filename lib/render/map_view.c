/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/map_view.h"

#include "base/hostlist_fold.h"
#include "base/log.h"
#include "base/map.h"
#include "base/phrase.h"
#include "render/table.h"

#define LINKS_SHOWN_MAX 128
#define HOSTS_TEXT_BYTES 60
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_."
#define ROOT_NAME "sonde_fabric_"
#define UNPLACED_NAME "sonde_unplaced_"

static char *
fold(const GPtrArray *names, size_t bytes_wanted)
{
	return hostlist_fold((const char *const *)names->pdata, names->len, bytes_wanted);
}

static void
group_by(struct groups *groups, const json_t *reply, const char *array, const char *key)
{
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(reply, array), i, item)
		groups_add(groups, TEXT_KEY(text_of(item, key)), item);
}

/* "n[0-2] udp:eth1; n7 udp:eth2". g_free() it. */
static char *
describe_ports(const GPtrArray *ports)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	GString *text = g_string_new("");
	struct groups hosts = {0};

	for (unsigned int i = 0; i < ports->len; i++) {
		const char *name = text_of(ports->pdata[i], "port");

		if (groups_get(&hosts, TEXT_KEY(name))->len == 0)
			g_ptr_array_add(names, (void *)name);
		groups_add(&hosts, TEXT_KEY(name), (void *)text_of(ports->pdata[i], "node"));
	}
	for (unsigned int i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];
		g_autofree char *folded =
			fold(groups_get(&hosts, TEXT_KEY(name)), HOSTS_TEXT_BYTES);

		g_string_append_printf(text, "%s%s %s", i > 0 ? "; " : "", folded, name);
	}
	groups_clear(&hosts);
	return g_string_free(text, false);
}

static void
print_switches(FILE *out, const json_t *reply, const struct groups *ports)
{
	static const struct column columns[] = {{"SWITCH", "switch"},    {"TIER", "tier"},
						{"LINKS", "links"},      {"ADDRESSES", "addresses"},
						{"HOST PORTS", "ports"}, {0}};
	json_auto_t *rows = json_array();
	struct groups links = {0};
	json_t *one;
	size_t i;

	group_by(&links, reply, "links", "from");
	json_array_foreach(json_object_get(reply, "switches"), i, one) {
		struct map_key name = TEXT_KEY(text_of(one, "switch"));
		g_autofree char *places = describe_ports(groups_get(ports, name));

		json_array_append_new(
			rows,
			OBJECT({"switch", field_of(one, "switch")},
			       {"tier", phrase("%s%s%s", text_of(one, "role"),
					       flag_of(one, "silent") ? ", silent" : "",
					       flag_of(one, "unjoined") ? ", unjoined" : "")},
			       {"links", json_integer(groups_get(&links, name)->len)},
			       {"addresses",
				json_integer(json_array_size(json_object_get(one, "addresses")))},
			       {"ports", text_or_null(places)}));
	}
	table_print(out, columns, rows);
	groups_clear(&links);
}

static void
print_links(FILE *out, const json_t *links)
{
	static const struct column columns[] = {{"FROM", "from"},   {"ADDRESS", "from_address"},
						{"TO", "to"},       {"ADDRESS", "to_address"},
						{"FLOWS", "flows"}, {0}};

	if (json_array_size(links) == 0)
		return;
	fputc('\n', out);
	if (json_array_size(links) > LINKS_SHOWN_MAX)
		line_print(out, "--json lists the %zu directed links.", json_array_size(links));
	else
		table_print(out, columns, links);
}

void
map_print(FILE *out, const json_t *reply)
{
	const json_t *coverage = json_object_get(reply, "coverage");
	struct groups ports = {0};
	json_t *item;
	size_t i;

	group_by(&ports, reply, "ports", "switch");
	if (json_array_size(json_object_get(reply, "switches")) > 0) {
		print_switches(out, reply, &ports);
		print_links(out, json_object_get(reply, "links"));
		fputc('\n', out);
	}
	line_print(out, "%.0f of %.0f ports are placed.", number_of(coverage, "ports_placed"),
		   number_of(coverage, "ports"));
	if (number_of(coverage, "links") > 0 && number_of(coverage, "routes") > 0)
		line_print(out,
			   "%.0f of %.0f routes are known, and %.0f of %.0f directed links carry "
			   "three "
			   "flows or more.",
			   number_of(coverage, "routes_known"), number_of(coverage, "routes"),
			   number_of(coverage, "links_covered"), number_of(coverage, "links"));

	g_autofree char *unplaced = describe_ports(groups_get(&ports, TEXT_KEY("")));

	if (unplaced[0] != '\0')
		line_print(out, "Not placed: %s", unplaced);
	json_array_foreach(json_object_get(reply, "miswired"), i, item)
		line_print(out, "Miswired: %s: %s.", text_of(item, "summary"),
			   text_of(item, "evidence"));
	lines_print(out, "Missing: ", json_object_get(reply, "missing"));
	lines_print(out, "Note: ", json_object_get(reply, "gaps"));
	lines_print(out, "Note: ", json_object_get(reply, "notes"));
	groups_clear(&ports);
}

/* A quoted string of DOT, in which a backslash and an entity would both mean something. */
static void
print_dot_label(FILE *out, const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	fputs("label=\"", out);
	for (const char *at = valid; *at != '\0'; at = g_utf8_next_char(at)) {
		if (*at == '"' || *at == '\\')
			fprintf(out, "\\%c", *at);
		else if (*at == '&')
			fputs("&amp;", out);
		else if (!g_unichar_isprint(g_utf8_get_char(at)))
			fputc('?', out);
		else
			fwrite(at, 1, g_utf8_next_char(at) - at, out);
	}
	fputc('"', out);
}

struct cables {
	size_t upper, lower; /* the switches' numbers */
	unsigned int links[2];
};

static size_t
number_in(const struct byte_map *numbers, const json_t *object, const char *key)
{
	return GPOINTER_TO_SIZE(byte_map_get(numbers, TEXT_KEY(text_of(object, key))));
}

/* One line for all the cables between two switches. Switches come by tier, leaves first. */
static void
print_dot_links(FILE *out, const json_t *reply, const struct byte_map *numbers)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
	struct byte_map by_ends = {0};
	json_t *link;
	size_t i;

	json_array_foreach(json_object_get(reply, "links"), i, link) {
		size_t from = number_in(numbers, link, "from"), to = number_in(numbers, link, "to");
		size_t ends[] = {MAX(from, to), MIN(from, to)};
		struct cables *cables = byte_map_get(&by_ends, VALUE_KEY(ends));

		if (cables == NULL) {
			cables = g_memdup2(&(struct cables){ends[0], ends[1]}, sizeof(*cables));
			byte_map_add(&by_ends, VALUE_KEY(ends), cables);
			g_ptr_array_add(all, cables);
		}
		cables->links[from < to]++;
	}
	for (i = 0; i < all->len; i++) {
		const struct cables *cables = all->pdata[i];
		unsigned int count = MAX(cables->links[0], cables->links[1]);

		fprintf(out, "\ts%zu -- s%zu", cables->upper, cables->lower);
		if (count > 1)
			fprintf(out, " [penwidth=%u, tooltip=\"%u cables\"]", MIN(count, 4), count);
		fputs(";\n", out);
	}
	byte_map_clear(&by_ends, NULL);
}

static bool
has_miswired_port(const GPtrArray *ports, const struct groups *miswired)
{
	for (unsigned int i = 0; i < ports->len; i++) {
		const GPtrArray *names =
			groups_get(miswired, TEXT_KEY(text_of(ports->pdata[i], "node")));

		for (unsigned int k = 0; k < names->len; k++)
			if (text_is(ports->pdata[i], "port", names->pdata[k]))
				return true;
	}
	return false;
}

void
map_print_dot(FILE *out, const json_t *reply)
{
	struct groups ports = {0}, miswired = {0};
	struct byte_map numbers = {0};
	json_t *one;
	size_t i;

	group_by(&ports, reply, "ports", "switch");
	json_array_foreach(json_object_get(reply, "miswired"), i, one) {
		groups_add(&miswired, TEXT_KEY(text_of(one, "node")), (void *)text_of(one, "port"));
		groups_add(&miswired, TEXT_KEY(text_of(one, "peer")),
			   (void *)text_of(one, "peer_port"));
	}
	fputs("graph fabric {\n\tranksep=1.2;\n\tnode [shape=box, fontname=Helvetica];\n"
	      "\tedge [color=gray50];\n",
	      out);
	json_array_foreach(json_object_get(reply, "switches"), i, one) {
		struct map_key name = TEXT_KEY(text_of(one, "switch"));
		const GPtrArray *own = groups_get(&ports, name);
		g_autofree char *places = describe_ports(own);

		if (byte_map_get(&numbers, name) == NULL)
			byte_map_add(&numbers, name, GSIZE_TO_POINTER(i));
		fprintf(out, "\ts%zu [", i);
		print_dot_label(out, name.start);
		fputs(flag_of(one, "unjoined") || flag_of(one, "silent") ? ", style=dashed];\n"
									 : "];\n",
		      out);
		if (own->len == 0)
			continue;
		fprintf(out, "\th%zu [shape=plaintext, ", i);
		print_dot_label(out, places);
		fprintf(out, "%s];\n\ts%zu -- h%zu;\n",
			has_miswired_port(own, &miswired) ? ", fontcolor=red" : "", i, i);
	}
	print_dot_links(out, reply, &numbers);
	fputs("}\n", out);
	groups_clear(&ports);
	groups_clear(&miswired);
	byte_map_clear(&numbers, NULL);
}

/* A name from a file may be anything, and must not become syntax. */
static bool
is_plain(const char *name)
{
	return g_ascii_isalnum(name[0]) && name[strspn(name, NAME_CHARACTERS)] == '\0';
}

static GPtrArray *
plain_nodes(const json_t *group)
{
	GPtrArray *names = g_ptr_array_new();
	json_t *node;
	size_t i;

	json_array_foreach(json_object_get(group, "nodes"), i, node) {
		if (is_plain(json_string_value(node) ?: ""))
			g_ptr_array_add(names, (void *)json_string_value(node));
		else
			log_warning("a host of %s is left out: its name is no host name",
				    text_of(group, "group"));
	}
	return names;
}

static GPtrArray *
unplaced_nodes(const json_t *reply, const char *consequence)
{
	GPtrArray *names = g_ptr_array_new();
	struct groups seen = {0};
	json_t *port;
	size_t i;

	for (int placed = 1; placed >= 0; placed--) {
		json_array_foreach(json_object_get(reply, "ports"), i, port) {
			const char *node = text_of(port, "node");

			if (text_is(port, "switch", "") == placed ||
			    groups_get(&seen, TEXT_KEY(node))->len > 0)
				continue;
			groups_add(&seen, TEXT_KEY(node), port);
			if (!placed && is_plain(node))
				g_ptr_array_add(names, (void *)node);
		}
	}
	groups_clear(&seen);
	if (names->len > 0) {
		g_autofree char *folded = fold(names, HOSTS_TEXT_BYTES);

		log_warning("no leaf is known for %s, %s", folded, consequence);
	}
	return names;
}

static void
print_children(FILE *out, const char *name, const GPtrArray *children)
{
	fprintf(out, "SwitchName=%s Switches=", name);
	for (unsigned int i = 0; i < children->len; i++)
		fprintf(out, "%s%s", i > 0 ? "," : "", (const char *)children->pdata[i]);
	fputc('\n', out);
}

/*
 * Groups come lowest tier first. No group's name ends in "_", so the two made up here are free.
 * Slurm gives a job only nodes under one top switch, so there must be one above all.
 */
void
map_print_slurm(FILE *out, const json_t *reply)
{
	g_autoptr(GPtrArray) unplaced = unplaced_nodes(reply, "which stand under " UNPLACED_NAME);
	struct groups children = {0};
	json_t *group;
	size_t i;

	fputs("# From sonde map, for TopologyPlugin=topology/tree.\n", out);
	json_array_foreach(json_object_get(reply, "groups"), i, group) {
		const char *name = text_of(group, "group");
		const GPtrArray *below = groups_get(&children, TEXT_KEY(name));
		g_autoptr(GPtrArray) nodes = plain_nodes(group);
		g_autofree char *folded = fold(nodes, SIZE_MAX);

		if (nodes->len > 0)
			fprintf(out, "SwitchName=%s Nodes=%s\n", name, folded);
		else if (below->len > 0)
			print_children(out, name, below);
		else
			continue;
		groups_add(&children, TEXT_KEY(text_of(group, "parent")), (void *)name);
	}
	if (unplaced->len > 0) {
		g_autofree char *folded = fold(unplaced, SIZE_MAX);

		fprintf(out, "SwitchName=" UNPLACED_NAME " Nodes=%s\n", folded);
		groups_add(&children, TEXT_KEY(""), UNPLACED_NAME);
	}
	if (groups_get(&children, TEXT_KEY(""))->len > 1)
		print_children(out, ROOT_NAME, groups_get(&children, TEXT_KEY("")));
	groups_clear(&children);
}

json_t *
map_labels_by_node(const json_t *reply)
{
	json_t *by_node = json_object(), *group;
	struct groups by_name = {0};
	size_t i;

	group_by(&by_name, reply, "groups", "group");
	json_array_foreach(json_object_get(reply, "groups"), i, group) {
		g_autoptr(GPtrArray) nodes = plain_nodes(group);
		g_autoptr(GString) labels = g_string_new("");
		json_auto_t *text = NULL;
		double tier = 0;

		for (const json_t *above = group; number_of(above, "tier") > tier;) {
			const GPtrArray *parent =
				groups_get(&by_name, TEXT_KEY(text_of(above, "parent")));

			tier = number_of(above, "tier");
			if (tier <= 3)
				g_string_append_printf(labels, "sonde/%s=", text_of(above, "role"));
			else
				g_string_append_printf(labels, "sonde/tier%.0f=", tier);
			g_string_append_printf(labels, "%s ", text_of(above, "group"));
			above = parent->len > 0 ? parent->pdata[0] : NULL;
		}
		text = json_string(g_strchomp(labels->str));
		for (unsigned int k = 0; k < nodes->len; k++)
			json_object_set(by_node, nodes->pdata[k], text);
	}
	groups_clear(&by_name);
	return by_node;
}

void
map_print_labels(FILE *out, const json_t *reply)
{
	json_auto_t *by_node = map_labels_by_node(reply);
	const char *node;
	json_t *labels;

	g_ptr_array_unref(unplaced_nodes(reply, "which get no labels"));
	json_object_foreach(by_node, node, labels)
		fprintf(out, "%s %s\n", node, json_string_value(labels));
}
