/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/eal.h"

#include <glib.h>
#include <glob.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "port/dpdk/api.h"
#include "port/dpdk/pci.h"
#include "port/dpdk/telemetry.h"
#include "port/port_driver.h"

#define ARGUMENTS_MAX 128
#define BASE_MEMORY_MB 32
#define PORT_MEMORY_MB 48 /* reserved; only a port's buffers are ever touched */
#define UNPLANNED_PORTS 4

static struct {
	enum {
		EAL_IDLE,
		EAL_RUNNING,
		EAL_SPENT
	} state;
	struct error failure; /* why it is spent: it cannot be started twice */
	unsigned int planned_ports;
	bool wants_buses;
	bool wants_physical_addresses;
	char *words; /* EAL keeps pointers into its arguments */
} eal;

static _Thread_local struct dpdk_complaint logged;

/* These take devices that nobody named, unless given a list. It is an error if one is absent. */
static const struct {
	const char *library;
	const char *restraint;
} eager_drivers[] = {
	{"bus_auxiliary", "--allow=auxiliary:"},
	{"bus_vmbus", "--allow=vmbus:00000000-0000-0000-0000-000000000000"},
	{"net_vdev_netvsc", "--vdev=net_vdev_netvsc,ignore=1"},
};

bool
dpdk_device_is_physical(const char *device)
{
	static const char *const virtual_prefixes[] = {"net_", "eth_", "virtio_user",
						       "vdev:", "bus=vdev"};

	for (size_t i = 0; i < ARRAY_SIZE(virtual_prefixes); i++)
		if (g_str_has_prefix(device, virtual_prefixes[i]))
			return false;
	return true;
}

static void
expect_device(const char *device)
{
	eal.wants_buses |= dpdk_device_is_physical(device);
	eal.wants_physical_addresses |= dpdk_pci_uses_uio(device);
}

void
dpdk_library_plan(const struct port_spec *spec)
{
	eal.planned_ports++;
	expect_device(spec->device);
}

static ssize_t
keep_log(UNUSED void *cookie, const char *text, size_t length)
{
	size_t used = strlen(logged.text);

	if (rte_log_cur_msg_loglevel() <= (int)RTE_LOG_ERR)
		snprintf(logged.text + used, sizeof(logged.text) - used, "%s%.*s",
			 used > 0 ? "; " : "", (int)(length - (text[length - 1] == '\n')), text);
	return length;
}

struct dpdk_complaint
dpdk_complaint(int code)
{
	struct dpdk_complaint complaint = logged;

	if (complaint.text[0] == '\0')
		snprintf(complaint.text, sizeof(complaint.text), "%s", rte_strerror(abs(code)));
	logged.text[0] = '\0';
	return complaint;
}

static char *
make_arguments(const cpu_set_t *cpus, const char *user_arguments)
{
	unsigned int ports = eal.planned_ports > 0 ? eal.planned_ports : UNPLANNED_PORTS;
	GString *out = g_string_new("sonde --file-prefix=sonde --lcores=0@(");

	/* With a main lcore that spans the caller's CPUs, EAL pins neither it nor its threads. */
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, cpus))
			g_string_append_printf(out, "%d,", cpu);
	out->str[out->len - 1] = ')';
	if (!dpdk_telemetry_is_on())
		g_string_append(out, " --no-telemetry");
	if (eal.wants_buses && dpdk_hugepages_free())
		g_string_append(out, " --in-memory");
	else
		g_string_append_printf(out, " --no-shconf --no-huge -m %u",
				       BASE_MEMORY_MB + PORT_MEMORY_MB * ports);
	/* EAL chooses from the devices that it sees at start, and it will see none. */
	g_string_append_printf(out, " --iova-mode=%s",
			       eal.wants_physical_addresses && dpdk_hugepages_free() ? "pa" : "va");
	/* An empty list would allow every device, so name one that cannot exist. */
	g_string_append(out, eal.wants_buses ? " --allow=ffffffff:ff:1f.7" : " --no-pci");
	for (size_t i = 0; i < ARRAY_SIZE(eager_drivers); i++) {
		g_autofree char *pattern = g_strdup_printf("%s/librte_%s.so*", RTE_EAL_PMD_PATH,
							   eager_drivers[i].library);
		glob_t installed;

		if (glob(pattern, 0, NULL, &installed) == 0)
			g_string_append_printf(out, " %s", eager_drivers[i].restraint);
		globfree(&installed);
	}
	g_string_append_printf(out, " %s", user_arguments);
	return g_string_free(out, false);
}

/* EAL makes PARENT/dpdk/PREFIX even when it has nothing to put there. */
static void
remove_empty_runtime_folders(void)
{
	g_autofree char *path = g_strdup(rte_eal_get_runtime_dir());

	if (rmdir(path) == 0)
		rmdir(dirname(path));
}

static int
start(const char *user_arguments, struct error *err)
{
	char *argv[ARGUMENTS_MAX + 1] = {0}, *rest;
	sigset_t all, previous;
	int argc = 0, parsed;
	cpu_set_t cpus;

	if (strstr(user_arguments, "--telemetry") != NULL) {
		dpdk_telemetry_enable();
		/* It runs after the handler that EAL will register to remove its sockets. */
		atexit(remove_empty_runtime_folders);
	}
	sched_getaffinity(0, sizeof(cpus), &cpus);
	eal.words = make_arguments(&cpus, user_arguments);
	for (char *word = strtok_r(eal.words, " \t\n", &rest); word != NULL;
	     word = strtok_r(NULL, " \t\n", &rest)) {
		if (argc == ARGUMENTS_MAX)
			return error_set(
				err, EINVAL,
				"the EAL arguments have over %d words, Sonde's own included",
				ARGUMENTS_MAX);
		argv[argc++] = word;
	}
	/* DPDK's log serves only our own messages, unless the user has asked to see it. */
	if (strstr(user_arguments, "--log-level") == NULL) {
		rte_openlog_stream(
			fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_log}));
		rte_log_set_global_level(RTE_LOG_ERR);
	}
	/* Its threads inherit the mask, and must never take the program's signals. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	parsed = rte_eal_init(argc, argv);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	remove_empty_runtime_folders();
	if (parsed < 0 && user_arguments[0] != '\0')
		return error_set(err, EINVAL,
				 "DPDK cannot start (%s): check the EAL arguments \"%s\"",
				 dpdk_complaint(rte_errno).text, user_arguments);
	if (parsed < 0)
		return error_set(err, EIO,
				 "DPDK cannot start (%s): `sonde doctor` shows what it lacks",
				 dpdk_complaint(rte_errno).text);
	if (parsed + 1 < argc)
		return error_set(err, EINVAL, "\"%s\" among the EAL arguments is not an option",
				 argv[parsed + 1]);
	return 0;
}

int
dpdk_eal_start(const struct port_settings *settings, struct error *err)
{
	static int failure;

	if (eal.state == EAL_IDLE) {
		expect_device(settings->spec.device);
		failure = start(settings->eal_arguments ?: "", &eal.failure);
		eal.state = failure < 0 ? EAL_SPENT : EAL_RUNNING;
	}
	if (eal.state == EAL_SPENT)
		return error_set(err, failure < 0 ? -failure : ESHUTDOWN, "%s", eal.failure.text);
	if (dpdk_device_is_physical(settings->spec.device) && !eal.wants_buses)
		return error_set(
			err, ENODEV,
			"DPDK was started for virtual devices only: restart with this port");
	return 0;
}

bool
dpdk_eal_has_hugepages(void)
{
	return eal.state == EAL_IDLE ? dpdk_hugepages_free() : rte_eal_has_hugepages() != 0;
}

static int
find_port(const char *name)
{
	uint16_t id;

	RTE_ETH_FOREACH_DEV(id)
	{
		struct rte_eth_dev_info info;

		if (rte_eth_dev_info_get(id, &info) == 0 &&
		    strcmp(rte_dev_name(info.device), name) == 0)
			return id;
	}
	return -1;
}

/* A failed probe can leave the device, and even half a port, in the way of the next attempt. */
static void
forget_device(const struct rte_devargs *parsed)
{
	rte_eal_hotplug_remove(rte_bus_name(parsed->bus), parsed->name);
	dpdk_complaint(0);
}

static int
probe(const char *device, const struct rte_devargs *parsed, struct error *err)
{
	struct dpdk_pci_name name = dpdk_pci_full_name(parsed->name);
	int rc, id;

	if (find_port(parsed->name) >= 0 || find_port(name.text) >= 0)
		return error_set(err, EBUSY, "another port has the device %s: give each its own",
				 parsed->name);
	rc = rte_dev_probe(device);
	if (rc < 0) {
		rc = error_set(err, EIO,
			       "DPDK cannot open the device (%s): check its arguments, "
			       "and what `sonde doctor` says of it",
			       dpdk_complaint(rc).text);
		forget_device(parsed);
		return rc;
	}
	id = MAX(find_port(parsed->name), find_port(name.text));
	if (id < 0) {
		forget_device(parsed);
		return error_set(err, ENODEV, "%s has no Ethernet port; for InfiniBand use verbs:",
				 parsed->name);
	}
	return id;
}

int
dpdk_eal_plug(const char *device, struct error *err)
{
	struct rte_devargs parsed = {0};
	int rc;

	dpdk_complaint(0);
	if (rte_devargs_parse(&parsed, device) != 0)
		return error_set(err, EINVAL,
				 "DPDK has no bus or driver for \"%s\": write a PCI address or a "
				 "virtual device such as net_af_packet0,iface=eth0",
				 device);
	rc = probe(device, &parsed, err);
	rte_devargs_reset(&parsed);
	return rc;
}

void
dpdk_eal_unplug(uint16_t id)
{
	struct rte_eth_dev_info info;

	if (rte_eth_dev_info_get(id, &info) != 0)
		return;
	rte_eth_dev_close(id);
	rte_dev_remove(info.device);
}

/*
 * EAL holds nothing that outlasts the process. rte_eal_cleanup() would unmap its memory while the
 * interrupt thread, which it does not stop, may still be finishing with a closed port.
 */
void
dpdk_library_close(void)
{
	eal.state = EAL_SPENT;
	snprintf(eal.failure.text, sizeof(eal.failure.text), "DPDK has been shut down");
}
