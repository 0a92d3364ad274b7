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

struct watch {
	struct watched_nic *nics;
	size_t count;
};

static void
choose_nics(struct watch *watch, const struct granted_nic *plan, size_t plan_count,
	    const struct nic_list *host)
{
	for (const struct granted_nic *planned = plan; planned < plan + plan_count; planned++) {
		size_t i = 0;

		while (i < watch->count && strcmp(watch->nics[i].name, planned->name) != 0)
			i++;
		if (i == watch->count)
			*APPEND(watch->nics, watch->count) =
				(struct watched_nic){planned->name, nic_find(host, planned->name)};
		watch->nics[i].channels += planned->channels;
	}
	for (const struct nic *nic = host->nics; nic < host->nics + host->count; nic++) {
		bool is_planned = false;

		for (size_t i = 0; i < watch->count; i++)
			is_planned |= watch->nics[i].nic == nic;
		/* Management NICs too: falling back to one is a job's commonest mistake. */
		if (!is_planned && nic->link_up && nic->link_layer != LINK_LOOPBACK &&
		    (nic->fabric || nic->pci[0] != '\0' || nic->address[0] != '\0'))
			*APPEND(watch->nics, watch->count) = (struct watched_nic){nic->name, nic};
	}
}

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

static void
measure(const struct watch *watch, const char *root, int64_t duration_ns)
{
	struct timespec duration = ns_timespec(duration_ns);
	struct watched_nic *end = watch->nics + watch->count, *each;

	for (each = watch->nics; each < end; each++) {
		each->counters =
			each->nic ? nic_counters_open(root, each->nic, NIC_LOAD_COUNTERS) : NULL;
		if (each->counters != NULL)
			nic_counters_read(each->counters, &each->first);
		each->first_ns = clock_ns(CLOCK_MONOTONIC);
	}
	nanosleep(&duration, NULL);
	for (each = watch->nics; each < end; each++) {
		struct nic_sample last = {0};

		if (each->counters != NULL)
			nic_counters_read(each->counters, &last);
		each->rx_gbps = gbps_since_first(each, &last, NIC_RX_BYTES);
		each->tx_gbps = gbps_since_first(each, &last, NIC_TX_BYTES);
		nic_counters_close(each->counters);
	}
}

static bool
carries(const struct watched_nic *watched, const struct traffic_settings *settings)
{
	double link_gbps = watched->nic != NULL ? watched->nic->rate_gbps : 0;
	double idle_gbps = MAX(IDLE_SHARE_OF_LINK * link_gbps, IDLE_GBPS_LEAST);

	return fmax(watched->rx_gbps, watched->tx_gbps) >
	       (settings->idle_gbps > 0 ? settings->idle_gbps : idle_gbps);
}

static const char *
verdict_on(const struct watched_nic *watched, bool is_carrying)
{
	if (is_carrying)
		return watched->channels > 0 ? "carrying" : "unplanned";
	if (watched->nic == NULL)
		return "missing";
	return isnan(watched->rx_gbps + watched->tx_gbps) ? "unknown" : "idle";
}

static json_t *
real_or_null(double value)
{
	return isfinite(value) ? json_real(round(value * 1e6) / 1e6) : json_null();
}

static json_t *
judge(const struct watch *watch, const struct traffic_settings *settings)
{
	const struct watched_nic *end = watch->nics + watch->count, *each;
	double all_gbps = 0, all_channels = 0;
	json_t *nics = json_array();
	bool as_planned = true;

	for (each = watch->nics; each < end; each++) {
		all_gbps += fmax(0, each->rx_gbps + each->tx_gbps);
		all_channels += (double)each->channels;
	}
	for (each = watch->nics; each < end; each++) {
		bool is_carrying = carries(each, settings);

		if (each->channels == 0 && !is_carrying)
			continue;
		/* Traffic elsewhere may be another job's, so it is shown but is no failure. */
		as_planned &= is_carrying;
		json_array_append_new(
			nics, json_pack("{ss sI so so so so ss}", "nic", each->name, "channels",
					each->channels, "rx_gbps", real_or_null(each->rx_gbps),
					"tx_gbps", real_or_null(each->tx_gbps), "planned_share",
					real_or_null((double)each->channels / all_channels),
					"carried_share",
					real_or_null((each->rx_gbps + each->tx_gbps) / all_gbps),
					"verdict", verdict_on(each, is_carrying)));
	}
	return json_pack("{ss sb so}", "status", "success", "as_planned", as_planned, "nics", nics);
}

json_t *
traffic_check(const char *root, const struct granted_nic *plan, size_t plan_count,
	      const struct traffic_settings *settings)
{
	struct watch watch = {0};
	struct nic_list host;
	struct error err;
	json_t *reply;

	if (nic_list_read(root, &host, &err) < 0)
		return reply_error("failed", "%s", err.text);
	choose_nics(&watch, plan, plan_count, &host);
	measure(&watch, root, settings->duration_ns);
	reply = judge(&watch, settings);
	g_free(watch.nics);
	nic_list_free(&host);
	return reply;
}
