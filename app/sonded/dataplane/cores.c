/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/dataplane/cores.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/poll_core.h"
#include "sonded/dataplane/core_watch.h"
#include "sonded/dataplane/ports.h"

/*
 * Daemons on one host would all choose the same CPU. Each therefore locks a byte that stands for
 * its own, in a file that every user and network namespace shares and that outlives no process.
 */
#define CLAIMS_FILE "/dev/null"
#define CLAIMS_START 0x534e4400

static bool
claim(struct daemon *daemon, int cpu)
{
	struct flock lock = {.l_type = F_WRLCK, .l_start = CLAIMS_START + cpu, .l_len = 1};

	return fcntl(daemon->core_claims_fd, F_OFD_SETLK, &lock) == 0;
}

static int
choose_cpu(struct daemon *daemon, struct error *err)
{
	struct port_spec specs[PORTS_MAX];
	cpu_set_t taken;
	int cpu;

	for (unsigned int i = 0; i < daemon->port_count; i++)
		specs[i] = daemon->ports[i].spec;
	CPU_ZERO(&taken);
	while ((cpu = poll_core_choose(NULL, &daemon->nics, specs, daemon->port_count, &taken,
				       err)) >= 0 &&
	       !CPU_ISSET(cpu, &taken) && !claim(daemon, cpu))
		CPU_SET(cpu, &taken);
	if (cpu < 0)
		return cpu;
	daemon->cores[daemon->core_count++].settings.cpu = cpu;
	return 0;
}

static void
take_listed_cpus(struct daemon *daemon)
{
	const struct port_list *found = ports_found(daemon);
	bool awaits_more = found->open_ended &&
			   (found->count == 0 || found->awaited > 0 || found->has_unmatched);

	daemon->core_count = MIN(daemon->config.cpu_count, awaits_more ? PORTS_MAX : found->count);
	for (unsigned int i = 0; i < daemon->core_count; i++) {
		daemon->cores[i].settings.cpu = daemon->config.cpus[i];
		claim(daemon, daemon->config.cpus[i]);
	}
}

/* Neighbours in the list of ports are neighbours on the bus, so they share a core. */
static void
share_ports(struct daemon *daemon)
{
	const struct config *config = &daemon->config;

	for (unsigned int i = 0; i < daemon->core_count; i++) {
		struct poller_settings *settings = &daemon->cores[i].settings;

		settings->sleeps = config->poll != POLL_SPIN;
		settings->fifo_priority = config->fifo_priority;
		settings->clock = config->clock;
	}
	for (unsigned int i = 0; i < daemon->port_count; i++) {
		struct daemon_port *port = &daemon->ports[i];

		port->core = i * daemon->core_count / daemon->port_count;
		if (port->spec.transport == TRANSPORT_DPDK && config->poll == POLL_BY_TRANSPORT)
			daemon->cores[port->core].settings.sleeps = false;
	}
}

static void
leave_spinning_cpus(const struct daemon *daemon)
{
	cpu_set_t cpus;

	sched_getaffinity(0, sizeof(cpus), &cpus);
	for (unsigned int i = 0; i < daemon->core_count; i++)
		if (!daemon->cores[i].settings.sleeps)
			CPU_CLR(daemon->cores[i].settings.cpu, &cpus);
	if (CPU_COUNT(&cpus) > 0)
		sched_setaffinity(0, sizeof(cpus), &cpus);
}

int
cores_start(struct daemon *daemon, struct error *err)
{
	int rc = 0;

	daemon->core_claims_fd = open(CLAIMS_FILE, O_WRONLY | O_CLOEXEC);
	if (daemon->config.cores != NULL)
		take_listed_cpus(daemon);
	else
		rc = choose_cpu(daemon, err);
	if (rc < 0)
		return rc;
	share_ports(daemon);
	leave_spinning_cpus(daemon);
	for (unsigned int i = 0; rc == 0 && i < daemon->core_count; i++)
		rc = poller_start(&daemon->cores[i].settings, &daemon->cores[i].poller, err);
	return rc;
}

unsigned int
cores_least_busy(const struct daemon *daemon)
{
	unsigned int ports_on[PORTS_MAX] = {0}, least = 0;

	for (unsigned int i = 0; i < daemon->port_count; i++)
		ports_on[daemon->ports[i].core]++;
	for (unsigned int i = 1; i < daemon->core_count; i++)
		if (ports_on[i] < ports_on[least])
			least = i;
	return least;
}

void
cores_stop(struct daemon *daemon)
{
	for (unsigned int i = 0; i < daemon->core_count; i++)
		if (daemon->cores[i].poller != NULL)
			poller_stop(daemon->cores[i].poller);
}

void
cores_free(struct daemon *daemon)
{
	for (unsigned int i = 0; i < daemon->core_count; i++)
		if (daemon->cores[i].poller != NULL)
			poller_destroy(daemon->cores[i].poller);
	close(daemon->core_claims_fd);
}

json_t *
cores_describe(const struct daemon *daemon)
{
	json_t *cores = json_array();

	for (const struct daemon_core *core = daemon->cores;
	     core < daemon->cores + daemon->core_count; core++) {
		json_t *described = core_describe_pace(core, daemon_now(daemon));

		json_object_set_new(described, "poll",
				    json_string(core->settings.sleeps ? "sleep" : "spin"));
		json_object_set_new(described, "slices_dropped",
				    json_integer(poller_slices_dropped(core->poller)));
		json_array_append_new(cores, described);
	}
	return cores;
}
