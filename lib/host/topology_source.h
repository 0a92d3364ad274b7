/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/topology.h"

/* How a topology is put together from its sources. Private to topology*.c. */

#define PCI_CLASS_ETHERNET 0x0200
#define PCI_CLASS_3D 0x0302

struct device_list {
	bool filled;  /* a source was read, though it may have held nothing */
	bool is_live; /* hwloc read this host, and no file that its environment named */
	bool is_one_of_several_hosts;
	size_t count;
	struct topology_device *devices;
};

int device_list_add(struct device_list *list, const struct topology_device *device,
		    struct error *err);

/* Writes "3B:00.0" or "00000000:3b:00.0" as "0000:3b:00.0". False if it is no such address. */
bool topology_pci_address(const char *text, char pci[static TOPOLOGY_PCI_SIZE]);

/* Copies an interface's name, or refuses one that no kernel would give. */
int topology_copy_name(char name[static TOPOLOGY_NAME_SIZE], const char *text, struct error *err);

/* Fills one of the two lists, whichever the file's format calls for. */
int topology_read_file(const char *path, struct device_list *hwloc, struct device_list *nccl,
		       struct error *err);

/* From XML with no comments, or from this host if `xml` is NULL. */
int topology_read_hwloc(const char *xml, struct device_list *list, struct error *err);

/* From expat's list of a tag's attributes. Empty if it is missing. */
const char *xml_attribute(const char **attributes, const char *name);

/* Takes an NCCL file's tags in order. */
struct nccl_reader {
	struct device_list *list;
	char host_hash[TOPOLOGY_NAME_SIZE]; /* of the first <cpu> that has one */
	bool skips_cpu;                     /* within one of another host */
	int serial;                         /* tells CPUs and switches apart */
	int depth; /* 0 outside <cpu>, 1 within, and one more for each <pci> */
	struct nccl_level {
		struct topology_device device;
		int serial;
		bool is_taken; /* it proved to be a switch, or its <net> has been listed */
	} levels[TOPOLOGY_SWITCHES_MAX + 2];
};

int nccl_reader_open_tag(struct nccl_reader *reader, const char *tag, const char **attributes,
			 struct error *err);
int nccl_reader_close_tag(struct nccl_reader *reader, const char *tag, struct error *err);

/* Gives each device its role, as far as the topology alone can tell. */
int topology_assign_roles(struct topology *topology, const struct topology_settings *settings,
			  struct error *err);

/* Holds the NICs against --fabric-nics and --management-nics again, after their names changed. */
void topology_renew_given_roles(struct topology *topology);

/* Puts the devices in order and fills the lists of GPUs and fabric NICs. */
int topology_index(struct topology *topology, struct error *err);

/* From the PCI class and the interface's name. */
enum link_layer topology_link_layer(const struct topology_device *nic);

bool topology_is_gpu(const struct topology_device *device);
bool topology_is_nic(const struct topology_device *device);
