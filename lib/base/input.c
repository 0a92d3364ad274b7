/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/input.h"

#include <fcntl.h>
#include <glib.h>
#include <isa-l/igzip_lib.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#define HEAD_BYTES (16 << 10)
#define PACKED_BYTES (64 << 10)
#define GZIP_MAGIC "\x1f\x8b"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
/* pzstd starts with a frame that decoders skip. */
#define ZSTD_SKIPPED_MAGIC "\x50\x2a\x4d\x18"

struct input {
	const char *path;
	int fd;
	uint64_t offset, stored_offset;
	size_t head_bytes;
	char head[HEAD_BYTES + 1];
	size_t mark_bytes;
	ssize_t (*read)(struct input *input, char *buffer, size_t bytes, struct error *err);
	struct gzip *gzip;
	struct zstd *zstd;
};

struct gzip {
	struct inflate_state state;
	uint8_t packed[PACKED_BYTES];
};

struct zstd {
	ZSTD_DCtx *context;
	ZSTD_inBuffer in;
	bool within_frame;
	char packed[PACKED_BYTES];
};

static ssize_t
read_stored(struct input *input, char *buffer, size_t bytes, struct error *err)
{
	size_t filled = 0;

	while (filled < bytes) {
		ssize_t got = read(input->fd, buffer + filled, bytes - filled);

		if (got < 0)
			return error_set(err, errno == EISDIR ? EINVAL : errno,
					 "cannot read %s: %s", input->path, strerror(errno));
		if (got == 0)
			break;
		filled += got;
	}
	input->stored_offset += filled;
	return (ssize_t)filled;
}

static int
bad_data(const struct input *input, const char *flaw, struct error *err)
{
	return error_set(err, EINVAL, "%s: the %s data is %s; copy the file again", input->path,
			 input->gzip != NULL ? "gzip" : "zstd", flaw);
}

static ssize_t
read_gzip(struct input *input, char *buffer, size_t bytes, struct error *err)
{
	struct inflate_state *state = &input->gzip->state;

	state->next_out = (uint8_t *)buffer;
	state->avail_out = bytes;
	while (state->avail_out > 0) {
		uint32_t packed, room = state->avail_out;

		/* ISA-L 2.30 forgets a gzip header that two calls split, so keep the buffer full.
		 */
		if (state->avail_in < HEAD_BYTES) {
			ssize_t got;

			state->next_in =
				memmove(input->gzip->packed, state->next_in, state->avail_in);
			got = read_stored(input, (char *)state->next_in + state->avail_in,
					  PACKED_BYTES - state->avail_in, err);
			if (got < 0)
				return got;
			state->avail_in += got;
		}
		packed = state->avail_in;

		/* Another member may follow, as from `cat`, or the zeroes that fill a block. */
		if (state->block_state == ISAL_BLOCK_FINISH && (packed == 0 || !*state->next_in))
			break;
		if (state->block_state == ISAL_BLOCK_FINISH)
			isal_inflate_reset(state);
		if (isal_inflate(state) != ISAL_DECOMP_OK)
			return bad_data(input, "damaged", err);
		if (state->avail_in == packed && state->avail_out == room &&
		    state->block_state != ISAL_BLOCK_FINISH)
			return bad_data(input, "cut short", err);
	}
	return (ssize_t)(bytes - state->avail_out);
}

static ssize_t
read_zstd(struct input *input, char *buffer, size_t bytes, struct error *err)
{
	struct zstd *zstd = input->zstd;
	ZSTD_outBuffer out = {buffer, bytes};

	while (out.pos < bytes) {
		size_t before = out.pos, rc;

		if (zstd->in.pos == zstd->in.size) {
			ssize_t got = read_stored(input, zstd->packed, PACKED_BYTES, err);

			if (got < 0)
				return got;
			zstd->in = (ZSTD_inBuffer){zstd->packed, got};
		}
		if (zstd->in.size == 0 && !zstd->within_frame)
			break;
		rc = ZSTD_decompressStream(zstd->context, &out, &zstd->in);
		if (ZSTD_isError(rc))
			return error_set(err, EINVAL, "%s: cannot unpack the zstd data: %s",
					 input->path, ZSTD_getErrorName(rc));
		zstd->within_frame = rc != 0;
		if (zstd->in.size == 0 && out.pos == before && zstd->within_frame)
			return bad_data(input, "cut short", err);
	}
	return (ssize_t)out.pos;
}

/* If the head is compressed, replaces it by the start of the text. Returns its length. */
static ssize_t
unpack_head(struct input *input, ssize_t bytes, struct error *err)
{
	if (g_str_has_prefix(input->head, GZIP_MAGIC)) {
		input->gzip = g_new(struct gzip, 1);
		isal_inflate_init(&input->gzip->state);
		input->gzip->state.crc_flag = ISAL_GZIP;
		input->gzip->state.next_in = memcpy(input->gzip->packed, input->head, bytes);
		input->gzip->state.avail_in = bytes;
		input->read = read_gzip;
	} else if (g_str_has_prefix(input->head, ZSTD_MAGIC) ||
		   g_str_has_prefix(input->head, ZSTD_SKIPPED_MAGIC)) {
		input->zstd = g_new0(struct zstd, 1);
		input->zstd->context = ZSTD_createDCtx();
		input->zstd->in =
			(ZSTD_inBuffer){memcpy(input->zstd->packed, input->head, bytes), bytes};
		input->read = read_zstd;
	} else {
		return bytes;
	}
	return input->read(input, input->head, HEAD_BYTES, err);
}

int
input_open(const char *path, struct input **opened, struct error *err)
{
	int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	struct input *input;
	ssize_t got;

	if (fd < 0)
		return error_set(err, EINVAL, "cannot open %s: %s", path, strerror(errno));
	input = g_new0(struct input, 1);
	input->path = path;
	input->fd = fd;
	input->read = read_stored;

	got = read_stored(input, input->head, HEAD_BYTES, err);
	if (got > 0)
		got = unpack_head(input, got, err);
	if (got >= 0 && memchr(input->head, '\0', MIN(got, 16)) != NULL)
		got = error_set(
			err, EINVAL,
			"%s is binary or UTF-16; save it as UTF-8 text, plain, gzip or zstd", path);
	if (got < 0) {
		input_close(input);
		return (int)got;
	}

	input->head[got] = '\0';
	input->head_bytes = got;
	if (strncmp(input->head, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		input->offset = input->mark_bytes = strlen(BYTE_ORDER_MARK);
	*opened = input;
	return 0;
}

void
input_close(struct input *input)
{
	if (input == NULL)
		return;
	close(input->fd);
	if (input->zstd != NULL)
		ZSTD_freeDCtx(input->zstd->context);
	g_free(input->zstd);
	g_free(input->gzip);
	g_free(input);
}

const char *
input_path(const struct input *input)
{
	return input->path;
}

const char *
input_head(const struct input *input)
{
	return input->head + input->mark_bytes;
}

ssize_t
input_read(struct input *input, char *buffer, size_t bytes, struct error *err)
{
	size_t known = 0;
	ssize_t got = 0;

	if (input->offset < input->head_bytes) {
		known = MIN(bytes, input->head_bytes - input->offset);
		memcpy(buffer, input->head + input->offset, known);
	}
	if (input->head_bytes == HEAD_BYTES)
		got = input->read(input, buffer + known, bytes - known, err);
	if (got < 0)
		return got;
	input->offset += known + got;
	return (ssize_t)known + got;
}

uint64_t
input_offset(const struct input *input)
{
	return input->offset;
}

uint64_t
input_stored_offset(const struct input *input)
{
	return input->stored_offset;
}

struct json_source {
	struct input *input;
	unsigned int limit_mib;
	ssize_t rc;
	struct error *err;
};

static int
too_long(const struct input *input, unsigned int limit_mib, struct error *err)
{
	return error_set(err, EINVAL, "%s is longer than the limit of %u MiB; name another file",
			 input->path, limit_mib);
}

static size_t
feed_parser(void *buffer, size_t bytes, void *context)
{
	struct json_source *source = context;

	source->rc = input_read(source->input, buffer, bytes, source->err);
	if (source->input->offset > (uint64_t)source->limit_mib << 20)
		source->rc = too_long(source->input, source->limit_mib, source->err);
	return MAX(source->rc, 0);
}

int
input_read_json(struct input *input, unsigned int limit_mib, json_t **json, struct error *err)
{
	struct json_source source = {input, limit_mib, 0, err};
	json_error_t problem;
	struct stat status;

	*json = NULL;
	if (fstat(input->fd, &status) == 0 && status.st_size > (off_t)limit_mib << 20)
		return too_long(input, limit_mib, err);
	errno = 0;
	*json = json_load_callback(feed_parser, &source, 0, &problem);
	if (source.rc < 0) {
		g_clear_pointer(json, json_decref);
		return (int)source.rc;
	}
	if (*json == NULL && errno == ENOMEM)
		return error_set(err, ENOMEM, "%s: out of memory", input->path);
	if (*json == NULL)
		return error_set(
			err, EINVAL,
			"%s:%d:%d: %s; it must be whole, and one JSON object without comments",
			input->path, problem.line, problem.column, problem.text);
	return 0;
}
