/* SPDX-License-Identifier: BSD-3-Clause */
#include "clock_io.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "kernel_view.h"
#include "log.h"
#include "publisher.h"

#define TIMESCALE_FILE "timescale.json"
#define TIMESCALE_DRAFT TIMESCALE_FILE ".new"
#define TIMESCALE_FILE_VERSION 1
/* Falsifying a time rounds it, and so does undoing that. */
#define ROUNDING_NS 2

int
clock_identify(const struct local_clock *clock, uint64_t *boot_id, struct error *err)
{
	uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
	char kernel_id[BOOT_ID_SIZE], text[256];
	int64_t namespace_ns;

	if (kernel_boot_id(kernel_id) < 0 || kernel_namespace_offset(&namespace_ns) < 0)
		return error_set(err, ENOENT, "cannot read the kernel's boot id: mount /proc");
	snprintf(text, sizeof(text), "%s %" PRId64 " %" PRId64 " %a", kernel_id, namespace_ns,
		 clock->offset_ns, clock->rate_error);
	crypto_generichash((uint8_t *)digest, sizeof(digest), (uint8_t *)text, strlen(text), NULL,
			   0);
	*boot_id = digest[0] | 1;
	return 0;
}

/* libsonde's readers have the true clock, whatever this node pretends. */
static struct offset
on_raw_clock(const struct local_clock *clock, const struct offset *cluster)
{
	if (clock->offset_ns == 0 && clock->rate_error == 0)
		return *cluster;

	int64_t raw_ns = local_clock_to_raw(clock, cluster->t_ns),
		shift_ns = cluster->t_ns - raw_ns;
	double scale = 1 + clock->rate_error, rate_ppb = clock->rate_error * 1e9;

	return (struct offset){
		.t_ns = raw_ns,
		.ns = cluster->ns + shift_ns,
		.lo_ns = cluster->lo_ns + shift_ns - ROUNDING_NS,
		.hi_ns = cluster->hi_ns + shift_ns + ROUNDING_NS,
		.drift_ppb = cluster->drift_ppb * scale + rate_ppb,
		.drift_lo_ppb = cluster->drift_lo_ppb * scale + rate_ppb,
		.drift_hi_ppb = cluster->drift_hi_ppb * scale + rate_ppb,
	};
}

static bool
write_timescale(int folder, const struct timescale *timescale)
{
	json_t *stored = json_pack("{si so}", "v", TIMESCALE_FILE_VERSION, "timescale",
				   timescale_to_json(timescale));
	int fd = openat(folder, TIMESCALE_DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	bool written = fd >= 0 && json_dumpfd(stored, fd, JSON_INDENT(1)) == 0 &&
		       renameat(folder, TIMESCALE_DRAFT, folder, TIMESCALE_FILE) == 0;

	if (fd >= 0)
		close(fd);
	json_decref(stored);
	return written;
}

/* It matters only until the next reboot, so it need not reach the disk. A failure is retried. */
static void
store_timescale(struct daemon *daemon, const struct timescale *timescale)
{
	bool written = write_timescale(daemon->state_dir_fd, timescale);

	if (written)
		daemon->stored_timescale = *timescale;
	else if (!daemon->timescale_unstored)
		log_warning("cannot store " TIMESCALE_FILE
			    " in %s: %s; until that is mended, a restart of the whole fleet would "
			    "start cluster time anew",
			    daemon->config.state_dir, strerror(errno));
	daemon->timescale_unstored = !written;
}

struct timescale
clock_stored_timescale(const struct daemon *daemon)
{
	int fd = openat(daemon->state_dir_fd, TIMESCALE_FILE, O_RDONLY | O_CLOEXEC);
	struct timescale timescale = {0};

	if (fd < 0)
		return timescale;

	json_t *stored = json_loadfd(fd, 0, NULL);

	if (stored == NULL ||
	    !timescale_from_json(json_object_get(stored, "timescale"), &timescale)) {
		log_warning(TIMESCALE_FILE " in %s is damaged; going by the other nodes",
			    daemon->config.state_dir);
		timescale = (struct timescale){0};
	}
	json_decref(stored);
	close(fd);
	return timescale;
}

void
clock_publish(void *context, const struct node_time *time)
{
	static const enum sonde_state states[] = {[TIME_NONE] = SONDE_NO_TIME,
						  [TIME_IN_SYNC] = SONDE_IN_SYNC,
						  [TIME_HOLDOVER] = SONDE_HOLDOVER};
	struct daemon *daemon = context;
	const struct local_clock *clock = &daemon->config.clock;
	double scale = 1 + clock->rate_error;
	struct published_time published = {
		.state = states[time->state],
		.timescale_id = time->timescale.id,
		.reference = time->timescale.reference,
		.model = on_raw_clock(clock, &time->cluster),
		.max_wander_ppb_per_s = daemon->config.fit.max_wander_ppb_per_s * scale * scale,
		.expires_raw_ns = local_clock_to_raw(clock, time->expires_ns),
	};

	publisher_time(daemon->publisher, clock_ns(CLOCK_MONOTONIC_RAW), &published);
	if (time->state != TIME_NONE && (time->timescale.id != daemon->stored_timescale.id ||
					 time->timescale.term != daemon->stored_timescale.term))
		store_timescale(daemon, &time->timescale);
}
