/* SPDX-License-Identifier: BSD-3-Clause */
#include <fnmatch.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

#include "host/sysfs.h"
#include "host/topology_source.h"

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

static int
open_pci(struct nccl_reader *reader, const char **attributes, struct error *err)
{
	if (reader->depth == ARRAY_SIZE(reader->levels))
		return error_set(err, EINVAL, "<pci> lies behind over %d switches",
				 TOPOLOGY_SWITCHES_MAX);

	struct nccl_level *parent = &reader->levels[reader->depth - 1], *level = parent + 1;
	struct topology_device *device = &level->device;
	double gigatransfers = amount(attributes, "link_speed");
	double coding = gigatransfers < 8 ? 8.0 / 10 : 128.0 / 130;

	*level = (struct nccl_level){.device = parent->device, .serial = ++reader->serial};
	if (reader->depth++ > 1) {
		parent->is_taken = true;
		device->switches[device->switch_count++] = parent->serial;
	}
	device->class_id = hex(attributes, "class") >> 8;
	device->vendor_id = hex(attributes, "vendor");
	device->device_id = hex(attributes, "device");
	device->gbps = gigatransfers * coding * amount(attributes, "link_width");
	/* A switch needs no address, so only a device is refused for lacking one. */
	if (!topology_pci_address(xml_attribute(attributes, "busid"), device->pci))
		device->pci[0] = '\0';
	return 0;
}

static bool
matches_any(const char *name, const char *patterns)
{
	return fnmatch(patterns, name, FNM_EXTMATCH) == 0;
}

/* NCCL lists RDMA devices and netdevs alike. Its own socket transport gives them port 0. */
static bool
is_interface(const char *name, const char **attributes)
{
	if (matches_any(name, "@(eth|en|ib[0-9]|bond|hs[in]|em[0-9])*"))
		return true;
	return strcmp(xml_attribute(attributes, "port"), "0") == 0 &&
	       strcmp(xml_attribute(attributes, "gdr"), "1") != 0 &&
	       !matches_any(name, "@(mlx|rdma|roce|cxi|bnxt_re|irdma|ionic)*");
}

/* One NIC may be listed many times. If its plain name has two addresses, it is refused later. */
static int
add_nic(struct nccl_reader *reader, const struct topology_device *nic, struct error *err)
{
	struct topology_device *listed = device_list_find(reader->list, nic);

	if (listed == NULL)
		return device_list_add(reader->list, nic, err);
	if (listed->is_alias || nic->is_alias) {
		/* Its own entry knows its speed and place best. */
		if (!nic->is_alias)
			*listed = *nic;
	} else if (strcmp(listed->pci, nic->pci) != 0) {
		return device_list_add(reader->list, nic, err);
	} else if (listed->host_bridge == nic->host_bridge) {
		listed->has_several_ports = true;
	} else {
		/* An interface that NCCL cannot place stands under every CPU. */
		listed->host_bridge = ++reader->serial;
		listed->numa_first = -reader->serial;
		listed->numa_count = 0;
		listed->cpus[0] = '\0';
	}
	return 0;
}

/* A name is that of a device, or NAME_dma for its direct path to a GPU, or several joined by +. */
static int
open_net(struct nccl_reader *reader, const char **attributes, struct error *err)
{
	struct nccl_level *level = &reader->levels[reader->depth - 1];
	const char *names = xml_attribute(attributes, "name"),
		   *gdr = xml_attribute(attributes, "gdr");
	size_t parts = 1;
	int rc = 0;

	if (names[0] == '\0' && level->device.pci[0] == '\0')
		return error_set(err, EINVAL, "<net> has neither a name nor a <pci>; give it one");
	for (const char *plus = names; (plus = strchr(plus, '+')) != NULL; plus++)
		parts++;
	level->is_taken = true;
	for (size_t part = 0; part < parts && rc == 0; part++) {
		struct topology_device nic = level->device;
		double port_gbps = amount(attributes, "speed") / 1000 / (double)parts;
		size_t length = strcspn(names, "+");
		char name[2 * TOPOLOGY_NAME_SIZE];

		snprintf(name, sizeof(name), "%.*s", (int)MIN(length, sizeof(name) - 1), names);
		names += length + 1;
		nic.is_alias = matches_any(name, "?*_dma");
		if (nic.is_alias)
			name[strlen(name) - strlen("_dma")] = '\0';
		nic.is_alias |= parts > 1;
		if (!topology_is_nic(&nic))
			nic.class_id = PCI_CLASS_ETHERNET;
		if (gdr[0] != '\0')
			nic.gpu_direct = strcmp(gdr, "0") == 0 ? GPU_DIRECT_NO : GPU_DIRECT_YES;
		if (port_gbps > 0 && (nic.gbps == 0 || port_gbps < nic.gbps))
			nic.gbps = port_gbps;
		/* `port` counts through all of a card's functions, so it is no verbs port. */
		nic.rdma_port = 1;
		rc = topology_copy_name(is_interface(name, attributes) ? nic.netdev : nic.rdma,
					name, err);
		if (rc == 0)
			rc = add_nic(reader, &nic, err);
	}
	return rc;
}

int
nccl_reader_open_tag(struct nccl_reader *reader, const char *tag, const char **attributes,
		     struct error *err)
{
	bool is_pci = strcmp(tag, "pci") == 0, is_net = strcmp(tag, "net") == 0;

	/* A dump from a rack that NVLink joins holds all its hosts, which are alike. */
	if (strcmp(tag, "cpu") == 0 && reader->depth == 0) {
		char hash[TOPOLOGY_NAME_SIZE];

		TEXT_COPY(hash, xml_attribute(attributes, "host_hash"));
		if (reader->host_hash[0] == '\0')
			TEXT_COPY(reader->host_hash, hash);
		if (hash[0] != '\0' && strcmp(hash, reader->host_hash) != 0)
			reader->skips_cpu = reader->list->is_one_of_several_hosts = true;
	}
	if (reader->skips_cpu)
		return 0;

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
	if (strcmp(tag, "cpu") == 0) {
		reader->depth = 0;
		reader->skips_cpu = false;
	}
	if (reader->skips_cpu || reader->depth == 0 || strcmp(tag, "pci") != 0)
		return 0;

	const struct nccl_level *level = &reader->levels[--reader->depth];

	if (level->is_taken)
		return 0;
	if (level->device.pci[0] == '\0')
		return error_set(err, EINVAL, "<pci> needs a busid such as \"0000:3b:00.0\"");
	return device_list_add(reader->list, &level->device, err);
}
