/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/device_list.h"
#include "host/pci.h"

/* How a topology is put together from its sources. Private to topology*.c. */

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

/* Matches the NICs against --fabric-nics and --management-nics again, after their names changed. */
void topology_renew_given_roles(struct topology *topology);

/* Puts the devices in order and fills the lists of GPUs and fabric NICs. */
int topology_index(struct topology *topology, struct error *err);
