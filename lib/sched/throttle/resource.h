/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>

#include "host/nic_counters.h"
#include "sched/throttle/throttle_settings.h"

/* The things whose load decides the advice. The list is complete before anybody reads from it. */

#define RESOURCES_MAX 128

enum resource_kind {
	RESOURCE_NIC,
	RESOURCE_FILE,
	RESOURCE_MEMORY,
	RESOURCE_PORT, /* a port with no NIC under it, of which only the probes tell */
};

struct resource {
	char name[NIC_NAME_SIZE];
	enum resource_kind kind;
	double gbps; /* 0: a NIC's link speed, or else unknown */
	char *path;  /* of a file */
	struct nic nic;
};

struct resource_list {
	const char *root; /* as in host/nic.h */
	bool is_sampled;
	size_t count;
	struct resource resources[RESOURCES_MAX];
	GHashTable *by_name; /* each of those, under all its names */
};

/* Starts with each --resource, and with memory if resctrl counts it. Free it even on failure. */
int resource_list_init(struct resource_list *list, const char *root,
		       const struct throttle_settings *settings, struct error *err);
void resource_list_free(struct resource_list *list);

/*
 * Adds the NIC under a port, which may be NULL. Ports on one NIC share a resource, and a --resource
 * with one of the NIC's names stands in for it.
 */
int resource_list_add_port(struct resource_list *list, const char *port, const struct nic *nic,
			   struct error *err);

/* Applies --nic-speed, after the last port. */
int resource_list_set_speeds(struct resource_list *list, const struct throttle_settings *settings,
			     struct error *err);

/* An index, or -1. */
int resource_list_find(const struct resource_list *list, const char *name);

static inline double
gbps_to_bytes_per_s(double gbps)
{
	return gbps * 1e9 / 8;
}

/* Where the single count of a file or of the memory stands in a sample. */
#define SINGLE_COUNT NIC_TX_KERNEL_BYTES

/* One read of one resource. */
struct load_sample {
	size_t resource;
	int64_t t_ns; /* the middle of the read, on CLOCK_MONOTONIC */
	int64_t took_ns;
	double gbps; /* its capacity; 0: unknown */
	bool is_full;
	struct nic_sample counts;
};

/* Reads one resource again and again. A read may block, so keep it off the event loop. */
struct resource_reader;

/* Copies what it needs of the list, and reads nothing yet. */
struct resource_reader *resource_reader_open(const struct resource_list *list, size_t index);
void resource_reader_close(struct resource_reader *reader);

/* Finds the counters and the capacity. Call it before the first read. */
void resource_reader_discover(struct resource_reader *reader);

/* The cheap counts: of a NIC, the parts of its load. */
void resource_reader_read(struct resource_reader *reader, struct load_sample *sample);

/*
 * Adds a NIC's whole load and its congestion, and discovers again now and then. Returns how soon
 * another would be of use.
 */
int64_t resource_reader_read_full(struct resource_reader *reader, struct load_sample *sample);

/* Whether resctrl offers counts of memory traffic. */
bool memory_is_counted(const char *root);
