/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/core_meter.h"
#include "host/nic.h"
#include "node/node.h"
#include "sonded/control/setup.h"
#include "sonded/dataplane/poller.h"

/* The control core's view of the ports and the poll cores. Only this folder changes it. */

struct daemon_port {
	struct port_spec spec;
	unsigned int core;
	struct polled_port polled; /* polled.port is NULL while it is closed */
	bool closing;
	unsigned int session_count;
	struct port_status status;
	int failure; /* why it is closed or closing, and in words: */
	struct error trouble;
	int64_t retry_ns;
	uint64_t reopenings;
};

struct daemon_core {
	struct poller_settings settings;
	struct poller *poller;
	struct core_meter meter;
};

struct dataplane {
	const struct setup *setup;
	struct node *node;
	struct recorder *recorder; /* NULL without --record */
	/* A port was added or replaced, or has its NIC or its link at last. */
	void (*on_ports_changed)(void *context);
	void *context;

	struct nic_list nics; /* as last found; each search replaces it */
	unsigned int port_count, core_count;
	struct daemon_port ports[PORTS_MAX];
	struct daemon_core cores[PORTS_MAX];
	struct port_keeper *port_keeper; /* private to ports.c */
	int core_claims_fd;
	LIST_HEAD(, polled_session) sessions;
	int64_t collect_ns; /* when sessions_collect() is needed at the latest */
};
