/* SPDX-License-Identifier: BSD-3-Clause */
/* The XSpace protobuf beside a JAX trace. */
#include <stdlib.h>
#include <string.h>

#include "align/trace_list.h"
#include "fuzz.h"

/* Field 15, of one byte, which no XSpace has. */
static const uint8_t unknown_field[] = {15 << 3 | 2, 1, 0xff};

static int
carry_on(struct progress *progress UNUSED, struct error *err UNUSED)
{
	return 0;
}

static void
require_origin_of_trace(const struct xplane_origin *origin)
{
	static const char text[] = "{\"traceEvents\": [{\"ts\": 1, \"dur\": 2}]}";
	char *paths[] = {strdup(fuzz_file("a.trace.json", text, strlen(text))), NULL};
	struct output_set *outputs = output_set_create();
	struct trace_list list = {0};
	struct error err;

	if (trace_list_read(paths, outputs, &(struct progress){carry_on}, &list, &err) == 0)
		require(list.all->first_ns == origin->start_wall_ns + 1000);
	else
		require(strstr(err.text, "out of range") != NULL);
	trace_list_clear(&list);
	output_set_destroy(outputs);
	free(paths[0]);
}

/* On the heap, unlike in a mapped file, a read past the end is seen. */
static struct xplane_origin
origin_after(const uint8_t *prefix, size_t prefix_bytes, const uint8_t *data, size_t size)
{
	uint8_t *bytes = malloc(MAX(prefix_bytes + size, 1));
	struct xplane_origin origin;

	memcpy(mempcpy(bytes, prefix, prefix_bytes), data, size);
	origin = xplane_origin_of(bytes, prefix_bytes + size);
	free(bytes);
	return origin;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xplane_origin origin = origin_after(unknown_field, 0, data, size);
	struct xplane_origin later = origin_after(unknown_field, sizeof(unknown_field), data, size);

	require(strnlen(origin.host_name, HOST_NAME_SIZE) < HOST_NAME_SIZE);
	require(later.start_wall_ns == origin.start_wall_ns &&
		strcmp(later.host_name, origin.host_name) == 0);
	if (origin.start_wall_ns > 0) {
		fuzz_file("a.xplane.pb", data, size);
		require_origin_of_trace(&origin);
	}
	return 0;
}
