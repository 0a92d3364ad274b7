/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"
#include "host/nic.h"

/* Where a host's GPUs and NICs sit on its PCIe tree. */

#define TOPOLOGY_GPUS_MAX 64
#define TOPOLOGY_NICS_MAX 256   /* fabric NICs */
#define TOPOLOGY_SWITCHES_MAX 8 /* between a device and its CPU */
#define TOPOLOGY_NAME_SIZE 64
#define TOPOLOGY_PCI_SIZE 20

/* Nearest first, as `nvidia-smi topo -m` has them. */
enum distance {
	DISTANCE_PIX,  /* through one PCIe switch */
	DISTANCE_PXB,  /* through several */
	DISTANCE_PHB,  /* through one host bridge */
	DISTANCE_NODE, /* between host bridges of one NUMA node */
	DISTANCE_SYS,  /* between NUMA nodes */
};

extern const char *const distance_names[];

enum device_role {
	ROLE_NONE,
	ROLE_GPU,
	ROLE_FABRIC_NIC, /* carries the traffic of jobs */
	ROLE_MANAGEMENT_NIC,
};

/* How NCCL gets at a NIC. */
enum nic_access {
	ACCESS_UNKNOWN, /* by a name that the topology lacks */
	ACCESS_VERBS,
	ACCESS_SOCKETS,
	ACCESS_EFA,
	ACCESS_SLINGSHOT,
};

/* Text that is unknown is empty. */
struct topology_device {
	enum device_role role;
	bool role_is_given;            /* by the user */
	const char *role_reason;       /* of a NIC */
	char name[TOPOLOGY_NAME_SIZE]; /* the first that is known of rdma, netdev and pci */
	char pci[TOPOLOGY_PCI_SIZE];
	char netdev[TOPOLOGY_NAME_SIZE];
	char rdma[TOPOLOGY_NAME_SIZE];
	int rdma_port;
	bool has_several_ports; /* that carry jobs; rdma_port is the first */
	enum link_layer link_layer;
	char upper[TOPOLOGY_NAME_SIZE]; /* the VLAN or bond that holds the netdev's address */
	bool lacks_address;             /* as this host shows; a file cannot tell */
	double gbps;                    /* the slower of its PCIe link and its port; 0: unknown */
	char cpus[1024];                /* those nearby, as in "0-15,128-143" */

	int numa_first, numa_count; /* a virtual machine may show a device on several nodes */
	int host_bridge;
	int switch_count;
	int switches[TOPOLOGY_SWITCHES_MAX]; /* from the CPU down */

	unsigned int class_id, vendor_id, device_id; /* 0: unknown */
	enum {
		GPU_DIRECT_UNSTATED,
		GPU_DIRECT_YES,
		GPU_DIRECT_NO
	} gpu_direct;
	bool is_alias;   /* an NCCL file has it only as NAME_dma or as part of A+B */
	bool undeclared; /* on the host, but left out of an NCCL file that lists others */
};

struct topology {
	char source[256];  /* for messages: the files, or "this host" */
	const char *note;  /* on what of a file was not used, or NULL */
	bool is_this_host; /* read from it, or from a file whose GPUs it has */
	/* The settings' own text, for NICs that get their names later. */
	const char *fabric_nics, *management_nics;
	size_t device_count, gpu_count, nic_count;
	struct topology_device *devices; /* these and the two lists are in PCI order */
	const struct topology_device *gpus[TOPOLOGY_GPUS_MAX];
	const struct topology_device *nics[TOPOLOGY_NICS_MAX]; /* fabric NICs */
};

struct topology_settings {
	json_t *files;
	/* Comma-separated names, PCI addresses or patterns, which override Sonde's judgement. */
	const char *gpu_devices, *fabric_nics, *management_nics;
};

extern const struct field topology_options[];

/*
 * The layout is that of the NCCL file, if one is given or (with no files given) installed on this
 * host; else that of the hwloc file; else this host's. What an NCCL file does not say about its
 * devices comes from the hwloc file, or from this host if it has them. The settings' lists of NICs
 * must outlive the topology.
 */
int topology_load(const struct topology_settings *settings, struct topology **loaded,
		  struct error *err);
void topology_destroy(struct topology *topology);

/* -ENODEV, and what to do about it, unless there is a GPU and a fabric NIC. */
int topology_require_pairs(const struct topology *topology, struct error *err);

enum distance topology_distance(const struct topology_device *a, const struct topology_device *b);

/* The switches between two devices, or 0 if the path crosses a CPU. */
int topology_switch_hops(const struct topology_device *a, const struct topology_device *b);

enum nic_access topology_nic_access(const struct topology_device *nic);
bool topology_is_infiniband(const struct topology_device *device);

/* Writes "3B:00.0" or "00000000:3b:00.0" as "0000:3b:00.0". False if it is no such address. */
bool topology_pci_address(const char *text, char pci[static TOPOLOGY_PCI_SIZE]);

/* The device's NUMA node, or -1 unless it has exactly one. */
int topology_numa(const struct topology_device *device);

/* Whether `pattern`, as in the shell, matches one of the device's names or its PCI address. */
bool topology_device_matches(const struct topology_device *device, const char *pattern);

/* Whether `name` is exactly one of those. */
bool topology_device_is_called(const struct topology_device *device, const char *name);

/*
 * The NIC of this host that a device stands for, or NULL: the one of its name, or else the one at
 * its address, which this host has named otherwise.
 */
const struct nic *topology_find_nic(const struct topology *topology,
				    const struct topology_device *device,
				    const struct nic_list *host);

/*
 * Takes from this host its NICs' names and addresses, its judgement of which are rails, and any
 * rails that the topology lacks. It may be called again when the NICs change, and moves the
 * devices.
 */
int topology_follow_host(struct topology *topology, const struct nic_list *host, struct error *err);
