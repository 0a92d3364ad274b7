/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/clock_io.h"

#include <string.h>
#include <sys/time.h>

#include "base/log.h"

/* Falsifying a time rounds it, and so does undoing that. */
#define ROUNDING_NS 2
#define READ_TRIES 4
#define READ_QUICK_NS (50 * NS_PER_US)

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

void
clock_publish(struct publisher *publisher, const struct config *config,
	      const struct node_time *time)
{
	static const enum sonde_state states[] = {[TIME_NONE] = SONDE_NO_TIME,
						  [TIME_IN_SYNC] = SONDE_IN_SYNC,
						  [TIME_HOLDOVER] = SONDE_HOLDOVER};
	const struct local_clock *clock = &config->clock;
	double scale = 1 + clock->rate_error;
	struct utc_reading utc = time->utc;
	struct published_time published = {
		.state = states[time->state],
		.timescale_id = time->timescale.id,
		.reference = time->timescale.reference,
		.model = on_raw_clock(clock, &time->cluster),
		.max_wander_ppb_per_s = config->fit.max_wander_ppb_per_s * scale * scale,
		.expires_raw_ns = local_clock_to_raw(clock, time->expires_ns),
		.utc = time->has_utc ? &utc : NULL,
	};

	utc.t_ns = local_clock_to_raw(clock, utc.t_ns);
	publisher_time(publisher, clock_ns(CLOCK_MONOTONIC_RAW), &published);
}

static struct wall_claim
ask_kernel(void)
{
	static bool warned;
	struct timex kernel = {0};
	int64_t before_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	int state = adjtimex(&kernel);

	if (state < 0) {
		if (!warned)
			log_warning(
				"cannot read the wall clock's error bound, so this host has no say "
				"in UTC: %s; allow sonded the system call clock_adjtime",
				strerror(errno));
		warned = true;
		gettimeofday(&kernel.time, NULL);
	}
	return wall_claim_of(&kernel, state, before_ns, clock_ns(CLOCK_MONOTONIC_RAW));
}

struct wall_claim
clock_read_wall(const struct local_clock *clock)
{
	struct wall_claim claim = ask_kernel();
	int64_t falsified_ns;

	for (int tries = 1; tries < READ_TRIES && claim.wall.below_ns > READ_QUICK_NS; tries++)
		claim = ask_kernel();
	falsified_ns = local_clock_from_raw(clock, claim.wall.t_ns) - claim.wall.t_ns;
	claim.wall.t_ns += falsified_ns;
	claim.wall.utc_ns += falsified_ns;
	return claim;
}
