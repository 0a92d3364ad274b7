/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/throttle/load_meter.h"

#include <math.h>

#include "base/nanotime.h"

/* A read may take this share of the time since the last of its kind. */
#define READ_SHARE_MAX 0.1
#define FULL_READ_SHARE_MAX 0.05
/* Longer than any driver's count lags. */
#define APART_PROOF_NS (2500 * NS_PER_MS)
#define FULL_LIFE_MIN_NS (12 * NS_PER_S)

void
load_meter_init(struct load_meter *meter, double gbps, int64_t smoothing_ns)
{
	*meter = (struct load_meter){.gbps = gbps};
	for (int flow = 0; flow < FLOWS; flow++) {
		meter->flows[flow].rdma.smoothing_ns = smoothing_ns;
		meter->flows[flow].kernel.smoothing_ns = smoothing_ns;
		meter->flows[flow].other_per_s[0] = meter->flows[flow].other_per_s[1] = NAN;
	}
}

static void
add_count(struct counter_rate *rate, const struct load_sample *sample, enum nic_counter counter)
{
	rate->most_per_s = gbps_to_bytes_per_s(sample->gbps);
	if (nic_sample_has(&sample->counts, counter))
		counter_rate_add(rate, sample->t_ns, sample->counts.values[counter]);
	else
		counter_rate_miss(rate, sample->t_ns);
}

static double
rate_between(const struct load_sample *before, const struct load_sample *after,
	     enum nic_counter counter)
{
	uint64_t from = before->counts.values[counter], to = after->counts.values[counter];
	/* InfiniBand's count has 32 bits, and stops at its ceiling. */
	bool is_stuck = counter == NIC_TX_WAIT_TICKS && to == UINT32_MAX;

	if (!nic_sample_has(&before->counts, counter) || !nic_sample_has(&after->counts, counter) ||
	    to < from || is_stuck)
		return NAN;
	return (double)(to - from) * NS_PER_S / (double)(after->t_ns - before->t_ns);
}

static void
add_full_read(struct load_meter *meter, const struct load_sample *sample)
{
	double *per_s = meter->full_per_s;

	for (int counter = 0; counter < NIC_COUNTERS; counter++)
		per_s[counter] = rate_between(&meter->full, sample, counter);
	for (int flow = 0; flow < FLOWS; flow++) {
		double *other_per_s = meter->flows[flow].other_per_s;
		double seen_per_s = fmax(per_s[NIC_RX_RDMA_BYTES + flow], 0) +
				    fmax(per_s[NIC_RX_KERNEL_BYTES + flow], 0);

		other_per_s[1] = other_per_s[0];
		other_per_s[0] = per_s[NIC_RX_BYTES + flow] - seen_per_s;
	}
	meter->full_expires_ns =
		sample->t_ns + MAX(FULL_LIFE_MIN_NS, 2 * (sample->t_ns - meter->full.t_ns));
	meter->full = *sample;
}

void
load_meter_add(struct load_meter *meter, const struct load_sample *sample)
{
	double allowed_ns =
		sample->is_full ? FULL_READ_SHARE_MAX * (double)(sample->t_ns - meter->full.t_ns)
				: READ_SHARE_MAX * (double)(sample->t_ns - meter->sampled_ns);

	meter->gbps = sample->gbps;
	/* The sampler stalled in mid-read, so nobody knows when these counts held. */
	if ((double)sample->took_ns >= allowed_ns)
		return;
	if (sample->is_full) {
		add_full_read(meter, sample);
		return;
	}
	meter->sampled_ns = sample->t_ns;
	for (int flow = 0; flow < FLOWS; flow++) {
		struct flow_meter *own = &meter->flows[flow];

		add_count(&own->rdma, sample, NIC_RX_RDMA_BYTES + flow);
		add_count(&own->kernel, sample, NIC_RX_KERNEL_BYTES + flow);
		own->has_rdma |= own->rdma.is_started;

		/* A kernel rate that stays well below RDMA's cannot include it. */
		bool seem_apart = counter_rate_get(&own->kernel, sample->t_ns) <
				  counter_rate_get(&own->rdma, sample->t_ns) * 0.8;

		if (!seem_apart)
			own->maybe_together_ns = sample->t_ns;
		own->are_apart |= sample->t_ns - own->maybe_together_ns > APART_PROOF_NS;
	}
}

double
load_meter_bytes_per_s(const struct load_meter *meter, enum flow flow, int64_t now_ns)
{
	const struct flow_meter *own = &meter->flows[flow];
	double rdma = counter_rate_get(&own->rdma, now_ns);
	double kernel = counter_rate_get(&own->kernel, now_ns);
	double newer = own->other_per_s[0], older = own->other_per_s[1], other = NAN;

	/* Counts that are updated at different times can inflate one span: take the lower. */
	if (now_ns < meter->full_expires_ns && !isnan(newer + older))
		other = fmax(fmin(newer, older), 0);
	if (!own->has_rdma)
		return own->kernel.is_started ? kernel + fmax(other, 0) : other;
	kernel = fmax(kernel, 0);
	return rdma + (own->are_apart ? kernel : fmax(kernel - rdma, 0)) + fmax(other, 0);
}

double
load_meter_congestion_per_s(const struct load_meter *meter, enum nic_counter counter,
			    int64_t now_ns)
{
	return now_ns < meter->full_expires_ns ? meter->full_per_s[counter] : NAN;
}

bool
load_meter_is_counting(const struct load_meter *meter)
{
	const struct flow_meter *sent = &meter->flows[FLOW_TX];

	return sent->rdma.is_started || sent->kernel.is_started ||
	       nic_sample_has(&meter->full.counts, NIC_TX_BYTES);
}
