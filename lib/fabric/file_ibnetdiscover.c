/* SPDX-License-Identifier: BSD-3-Clause */
#include <inttypes.h>
#include <stdio.h>

#include "base/vector.h"
#include "fabric/file_entries.h"
#include "fabric/tally.h"

/*
 * Each switch has a heading and a line for each cable. The adapters' sections repeat those lines.
 *
 *   Switch  65 "S-2c5e0300b87b40"  # "MF0;leaf4:MQM9701/U1" enhanced port 0 lid 73 lmc 0
 *   [1]     "H-e09d03007a4bd8"[1](e09d03007a4bd8)  # "gpu01 mlx5_5" lid 647 4xNDR
 *   [35]    "S-2c5e0300c26280"[32]                 # "MF0;spine2:MQM9701/U1" lid 236 4xNDR
 */

struct found_switch {
	uint64_t guid;
	char *name; /* NULL until its own section has come */
	uint32_t hosts, cables;
};

struct discovery {
	struct fabric_file *file;
	struct found_switch *switches;
	size_t count;
	struct byte_map by_guid;
	uint32_t current; /* UINT32_MAX outside a switch's section */
};

static int
find_switch(struct discovery *found, uint64_t guid, uint32_t *index, struct error *err)
{
	if ((*index = index_get(&found->by_guid, VALUE_KEY(guid))) != UINT32_MAX)
		return 0;
	if (found->count == FABRIC_SWITCHES_MAX)
		return error_set(err, EINVAL, "more than %d switches, which no subnet has",
				 FABRIC_SWITCHES_MAX);
	index_add(&found->by_guid, VALUE_KEY(guid), *index = found->count);
	APPEND(found->switches, found->count)->guid = guid;
	return 0;
}

static bool
read_guid(const char *text, char end, uint64_t *guid)
{
	size_t digits = strspn(text, "0123456789abcdefABCDEF");

	*guid = g_ascii_strtoull(text, NULL, 16);
	return digits > 0 && digits <= 16 && text[digits] == end;
}

/* The far node of a line, as in "S-2c5e". Returns the letter, or 0. */
static char
read_node(const char *line, uint64_t *guid)
{
	const char *quote = strchr(line, '"');

	if (quote == NULL || quote[1] == '\0' || quote[2] != '-' ||
	    !read_guid(quote + 3, '"', guid))
		return 0;
	return quote[1];
}

/* Cuts the comment off the line, and returns its quoted text as valid UTF-8; g_free() it. */
static char *
take_description(char *line)
{
	char *comment = strchrnul(line, '#'), *start = strchr(comment, '"');
	char *end = strrchr(comment, '"');

	*comment = '\0';
	return start < end ? g_strstrip(g_utf8_make_valid(start + 1, MIN(end - start - 1, 64)))
			   : g_strdup("");
}

/* A managed switch describes itself as "MF0;NAME:MODEL/U1". */
static char *
name_in(const char *description)
{
	const char *semicolon = strchr(description, ';');

	return semicolon != NULL ? g_strndup(semicolon + 1, strcspn(semicolon + 1, ":"))
				 : g_strdup(description);
}

static int
start_switch(struct discovery *found, const char *line, const char *description, struct error *err)
{
	uint64_t guid;

	if (read_node(line, &guid) != 'S')
		return error_set(err, EINVAL, "a Switch line lacks its \"S-GUID\"");
	if (find_switch(found, guid, &found->current, err) < 0)
		return -EINVAL;
	if (found->switches[found->current].name != NULL)
		return error_set(err, EINVAL,
				 "switch S-%016" PRIx64
				 " comes twice; give each subnet's output once",
				 guid);
	found->switches[found->current].name = name_in(description);
	return 0;
}

static int
add_adapter(struct discovery *found, const char *line, char *description, struct error *err)
{
	const char *bracket = strrchr(line, '(');
	struct file_port port = {.node = "", .name = "", .rail = "", .leaf = found->current};
	char *space = strchr(description, ' ');

	if (bracket == NULL || !read_guid(bracket + 1, ')', &port.guid))
		return error_set(err, EINVAL, "an adapter's port lacks its (GUID)");
	/* SHARP's, inside the switch. */
	if (strstr(description, "Aggregation Node") != NULL)
		return 0;
	/* "HOST DEVICE", unless the adapter still has its maker's description. */
	if (space != NULL && strchr(space + 1, ' ') == NULL && strlen(space + 1) < PORT_NAME_SIZE) {
		*space = '\0';
		port.node = description;
		port.name = port.rail = space + 1;
	}
	found->switches[found->current].hosts++;
	return file_add_port(found->file, &port, err);
}

static int
add_cable(struct discovery *found, const char *line, char *description, struct error *err)
{
	struct file_link link = {.from = found->current};
	uint64_t guid;

	switch (read_node(line, &guid)) {
	case 'H':
		return add_adapter(found, line, description, err);
	case 'S':
		found->switches[link.from].cables++;
		if (find_switch(found, guid, &link.to, err) < 0)
			return -EINVAL;
		return link.to != link.from ? file_add_link(found->file, &link, err) : 0;
	case 0:
		return error_set(err, EINVAL,
				 "a cable lacks the \"S-GUID\" or \"H-GUID\" of its far end");
	default:
		return 0;
	}
}

static int
read_line(char *line, void *context, struct error *err)
{
	struct discovery *found = context;
	g_autofree char *description = take_description(line);
	size_t word;

	line += strspn(line, " \t");
	word = strcspn(line, " \t");
	if (line[0] == '[')
		return found->current != UINT32_MAX ? add_cable(found, line, description, err) : 0;
	if (word == strlen("Switch") && strncmp(line, "Switch", word) == 0)
		return start_switch(found, line, description, err);
	if (word == 2 && (strncmp(line, "Ca", word) == 0 || strncmp(line, "Rt", word) == 0))
		found->current = UINT32_MAX;
	return 0;
}

/* Unmanaged switches all have their maker's description, and a director's parts share a name. */
static int
add_switches(const struct discovery *found, struct error *err)
{
	struct groups namesakes = {0};
	int rc = 0;

	for (size_t i = 0; i < found->count; i++)
		if (found->switches[i].name != NULL)
			groups_add(&namesakes, TEXT_KEY(found->switches[i].name), NULL);
	for (size_t i = 0; i < found->count && rc == 0; i++) {
		const struct found_switch *one = &found->switches[i];
		char by_guid[sizeof("S-") + 16];
		uint32_t index;

		snprintf(by_guid, sizeof(by_guid), "S-%016" PRIx64, one->guid);
		if (one->name == NULL) {
			rc = error_set(err, EINVAL,
				       "cables lead to switch %s, which it lacks; is it cut short?",
				       by_guid);
			break;
		}

		bool usable = one->name[0] != '\0' && !g_str_has_prefix(one->name, "S-") &&
			      groups_get(&namesakes, TEXT_KEY(one->name))->len == 1;

		rc = file_add_switch(found->file, usable ? one->name : by_guid, &index, err);
		/* A management host or two on a spine does not make it a leaf. */
		if (rc == 0 && 8 * one->hosts > one->cables)
			found->file->switches[index].tier = 1;
	}
	groups_clear(&namesakes);
	return rc;
}

int
file_read_ibnetdiscover(struct fabric_file *file, struct input *input, struct error *err)
{
	struct discovery found = {.file = file, .current = UINT32_MAX};

	file->from_infiniband = true;

	int rc = file_read_lines(input, read_line, &found, err);

	if (rc == 0 && (rc = add_switches(&found, err)) < 0)
		rc = error_set(err, -rc, "%s: %s", input_path(input), err->text);
	for (size_t i = 0; i < found.count; i++)
		g_free(found.switches[i].name);
	g_free(found.switches);
	byte_map_clear(&found.by_guid, NULL);
	return rc;
}
