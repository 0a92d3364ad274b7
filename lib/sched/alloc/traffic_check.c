/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/traffic_check.h"

#include <math.h>

#include "base/nanotime.h"
#include "base/reply.h"
#include "base/vector.h"
#include "host/nic_counters.h"

/* Above what Sonde's own probes and a host's housekeeping come to. */
#define IDLE_SHARE_OF_LINK 0.001
#define IDLE_GBPS_LEAST 0.01

const struct field traffic_options[] = {
	{FIELD_OF("duration", DURATION, struct traffic_settings, duration_ns), "D",
	 "how long --verify watches", "2s", 10 * NS_PER_MS, 3600 * NS_PER_S},
	{FIELD_OF("idle-gbps", REAL, struct traffic_settings, idle_gbps), "GBPS",
	 "the most that --verify calls idle [a thousandth of the link]", NULL, 1e-9, 1e6},
	{0},
};

struct watched_nic {
	const char *name;
	const struct nic *nic; /* NULL if this host lacks it */
	json_int_t channels;
	struct nic_counters *counters;
	struct nic_sample first;
	int64_t first_ns;
	double rx_gbps, tx_gbps;
};

static double
gbps_since_first(const struct watched_nic *watched, const struct nic_sample *last,
		 enum nic_counter counter)
{
	if (!nic_sample_has(&watched->first, counter) || !nic_sample_has(last, counter) ||
	    last->values[counter] < watched->first.values[counter])
		return NAN;
	return 8.0 * (double)(last->values[counter] - watched->first.values[counter]) /
	       (double)(clock_ns(CLOCK_MONOTONIC) - watched->first_ns);
}

static json_t *
real_or_null(double value)
{
	return isfinite(value) ? json_real(round(value * 1e6) / 1e6) : json_null();
}

static json_t *
judge(const struct watched_nic *nics, size_t count, const struct traffic_settings *settings)
{
	double all_gbps = 0, all_channels = 0;
	json_t *entries = json_array();
	bool as_planned = true;

	FOR_EACH(each, nics, count) {
		all_gbps += fmax(0, each->rx_gbps + each->tx_gbps);
		all_channels += (double)each->channels;
	}
	FOR_EACH(each, nics, count) {
		double link_gbps = each->nic != NULL ? each->nic->rate_gbps : 0;
		double idle_gbps = settings->idle_gbps > 0
					   ? settings->idle_gbps
					   : MAX(IDLE_SHARE_OF_LINK * link_gbps, IDLE_GBPS_LEAST);
		double gbps = each->rx_gbps + each->tx_gbps;
		bool is_carrying = fmax(each->rx_gbps, each->tx_gbps) > idle_gbps;
		const char *verdict = isnan(gbps) ? "unknown" : "idle";

		if (is_carrying)
			verdict = each->channels > 0 ? "carrying" : "unplanned";
		else if (each->channels == 0)
			continue;
		else if (each->nic == NULL)
			verdict = "missing";
		/* Traffic elsewhere may be another job's, so it is shown but is no failure. */
		as_planned &= is_carrying;
		json_array_append_new(
			entries, json_pack("{ss sI so so so so ss}", "nic", each->name, "channels",
					   each->channels, "rx_gbps", real_or_null(each->rx_gbps),
					   "tx_gbps", real_or_null(each->tx_gbps), "planned_share",
					   real_or_null((double)each->channels / all_channels),
					   "carried_share", real_or_null(gbps / all_gbps),
					   "verdict", verdict));
	}
	return json_pack("{ss sb so}", "status", "success", "as_planned", as_planned, "nics",
			 entries);
}

json_t *
traffic_check(const char *root, const struct granted_nic *plan, size_t plan_count,
	      const struct traffic_settings *settings)
{
	struct timespec duration = ns_timespec(settings->duration_ns);
	g_autofree struct watched_nic *nics = NULL;
	size_t count = 0;
	struct nic_list host;
	struct error err;
	json_t *reply;

	if (nic_list_read(root, &host, &err) < 0)
		return reply_error("failed", "%s", err.text);

	/* Watch each planned NIC once, and then the others that could carry traffic. */
	FOR_EACH(planned, plan, plan_count) {
		size_t i = 0;

		while (i < count && strcmp(nics[i].name, planned->name) != 0)
			i++;
		if (i == count)
			*APPEND(nics, count) =
				(struct watched_nic){planned->name, nic_find(&host, planned->name)};
		nics[i].channels += planned->channels;
	}
	FOR_EACH(nic, host.nics, host.count) {
		bool is_planned = false;

		for (size_t i = 0; i < count; i++)
			is_planned |= nics[i].nic == nic;
		/* Management NICs too: falling back to one is a job's commonest mistake. */
		if (!is_planned && nic->link_up && nic->link_layer != LINK_LOOPBACK &&
		    (nic->fabric || nic->pci[0] != '\0' || nic->address[0] != '\0'))
			*APPEND(nics, count) = (struct watched_nic){nic->name, nic};
	}

	FOR_EACH(each, nics, count) {
		if (each->nic != NULL)
			each->counters = nic_counters_open(root, each->nic, NIC_LOAD_COUNTERS);
		if (each->counters != NULL)
			nic_counters_read(each->counters, &each->first);
		each->first_ns = clock_ns(CLOCK_MONOTONIC);
	}
	nanosleep(&duration, NULL);
	FOR_EACH(each, nics, count) {
		struct nic_sample last = {0};

		if (each->counters != NULL)
			nic_counters_read(each->counters, &last);
		each->rx_gbps = gbps_since_first(each, &last, NIC_RX_BYTES);
		each->tx_gbps = gbps_since_first(each, &last, NIC_TX_BYTES);
		nic_counters_close(each->counters);
	}

	reply = judge(nics, count, settings);
	nic_list_free(&host);
	return reply;
}
