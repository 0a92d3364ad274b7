/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_host.h"

#include <stdlib.h>

#include "base/nanotime.h"
#include "random_world.h"

/* After a slice, and the time that an exchange may be late, so many exchanges fill a pool. */
#define SLICE_OVER_NS (200 * NS_PER_MS)
#define POOL_EXCHANGES 8

static struct stamp
take_stamp(const struct sim_host *host, int64_t true_ns, double error_ns, int64_t slack_ns,
	   struct seeded *random)
{
	struct stamp stamp = {.source = STAMP_KERNEL, .slack_ns = slack_ns};

	if (host->jitter_ns > 0)
		error_ns += seeded_normal(random, host->jitter_ns);
	stamp.ns = sim_clock_read(&host->clock, true_ns, error_ns);
	if (host->has_nic) {
		stamp.source = STAMP_NIC;
		stamp.ns += host->cross_stamp_error_ns;
		stamp.slack_ns += llabs(host->cross_stamp_error_ns);
		stamp.nic_ns = sim_clock_read(&host->nic_clock, true_ns, error_ns);
		stamp.nic_slack_ns = slack_ns;
		stamp.nic_epoch = host->nic_step_seen && true_ns >= host->nic_clock.step_at_ns;
	}
	return stamp;
}

struct stamp
sim_stamp_sent(const struct sim_host *host, int64_t true_ns, struct seeded *random)
{
	return take_stamp(host, true_ns, seeded_uniform(random, 0, (double)host->late_tx_ns),
			  host->late_tx_ns, random);
}

struct stamp
sim_stamp_received(const struct sim_host *host, int64_t true_ns, struct seeded *random)
{
	int64_t error_ns = host->rx_bias_ns;

	if (seeded_chance(random, host->bad_stamp_chance))
		error_ns -= log_uniform(random, 500, 800000);
	return take_stamp(host, true_ns, (double)error_ns, 0, random);
}

static void
quicken(struct passage *passage, int64_t by_ns, bool at_sender)
{
	struct stamp *stamp = at_sender ? &passage->tx : &passage->rx;

	stamp->ns += at_sender ? by_ns : -by_ns;
	stamp->nic_ns += at_sender ? by_ns : -by_ns;
}

void
sim_liar_touch(struct sim_liar *liar, struct exchange *exchange, struct seeded *random)
{
	if (!exchange->completed || exchange->sent_ns < liar->lied_ns + SLICE_OVER_NS ||
	    liar->honest++ < POOL_EXCHANGES)
		return;
	*liar = (struct sim_liar){.lied_ns = exchange->sent_ns};
	for (int direction = 0; direction < DIRECTIONS; direction++) {
		int64_t by_ns = seeded_chance(random, 0.7) ? log_uniform(random, 10, 1e6) : 0;

		for (int part = 0; part < 2; part++)
			quicken(&exchange->passages[direction][part], by_ns,
				seeded_chance(random, 0.5));
	}
}

/* An inserted second repeats 23:59:59, and a deleted one skips it. */
static int64_t
since_leap_ns(const struct sim_calendar *calendar, int64_t true_ns)
{
	return calendar->start_ns + true_ns - calendar->midnight_ns +
	       (calendar->leap_s > 0 ? NS_PER_S : 0);
}

int64_t
sim_unix_ns(const struct sim_calendar *calendar, int64_t true_ns)
{
	return calendar->start_ns + true_ns +
	       (since_leap_ns(calendar, true_ns) >= 0 ? calendar->leap_s * NS_PER_S : 0);
}

int
sim_adjtimex(const struct sim_wall *wall, const struct sim_calendar *calendar, int64_t true_ns,
	     struct timex *kernel)
{
	const struct sim_calendar own = {calendar->start_ns + wall->error_ns, calendar->midnight_ns,
					 calendar->leap_s + wall->wrong_leap_s};
	int64_t wall_ns = sim_unix_ns(&own, true_ns), since_ns = since_leap_ns(&own, true_ns);
	bool announces = own.leap_s != 0 && since_ns < NS_PER_S + wall->announces_for_ns;

	*kernel = (struct timex){
		.time = {wall_ns / NS_PER_S, wall_ns % NS_PER_S / NS_PER_US},
		.maxerror = wall->bound_us + 500 * (wall_ns / NS_PER_S % MAX(wall->poll_s, 1)),
	};
	if (announces)
		kernel->status = own.leap_s < 0 ? STA_INS : STA_DEL;
	if (wall->bound_us == 0) {
		kernel->status |= STA_UNSYNC;
		kernel->maxerror = 16000000;
		return TIME_ERROR;
	}
	if (!announces)
		return TIME_OK;
	if (since_ns < 0)
		return own.leap_s < 0 ? TIME_INS : TIME_DEL;
	return own.leap_s < 0 && since_ns < NS_PER_S ? TIME_OOP : TIME_WAIT;
}
