/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "host/nic_source.h"
#include "host/pci.h"

#define CONNECTX7_DEVICE_ID 0x1021
#define FULL_LANES 16
/* An InfiniBand function with no more lanes than this can only be there for the NVSwitches. */
#define NVSWITCH_LANES_MAX 2
#define VPD_BYTES_READ 1024
#define VPD_OF_NVSWITCH_MANAGER "SW_MNG"

void
nic_pci_read(struct nic *nic, const char *folder, const char *address)
{
	int64_t lanes = sysfs_integer(folder, "max_link_width", 0);

	TEXT_COPY(nic->pci, address);
	TEXT_COPY(nic->driver, sysfs_link_name(folder, "driver").text);
	TEXT_COPY(nic->physical_pci, sysfs_link_name(folder, "physfn").text);
	nic->vendor_id = sysfs_integer(folder, "vendor", 0);
	nic->device_id = sysfs_integer(folder, "device", 0);
	nic->numa_node = sysfs_integer(folder, "numa_node", -1);
	nic->virtual_function = nic->physical_pci[0] != '\0';
	/* An unknown width reads 255. */
	if (lanes <= FULL_LANES)
		nic->pcie_gbps =
			(double)lanes * strtod(sysfs_line(folder, "max_link_speed").text, NULL);
}

/* Only root can read the vital product data, and slowly, so the link's width is asked first. */
static bool
manages_nvswitch(const struct nic *nic, const char *folder)
{
	char vpd[VPD_BYTES_READ];
	int64_t lanes;
	size_t length;
	FILE *file;

	if (nic->device_id < CONNECTX7_DEVICE_ID)
		return false;
	lanes = sysfs_integer(folder, "max_link_width", 0);
	if (lanes > 0 && lanes <= NVSWITCH_LANES_MAX)
		return true;
	if (sysfs_integer(folder, "current_link_width", 0) == FULL_LANES)
		return false;
	file = fopen(sysfs_path(folder, "/vpd").text, "re");
	if (file == NULL)
		return false;
	length = fread(vpd, 1, sizeof(vpd), file);
	fclose(file);
	return memmem(vpd, length, VPD_OF_NVSWITCH_MANAGER, strlen(VPD_OF_NVSWITCH_MANAGER)) !=
	       NULL;
}

/* The folder of the root port above a function, such as .../pci0000:15/0000:15:01.0; or empty. */
static struct sysfs_path
root_port_of(const char *root, const char *address)
{
	struct sysfs_path real = {""};
	char *bus = NULL, *end;

	if (realpath(sysfs_path(root, "/sys/bus/pci/devices/%s", address).text, real.text) != NULL)
		for (char *at = real.text; (at = strstr(at, "/pci")) != NULL; at++)
			bus = at;
	end = bus != NULL ? strchr(bus + 1, '/') : NULL;
	end = end != NULL ? strchr(end + 1, '/') : NULL;
	*(end ?: real.text) = '\0';
	return real;
}

void
nic_pci_place(const char *root, struct nic_list *list)
{
	struct sysfs_path bus = sysfs_path(root, "/sys/bus/pci/devices");
	struct sysfs_names functions = sysfs_names_read(bus.text);
	g_autoptr(GHashTable) gpu_ports = name_map_create(NULL);

	for (size_t i = 0; i < functions.count; i++) {
		const char *address = functions.entries[i]->d_name;
		struct sysfs_path folder = sysfs_path(bus.text, "/%s", address);

		if (!pci_is_gpu(sysfs_integer(folder.text, "class", 0) >> 8,
				sysfs_integer(folder.text, "vendor", 0),
				sysfs_integer(folder.text, "device", 0)) ||
		    sysfs_exists(folder.text, "physfn"))
			continue;
		list->gpu_count++;
		g_hash_table_add(gpu_ports, g_strdup(root_port_of(root, address).text));
	}
	g_hash_table_remove(gpu_ports, "");
	for (size_t i = 0; i < list->count; i++) {
		struct nic *nic = &list->nics[i];

		if (nic->pci[0] == '\0')
			continue;
		nic->beside_gpu =
			g_hash_table_contains(gpu_ports, root_port_of(root, nic->pci).text);
		nic->manages_nvswitch =
			nic->link_layer == LINK_INFINIBAND && !nic->virtual_function &&
			manages_nvswitch(nic, sysfs_path(bus.text, "/%s", nic->pci).text);
	}
	sysfs_names_free(&functions);
}
