/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/xplane.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Field numbers, from XLA's xplane.proto. */
enum {
	SPACE_PLANE = 1,
	SPACE_HOST_NAME = 4,
	PLANE_NAME = 2,
	PLANE_STAT_METADATA = 5,
	PLANE_STAT = 6,
	MAP_KEY = 1,
	MAP_VALUE = 2,
	METADATA_NAME = 2,
	STAT_METADATA_ID = 1,
	STAT_UNSIGNED = 3,
};

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_64_BITS = 1,
	WIRE_BYTES = 2,
	WIRE_32_BITS = 5,
};

struct message {
	const uint8_t *at, *end;
};

/* Whichever of the two its wire type does not give is empty. */
struct wire_field {
	uint64_t integer;
	struct message bytes;
};

static bool
read_varint(struct message *message, uint64_t *value)
{
	*value = 0;
	for (int shift = 0; shift < 64 && message->at < message->end; shift += 7) {
		*value |= (uint64_t)(*message->at & 0x7f) << shift;
		if (*message->at++ < 0x80)
			return true;
	}
	return false;
}

/* Finds the next field of that number. Whatever is malformed reads as the end of the message. */
static bool
next_field(struct message *message, uint64_t number, struct wire_field *field)
{
	for (uint64_t tag; read_varint(message, &tag);) {
		uint64_t bytes = tag % 8 == WIRE_64_BITS ? 8 : tag % 8 == WIRE_32_BITS ? 4 : 0;

		field->integer = 0;
		if ((tag % 8 == WIRE_VARINT && !read_varint(message, &field->integer)) ||
		    (tag % 8 == WIRE_BYTES && !read_varint(message, &bytes)) ||
		    bytes > (uint64_t)(message->end - message->at))
			return false;
		field->bytes = (struct message){message->at, message->at + bytes};
		message->at += bytes;
		if (tag / 8 == number)
			return true;
	}
	return false;
}

static struct wire_field
first_field(struct message message, uint64_t number)
{
	struct wire_field field;

	return next_field(&message, number, &field) ? field : (struct wire_field){0};
}

static bool
field_says(struct message message, uint64_t number, const char *text)
{
	struct message bytes = first_field(message, number).bytes;

	return bytes.at && (size_t)(bytes.end - bytes.at) == strlen(text) &&
	       memcmp(bytes.at, text, strlen(text)) == 0;
}

static uint64_t
plane_stat(struct message plane, const char *name)
{
	struct wire_field entry, stat;

	for (struct message entries = plane; next_field(&entries, PLANE_STAT_METADATA, &entry);) {
		if (!field_says(first_field(entry.bytes, MAP_VALUE).bytes, METADATA_NAME, name))
			continue;
		for (struct message stats = plane; next_field(&stats, PLANE_STAT, &stat);)
			if (first_field(stat.bytes, STAT_METADATA_ID).integer ==
			    first_field(entry.bytes, MAP_KEY).integer)
				return first_field(stat.bytes, STAT_UNSIGNED).integer;
		break;
	}
	return 0;
}

struct xplane_origin
xplane_origin_of(const uint8_t *bytes, size_t count)
{
	struct message space = {bytes, bytes + count}, planes = space;
	struct xplane_origin origin = {0};
	struct wire_field field, other;

	while (next_field(&planes, SPACE_PLANE, &field))
		if (field_says(field.bytes, PLANE_NAME, "Task Environment"))
			origin.start_wall_ns = plane_stat(field.bytes, "profile_start_time");
	if (next_field(&space, SPACE_HOST_NAME, &field) &&
	    !next_field(&space, SPACE_HOST_NAME, &other) &&
	    field.bytes.end - field.bytes.at < HOST_NAME_SIZE)
		memcpy(origin.host_name, field.bytes.at, field.bytes.end - field.bytes.at);
	return origin;
}

int
xplane_read_origin(const char *path, struct xplane_origin *origin, struct error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	uint8_t *bytes = MAP_FAILED;
	struct stat status;

	*origin = (struct xplane_origin){0};
	if (fd < 0)
		return error_errno(err, errno, "cannot read %s", path);
	/* Mapped, since all but a few pages are stepped over. */
	if (fstat(fd, &status) == 0)
		bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (bytes != MAP_FAILED) {
		*origin = xplane_origin_of(bytes, status.st_size);
		munmap(bytes, status.st_size);
	}
	if (origin->start_wall_ns <= 0)
		return error_set(err, EINVAL,
				 "%s holds no profile_start_time, so the trace beside it has no "
				 "origin; copy it again, or profile with a later JAX",
				 path);
	return 0;
}
