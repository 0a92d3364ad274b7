/* SPDX-License-Identifier: BSD-3-Clause */
#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/nanotime.h"
#include "client/cross_stamp.h"
#include "client/instant.h"
#include "client/kernel_view.h"
#include "client/piece.h"
#include "client/sonde.h"

#undef sonde_convert

#define LOOK_AGAIN_NS (100 * NS_PER_MS)
#define CLOCK_KINDS (SONDE_CLOCK_TSC + 1)
#define OUT_OF_LINE __attribute__((noinline, cold))

struct sonde {
	struct sonde_head head;
	const struct segment *segment; /* a new file is mapped at the same address */
	_Atomic int fd; /* of that file. Its lock asks the daemon to sample more often */
	_Atomic ino_t inode;
	_Atomic int64_t look_again_ns;
	char boot_id[BOOT_ID_SIZE];
	char path[PATH_MAX + sizeof(SEGMENT_FILE)];
};

static_assert(sizeof(struct sonde_time) == 40 && sizeof(struct sonde_advice) == 16 &&
		      offsetof(struct sonde_piece, at_first) == 32 &&
		      offsetof(struct sonde_piece, generation) == 72 &&
		      sizeof(struct sonde_piece) == 96,
	      "programs are compiled against this layout");

struct last_now {
	uint64_t timescale_id;
	int64_t cluster_ns;
};

_Thread_local struct sonde_piece sonde_pieces[CLOCK_KINDS];
static _Thread_local struct last_now last_now, last_of_other_timescale;

static _Atomic int64_t namespace_offset_ns;

static int
learn_namespace(void)
{
	int64_t offset_ns;
	int rc = kernel_namespace_offset(&offset_ns);

	if (rc == 0)
		namespace_offset_ns = offset_ns;
	memset(sonde_pieces, 0, sizeof(sonde_pieces));
	return rc;
}

/* A child may be born into another time namespace. */
static void
after_fork(void)
{
	learn_namespace();
}

static void
watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork);
}

/* Maps the file at the handle's path, unless that is the one mapped already. */
static int
attach(struct sonde *sonde)
{
	int fd = open(sonde->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct segment *segment = NULL;
	struct stat status;
	int rc = -EEXIST;

	if (fd < 0)
		return -errno;
	if (fstat(fd, &status) == 0 && status.st_ino != sonde->inode)
		rc = segment_map(fd, PROT_READ, sonde->boot_id, &segment);
	if (rc < 0) {
		close(fd);
		return rc;
	}

	if (!sonde->segment) {
		sonde->segment = segment;
		sonde->head.generation = (const uint64_t *)&segment->generation;
	} else if (mremap(segment, sizeof(*segment), sizeof(*segment),
			  MREMAP_MAYMOVE | MREMAP_FIXED, sonde->segment) == MAP_FAILED) {
		segment_unmap(segment);
		close(fd);
		return -ENOMEM;
	}
	fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
	fd = atomic_exchange(&sonde->fd, fd);
	if (fd >= 0)
		close(fd);
	sonde->inode = status.st_ino;
	return 0;
}

/* A daemon that found no segment to continue has made a new file. One thread at a time looks. */
static OUT_OF_LINE bool
attach_successor(struct sonde *sonde)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW) - namespace_offset_ns;
	int64_t due_ns = sonde->look_again_ns;

	return now_ns >= due_ns &&
	       atomic_compare_exchange_strong(&sonde->look_again_ns, &due_ns,
					      now_ns + LOOK_AGAIN_NS) &&
	       attach(sonde) == 0;
}

int
sonde_open(const char *run_dir, struct sonde **opened)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	char folder[PATH_MAX];
	struct sonde *sonde;
	int rc;

	*opened = NULL;
	if (!run_dir)
		run_dir = secure_getenv("SONDE_DIR");
	if (!realpath(run_dir && *run_dir ? run_dir : RUN_DIR_DEFAULT, folder))
		return -errno;
	sonde = calloc(1, sizeof(*sonde));
	if (!sonde)
		return -ENOMEM;
	sonde->fd = -1;
	snprintf(sonde->path, sizeof(sonde->path), "%s/" SEGMENT_FILE, folder);

	pthread_once(&once, watch_forks);
	rc = kernel_boot_id(sonde->boot_id);
	if (rc == 0)
		rc = learn_namespace();
	if (rc == 0)
		rc = attach(sonde);
	if (rc == 0)
		*opened = sonde;
	else
		free(sonde);
	return rc;
}

void
sonde_close(struct sonde *sonde)
{
	if (!sonde)
		return;
	segment_unmap(sonde->segment);
	close(sonde->fd);
	free(sonde);
}

static int
result_of(enum sonde_state state)
{
	static const int results[] = {
		[SONDE_NO_TIME] = -ENODATA, [SONDE_STALE] = -ESTALE, [SONDE_NOT_PLACED] = -ERANGE};

	return results[state];
}

static enum sonde_state
model_now(const struct sonde *sonde, struct model *model)
{
	return model_find(sonde->segment, clock_ns(CLOCK_MONOTONIC_RAW) - namespace_offset_ns,
			  model);
}

/* Tells a dead daemon from a stamp that a live one cannot place. */
static enum sonde_state
find_piece(struct sonde *sonde, enum sonde_clock clock, int64_t stamp, struct sonde_piece *piece)
{
	enum sonde_state state =
		piece_find(sonde->segment, clock, namespace_offset_ns, stamp, piece);
	struct model model;

	if (state_has_time(state) || state == SONDE_NO_TIME)
		return state;
	if (model_now(sonde, &model) == SONDE_STALE)
		return attach_successor(sonde) ? find_piece(sonde, clock, stamp, piece)
					       : SONDE_STALE;
	if (clock == SONDE_CLOCK_LOCAL && stamp > clock_ns(CLOCK_MONOTONIC_RAW))
		return SONDE_NOT_PLACED;
	return state;
}

static OUT_OF_LINE int
convert_afresh(struct sonde *sonde, enum sonde_clock clock, int64_t stamp, struct sonde_time *time)
{
	bool known = clock < CLOCK_KINDS;
	enum sonde_state state =
		known ? find_piece(sonde, clock, stamp, &sonde_pieces[clock]) : SONDE_NOT_PLACED;

	if (state_has_time(state)) {
		*time = sonde_piece_time(&sonde_pieces[clock], stamp);
		return 0;
	}
	*time = (struct sonde_time){.state = state};
	return known ? result_of(state) : -EINVAL;
}

int
sonde_convert(struct sonde *sonde, enum sonde_clock clock, int64_t stamp, struct sonde_time *time)
{
	if (clock >= CLOCK_KINDS || !sonde_piece_fits(&sonde_pieces[clock], sonde, stamp))
		return convert_afresh(sonde, clock, stamp, time);
	sonde_piece_store(&sonde_pieces[clock], stamp, time);
	return 0;
}

size_t
sonde_convert_batch(struct sonde *sonde, enum sonde_clock clock, const int64_t *stamps,
		    size_t count, struct sonde_time *times)
{
	size_t failed = 0;

	for (size_t i = 0; i < count;) {
		int rc = sonde_convert(sonde, clock, stamps[i], &times[i]);

		i++;
		if (rc < 0)
			failed++;
		else
			i += piece_convert_many(&sonde_pieces[clock], stamps + i, count - i,
						times + i);
	}
	return count - failed;
}

/* The slow path of sonde_now(), which keeps the time from going back. */
static OUT_OF_LINE int
now_with_care(struct sonde *sonde, int64_t raw_ns, struct sonde_time *time)
{
	struct last_now *last = &last_now, other = last_of_other_timescale;
	int rc = sonde_convert(sonde, SONDE_CLOCK_LOCAL, raw_ns, time);

	if (rc < 0)
		return rc;
	/* The timescale before is remembered too, for a thread that reads two daemons in turn. */
	if (time->timescale_id != last->timescale_id) {
		last_of_other_timescale = *last;
		*last = other;
	}
	if (time->timescale_id == last->timescale_id) {
		time->cluster_ns = MAX(time->cluster_ns, last->cluster_ns);
		time->latest_ns = MAX(time->latest_ns, last->cluster_ns);
	}
	*last = (struct last_now){time->timescale_id, time->cluster_ns};
	return 0;
}

int
sonde_now(struct sonde *sonde, struct sonde_time *time)
{
	const struct sonde_piece *piece = &sonde_pieces[SONDE_CLOCK_LOCAL];
	int64_t raw_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	struct sonde_time now = sonde_piece_time(piece, raw_ns);

	if (!sonde_piece_fits(piece, sonde, raw_ns) || now.timescale_id != last_now.timescale_id ||
	    now.cluster_ns < last_now.cluster_ns)
		return now_with_care(sonde, raw_ns, time);
	last_now.cluster_ns = now.cluster_ns;
	*time = now;
	return 0;
}

static enum sonde_state
live_model(struct sonde *sonde, struct model *model)
{
	enum sonde_state state = model_now(sonde, model);

	return state == SONDE_STALE && attach_successor(sonde) ? model_now(sonde, model) : state;
}

static enum sonde_state
find_raw(struct sonde *sonde, int64_t cluster_ns, struct sonde_stamp *raw)
{
	struct model model;
	enum sonde_state state = live_model(sonde, &model);

	return state_has_time(state) ? instant_to_raw(sonde->segment, &model, cluster_ns, raw)
				     : state;
}

int
sonde_convert_back(struct sonde *sonde, enum sonde_clock clock, int64_t cluster_ns,
		   struct sonde_stamp *stamp)
{
	bool known = clock < CLOCK_KINDS;
	enum sonde_state state = known ? find_raw(sonde, cluster_ns, stamp) : SONDE_NOT_PLACED;
	int64_t shift_ns = namespace_offset_ns;

	if (state_has_time(state) && clock == SONDE_CLOCK_LOCAL) {
		stamp->stamp += shift_ns;
		stamp->earliest += shift_ns;
		stamp->latest += shift_ns;
	} else if (state_has_time(state) &&
		   !cross_stamp_reading_at(sonde->segment, (enum ring_name)clock, shift_ns,
					   stamp)) {
		state = SONDE_NOT_PLACED;
	}
	if (!state_has_time(state))
		*stamp = (struct sonde_stamp){.state = state};
	return known ? result_of(state) : -EINVAL;
}

static int
find_utc(const struct sonde *sonde, enum sonde_state state, const struct sonde_stamp *raw,
	 struct sonde_utc *utc)
{
	*utc = (struct sonde_utc){0};
	if (!state_has_time(state))
		return result_of(state);
	return instant_to_utc(sonde->segment, raw, utc) ? 0 : -ENOMSG;
}

int
sonde_utc_now(struct sonde *sonde, struct sonde_utc *utc)
{
	struct model model;
	enum sonde_state state = live_model(sonde, &model);
	int64_t raw_ns = clock_ns(CLOCK_MONOTONIC_RAW) - namespace_offset_ns;

	return find_utc(sonde, state, &(struct sonde_stamp){raw_ns, raw_ns, raw_ns}, utc);
}

int
sonde_utc_at(struct sonde *sonde, int64_t cluster_ns, struct sonde_utc *utc)
{
	struct sonde_stamp raw = {0};
	enum sonde_state state = find_raw(sonde, cluster_ns, &raw);
	int rc = find_utc(sonde, state, &raw, utc);

	return rc == -ENOMSG && raw.stamp > clock_ns(CLOCK_MONOTONIC_RAW) - namespace_offset_ns
		       ? -ERANGE
		       : rc;
}

int
sonde_reference(struct sonde *sonde, char name[SONDE_NAME_SIZE], uint64_t *timescale_id)
{
	struct model model;
	enum sonde_state state = live_model(sonde, &model);

	if (!state_has_time(state))
		model = (struct model){0};
	snprintf(name, SONDE_NAME_SIZE, "%.*s", SONDE_NAME_SIZE - 1, model.reference);
	*timescale_id = model.timescale_id;
	return result_of(state);
}

int
sonde_throttle(struct sonde *sonde, struct sonde_advice *advice)
{
	/* The coarse clock is a few times cheaper, and good enough for an expiry. */
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE) - namespace_offset_ns;
	uint64_t word = atomic_load_explicit(&sonde->segment->throttle, memory_order_relaxed);
	unsigned action = word & THROTTLE_ACTION_MASK;
	uint16_t load = word >> THROTTLE_LOAD_SHIFT;

	if (now_ns >= (int64_t)word || action > SONDE_ACTION_FALLBACK_CPU) {
		*advice = (struct sonde_advice){SONDE_ACTION_NONE, NAN};
		return attach_successor(sonde) ? sonde_throttle(sonde, advice) : -ESTALE;
	}
	advice->action = action;
	advice->utilization =
		load == THROTTLE_LOAD_UNKNOWN ? NAN : load / (double)THROTTLE_LOAD_FULL;
	return 0;
}

const char *
sonde_state_name(enum sonde_state state)
{
	static const char *const names[] = {"no_time", "in_sync", "holdover", "stale",
					    "not_placed"};

	return state < ARRAY_SIZE(names) ? names[state] : "unknown";
}

const char *
sonde_strerror(int result)
{
	switch (-result) {
	case ENOENT:
		return "no " SEGMENT_FILE
		       " in the run folder; start sonded, or set SONDE_DIR to its "
		       "--run-dir";
	case ESTALE:
		return "sonded is not running, or was not at that time; start it";
	case ENODATA:
		return "sonded has no cluster time; see `sonde status`, or wait with `sonde wait`";
	case ERANGE:
		return "the stamp is not in the last minutes or is too far ahead, or its clock "
		       "stepped or is not followed; use CLOCK_MONOTONIC_RAW and convert sooner";
	case ENOMSG:
		return "UTC is unknown: no host's wall clock is synchronised, or no majority "
		       "agrees; "
		       "see `sonde now`";
	case EBADMSG:
		return SEGMENT_FILE " is damaged or cut short; restart sonded to replace it";
	case EPROTONOSUPPORT:
		return SEGMENT_FILE " has another version; use the libsonde that came with sonded";
	case ENOMEDIUM:
		return "cannot tell this process's boot and time namespace; mount /proc, and open "
		       "before unshare(CLONE_NEWTIME)";
	default:
		return strerror(-result);
	}
}
