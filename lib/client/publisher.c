/* SPDX-License-Identifier: BSD-3-Clause */
#include "client/publisher.h"

#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "client/cross_stamp.h"
#include "client/kernel_view.h"
#include "client/piece.h"

#define SEGMENT_MODE 0644
/* Cross-timestamps closer than this would give a poor rate, and shorten the history. */
#define LEAST_WALL_SPAN_NS (4 * NS_PER_MS)
#define LEAST_TSC_SPAN_NS (100 * NS_PER_MS)
/* How often the kernel itself checks the TSC. */
#define TSC_WATCHDOG_NS (500 * NS_PER_MS)

struct publisher {
	struct segment *segment;
	int fd;
	int64_t namespace_offset_ns;
	int64_t tsc_due_ns, trust_due_ns;
	bool tsc_trusted;
	struct model model; /* the latest entries */
	struct cross_stamp cross_stamps[RING_COUNT];
};

static bool
read_latest(const struct segment *segment, enum ring_name ring, void *entry)
{
	uint64_t appended = segment_appended(segment, ring);

	return appended == 0 || segment_read(segment, ring, appended - 1, entry);
}

/* Readers keep a file mapped, so one that will not do is replaced, and never cut or rewritten. */
static bool
continue_segment(struct publisher *publisher, const char *path, const char *boot_id)
{
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	struct segment *segment = NULL;
	struct stat status;
	bool mapped;

	if (fd < 0)
		return false;
	mapped = fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
		 status.st_mode == (S_IFREG | SEGMENT_MODE) &&
		 segment_map(fd, PROT_READ | PROT_WRITE, boot_id, &segment) == 0;
	if (!mapped) {
		close(fd);
		return false;
	}
	if (!read_latest(segment, RING_MODELS, &publisher->model) ||
	    !read_latest(segment, RING_WALL, &publisher->cross_stamps[RING_WALL]) ||
	    !read_latest(segment, RING_TSC, &publisher->cross_stamps[RING_TSC]) ||
	    posix_fallocate(fd, 0, sizeof(*segment)) != 0) {
		*publisher =
			(struct publisher){.namespace_offset_ns = publisher->namespace_offset_ns};
		segment_unmap(segment);
		close(fd);
		return false;
	}
	/* That of release 0.1.0 has just grown by the ring for UTC. */
	if (segment->size_bytes < sizeof(*segment))
		segment->size_bytes = sizeof(*segment);
	publisher->segment = segment;
	publisher->fd = fd;
	return true;
}

/* Returns NULL and sets errno on failure. */
static struct segment *
format_segment(int fd, const char *boot_id)
{
	struct segment *segment;
	uint64_t generation;

	if (fchmod(fd, SEGMENT_MODE) < 0 || getrandom(&generation, sizeof(generation), 0) < 0)
		return NULL;
	/* With holes in the file, a full disk would later kill the daemon with SIGBUS. */
	errno = posix_fallocate(fd, 0, sizeof(*segment));
	if (errno)
		return NULL;
	segment = mmap(NULL, sizeof(*segment), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (segment == MAP_FAILED)
		return NULL;

	memcpy(segment->magic, SEGMENT_MAGIC, sizeof(segment->magic));
	memcpy(segment->boot_id, boot_id, BOOT_ID_SIZE);
	segment->version = SEGMENT_VERSION;
	segment->size_bytes = sizeof(*segment);
	segment->generation = generation;
	return segment;
}

static int
create_segment(struct publisher *publisher, const char *path, const char *boot_id,
	       struct error *err)
{
	char draft[PATH_MAX + sizeof(".XXXXXX")];
	int fd, rc = 0;

	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return error_errno(err, errno, "cannot create %s; choose another --run-dir", path);
	publisher->segment = format_segment(fd, boot_id);
	if (!publisher->segment || rename(draft, path) < 0) {
		rc = error_errno(err, errno, "cannot write %s; choose another --run-dir", path);
		unlink(draft);
		if (publisher->segment)
			segment_unmap(publisher->segment);
		close(fd);
	}
	publisher->fd = fd;
	return rc;
}

int
publisher_open(const char *run_dir, struct publisher **opened, struct error *err)
{
	struct publisher *publisher = g_new0(struct publisher, 1);
	char path[PATH_MAX], boot_id[BOOT_ID_SIZE];
	int rc = 0;

	if (snprintf(path, sizeof(path), "%s/" SEGMENT_FILE, run_dir) >= (int)sizeof(path))
		rc = error_set(err, EINVAL, "the path of --run-dir is too long; choose another");
	else if (kernel_boot_id(boot_id) < 0 ||
		 kernel_namespace_offset(&publisher->namespace_offset_ns) < 0)
		rc = error_set(err, ENOMEDIUM, "%s", sonde_strerror(-ENOMEDIUM));
	else if (!continue_segment(publisher, path, boot_id))
		rc = create_segment(publisher, path, boot_id, err);

	if (rc < 0)
		g_free(publisher);
	else
		*opened = publisher;
	return rc;
}

void
publisher_close(struct publisher *publisher)
{
	if (!publisher)
		return;
	publisher_time(publisher, clock_ns(CLOCK_MONOTONIC_RAW),
		       &(struct published_time){.state = SONDE_STALE});
	publisher->segment->throttle = 0;
	segment_unmap(publisher->segment);
	close(publisher->fd);
	g_free(publisher);
}

bool
publisher_has_readers(const struct publisher *publisher)
{
	struct flock lock = {.l_type = F_WRLCK};

	return fcntl(publisher->fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

static void
append_cross_stamp(struct publisher *publisher, enum ring_name ring, struct cross_stamp reading)
{
	cross_stamp_follow(&reading, segment_appended(publisher->segment, ring),
			   &publisher->cross_stamps[ring]);
	segment_append(publisher->segment, ring, &reading);
	publisher->cross_stamps[ring] = reading;
}

void
publisher_time(struct publisher *publisher, int64_t now_raw_ns, const struct published_time *time)
{
	const struct offset *offset = &time->model;
	int64_t shift_ns = publisher->namespace_offset_ns;
	int64_t from_ns = MAX(now_raw_ns - shift_ns, publisher->model.from_ns);
	struct model model = {from_ns, from_ns + PUBLISHER_LEASE_NS, .state = time->state};

	if (state_has_time(model.state) &&
	    !isfinite(offset->drift_ppb + offset->drift_lo_ppb + offset->drift_hi_ppb))
		model.state = SONDE_NO_TIME;
	if (state_has_time(model.state)) {
		struct offset second_later =
			offset_carry(offset, offset->t_ns + NS_PER_S, time->max_wander_ppb_per_s);

		if (time->expires_raw_ns != TIME_NEVER)
			model.until_ns = MIN(model.until_ns, time->expires_raw_ns - shift_ns);
		model.timescale_id = time->timescale_id;
		model.t_ns = offset->t_ns - shift_ns;
		model.cluster_ns = offset->t_ns + offset->ns;
		model.earliest_ns = offset->t_ns + MIN(offset->lo_ns, offset->ns);
		model.latest_ns = offset->t_ns + MAX(offset->hi_ns, offset->ns);
		model.drift_ppb = offset->drift_ppb;
		model.drift_lo_ppb = fmin(offset->drift_lo_ppb, offset->drift_ppb);
		model.drift_hi_ppb = fmax(offset->drift_hi_ppb, offset->drift_ppb);
		model.wander_ppb_per_s = second_later.drift_hi_ppb - offset->drift_hi_ppb;
		snprintf(model.reference, sizeof(model.reference), "%s", time->reference);
		/* The layout has no room for a long name. Queries take its short form too. */
		if (strlen(time->reference) >= sizeof(model.reference))
			model.reference[strcspn(model.reference, ".")] = '\0';
	}

	struct utc_entry utc = {from_ns, from_ns};

	if (state_has_time(model.state) && time->utc != NULL) {
		utc = (struct utc_entry){from_ns, model.until_ns, *time->utc};
		utc.reading.t_ns -= shift_ns;
	}
	segment_append(publisher->segment, RING_UTC, &utc);
	segment_append(publisher->segment, RING_MODELS, &model);
	publisher->model = model;
}

void
publisher_wall(struct publisher *publisher, int64_t raw_ns, int64_t wall_ns, int64_t uncertainty_ns)
{
	struct cross_stamp reading = {wall_ns, raw_ns - publisher->namespace_offset_ns,
				      .uncertainty_ns = MIN(uncertainty_ns, INT32_MAX)};
	int64_t now_ns;

	if (reading.raw_ns - publisher->cross_stamps[RING_WALL].raw_ns >= LEAST_WALL_SPAN_NS)
		append_cross_stamp(publisher, RING_WALL, reading);

	now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	if (now_ns < publisher->tsc_due_ns)
		return;
	publisher->tsc_due_ns = now_ns + LEAST_TSC_SPAN_NS;
	/* The kernel drops a TSC that turns out to be unsound, so keep asking. */
	if (now_ns >= publisher->trust_due_ns) {
		publisher->tsc_trusted = kernel_trusts_tsc();
		publisher->trust_due_ns = now_ns + TSC_WATCHDOG_NS;
	}
	if (publisher->tsc_trusted &&
	    cross_stamp_take(RING_TSC, publisher->namespace_offset_ns, &reading))
		append_cross_stamp(publisher, RING_TSC, reading);
}

void
publisher_throttle(struct publisher *publisher, enum sonde_action action, double utilization)
{
	uint64_t expiry_ns =
		clock_ns(CLOCK_MONOTONIC) - publisher->namespace_offset_ns + PUBLISHER_LEASE_NS;
	uint64_t load = THROTTLE_LOAD_UNKNOWN;

	if (utilization >= 0)
		load = fmin(round(utilization * THROTTLE_LOAD_FULL), THROTTLE_LOAD_UNKNOWN - 1);
	atomic_store_explicit(&publisher->segment->throttle,
			      expiry_ns >> THROTTLE_EXPIRY_SHIFT << THROTTLE_EXPIRY_SHIFT |
				      load << THROTTLE_LOAD_SHIFT | action,
			      memory_order_relaxed);
}
