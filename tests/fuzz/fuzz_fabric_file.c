/* SPDX-License-Identifier: BSD-3-Clause */
/* One or two --fabric files, parted by a form feed. The first is mapped, and held to the second. */
#include <stdlib.h>

#include "fabric/fabric_file.h"
#include "fabric/map_reply.h"
#include "fuzz.h"
#include "render/map_view.h"

static struct fabric_file *
read_text(const char *text)
{
	struct fabric_file *file = NULL;
	struct error err = {0};

	if (text != NULL &&
	    fabric_file_read(fuzz_file("fabric", text, strlen(text)), &file, &err) < 0)
		require(file == NULL && err.text[0] != '\0');
	return file;
}

static void
show(const json_t *reply)
{
	static void (*const views[])(FILE *, const json_t *) = {map_print, map_print_dot,
								map_print_slurm, map_print_labels};

	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		char *text;
		size_t bytes;
		FILE *out = open_memstream(&text, &bytes);

		views[i](out, reply);
		fclose(out);
		require(memchr(text, '\x1b', bytes) == NULL);
		free(text);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size), *rest = text;
	struct fabric_file *first = read_text(strsep(&rest, "\f")), *second = read_text(rest);

	if (first != NULL) {
		struct fabric_map *map = map_of_file(first, second, second);
		json_auto_t *reply = map_reply(map);

		show(reply);
		map_unref(map);
	}
	fabric_file_unref(first);
	fabric_file_unref(second);
	free(text);
	return 0;
}
