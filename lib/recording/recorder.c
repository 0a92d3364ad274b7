/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recorder.h"

#include <glib.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/counter.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/ring.h"
#include "base/thread.h"
#include "recording/recording_file.h"
#include "recording/recording_rows.h"

/* 10 MB a lane, which bridges a stall of 30 ms at a million exchanges a second. */
#define LANE_EXCHANGES 32768
#define BATCH_EXCHANGES 256
/* Waking the worker would cost a poll core a system call, so the worker looks by itself. */
#define IDLE_PAUSE_NS (4 * NS_PER_MS)
/* Small frames pack badly, so rows wait this long for more. */
#define PACKED_WAIT_NS NS_PER_S

const struct field recorder_options[] = {
	{FIELD_OF("record", TEXT, struct recorder_settings, path), "FILE",
	 "also write every stamp, as CSV; compressed if it ends in .zst"},
	{FIELD_OF("record-size", BYTES, struct recorder_settings, size_bytes), "BYTES",
	 "the size at which that recording ends; 0: none", "8G", .most = 0x1p50},
	{0},
};

struct recorder_lane {
	alignas(64) struct ring *ring;
	uint64_t unrecorded; /* since the last push that succeeded */
	struct counter dropped;
};

struct recorder {
	json_t *settings;
	struct recorder_lane *lanes;
	unsigned lane_count;
	pthread_t thread;
	atomic_bool stopping;

	pthread_mutex_t sessions_lock; /* never held across I/O */
	GHashTable *sessions;          /* struct session_cells, by number */
	GSList *ended;                 /* numbers that the worker has yet to hear of */
	uint32_t last_session;

	/* The worker's */
	GSList *draining; /* ended sessions whose last exchanges may still be in a lane */
	struct recording_file file;
	int64_t written_ns;
	struct counter written, refused;
	uint64_t buffered_exchanges;
	size_t buffered_bytes;
	char buffer[RECORDING_BLOCK_BYTES];
};

static void
write_buffer(struct recorder *recorder)
{
	recording_file_append(&recorder->file, recorder->buffer, recorder->buffered_bytes);
	recorder->written_ns = clock_ns(CLOCK_MONOTONIC);
	counter_add(recorder->file.ended ? &recorder->refused : &recorder->written,
		    recorder->buffered_exchanges);
	recorder->buffered_bytes = recorder->buffered_exchanges = 0;
}

static void
buffer_rows(struct recorder *recorder, const struct recorded_exchange *item)
{
	struct session_cells *cells;
	size_t most_bytes;

	pthread_mutex_lock(&recorder->sessions_lock);
	cells = g_hash_table_lookup(recorder->sessions, GUINT_TO_POINTER(item->session));
	pthread_mutex_unlock(&recorder->sessions_lock);
	if (cells == NULL || recorder->file.ended) {
		counter_add(&recorder->refused, 1);
		return;
	}
	most_bytes = ROWS_MAX_BYTES + (cells->info != NULL ? strlen(cells->info) : 0);
	if (recorder->buffered_bytes + most_bytes > RECORDING_BLOCK_BYTES)
		write_buffer(recorder);
	recorder->buffered_bytes =
		recording_put_rows(recorder->buffer + recorder->buffered_bytes, item, cells) -
		recorder->buffer;
	recorder->buffered_exchanges++;
}

/* Call it once all that the lanes held at the last call has been taken. */
static void
forget_drained(struct recorder *recorder)
{
	pthread_mutex_lock(&recorder->sessions_lock);
	for (const GSList *number = recorder->draining; number != NULL; number = number->next)
		g_hash_table_remove(recorder->sessions, number->data);
	g_slist_free(recorder->draining);
	recorder->draining = g_steal_pointer(&recorder->ended);
	pthread_mutex_unlock(&recorder->sessions_lock);
}

static void *
work(void *argument)
{
	struct recorder *recorder = argument;
	const struct timespec pause = ns_timespec(IDLE_PAUSE_NS);
	unsigned rounds = 0;

	for (;;) {
		bool stopping = recorder->stopping, more = false;
		struct recorded_exchange item;

		for (unsigned i = 0; i < recorder->lane_count; i++) {
			struct ring *ring = recorder->lanes[i].ring;
			int taken = 0;

			for (; taken < BATCH_EXCHANGES && ring_pop(ring, &item); taken++)
				buffer_rows(recorder, &item);
			more |= taken == BATCH_EXCHANGES;
		}
		/* A lane that never empties has still turned over after this many rounds. */
		if (!more || ++rounds == LANE_EXCHANGES / BATCH_EXCHANGES) {
			forget_drained(recorder);
			rounds = 0;
		}
		if (more)
			continue;
		if (recorder->buffered_bytes > 0 &&
		    (stopping || recorder->file.packer == NULL ||
		     clock_ns(CLOCK_MONOTONIC) - recorder->written_ns >= PACKED_WAIT_NS))
			write_buffer(recorder);
		if (stopping)
			return NULL;
		nanosleep(&pause, NULL);
	}
}

static bool
create_lanes(struct recorder *recorder, unsigned count)
{
	recorder->lanes = aligned_alloc(alignof(struct recorder_lane),
					MAX(count, 1) * sizeof(struct recorder_lane));
	while (recorder->lanes != NULL && recorder->lane_count < count) {
		struct ring *ring = ring_create(LANE_EXCHANGES, sizeof(struct recorded_exchange));

		if (ring == NULL)
			return false;
		recorder->lanes[recorder->lane_count++] = (struct recorder_lane){.ring = ring};
	}
	return recorder->lanes != NULL;
}

static void
release(struct recorder *recorder)
{
	recording_file_close(&recorder->file);
	g_hash_table_destroy(recorder->sessions);
	g_slist_free(recorder->ended);
	g_slist_free(recorder->draining);
	for (unsigned i = 0; i < recorder->lane_count; i++)
		ring_destroy(recorder->lanes[i].ring);
	pthread_mutex_destroy(&recorder->sessions_lock);
	json_decref(recorder->settings);
	free(recorder->lanes);
	g_free(recorder);
}

int
recorder_open(const struct recorder_settings *settings, unsigned lane_count,
	      const json_t *fit_settings, struct recorder **opened, struct error *err)
{
	struct recorder *recorder = g_new0(struct recorder, 1);
	int rc;

	recorder->settings = json_deep_copy(fit_settings);
	recorder->sessions = g_hash_table_new_full(NULL, NULL, NULL, session_cells_destroy);
	pthread_mutex_init(&recorder->sessions_lock, NULL);
	rc = recording_file_open(&recorder->file, settings->path, settings->size_bytes, err);
	if (rc == 0 && recorder->file.bytes == 0)
		recorder->buffered_bytes =
			recording_put_header(recorder->buffer) - recorder->buffer;
	if (rc == 0 && !create_lanes(recorder, lane_count))
		rc = error_no_memory(err);
	if (rc == 0)
		rc = thread_start(&recorder->thread, "sonde-recorder", work, recorder, err);
	if (rc < 0)
		release(recorder);
	else
		*opened = recorder;
	return rc;
}

void
recorder_close(struct recorder *recorder)
{
	struct recorder_counts counts;

	if (recorder == NULL)
		return;
	recorder->stopping = true;
	pthread_join(recorder->thread, NULL);
	counts = recorder_counts(recorder);
	if (counts.dropped > 0)
		log_warning("the recording %s dropped %" PRIu64 " of %" PRIu64 " exchanges; %s",
			    recorder->file.path, counts.dropped, counts.dropped + counts.written,
			    recorder->file.ended ? "it had ended early"
						 : "use a longer --cadence, or a faster disk");
	release(recorder);
}

struct recorder_lane *
recorder_lane(struct recorder *recorder, unsigned index)
{
	return &recorder->lanes[index];
}

uint32_t
recorder_begin(struct recorder *recorder, const struct edge_session *session)
{
	struct session_cells *cells = session_cells_create(session, recorder->settings);

	pthread_mutex_lock(&recorder->sessions_lock);
	g_hash_table_insert(recorder->sessions, GUINT_TO_POINTER(++recorder->last_session), cells);
	pthread_mutex_unlock(&recorder->sessions_lock);
	return recorder->last_session;
}

void
recorder_end(struct recorder *recorder, uint32_t session)
{
	pthread_mutex_lock(&recorder->sessions_lock);
	recorder->ended = g_slist_prepend(recorder->ended, GUINT_TO_POINTER(session));
	pthread_mutex_unlock(&recorder->sessions_lock);
}

void
recorder_push(struct recorder_lane *lane, uint32_t session, const struct exchange *exchange)
{
	struct recorded_exchange item;

	item.session = session;
	item.unrecorded = lane->unrecorded;
	item.exchange = *exchange;
	if (ring_push(lane->ring, &item)) {
		lane->unrecorded = 0;
	} else {
		lane->unrecorded++;
		counter_add(&lane->dropped, 1);
	}
}

struct recorder_counts
recorder_counts(const struct recorder *recorder)
{
	struct recorder_counts counts = {
		.written = counter_read(&recorder->written),
		.dropped = counter_read(&recorder->refused),
	};

	for (unsigned i = 0; i < recorder->lane_count; i++)
		counts.dropped += counter_read(&recorder->lanes[i].dropped);
	return counts;
}
