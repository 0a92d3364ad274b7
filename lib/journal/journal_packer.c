/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_packer.h"

#include <endian.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/worker.h"
#include "journal/journal_file.h"

#define DRAFT_NAME ".journal-draft"
/*
 * Records are mostly digits, and the highest level stores a fifth less of them than a fast one. Its
 * own tables would take 32 MB.
 */
#define LEVEL 19
#define CHAIN_LOG 20
#define HASH_LOG 18
/* Well above the largest file that any release wrote. */
#define TEXT_MAX_BYTES (64 << 20)

struct journal_packer {
	int folder_fd;
	struct worker *worker;
	atomic_bool stopping;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ZSTD_CCtx, ZSTD_freeCCtx)

/* A block at a time, so that stopping never waits long. */
static bool
write_frame(const struct journal_packer *packer, int plain_fd, FILE *out)
{
	g_autoptr(ZSTD_CCtx) context = ZSTD_createCCtx();
	g_autofree char *text = g_malloc(ZSTD_BLOCKSIZE_MAX);
	g_autofree char *packed = g_malloc(ZSTD_CStreamOutSize());
	off_t bytes = lseek(plain_fd, 0, SEEK_END), at = 0;

	if (context == NULL || bytes <= 0 || bytes > TEXT_MAX_BYTES)
		return false;
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(context, ZSTD_c_chainLog, CHAIN_LOG);
	ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, HASH_LOG);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	ZSTD_CCtx_setPledgedSrcSize(context, bytes);

	while (at < bytes) {
		ssize_t got = pread(plain_fd, text, ZSTD_BLOCKSIZE_MAX, at);
		ZSTD_inBuffer in = {text, got};
		size_t pending;

		if (got <= 0 || packer->stopping)
			return false;
		at += got;
		do {
			ZSTD_outBuffer part = {packed, ZSTD_CStreamOutSize()};

			pending = ZSTD_compressStream2(context, &part, &in,
						       at < bytes ? ZSTD_e_flush : ZSTD_e_end);
			if (ZSTD_isError(pending) || fwrite(packed, 1, part.pos, out) < part.pos)
				return false;
		} while (pending > 0);
	}
	return true;
}

static bool
write_span(int plain_fd, FILE *out)
{
	g_autofree char *line =
		g_strdup_printf("\n%s}\n", journal_span_record(journal_file_span(plain_fd)).text);
	const uint32_t header[] = {htole32(ZSTD_MAGIC_SKIPPABLE_START), htole32(strlen(line))};

	return fwrite(header, sizeof(header), 1, out) == 1 && fputs(line, out) >= 0;
}

/* The plain file goes only once the packed one is safely on the disk. */
static bool
pack_file(const struct journal_packer *packer, int plain_fd, uint32_t number)
{
	int folder_fd = packer->folder_fd;
	int fd = openat(folder_fd, DRAFT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	FILE *out = fd >= 0 ? fdopen(fd, "w") : NULL;
	struct stat plain;
	bool whole;

	if (out == NULL)
		return false;
	whole = write_frame(packer, plain_fd, out) && write_span(plain_fd, out) &&
		fflush(out) == 0 && fdatasync(fd) == 0;
	fclose(out);

	/* It may have been removed meanwhile, and must not come back. */
	return whole && fstat(plain_fd, &plain) == 0 && plain.st_nlink > 0 &&
	       renameat(folder_fd, DRAFT_NAME, folder_fd,
			journal_packed_name(SERIES_ALL, number).text) == 0 &&
	       fsync(folder_fd) == 0;
}

static void
pack_all(void *context)
{
	struct journal_packer *packer = context;
	struct file_numbers numbers;

	unlinkat(packer->folder_fd, DRAFT_NAME, 0); /* as a crash left it */
	if (journal_file_numbers(packer->folder_fd, SERIES_ALL, &numbers) < 0)
		return;
	/* The oldest may soon be removed, so they come last. */
	for (uint32_t n = numbers.current - 1; n >= numbers.oldest && !packer->stopping; n--) {
		struct file_name name = journal_file_name(SERIES_ALL, n);
		int fd;

		if (numbers.current - n > JOURNAL_FILES_MAX)
			break;
		fd = openat(packer->folder_fd, name.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
		if (fd < 0)
			continue;
		unlinkat(packer->folder_fd, pack_file(packer, fd, n) ? name.text : DRAFT_NAME, 0);
		close(fd);
	}
}

int
journal_packer_start(int folder_fd, struct journal_packer **started, struct error *err)
{
	/* One task runs, and one more waits for the files that came since. */
	const struct worker_settings settings = {"sonde-packer", 2};
	struct worker *worker;
	int rc = worker_start(&settings, &worker, err);

	if (rc < 0)
		return rc;
	*started = g_new(struct journal_packer, 1);
	**started = (struct journal_packer){folder_fd, worker};
	return 0;
}

void
journal_packer_stop(struct journal_packer *packer)
{
	if (packer == NULL)
		return;
	packer->stopping = true;
	worker_stop(packer->worker);
	g_free(packer);
}

void
journal_packer_wake(struct journal_packer *packer)
{
	worker_collect(packer->worker);
	worker_submit(packer->worker, &(struct task){pack_all, NULL, packer});
}

int
journal_file_text(int fd)
{
	off_t packed_bytes = lseek(fd, 0, SEEK_END);
	g_autofree char *packed = NULL, *text = NULL;
	unsigned long long bytes;
	uint32_t magic = 0;
	int text_fd;

	if (pread(fd, &magic, sizeof(magic), 0) < 0 || le32toh(magic) != ZSTD_MAGICNUMBER) {
		text_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
		return text_fd >= 0 ? text_fd : error_code(errno);
	}

	if (packed_bytes > TEXT_MAX_BYTES)
		return -EBADMSG;
	packed = g_malloc(packed_bytes);
	if (pread(fd, packed, packed_bytes, 0) != packed_bytes)
		return -EIO;
	bytes = ZSTD_getFrameContentSize(packed, packed_bytes);
	if (bytes > TEXT_MAX_BYTES)
		return -EBADMSG;
	text = g_malloc(bytes);
	if (ZSTD_decompress(text, bytes, packed, packed_bytes) != bytes)
		return -EBADMSG;

	text_fd = memfd_create("journal", MFD_CLOEXEC);
	if (text_fd < 0)
		return error_code(errno);
	if (write(text_fd, text, bytes) == (ssize_t)bytes)
		return text_fd;
	close(text_fd);
	return -ENOMEM;
}
