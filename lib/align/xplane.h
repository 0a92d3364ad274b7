/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/errors.h"

#define HOST_NAME_SIZE 256

/* What a JAX trace lacks, from the XSpace protobuf that lies beside it. */
struct xplane_origin {
	int64_t start_wall_ns;
	char host_name[HOST_NAME_SIZE]; /* empty unless the file names exactly one */
};

int xplane_read_origin(const char *path, struct xplane_origin *origin, struct error *err);

/* The same from memory. Without a start, that is 0. */
struct xplane_origin xplane_origin_of(const uint8_t *bytes, size_t count);
