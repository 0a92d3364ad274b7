/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recording_file.h"

#include <endian.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/torn_line.h"
#include "recording/recording_rows.h"

#define FRAME_MAX_BYTES ZSTD_COMPRESSBOUND(RECORDING_BLOCK_BYTES)
/* The fastest, since a poll core can make 400 MB of rows a second. */
#define LEVEL 1
/* A power cut can leave several frames torn. */
#define TORN_MAX_BYTES (16 * FRAME_MAX_BYTES)

static bool
starts_with_header(const struct recording_file *file, int fd)
{
	g_autofree char *start = g_malloc(FRAME_MAX_BYTES);
	g_autofree char *text = g_malloc(RECORDING_BLOCK_BYTES);
	char header[ROWS_MAX_BYTES];
	size_t header_bytes = recording_put_header(header) - header;
	ssize_t got = read(fd, start, FRAME_MAX_BYTES);
	size_t bytes = MAX(got, 0);

	if (file->packer != NULL) {
		bytes = ZSTD_findFrameCompressedSize(start, bytes);
		if (!ZSTD_isError(bytes))
			bytes = ZSTD_decompress(text, RECORDING_BLOCK_BYTES, start, bytes);
	}
	return !ZSTD_isError(bytes) && bytes >= header_bytes &&
	       memcmp(file->packer != NULL ? text : start, header, header_bytes) == 0;
}

/* As torn_line_cut(), for what follows the last whole frame. */
static off_t
torn_frame_cut(int fd, off_t size)
{
	const uint32_t magic = htole32(ZSTD_MAGICNUMBER);
	const off_t from = MAX(size - (off_t)TORN_MAX_BYTES, 0);
	g_autofree char *tail = g_malloc(size - from), *text = g_malloc(RECORDING_BLOCK_BYTES);

	if (pread(fd, tail, size - from, from) != size - from)
		return -EIO;
	for (off_t at = size - from - (off_t)sizeof(magic); at >= 0; at--) {
		size_t bytes;

		if (memcmp(tail + at, &magic, sizeof(magic)) != 0)
			continue;
		bytes = ZSTD_findFrameCompressedSize(tail + at, size - from - at);
		if (ZSTD_isError(bytes) ||
		    ZSTD_isError(ZSTD_decompress(text, RECORDING_BLOCK_BYTES, tail + at, bytes)))
			continue;
		size = from + at + (off_t)bytes;
		return ftruncate(fd, size) < 0 ? error_code(errno) : size;
	}
	return -EBADMSG;
}

static int
continue_recording(struct recording_file *file, off_t size, struct error *err)
{
	int fd = open(file->path, O_RDWR | O_CLOEXEC);
	bool ours = starts_with_header(file, fd);

	if (ours)
		file->bytes = file->packer != NULL ? torn_frame_cut(fd, size) : torn_line_cut(fd);
	if (fd >= 0)
		close(fd);
	if (!ours)
		return error_set(err, EINVAL,
				 "--record: %s exists and is not a recording of this version; "
				 "remove it or choose another name",
				 file->path);
	if (file->bytes < 0)
		return error_errno(err, (int)-file->bytes, "--record: cannot continue %s",
				   file->path);
	return 0;
}

int
recording_file_open(struct recording_file *file, const char *path, int64_t limit_bytes,
		    struct error *err)
{
	struct stat status;

	*file = (struct recording_file){g_strdup(path), -1};
	if (g_str_has_suffix(file->path, ".gz"))
		return error_set(
			err, EINVAL,
			"--record: %s would not be gzipped; end the name in .zst to have it "
			"compressed",
			file->path);
	if (g_str_has_suffix(file->path, ".zst")) {
		if ((file->packer = ZSTD_createCCtx()) == NULL)
			return error_no_memory(err);
		ZSTD_CCtx_setParameter(file->packer, ZSTD_c_compressionLevel, LEVEL);
		ZSTD_CCtx_setParameter(file->packer, ZSTD_c_checksumFlag, 1);
	}

	file->fd = open(file->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return error_set(err, EINVAL,
				 "--record: cannot open %s: %s; name a file in a writable folder",
				 file->path, strerror(errno));
	/* A pipe fills no disk. */
	if (!S_ISREG(status.st_mode))
		return 0;
	file->limit_bytes = limit_bytes;
	return status.st_size > 0 ? continue_recording(file, status.st_size, err) : 0;
}

void
recording_file_close(struct recording_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	ZSTD_freeCCtx(file->packer);
	g_free(file->path);
}

static void
end_recording(struct recording_file *file, const char *cause)
{
	bool whole = ftruncate(file->fd, file->bytes) == 0;

	file->ended = true;
	log_warning("cannot write %s: %s; the recording ends here%s, and probing goes on",
		    file->path, cause, whole ? "" : ", perhaps within a row");
}

static void
append_stored(struct recording_file *file, const char *stored, size_t bytes)
{
	/* An operator may have emptied the file. */
	file->bytes = lseek(file->fd, 0, SEEK_END);
	if (file->limit_bytes > 0 && file->bytes + (int64_t)bytes > file->limit_bytes)
		end_recording(file, "it has reached --record-size");
	for (size_t done = 0; done < bytes && !file->ended;) {
		ssize_t written = write(file->fd, stored + done, bytes - done);

		if (written < 0)
			end_recording(file, strerror(errno));
		done += MAX(written, 0);
	}
}

void
recording_file_append(struct recording_file *file, const char *rows, size_t bytes)
{
	g_autofree char *frame = NULL;

	if (file->ended)
		return;
	if (file->packer == NULL) {
		append_stored(file, rows, bytes);
		return;
	}
	frame = g_malloc(FRAME_MAX_BYTES);
	bytes = ZSTD_compress2(file->packer, frame, FRAME_MAX_BYTES, rows, bytes);
	if (ZSTD_isError(bytes))
		end_recording(file, ZSTD_getErrorName(bytes));
	else
		append_stored(file, frame, bytes);
}
