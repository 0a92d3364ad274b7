/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/file_entries.h"

static const char *
first_content(const char *text)
{
	for (text += strspn(text, " \t\r\n"); *text == '#'; text += strspn(text, " \t\r\n"))
		text += strcspn(text, "\r\n");
	return text;
}

enum fabric_format
fabric_format_of(const struct input *input)
{
	static const char *const infiniband[] = {"vendid=", "Non-Chassis Nodes", "Chassis 1",
						 "Switch\t", "Ca\t"};
	const char *head = input_head(input), *start = first_content(head);

	if (*start == '{' || *start == '[' || *start == '/')
		return FABRIC_JSON;
	for (size_t i = 0; i < ARRAY_SIZE(infiniband); i++)
		if (g_str_has_prefix(start, infiniband[i]))
			return FABRIC_IBNETDISCOVER;
	/* Warnings may come first, if standard error went to the file too. */
	return strstr(head, "\nvendid=0x") != NULL ? FABRIC_IBNETDISCOVER : FABRIC_LIST;
}

static int
read_json(struct fabric_file *file, struct input *input, struct error *err)
{
	json_auto_t *map = NULL;
	int rc = input_read_json(input, FABRIC_FILE_MIB_MAX, &map, err);

	if (rc == 0 && (rc = file_read_map(file, map, err)) < 0)
		return error_set(err, -rc, "%s: %s", input_path(input), err->text);
	return rc;
}

static int
read_any(struct fabric_file *file, struct input *input, struct error *err)
{
	switch (fabric_format_of(input)) {
	case FABRIC_JSON:
		return read_json(file, input, err);
	case FABRIC_IBNETDISCOVER:
		return file_read_ibnetdiscover(file, input, err);
	default:
		return file_read_list(file, input, err);
	}
}

static int
hand_over(struct fabric_file *read, int rc, struct fabric_file **file)
{
	if (rc < 0)
		fabric_file_unref(read);
	else
		*file = read;
	return rc;
}

int
fabric_file_read_input(struct input *input, struct fabric_file **file, struct error *err)
{
	struct fabric_file *read = file_create();
	int rc = read_any(read, input, err);

	if (rc == 0 && read->switch_count == 0)
		rc = error_set(err, EINVAL,
			       "%s names no switch; give a list of switches, a saved map or the "
			       "output of ibnetdiscover",
			       input_path(input));
	return hand_over(read, rc, file);
}

int
fabric_file_read(const char *path, struct fabric_file **file, struct error *err)
{
	struct input *input;
	int rc = input_open(path, &input, err);

	if (rc < 0)
		return rc;
	rc = fabric_file_read_input(input, file, err);
	input_close(input);
	return rc;
}

int
fabric_file_of_map(const json_t *map, struct fabric_file **file, struct error *err)
{
	struct fabric_file *read = file_create();

	return hand_over(read, file_read_map(read, map, err), file);
}
