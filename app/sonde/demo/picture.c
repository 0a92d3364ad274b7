/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/demo/picture.h"

#include <glib.h>

#include "base/phrase.h"
#include "render/table.h"

#define MARGIN 6        /* left of the first leaf's cables */
#define COLUMN_WIDTH 22 /* from one leaf's cables to the next one's */
#define NAME_LEAD 2     /* how much of a switch's name lies left of its cables */

#define RED "\033[1;31m"
#define GREEN "\033[1;32m"
#define PLAIN "\033[0m"

struct glyphs {
	const char *across, *upright, *corners[2][2], *arrows[2]; /* the top one first */
};

static const struct glyphs unicode = {"─", "│", {{"┌", "┐"}, {"└", "┘"}}, {"▲", "▼"}};
static const struct glyphs ascii = {"-", "|", {{"+", "+"}, {"+", "+"}}, {"^", "v"}};

struct picture {
	FILE *out;
	const struct glyphs *glyphs;
	int column;
	GPtrArray *leaves, *spines; /* their names */
};

static void
put(struct picture *picture, const char *colour, const char *text)
{
	bool tinted = colour != NULL && colour_allowed(picture->out);

	fprintf(picture->out, "%s%s%s", tinted ? colour : "", text, tinted ? PLAIN : "");
	picture->column = text[0] == '\n' ? 0 : picture->column + (int)g_utf8_strlen(text, -1);
}

static void
fill_to(struct picture *picture, int column, const char *glyph)
{
	while (picture->column < column)
		put(picture, NULL, glyph);
}

static int
column_of(unsigned int leaf)
{
	return MARGIN + COLUMN_WIDTH * (int)leaf;
}

static void
draw_spine(struct picture *picture, unsigned int spine)
{
	g_autofree char *name = g_strdup_printf(" %s ", (char *)picture->spines->pdata[spine]);
	int left = column_of(0), right = column_of(picture->leaves->len - 1);

	fill_to(picture, left, " ");
	put(picture, NULL, picture->glyphs->corners[spine][0]);
	fill_to(picture, (left + right) / 2 - NAME_LEAD - 1, picture->glyphs->across);
	put(picture, NULL, name);
	fill_to(picture, right, picture->glyphs->across);
	put(picture, NULL, picture->glyphs->corners[spine][1]);
	put(picture, NULL, "\n");
}

static void
draw_cables(struct picture *picture, unsigned int spine, const json_t *fault)
{
	const char *upper = picture->spines->pdata[spine];

	for (unsigned int i = 0; i < picture->leaves->len; i++) {
		const char *leaf = picture->leaves->pdata[i];
		bool from_leaf = text_is(fault, "from", leaf) && text_is(fault, "to", upper);
		bool to_leaf = text_is(fault, "from", upper) && text_is(fault, "to", leaf);
		g_autofree char *mark =
			g_strdup_printf("%s loses %.1f%%", picture->glyphs->arrows[spine ^ to_leaf],
					100 * number_of(fault, "loss_ratio"));

		fill_to(picture, column_of(i), " ");
		if (from_leaf || to_leaf)
			put(picture, RED, mark);
		else
			put(picture, NULL, picture->glyphs->upright);
	}
	put(picture, NULL, "\n");
}

static void
draw_host(struct picture *picture, const char *name, const json_t *placement)
{
	g_autofree char *marked = g_strdup_printf("[%s]", name);
	json_t *node;
	size_t i;

	put(picture, NULL, " ");
	json_array_foreach(json_object_get(placement, "nodes"), i, node)
		if (g_strcmp0(json_string_value(node), name) == 0) {
			put(picture, GREEN, marked);
			return;
		}
	put(picture, NULL, name);
}

void
picture_print(FILE *out, const json_t *map, const json_t *placement, const json_t *fault)
{
	g_autoptr(GPtrArray) leaves = g_ptr_array_new(), spines = g_ptr_array_new();
	struct picture picture = {out, g_get_charset(NULL) ? &unicode : &ascii, 0, leaves, spines};
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(map, "switches"), i, item)
		g_ptr_array_add(text_is(item, "role", "leaf") ? leaves : spines,
				(char *)text_of(item, "switch"));
	draw_spine(&picture, 0);
	draw_cables(&picture, 0, fault);
	for (unsigned int leaf = 0; leaf < leaves->len; leaf++) {
		fill_to(&picture, column_of(leaf) - NAME_LEAD, " ");
		put(&picture, NULL, leaves->pdata[leaf]);
		put(&picture, NULL, ":");
		json_array_foreach(json_object_get(map, "ports"), i, item)
			if (text_is(item, "switch", leaves->pdata[leaf]))
				draw_host(&picture, text_of(item, "node"), placement);
	}
	put(&picture, NULL, "\n");
	draw_cables(&picture, 1, fault);
	draw_spine(&picture, 1);
}
