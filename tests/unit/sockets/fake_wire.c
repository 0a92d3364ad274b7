/* SPDX-License-Identifier: BSD-3-Clause */
#include "fake_wire.h"

#include <criterion/criterion.h>

#include "port/port_driver.h"

static struct truth truths[4096];

int64_t
fake_clock_at(const struct fake_clock *clock, int64_t raw_ns)
{
	int64_t since_ns = raw_ns - clock->raw_ns;

	return clock->ns + since_ns + (int64_t)((double)since_ns * clock->rate_error);
}

void
fake_clock_steer(struct fake_clock *clock, int64_t step_ns, double rate_error)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);

	*clock = (struct fake_clock){now_ns, fake_clock_at(clock, now_ns) + step_ns, rate_error};
}

struct truth *
fake_truth(uint64_t serial)
{
	return &truths[serial % ARRAY_SIZE(truths)];
}

int64_t
fake_spend(int64_t ns)
{
	int64_t now_ns, until_ns = clock_ns(CLOCK_MONOTONIC_RAW) + ns;

	do
		now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	while (now_ns < until_ns);
	return now_ns;
}

void
expect_truth(const struct port_pair *pair, const struct trip *trip)
{
	const struct local_clock *clock = &pair->ports[0]->settings.clock;
	const struct truth *truth = fake_truth(trip->serial);
	int64_t tx_late_ns = trip->tx.ns - local_clock_from_raw(clock, truth->left_ns);
	int64_t rx_early_ns = local_clock_from_raw(clock, truth->arrived_ns) - trip->rx.ns;

	if (stamp_taken(&trip->tx) && tx_late_ns > trip->tx.slack_ns)
		cr_assert_fail("tx is %ld ns late, with a slack of %u", tx_late_ns,
			       trip->tx.slack_ns);
	if (stamp_taken(&trip->rx) && llabs(rx_early_ns) > trip->rx.slack_ns &&
	    (rx_early_ns > 0 || trip->rx.source != STAMP_USER))
		cr_assert_fail("rx is %ld ns early, with a slack of %u", rx_early_ns,
			       trip->rx.slack_ns);
	if (trip->tx.source == STAMP_NIC &&
	    trip->tx.nic_ns - trip->tx.nic_slack_ns > truth->nic_left_ns)
		cr_assert_fail("tx is too late on the NIC's clock");
	if (trip->rx.source == STAMP_NIC &&
	    llabs(trip->rx.nic_ns - truth->nic_arrived_ns) > trip->rx.nic_slack_ns)
		cr_assert_fail("rx is off by %ld ns on the NIC's clock",
			       trip->rx.nic_ns - truth->nic_arrived_ns);
}

int
true_trips(struct port_pair *pair, int count)
{
	int stamped = 0;

	for (int i = 0; i < count; i++) {
		struct trip trip = pair_trip(pair, i % 2);

		expect_truth(pair, &trip);
		stamped += stamp_taken(&trip.tx) && stamp_taken(&trip.rx);
	}
	return stamped;
}

struct trip
stamped_trip(struct port_pair *pair)
{
	for (int tries = 0;; tries++) {
		struct trip trip = pair_trip(pair, 0);

		if (trip.tx.source == STAMP_NIC && trip.rx.source == STAMP_NIC)
			return trip;
		cr_assert_lt(tries, 4, "the NIC's stamps have stopped");
	}
}
