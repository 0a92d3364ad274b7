/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/stamps.h"

#include "port/port_driver.h"

#define QUEUEING_MAX_NS (10 * NS_PER_MS) /* from a frame's stamp to its place in the queue */
#define LATCH_WAIT_NS NS_PER_MS          /* as long as DPDK's own examples wait */
#define INTERVAL_SMOOTHING 16

/* Also empties the latch of NICs that take no new stamp until the last is read. */
static bool
read_latch(struct dpdk_stamps *stamps, uint64_t *ticks)
{
	struct dpdk_tx_latch *latch = &stamps->tx;
	struct timespec time;
	uint64_t last_bits = latch->last_bits;

	if (rte_eth_timesync_read_tx_timestamp(stamps->clocks.id, &time) != 0)
		return false;
	*ticks = timespec_ticks(&time);
	latch->last_bits = *ticks & latch->mask;
	latch->saw_stale = true;
	return latch->last_bits != last_bits;
}

int
dpdk_stamps_open(struct dpdk_stamps *stamps, struct port *port, struct dpdk_device *device,
		 struct error *err)
{
	struct dpdk_rx_field *rx = &stamps->rx;
	enum stamp_source demanded = port->settings.spec.stamps;

	*stamps = (struct dpdk_stamps){.port = port, .lack = device->driver->lack};
	if (stamps->lack == NULL && device->physical)
		stamps->lack =
			"its DPDK driver gives no more, so try the kernel's with a udp: port";
	else if (stamps->lack == NULL)
		stamps->lack = "a virtual device gives no more, so use a udp: or verbs: port";
	dpdk_clocks_open(&stamps->clocks, device);
	rx->drained_ns = port_now_ns(stamps->port);
	rx->arrived_ns = INT64_MIN;
	rx->trial.claimed = STAMP_USER;
	if (device->stamps_rx && stamps->clocks.count > 0 &&
	    rte_mbuf_dyn_rx_timestamp_register(&rx->offset, &rx->flag) == 0)
		rx->trial.claimed = device->physical ? STAMP_NIC : STAMP_KERNEL;
	stamps->tx.trial.claimed = stamps->clocks.timesync ? STAMP_NIC : STAMP_USER;
	/* Only on demand, so that `user` stamps otherwise serve from the first packet on. */
	if (device->driver->sends_kernel_stamps && demanded > STAMP_USER)
		stamps->tx.trial.claimed = STAMP_KERNEL;
	stamps->tx.abandoned = true;
	stamps->tx.mask = device->driver->latch_mask ?: UINT64_MAX;

	enum stamp_source offered = MIN(rx->trial.claimed, stamps->tx.trial.claimed);

	if (offered < demanded)
		return error_set(
			err, ENOTSUP,
			"%s stamps are demanded, but it offers %s stamps on transmit and %s "
			"on receive: %s; or accept them with --stamps %s",
			stamp_source_names[demanded], stamp_source_names[stamps->tx.trial.claimed],
			stamp_source_names[rx->trial.claimed], stamps->lack,
			stamp_source_names[offered]);
	return 0;
}

static bool
fell_back(const struct stamp_trial *trial)
{
	return trial->chosen == STAMP_USER && trial->claimed != STAMP_USER;
}

int
dpdk_stamps_check(const struct dpdk_stamps *stamps, struct port_status *status, struct error *err)
{
	const struct stamp_trial *tx = &stamps->tx.trial, *rx = &stamps->rx.trial;
	int rc =
		stamp_trial_report(tx, rx, &stamps->port->settings.spec, stamps->lack, status, err);

	if (status->rx_stamps == STAMP_NIC)
		status->nic_clock_uncertainty_ns = correlator_uncertainty_ns(stamps->rx.correlator);
	if (status->tx_stamps == STAMP_NIC) {
		status->nic_clock_uncertainty_ns =
			correlator_uncertainty_ns(stamps->clocks.correlators[0]);
		status->stamp_interval_ns = counter_read(&stamps->tx.interval_ns);
	}
	if (status->note[0] == '\0' && (fell_back(tx) || fell_back(rx)))
		snprintf(status->note, sizeof(status->note),
			 "the driver offers %s stamps, but real packets got none that were sound",
			 fell_back(tx) ? "transmit" : "receive");
	return rc;
}

bool
dpdk_stamps_allow_user(const struct dpdk_stamps *stamps, struct stamp_trial *trial)
{
	if (unlikely(atomic_load_explicit(&trial->chosen, memory_order_relaxed) == STAMP_NONE))
		stamp_trial_saw(trial, STAMP_USER);
	return stamps->port->settings.spec.stamps <= STAMP_USER;
}

static void
miss(struct dpdk_stamps *stamps, struct stamp_trial *trial, enum port_counter reason)
{
	port_tally(stamps->port, reason, 1);
	if (trial->chosen == STAMP_NONE)
		stamp_trial_missed(trial, port_now_ns(stamps->port));
}

/* A stamp must fall between two instants that the poll core saw for itself. */
static int
convert_within(const struct correlator *correlator, uint64_t ticks, int64_t from_ns, int64_t to_ns,
	       struct stamp *stamp)
{
	int rc = correlator_convert(correlator, ticks, stamp);

	if (rc == 0 &&
	    (stamp->ns + stamp->slack_ns < from_ns || stamp->ns - stamp->slack_ns > to_ns))
		rc = -ERANGE;
	if (rc < 0)
		*stamp = (struct stamp){.source = STAMP_NONE};
	return rc;
}

static bool
field_of(const struct dpdk_rx_field *rx, const struct rte_mbuf *mbuf, uint64_t *ticks)
{
	*ticks = *RTE_MBUF_DYNFIELD(mbuf, rx->offset, const rte_mbuf_timestamp_t *);
	return (mbuf->ol_flags & rx->flag) != 0 && *ticks != rx->last_ticks;
}

/* The cheapest clock on which a real packet's stamp makes sense, even if it cannot be converted. */
static struct correlator *
find_clock(struct dpdk_stamps *stamps, const struct rte_mbuf *mbuf)
{
	uint64_t ticks;

	if (!field_of(&stamps->rx, mbuf, &ticks))
		return NULL;
	for (unsigned int i = 0; i < stamps->clocks.count; i++) {
		struct correlator *correlator = stamps->clocks.correlators[i];

		if (correlator_read(correlator) == 0 &&
		    correlator_showed(correlator, ticks, stamps->rx.drained_ns - QUEUEING_MAX_NS))
			return correlator;
	}
	return NULL;
}

void
dpdk_rx_field_read(struct dpdk_stamps *stamps, struct rte_mbuf *const *mbufs,
		   struct packet_in *packets, unsigned int count)
{
	struct dpdk_rx_field *rx = &stamps->rx;
	struct correlator *correlator = rx->correlator;
	int64_t fetched_ns = port_now_ns(stamps->port);

	if (correlator == NULL)
		rx->correlator = correlator = find_clock(stamps, mbufs[count - 1]);
	else if (correlator_read(correlator) < 0)
		correlator = NULL;
	for (unsigned int i = 0; i < count; i++) {
		struct stamp *stamp = &packets[i].stamp;
		int rc = -ENODATA;
		uint64_t ticks;

		*stamp = (struct stamp){.source = STAMP_NONE};
		if (correlator != NULL && field_of(rx, mbufs[i], &ticks)) {
			int64_t from_ns = MAX(rx->drained_ns - QUEUEING_MAX_NS, rx->arrived_ns);

			rx->last_ticks = ticks;
			rc = convert_within(correlator, ticks, from_ns, fetched_ns, stamp);
		}
		if (stamp->source == STAMP_NIC)
			rx->arrived_ns = stamp->ns - stamp->slack_ns;
		if (rc == 0)
			stamp_trial_saw(&rx->trial, stamp->source);
		else
			miss(stamps, &rx->trial,
			     rc == -ESTALE ? PORT_STAMP_ACROSS_STEP : PORT_RX_STAMP_MISSING);
	}
}

void
dpdk_tx_latch_arm(struct dpdk_stamps *stamps, struct rte_mbuf *mbuf, uint64_t cookie)
{
	struct dpdk_tx_latch *latch = &stamps->tx;
	uint64_t ticks;

	if (latch->abandoned)
		read_latch(stamps, &ticks);
	mbuf->ol_flags |= RTE_MBUF_F_TX_IEEE1588_TMST;
	latch->busy = true;
	latch->abandoned = latch->saw_stale = false;
	latch->cookie = cookie;
	latch->deadline_ns = TIME_NEVER;
	latch->sent_ns = port_now_ns(stamps->port);
}

/* A quarter over the mean, so that senders who keep to it seldom find the latch busy. */
static void
measure_interval(struct dpdk_tx_latch *latch, int64_t took_ns)
{
	int64_t interval_ns = counter_read(&latch->interval_ns);
	int64_t wanted_ns = MIN(took_ns + took_ns / 4, LATCH_WAIT_NS);

	counter_set(&latch->interval_ns,
		    interval_ns == 0
			    ? wanted_ns
			    : interval_ns + (wanted_ns - interval_ns) / INTERVAL_SMOOTHING);
}

/*
 * An abandoned frame's stamp can pass for the next one's, if that frame was held up in the NIC.
 * It is then too early, which only widens an interval.
 */
bool
dpdk_tx_latch_poll(struct dpdk_stamps *stamps, struct packet_sent *sent)
{
	struct dpdk_tx_latch *latch = &stamps->tx;
	struct correlator *correlator = stamps->clocks.correlators[0];
	int64_t polled_ns = port_now_ns(stamps->port);
	int rc = -EAGAIN;
	uint64_t ticks;

	/* From the first poll, since this thread may have been stopped before the frame left. */
	latch->deadline_ns = MIN(latch->deadline_ns, polled_ns + LATCH_WAIT_NS);
	if (read_latch(stamps, &ticks) && correlator_read(correlator) == 0)
		rc = convert_within(correlator, ticks, latch->sent_ns, port_now_ns(stamps->port),
				    &sent->stamp);
	if (rc == 0) {
		latch->busy = false;
		measure_interval(latch, port_now_ns(stamps->port) - latch->sent_ns);
		sent->cookie = latch->cookie;
		return stamp_trial_saw(&latch->trial, STAMP_NIC);
	}
	if (rc == -ESTALE || polled_ns > latch->deadline_ns) {
		latch->busy = false;
		latch->abandoned = true;
		if (rc == -ESTALE)
			miss(stamps, &latch->trial, PORT_STAMP_ACROSS_STEP);
		else
			miss(stamps, &latch->trial,
			     latch->saw_stale ? PORT_TX_STAMP_STALE : PORT_TX_STAMP_MISSING);
	}
	return false;
}

int64_t
dpdk_stamps_idle(struct dpdk_stamps *stamps)
{
	struct correlator *chosen = stamps->rx.correlator;
	int64_t wait_ns = TIME_NEVER;

	for (unsigned int i = 0; i < stamps->clocks.count; i++) {
		if (chosen == NULL || chosen == stamps->clocks.correlators[i]) {
			int64_t next_ns = correlator_idle(stamps->clocks.correlators[i]);

			wait_ns = MIN(wait_ns, next_ns);
		}
	}
	return wait_ns;
}
