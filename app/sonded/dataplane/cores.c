/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/dataplane/cores.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/vector.h"
#include "host/poll_core.h"
#include "sonded/dataplane/core_watch.h"

/*
 * Daemons on one host would all choose the same CPU. Each therefore locks a byte that stands for
 * its own, in a file that every user and network namespace shares and that outlives no process.
 * Once every CPU is taken they go on to the next tier of bytes, and so share the CPUs evenly.
 */
#define CLAIMS_FILE "/dev/null"
#define CLAIMS_START 0x534e4400
#define CLAIM_TIERS 256
#define CLAIM_ATTEMPTS 64

static struct flock
claim_of(int tier, int cpu)
{
	return (struct flock){
		.l_type = F_WRLCK, .l_start = CLAIMS_START + tier * CPU_SETSIZE + cpu, .l_len = 1};
}

static bool
claim(struct dataplane *plane, int tier, int cpu)
{
	struct flock lock = claim_of(tier, cpu);

	return fcntl(plane->core_claims_fd, F_OFD_SETLK, &lock) == 0;
}

/* The first tier in which a CPU that this daemon may use is free, and those that are not. */
static int
find_open_tier(const struct dataplane *plane, cpu_set_t *taken)
{
	cpu_set_t allowed;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int tier = 0;; tier++) {
		CPU_ZERO(taken);
		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
			struct flock lock = claim_of(tier, cpu);

			if (CPU_ISSET(cpu, &allowed) &&
			    fcntl(plane->core_claims_fd, F_OFD_GETLK, &lock) == 0 &&
			    lock.l_type != F_UNLCK)
				CPU_SET(cpu, taken);
		}
		if (!CPU_EQUAL(taken, &allowed) || tier == CLAIM_TIERS - 1)
			return tier;
	}
}

static int
choose_cpu(struct dataplane *plane, struct error *err)
{
	struct port_spec specs[PORTS_MAX];
	cpu_set_t taken;
	int cpu, tier, attempts = 0;

	for (unsigned int i = 0; i < plane->port_count; i++)
		specs[i] = plane->ports[i].spec;
	/* Another daemon may take the CPU first. Where there can be no claims, any will do. */
	do {
		tier = find_open_tier(plane, &taken);
		cpu = poll_core_choose(NULL, &plane->nics, specs, plane->port_count, &taken, err);
	} while (cpu >= 0 && !claim(plane, tier, cpu) && errno == EAGAIN &&
		 ++attempts < CLAIM_ATTEMPTS);
	if (cpu < 0)
		return cpu;
	plane->cores[plane->core_count++].settings.cpu = cpu;
	return 0;
}

int
cores_start(struct dataplane *plane, const struct port_list *found, struct error *err)
{
	const struct config *config = &plane->setup->config;
	cpu_set_t others;
	int rc = 0;

	plane->core_claims_fd = open(CLAIMS_FILE, O_WRONLY | O_CLOEXEC);
	if (config->cores != NULL) {
		bool awaits_more = found->open_ended && (found->count == 0 || found->awaited > 0 ||
							 found->has_unmatched);

		plane->core_count = MIN(config->cpu_count, awaits_more ? PORTS_MAX : found->count);
		for (unsigned int i = 0; i < plane->core_count; i++) {
			plane->cores[i].settings.cpu = config->cpus[i];
			claim(plane, 0, config->cpus[i]);
		}
	} else if ((rc = choose_cpu(plane, err)) < 0) {
		return rc;
	}
	for (unsigned int i = 0; i < plane->core_count; i++) {
		struct poller_settings *settings = &plane->cores[i].settings;

		settings->sleeps = config->poll != POLL_SPIN;
		settings->fifo_priority = config->fifo_priority;
		settings->clock = config->clock;
	}

	/* Neighbours in the list of ports are neighbours on the bus, so they share a core. */
	for (unsigned int i = 0; i < plane->port_count; i++) {
		struct daemon_port *port = &plane->ports[i];

		port->core = i * plane->core_count / plane->port_count;
		if (port->spec.transport == TRANSPORT_DPDK && config->poll == POLL_BY_TRANSPORT)
			plane->cores[port->core].settings.sleeps = false;
	}

	sched_getaffinity(0, sizeof(others), &others);
	for (unsigned int i = 0; i < plane->core_count; i++)
		if (!plane->cores[i].settings.sleeps)
			CPU_CLR(plane->cores[i].settings.cpu, &others);
	if (CPU_COUNT(&others) > 0)
		sched_setaffinity(0, sizeof(others), &others);

	for (unsigned int i = 0; rc == 0 && i < plane->core_count; i++)
		rc = poller_start(&plane->cores[i].settings, &plane->cores[i].poller, err);
	return rc;
}

unsigned int
cores_least_busy(const struct dataplane *plane)
{
	unsigned int ports_on[PORTS_MAX] = {0}, least = 0;

	for (unsigned int i = 0; i < plane->port_count; i++)
		ports_on[plane->ports[i].core]++;
	for (unsigned int i = 1; i < plane->core_count; i++)
		if (ports_on[i] < ports_on[least])
			least = i;
	return least;
}

void
cores_stop(struct dataplane *plane)
{
	for (unsigned int i = 0; i < plane->core_count; i++)
		if (plane->cores[i].poller != NULL)
			poller_stop(plane->cores[i].poller);
}

void
cores_free(struct dataplane *plane)
{
	for (unsigned int i = 0; i < plane->core_count; i++)
		if (plane->cores[i].poller != NULL)
			poller_destroy(plane->cores[i].poller);
	close(plane->core_claims_fd);
}

json_t *
cores_describe(const struct dataplane *plane)
{
	json_t *cores = json_array();

	FOR_EACH(core, plane->cores, plane->core_count) {
		json_t *described = core_describe_pace(core, local_now(plane->setup));

		json_object_set_new(described, "poll",
				    json_string(core->settings.sleeps ? "sleep" : "spin"));
		json_object_set_new(described, "slices_dropped",
				    json_integer(poller_slices_dropped(core->poller)));
		json_array_append_new(cores, described);
	}
	return cores;
}
