/* SPDX-License-Identifier: BSD-3-Clause */
#include "report/fabric_drawing.h"

#include <assert.h>
#include <stdlib.h>

#include "base/hostlist_fold.h"
#include "base/phrase.h"
#include "base/vector.h"

#define PLANES_MAX 32
#define PODS_APART_MAX 4 /* the other pods of a plane are drawn as one */
#define ROW_APART_MAX 10 /* switches of a tier that have boxes of their own */
#define NAMES_BYTES 48

/* A switch of the map, or one of tier 0 that only a fault names. */
struct spot {
	const char *name;
	unsigned int tier;
	uint32_t plane, pod; /* forests, in which a set's root is its first switch */
	bool linked;
	uint32_t column; /* its pod, if that is drawn apart; else MAP_NONE */
	uint32_t box;
};

/* Where a fault shows: on a switch, on a link from it, or on one of its hosts' ports. */
struct mark {
	uint32_t fault, at;
	uint32_t to, port; /* or MAP_NONE */
};

struct drawing {
	const struct fabric_map *map;
	struct spot *spots;
	struct mark *marks; /* the first have the best claim to a box */
	size_t spot_count, mark_count;
	GHashTable *numbers; /* from each switch's name and addresses to its number plus one */
};

struct box {
	uint32_t first, tier, column;
	bool shared;
	const char **switches, **hosts; /* a host comes once for each of its ports */
	size_t switch_count, port_count;
};

struct plane {
	uint32_t root;
	struct box *boxes;
	size_t box_count;
};

static uint32_t
add_spot(struct drawing *drawing, const char *name, unsigned int tier)
{
	uint32_t number = drawing->spot_count;

	*APPEND(drawing->spots, drawing->spot_count) =
		(struct spot){name, tier, number, number, .column = MAP_NONE, .box = MAP_NONE};
	g_hash_table_insert(drawing->numbers, g_strdup(name), GUINT_TO_POINTER(number + 1));
	return number;
}

/* A fault may be older than the map, and "spine-ADDRESS" may have been given a new name since. */
static uint32_t
find_or_add_spot(struct drawing *drawing, const char *name)
{
	void *found = g_hash_table_lookup(drawing->numbers, name);

	if (found == NULL && strchr(name, '-') != NULL)
		found = g_hash_table_lookup(drawing->numbers, strchr(name, '-') + 1);
	return found != NULL ? GPOINTER_TO_UINT(found) - 1 : add_spot(drawing, name, 0);
}

static void
mark_port(struct drawing *drawing, uint32_t fault, uint32_t port)
{
	if (port != MAP_NONE && drawing->map->ports[port].leaf != MAP_NONE)
		*APPEND(drawing->marks, drawing->mark_count) =
			(struct mark){fault, drawing->map->ports[port].leaf, MAP_NONE, port};
}

static void
mark_named_port(struct drawing *drawing, uint32_t fault, const json_t *object, const char *node,
		const char *port)
{
	mark_port(drawing, fault,
		  map_find_port(drawing->map, text_of(object, node), text_of(object, port)));
}

static void
mark_fault(struct drawing *drawing, uint32_t number, const json_t *fault)
{
	static const char *const of_network[] = {"dead", "lossy", "mtu", "slow", NULL};
	const json_t *members = json_object_get(fault, "members");
	struct mark mark = {number, .to = MAP_NONE, .port = MAP_NONE};

	if (text_is(fault, "scope", "link")) {
		mark.at = find_or_add_spot(drawing, text_of(fault, "from"));
		mark.to = find_or_add_spot(drawing, text_of(fault, "to"));
		*APPEND(drawing->marks, drawing->mark_count) = mark;
	} else if (text_is(fault, "scope", "switch")) {
		mark.at = find_or_add_spot(drawing, text_of(fault, "switch"));
		*APPEND(drawing->marks, drawing->mark_count) = mark;
	} else if (text_is(fault, "scope", "group")) {
		for (size_t i = 0; i < json_array_size(members); i++)
			mark_named_port(drawing, number, json_array_get(members, i), "node",
					"port");
	} else if (!text_is(fault, "scope", "host")) {
		mark_named_port(drawing, number, fault, "node", "port");
		mark_named_port(drawing, number, fault, "peer", "peer_port");
	} else if (g_strv_contains(of_network, text_of(fault, "kind"))) {
		const char *node = text_of(fault, "node");

		for (uint32_t port = 0; port < drawing->map->port_count; port++)
			if (strcmp(drawing->map->ports[port].node, node) == 0)
				mark_port(drawing, number, port);
	}
}

static uint32_t *
parent_of(struct spot *spot, bool pods)
{
	return pods ? &spot->pod : &spot->plane;
}

static uint32_t
root_of(struct spot *spots, uint32_t at, bool pods)
{
	for (uint32_t *parent; *(parent = parent_of(&spots[at], pods)) != at; at = *parent)
		*parent = *parent_of(&spots[*parent], pods);
	return at;
}

static void
join(struct spot *spots, uint32_t a, uint32_t b, bool pods)
{
	spots[a].linked = spots[b].linked = true;
	a = root_of(spots, a, pods);
	b = root_of(spots, b, pods);
	*parent_of(&spots[MAX(a, b)], pods) = MIN(a, b);
}

/* A pod is the leaves and spines that reach each other without a third tier. */
static bool
is_in_pod(const struct spot *spot)
{
	return spot->tier == 1 || spot->tier == 2;
}

static void
find_planes_and_pods(struct drawing *drawing)
{
	struct spot *spots = drawing->spots;
	uint32_t first_unlinked = MAP_NONE;

	for (size_t i = 0; i < drawing->map->link_count; i++) {
		const struct map_link *link = &drawing->map->links[i];

		join(spots, link->from, link->to, false);
		if (is_in_pod(&spots[link->from]) && is_in_pod(&spots[link->to]))
			join(spots, link->from, link->to, true);
	}
	for (size_t i = 0; i < drawing->mark_count; i++)
		if (drawing->marks[i].to != MAP_NONE)
			join(spots, drawing->marks[i].at, drawing->marks[i].to, false);
	/* LLDP alone gives leaves and no links, which would be a plane each. */
	for (uint32_t i = 0; i < drawing->spot_count; i++) {
		if (!spots[i].linked) {
			first_unlinked = MIN(first_unlinked, i);
			spots[i].plane = spots[i].pod = first_unlinked;
		}
		spots[i].plane = root_of(spots, i, false);
		spots[i].pod = root_of(spots, i, true);
	}
}

struct choice {
	uint32_t taken[PLANES_MAX];
	size_t count;
};

static bool
is_chosen(const struct choice *choice, uint32_t number)
{
	for (size_t i = 0; i < choice->count; i++)
		if (choice->taken[i] == number)
			return true;
	return false;
}

/* Returns whether it is among the chosen. */
static bool
choose(struct choice *choice, uint32_t number, size_t most)
{
	if (is_chosen(choice, number))
		return true;
	if (choice->count == most)
		return false;
	choice->taken[choice->count++] = number;
	return true;
}

/* The plane's switches in the order of their claims: those with marks, and then all. */
static GArray *
list_claims(const struct drawing *drawing, uint32_t plane, size_t *marked)
{
	GArray *claims = g_array_new(false, false, sizeof(uint32_t));

	for (size_t i = 0; i < drawing->mark_count; i++) {
		const struct mark *mark = &drawing->marks[i];

		if (drawing->spots[mark->at].plane == plane)
			g_array_append_vals(claims, (uint32_t[]){mark->at, mark->to},
					    1 + (mark->to != MAP_NONE));
	}
	*marked = claims->len;
	for (uint32_t i = 0; i < drawing->spot_count; i++)
		if (drawing->spots[i].plane == plane)
			g_array_append_val(claims, i);
	return claims;
}

static uint32_t
box_for(struct plane *plane, const struct spot *spot, uint32_t number, bool shared)
{
	for (size_t i = 0; shared && i < plane->box_count; i++)
		if (plane->boxes[i].shared && plane->boxes[i].tier == spot->tier &&
		    plane->boxes[i].column == spot->column)
			return i;
	*APPEND(plane->boxes, plane->box_count) =
		(struct box){number, spot->tier, spot->column, shared};
	return plane->box_count - 1;
}

static void
fill_boxes(struct drawing *drawing, struct plane *plane)
{
	g_autofree struct choice *apart = g_new0(struct choice, UINT8_MAX + 1);
	size_t row_sizes[UINT8_MAX + 1] = {0}, marked;
	g_autoptr(GArray) claims = list_claims(drawing, plane->root, &marked);
	struct choice pods = {0};

	for (size_t i = 0; i < claims->len; i++) {
		uint32_t number = g_array_index(claims, uint32_t, i);
		struct spot *spot = &drawing->spots[number];

		if (is_in_pod(spot) && choose(&pods, spot->pod, PODS_APART_MAX))
			spot->column = spot->pod;
		if (i < marked)
			choose(&apart[spot->tier], number, ROW_APART_MAX);
		else
			row_sizes[spot->tier]++;
	}
	for (size_t i = marked; i < claims->len; i++) {
		uint32_t number = g_array_index(claims, uint32_t, i);
		struct spot *spot = &drawing->spots[number];
		struct box *box;

		spot->box = box_for(plane, spot, number,
				    row_sizes[spot->tier] > ROW_APART_MAX &&
					    !is_chosen(&apart[spot->tier], number));
		box = &plane->boxes[spot->box];
		*APPEND(box->switches, box->switch_count) = spot->name;
	}
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorts the names, and lists each once. */
static json_t *
folded(const char **names, size_t count)
{
	g_autofree char *list = NULL;
	size_t distinct = 0;

	if (count == 0)
		return json_null();
	qsort(names, count, sizeof(*names), compare_names);
	for (size_t i = 0; i < count; i++)
		if (i == 0 || strcmp(names[i], names[distinct - 1]) != 0)
			names[distinct++] = names[i];
	list = hostlist_fold(names, distinct, NAMES_BYTES);
	return text_or_null(distinct > 1 ? list : names[0]);
}

/* Returns the plane's rails. */
static json_t *
add_hosts(const struct drawing *drawing, struct plane *plane)
{
	g_autofree const char **rails = NULL;
	size_t rail_count = 0;

	for (size_t i = 0; i < drawing->map->port_count; i++) {
		const struct map_port *port = &drawing->map->ports[i];
		struct box *box;

		if (port->leaf == MAP_NONE || drawing->spots[port->leaf].plane != plane->root)
			continue;
		box = &plane->boxes[drawing->spots[port->leaf].box];
		*APPEND(box->hosts, box->port_count) = port->node;
		if (port->rail[0] != '\0')
			*APPEND(rails, rail_count) = port->rail;
	}
	return folded(rails, rail_count);
}

static json_t *
list_boxes(const struct drawing *drawing, struct plane *plane)
{
	json_t *list = json_array();

	for (size_t i = 0; i < plane->box_count; i++) {
		struct box *box = &plane->boxes[i];

		json_array_append_new(
			list,
			OBJECT({"tier", json_integer(box->tier)},
			       {"pod", integer_if(box->column != MAP_NONE, box->column)},
			       {"count", json_integer(box->switch_count)},
			       {"name", folded(box->switches, box->switch_count)},
			       {"gone", json_boolean(box->first >= drawing->map->switch_count)},
			       {"ports", json_integer(box->port_count)},
			       {"hosts", folded(box->hosts, box->port_count)}));
		g_free(box->switches);
		g_free(box->hosts);
	}
	return list;
}

/* [box, box, the number of cables between them] */
static json_t *
list_cables(const struct drawing *drawing, const struct plane *plane)
{
	size_t side = plane->box_count;
	g_autofree uint32_t *counts = g_new0(uint32_t, side * side);
	json_t *list = json_array();

	for (size_t i = 0; i < drawing->map->link_count; i++) {
		const struct map_link *link = &drawing->map->links[i];
		const struct spot *from = &drawing->spots[link->from];
		const struct spot *to = &drawing->spots[link->to];

		if (from->plane == plane->root && i < link->reverse)
			counts[MIN(from->box, to->box) * side + MAX(from->box, to->box)]++;
	}
	for (size_t i = 0; i < side * side; i++)
		if (counts[i] > 0)
			json_array_append_new(list, json_pack("[iii]", (int)(i / side),
							      (int)(i % side), (int)counts[i]));
	return list;
}

/* The ports that one fault has under one box make one mark, which names the first. */
static json_t *
list_marks(const struct drawing *drawing, const struct plane *plane)
{
	g_autofree json_t **latest = g_new0(json_t *, plane->box_count);
	json_t *list = json_array();

	for (size_t i = 0; i < drawing->mark_count; i++) {
		const struct mark *mark = &drawing->marks[i];
		uint32_t box = drawing->spots[mark->at].box;
		json_t *entry, *ports;

		if (drawing->spots[mark->at].plane != plane->root)
			continue;
		if (latest[box] != NULL && number_of(latest[box], "fault") == mark->fault) {
			ports = json_object_get(latest[box], "ports");
			json_integer_set(ports, json_integer_value(ports) + 1);
			continue;
		}
		entry = OBJECT({"fault", json_integer(mark->fault)}, {"box", json_integer(box)});
		if (mark->to != MAP_NONE)
			json_object_set_new(entry, "to",
					    json_integer(drawing->spots[mark->to].box));
		if (mark->port != MAP_NONE) {
			const struct map_port *port = &drawing->map->ports[mark->port];

			json_object_update_new(entry, OBJECT({"node", text_or_null(port->node)},
							     {"port", text_or_null(port->name)},
							     {"ports", json_integer(1)}));
		}
		json_array_append_new(list, latest[box] = entry);
	}
	return list;
}

static json_t *
draw_plane(struct drawing *drawing, uint32_t root)
{
	struct plane plane = {root};
	json_t *rails, *drawn;

	fill_boxes(drawing, &plane);
	assert(plane.boxes != NULL);
	rails = add_hosts(drawing, &plane);
	drawn = OBJECT({"rails", rails}, {"boxes", list_boxes(drawing, &plane)},
		       {"cables", list_cables(drawing, &plane)},
		       {"marks", list_marks(drawing, &plane)});
	g_free(plane.boxes);
	return drawn;
}

json_t *
fabric_drawing(const struct fabric_map *map, const json_t *faults)
{
	g_autoptr(GHashTable) numbers =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct drawing drawing = {map, .numbers = numbers};
	json_t *planes = json_array();
	struct choice chosen = {0};
	size_t left_out = 0;

	for (size_t i = 0; i < map->switch_count; i++)
		for (size_t j = 0; j < map->switches[i].address_count; j++)
			g_hash_table_insert(numbers,
					    g_strdup(ip_text(&map->switches[i].addresses[j]).text),
					    GSIZE_TO_POINTER(i + 1));
	for (size_t i = 0; i < map->switch_count; i++)
		add_spot(&drawing, map->switches[i].name, map->switches[i].tier);
	assert(drawing.spots != NULL);
	/* Groups come last, since one may lie under any number of leaves. */
	for (int groups = 0; groups <= 1; groups++)
		for (size_t i = 0; i < json_array_size(faults); i++)
			if (text_is(json_array_get(faults, i), "scope", "group") == groups)
				mark_fault(&drawing, i, json_array_get(faults, i));
	find_planes_and_pods(&drawing);

	for (size_t i = 0; i < drawing.mark_count; i++)
		choose(&chosen, drawing.spots[drawing.marks[i].at].plane, PLANES_MAX);
	for (uint32_t i = 0; i < drawing.spot_count; i++)
		left_out += drawing.spots[i].plane == i && !choose(&chosen, i, PLANES_MAX);
	for (size_t i = 0; i < chosen.count; i++)
		json_array_append_new(planes, draw_plane(&drawing, chosen.taken[i]));
	g_free(drawing.spots);
	g_free(drawing.marks);
	return OBJECT({"planes", planes}, {"planes_left_out", json_integer(left_out)});
}
