/* SPDX-License-Identifier: BSD-3-Clause */
#include <fnmatch.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

#include "topology_source.h"

const char *
xml_attribute(const char **attributes, const char *name)
{
	for (; attributes[0] != NULL; attributes += 2)
		if (strcmp(attributes[0], name) == 0)
			return attributes[1];
	return "";
}

/* The number that the text starts with, or 0 if there is no plausible one. */
static double
amount(const char **attributes, const char *name)
{
	double value = strtod(xml_attribute(attributes, name), NULL);

	return value > 0 && value < 1e9 ? value : 0;
}

static unsigned int
hex(const char **attributes, const char *name)
{
	return strtoul(xml_attribute(attributes, name), NULL, 16) & 0xffffff;
}

static int
open_cpu(struct nccl_reader *reader, const char **attributes, struct error *err)
{
	struct topology_device *place = &reader->levels[0].device;
	const char *id = xml_attribute(attributes, "numaid");
	const char *affinity = xml_attribute(attributes, "affinity");
	bool has_id = id[0] >= '0' && id[0] <= '9';
	hwloc_bitmap_t cpus;

	if (reader->depth != 0)
		return error_set(err, EINVAL, "one <cpu> lies within another; close the first");
	reader->depth = 1;
	*place = (struct topology_device){.host_bridge = ++reader->serial, .numa_count = has_id};
	place->numa_first = has_id ? (int)amount(attributes, "numaid") : -reader->serial;
	cpus = hwloc_bitmap_alloc();
	if (cpus == NULL)
		return error_no_memory(err);
	if (affinity[0] != '\0' && hwloc_bitmap_sscanf(cpus, affinity) == 0 &&
	    hwloc_bitmap_list_snprintf(place->cpus, sizeof(place->cpus), cpus) >=
		    (int)sizeof(place->cpus))
		place->cpus[0] = '\0';
	hwloc_bitmap_free(cpus);
	return 0;
}

static double
pcie_gbps(const char **attributes)
{
	double gigatransfers = amount(attributes, "link_speed");
	double coding = gigatransfers < 8 ? 8.0 / 10 : 128.0 / 130;

	return gigatransfers * coding * amount(attributes, "link_width");
}

static int
open_pci(struct nccl_reader *reader, const char **attributes, struct error *err)
{
	if (reader->depth == ARRAY_SIZE(reader->levels))
		return error_set(err, EINVAL, "<pci> lies behind over %d switches",
				 TOPOLOGY_SWITCHES_MAX);

	struct nccl_level *parent = &reader->levels[reader->depth - 1], *level = parent + 1;
	struct topology_device *device = &level->device;

	*level = (struct nccl_level){.device = parent->device, .serial = ++reader->serial};
	if (reader->depth++ > 1) {
		parent->is_taken = true;
		device->switches[device->switch_count++] = parent->serial;
	}
	device->class_id = hex(attributes, "class") >> 8;
	device->vendor_id = hex(attributes, "vendor");
	device->device_id = hex(attributes, "device");
	device->gbps = pcie_gbps(attributes);
	/* A switch needs no address, so only a device is refused for lacking one. */
	if (!topology_pci_address(xml_attribute(attributes, "busid"), device->pci))
		device->pci[0] = '\0';
	return 0;
}

/* NCCL writes RDMA devices and socket interfaces alike, and plugins number their ports freely. */
static bool
is_netdev_name(const char *name)
{
	static const char *const patterns[] = {"eth*",  "en*",     "ib[0-9]*",
					       "bond*", "hs[in]*", "em[0-9]*"};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	return false;
}

static int
open_net(struct nccl_reader *reader, const char **attributes, struct error *err)
{
	struct nccl_level *level = &reader->levels[reader->depth - 1];
	struct topology_device nic = level->device;
	const char *name = xml_attribute(attributes, "name"),
		   *gdr = xml_attribute(attributes, "gdr");
	double port_gbps = amount(attributes, "speed") / 1000;
	int rc = topology_copy_name(is_netdev_name(name) ? nic.netdev : nic.rdma, name, err);

	if (rc < 0)
		return rc;
	if (name[0] == '\0' && nic.pci[0] == '\0')
		return error_set(err, EINVAL, "<net> has neither a name nor a <pci>; give it one");
	level->is_taken = true;
	/* A card with several ports is listed once for each. The first stands for it. */
	for (size_t i = 0; i < reader->list->count; i++)
		if (strcmp(reader->list->devices[i].rdma, name) == 0 &&
		    strcmp(reader->list->devices[i].pci, nic.pci) == 0)
			return 0;
	if (!topology_is_nic(&nic))
		nic.class_id = PCI_CLASS_ETHERNET;
	if (gdr[0] != '\0')
		nic.gpu_direct = strcmp(gdr, "0") == 0 ? GPU_DIRECT_NO : GPU_DIRECT_YES;
	if (port_gbps > 0 && (nic.gbps == 0 || port_gbps < nic.gbps))
		nic.gbps = port_gbps;
	nic.rdma_port = MAX(1, (int)amount(attributes, "port"));
	return device_list_add(reader->list, &nic, err);
}

int
nccl_reader_open_tag(struct nccl_reader *reader, const char *tag, const char **attributes,
		     struct error *err)
{
	bool is_pci = strcmp(tag, "pci") == 0, is_net = strcmp(tag, "net") == 0;

	if (strcmp(tag, "cpu") == 0)
		return open_cpu(reader, attributes, err);
	if ((is_pci || is_net) && reader->depth == 0)
		return error_set(err, EINVAL, "<%s> must lie within a <cpu>", tag);
	if (is_pci || is_net)
		return is_pci ? open_pci(reader, attributes, err)
			      : open_net(reader, attributes, err);
	if (reader->depth > 1) {
		struct topology_device *device = &reader->levels[reader->depth - 1].device;

		if (strcmp(tag, "gpu") == 0 && !topology_is_gpu(device))
			device->class_id = PCI_CLASS_3D;
		if (strcmp(tag, "nic") == 0 && !topology_is_nic(device))
			device->class_id = PCI_CLASS_ETHERNET;
	}
	return 0;
}

int
nccl_reader_close_tag(struct nccl_reader *reader, const char *tag, struct error *err)
{
	if (strcmp(tag, "cpu") == 0)
		reader->depth = 0;
	if (strcmp(tag, "pci") != 0)
		return 0;

	const struct nccl_level *level = &reader->levels[--reader->depth];

	if (level->is_taken)
		return 0;
	if (level->device.pci[0] == '\0')
		return error_set(err, EINVAL, "<pci> needs a busid such as \"0000:3b:00.0\"");
	return device_list_add(reader->list, &level->device, err);
}
