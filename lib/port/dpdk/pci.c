/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pci.h"

#include <fcntl.h>
#include <glib.h>
#include <glob.h>
#include <limits.h>
#include <rte_pci.h>
#include <string.h>
#include <unistd.h>

#include "host/sysfs.h"
#include "port/dpdk/kernel_net.h"

#define HUGEPAGES_FOLDER "/sys/kernel/mm/hugepages"
#define HUGEPAGES_LEAST_KB (32 * 1024)

struct dpdk_pci_name
dpdk_pci_full_name(const char *device)
{
	struct dpdk_pci_name name = {0};
	char spelling[PORT_DEVICE_SIZE];
	struct rte_pci_addr address;

	if (g_str_has_prefix(device, "pci:"))
		device += strlen("pci:");
	snprintf(spelling, sizeof(spelling), "%.*s", (int)strcspn(device, ","), device);
	if (rte_pci_addr_parse(spelling, &address) == 0)
		rte_pci_device_name(&address, name.text, sizeof(name.text));
	return name;
}

/* The last part of what a pattern under the device's folder leads to; empty if nothing. */
static struct sysfs_text
lookup(const char *device, const char *pattern)
{
	struct dpdk_pci_name name = dpdk_pci_full_name(device);
	struct sysfs_text word = {0};
	char path[PATH_MAX];
	glob_t matches;

	if (name.text[0] == '\0')
		return word;
	snprintf(path, sizeof(path), "%s/%s/%s",
		 getenv("SYSFS_PCI_DEVICES") ?: "/sys/bus/pci/devices", name.text, pattern);
	if (glob(path, 0, NULL, &matches) == 0 && realpath(matches.gl_pathv[0], path) != NULL)
		snprintf(word.text, sizeof(word.text), "%s", strrchr(path, '/') + 1);
	globfree(&matches);
	return word;
}

bool
dpdk_pci_uses_uio(const char *device)
{
	return strstr(lookup(device, "driver").text, "uio") != NULL;
}

static int
check_node(const char *folder, const char *name, struct error *err)
{
	g_autofree char *path = g_strdup_printf("%s/%s", folder, name);
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		close(fd);
	else if (errno == EACCES || errno == EPERM)
		return error_set(err, EACCES,
				 "no permission for %s: run as root, or `chown $USER %s`", path,
				 path);
	return 0;
}

int
dpdk_pci_check(const char *device, bool hugepages, struct error *err)
{
	struct dpdk_pci_name name = dpdk_pci_full_name(device);
	struct sysfs_text driver = lookup(device, "driver");
	struct sysfs_text interface = lookup(device, "net/*");

	if (name.text[0] == '\0')
		return 0;
	if (lookup(device, ".").text[0] == '\0')
		return error_set(err, ENODEV,
				 "there is no PCI device %s: `sonde doctor` lists the NICs",
				 name.text);
	if (strcmp(driver.text, "vfio-pci") == 0)
		return check_node("/dev/vfio", lookup(device, "iommu_group").text, err);
	if (dpdk_pci_uses_uio(device) && !hugepages)
		return error_set(
			err, ENOMEM,
			"a device bound to uio needs hugepages: `sysctl vm.nr_hugepages=128`, "
			"and restart if other DPDK ports are open");
	if (dpdk_pci_uses_uio(device))
		return check_node("/dev", lookup(device, "uio/uio*").text, err);
	/* These drivers share the device with DPDK, through verbs. */
	if (g_str_has_prefix(driver.text, "mlx") || strcmp(driver.text, "mana") == 0) {
		struct kernel_link link;

		/* Probing sets the host's interface up, so one that is down must be noticed now. */
		if (kernel_link_read(if_nametoindex(interface.text), &link) == 0 &&
		    (link.flags & IFF_UP) == 0)
			return error_set(err, ENETDOWN, "%s is down: `ip link set %s up`",
					 interface.text, interface.text);
		return check_node("/dev/infiniband", lookup(device, "infiniband_verbs/*").text,
				  err);
	}
	if (interface.text[0] != '\0')
		return error_set(
			err, EBUSY,
			"the kernel's %s driver has %s as %s: use udp:%s, or take it from the "
			"host with `dpdk-devbind.py -b vfio-pci %s`",
			driver.text, name.text, interface.text, interface.text, name.text);
	return error_set(err, ENXIO, "%s is not bound for DPDK: `dpdk-devbind.py -b vfio-pci %s`",
			 name.text, name.text);
}

bool
dpdk_hugepages_free(void)
{
	struct sysfs_names sizes = sysfs_names_read(HUGEPAGES_FOLDER);
	int64_t free_kb = 0;

	for (size_t i = 0; i < sizes.count; i++) {
		const char *name = sizes.entries[i]->d_name; /* hugepages-2048kB */

		free_kb += strtoll(name + strcspn(name, "0123456789"), NULL, 10) *
			   sysfs_integer(sysfs_path(NULL, HUGEPAGES_FOLDER "/%s", name).text,
					 "free_hugepages", 0);
	}
	sysfs_names_free(&sizes);
	return free_kb >= HUGEPAGES_LEAST_KB;
}
