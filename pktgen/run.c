/* SPDX-License-Identifier: BSD-3-Clause */
#include <sched.h>
#include <unistd.h>

#include "pktgen/target.h"
#include "port/dpdk/raw.h"

#define UPKEEP_NS (250 * NS_PER_MS)
#define SETUP_NAP_US 2000
#define MAX_WANDER_PPB_PER_S 100

/* Takes the next step towards the target. Returns what it still waits for, or NULL. */
static const char *
approach(struct run *run, struct port_status *status)
{
	struct rte_mbuf *frame = NULL;
	const struct contact *contact;

	run->rc = port_check(run->port, status, &run->err);
	if (run->rc < 0)
		return NULL;
	dpdk_raw_drain(run->port);
	contact = target_tend(run->target, run->port_name, status);
	if (contact->awaited != NULL)
		return contact->awaited;
	run->sessions = contact->sessions;
	if (run->route == NULL)
		run->rc = port_route_open(run->port, &contact->address, &run->route, &run->err);
	if (run->rc < 0)
		return NULL;
	/* A frame can be made once the next hop is known. */
	if (status->link_up)
		frame = dpdk_raw_frame(run->port, &(struct packet_out){run->route, ""});
	rte_pktmbuf_free(frame);
	if (frame != NULL)
		return NULL;
	return status->note[0] != '\0' ? status->note : "the link is down: check the cable";
}

int
run_open(struct run *run, const struct settings *settings)
{
	struct port_settings port = {
		.max_wander_ppb_per_s = MAX_WANDER_PPB_PER_S,
		.paths = settings->paths,
		.payload_bytes = settings->size_bytes,
		.eal_arguments = settings->eal_arguments,
	};
	json_auto_t *written = json_string_nocheck(settings->port);
	int rc = port_spec_parse(written, &settings->port_options, &port.spec, &run->err);

	if (rc == 0 && strncmp(port.spec.name, "dpdk:", strlen("dpdk:")) != 0)
		return error_set(&run->err, EINVAL,
				 "--port %s is not a DPDK port: try dpdk:net_af_packet0,iface=eth0",
				 settings->port);
	run->settings = settings;
	memcpy(run->port_name, port.spec.name, sizeof(run->port_name));
	if (rc == 0)
		rc = target_open(settings, &run->target, &run->err);
	if (rc == 0)
		rc = port_open(&port, &run->port, &run->err);
	if (rc == 0)
		rc = dpdk_raw_prepare(run->port, &run->err);
	if (rc < 0)
		return rc;

	/* Only now, so that DPDK's and ZeroMQ's threads stay free to run elsewhere. */
	if (settings->core >= 0) {
		cpu_set_t cpus;

		CPU_ZERO(&cpus);
		CPU_SET(settings->core, &cpus);
		if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
			return error_set(&run->err, EINVAL,
					 "--core %d is not a CPU that this process may use",
					 (int)settings->core);
	}

	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC_RAW) + settings->timeout_ns;
	struct port_status status;
	const char *awaited;

	while ((awaited = approach(run, &status)) != NULL) {
		if (interrupted || clock_ns(CLOCK_MONOTONIC_RAW) > deadline_ns)
			return error_set(&run->err, ETIMEDOUT, "cannot reach %s: %s",
					 settings->to ?: settings->target, awaited);
		usleep(SETUP_NAP_US);
	}
	return run->rc;
}

void
run_close(struct run *run)
{
	target_close(run->target);
	if (run->route != NULL)
		port_route_close(run->port, run->route);
	port_close(run->port);
	port_library_close();
}

void
run_begin(struct run *run)
{
	run->start_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	run->upkeep_ns = run->start_ns + UPKEEP_NS;
	run->progress_ns = run->start_ns;
}

bool
run_continues(struct run *run, int64_t now_ns)
{
	const struct settings *settings = run->settings;

	run->tally.elapsed_ns = now_ns - run->start_ns;
	if (now_ns >= run->upkeep_ns) {
		struct port_status status;

		run->upkeep_ns = now_ns + UPKEEP_NS;
		run->rc = port_check(run->port, &status, &run->err);
		if (run->rc < 0)
			return false;
		target_tend(run->target, run->port_name, &status);
		if (run->tally.sent != run->sent_at_progress) {
			run->sent_at_progress = run->tally.sent;
			run->progress_ns = now_ns;
		}
		/* At the lowest rate, triplets are three seconds apart. */
		if (now_ns - run->progress_ns > settings->timeout_ns + 3 * NS_PER_S)
			run->rc = error_set(&run->err, ETIMEDOUT,
					    "%s has stopped taking frames: %s", run->port_name,
					    status.note[0] != '\0' ? status.note
								   : "check the far end");
	}
	return run->rc == 0 && !interrupted &&
	       (settings->duration_ns == 0 || run->tally.elapsed_ns < settings->duration_ns);
}
