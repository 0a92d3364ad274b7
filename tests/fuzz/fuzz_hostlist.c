/* SPDX-License-Identifier: BSD-3-Clause */
/* A hostlist: counting, expanding and splitting it must agree. */
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "fuzz.h"

/* Longer walks only repeat themselves. */
#define VISITS_MAX 300

struct walk {
	int names;
	char last[HOSTLIST_NAME_SIZE];
};

static int
visit_name(const char *name, void *context, struct error *err UNUSED)
{
	struct walk *walk = context;

	require(name[0] != '\0' && strlen(name) < HOSTLIST_NAME_SIZE);
	for (const char *at = name; *at != '\0'; at++)
		require(*at > ' ' && *at <= '~');
	memcpy(walk->last, name, strlen(name) + 1);
	return ++walk->names == VISITS_MAX;
}

static int
count_item(const char *item, void *total, struct error *err)
{
	int names = hostlist_count(item, err);

	*(int *)total += MAX(names, 0);
	return MIN(names, 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *list = fuzz_text(data, size);
	struct walk walk = {0};
	struct error err;
	int total = 0, split = hostlist_split(list, count_item, &total, &err);
	int count = hostlist_count(list, &err);
	int expanded = hostlist_expand(list, visit_name, &walk, &err);

	if (count < 0) {
		require(count == -EINVAL && expanded == -EINVAL && walk.names == 0);
		require(strstr(err.text, "hostlist") != NULL && strchr(err.text, '\n') == NULL);
	} else {
		require(count > 0 && count <= HOSTLIST_MAX_NAMES);
		require(walk.names == MIN(count, VISITS_MAX));
		require(hostlist_contains(list, walk.last, &err) == 1);
		require(split == 0 && total == count);
	}
	free(list);
	return 0;
}
