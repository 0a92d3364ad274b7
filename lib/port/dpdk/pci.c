/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pci.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <rte_pci.h>
#include <string.h>
#include <unistd.h>

#include "port/dpdk/kernel_net.h"

#define HUGEPAGES_LEAST_KB (32 * 1024)

struct sysfs_word {
	char text[NAME_MAX + 1];
};

struct dpdk_pci_name
dpdk_pci_full_name(const char *device)
{
	struct dpdk_pci_name name = {0};
	char spelling[PORT_DEVICE_SIZE];
	struct rte_pci_addr address;

	if (strncmp(device, "pci:", strlen("pci:")) == 0)
		device += strlen("pci:");
	snprintf(spelling, sizeof(spelling), "%.*s", (int)strcspn(device, ","), device);
	if (rte_pci_addr_parse(spelling, &address) == 0)
		rte_pci_device_name(&address, name.text, sizeof(name.text));
	return name;
}

/* The last part of what a pattern under the device's folder leads to; empty if nothing. */
static struct sysfs_word
lookup(const char *device, const char *pattern)
{
	struct dpdk_pci_name name = dpdk_pci_full_name(device);
	struct sysfs_word word = {0};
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
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd >= 0) {
		close(fd);
		return 0;
	}
	if (errno == EACCES || errno == EPERM)
		return error_set(err, EACCES,
				 "no permission for %s: run as root, or `chown $USER %s`", path,
				 path);
	return 0;
}

static int
check_uio(const char *device, bool hugepages, struct error *err)
{
	if (!hugepages)
		return error_set(
			err, ENOMEM,
			"a device bound to uio needs hugepages: `sysctl vm.nr_hugepages=128`, "
			"and restart if other DPDK ports are open");
	return check_node("/dev", lookup(device, "uio/uio*").text, err);
}

/* Probing sets the host's interface up, so one that is down must be noticed before that. */
static int
check_shared(const char *device, const char *interface, struct error *err)
{
	struct kernel_link link;

	if (kernel_link_read(if_nametoindex(interface), &link) == 0 && (link.flags & IFF_UP) == 0)
		return error_set(err, ENETDOWN, "%s is down: `ip link set %s up`", interface,
				 interface);
	return check_node("/dev/infiniband", lookup(device, "infiniband_verbs/*").text, err);
}

int
dpdk_pci_check(const char *device, bool hugepages, struct error *err)
{
	struct dpdk_pci_name name = dpdk_pci_full_name(device);
	struct sysfs_word driver = lookup(device, "driver");
	struct sysfs_word interface = lookup(device, "net/*");

	if (name.text[0] == '\0')
		return 0;
	if (lookup(device, ".").text[0] == '\0')
		return error_set(err, ENODEV,
				 "there is no PCI device %s: `sonde doctor` lists the NICs",
				 name.text);
	if (strcmp(driver.text, "vfio-pci") == 0)
		return check_node("/dev/vfio", lookup(device, "iommu_group").text, err);
	if (dpdk_pci_uses_uio(device))
		return check_uio(device, hugepages, err);
	/* These drivers share the device with DPDK, through verbs. */
	if (strncmp(driver.text, "mlx", strlen("mlx")) == 0 || strcmp(driver.text, "mana") == 0)
		return check_shared(device, interface.text, err);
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
	static const char prefix[] = "/sys/kernel/mm/hugepages/hugepages-";
	unsigned long free_kb = 0;
	glob_t sizes;

	if (glob("/sys/kernel/mm/hugepages/hugepages-*kB/free_hugepages", 0, NULL, &sizes) != 0)
		return false;
	for (size_t i = 0; i < sizes.gl_pathc; i++) {
		FILE *file = fopen(sizes.gl_pathv[i], "re");
		char count[32];

		if (file == NULL)
			continue;
		if (fgets(count, sizeof(count), file) != NULL)
			free_kb += strtoul(count, NULL, 10) *
				   strtoul(sizes.gl_pathv[i] + strlen(prefix), NULL, 10);
		fclose(file);
	}
	globfree(&sizes);
	return free_kb >= HUGEPAGES_LEAST_KB;
}
