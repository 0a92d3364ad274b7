/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/edge_watch.h"
#include "diagnose/health/port_facts.h"
#include "diagnose/symptom.h"

/* What a node's own edges say of each of its ports at one moment. */

struct judged_port {
	const struct port_facts *facts;
	/* The results. */
	struct port_verdict verdict;
	int reach_percent; /* of the peers that should answer, or REACH_UNKNOWN */
};

struct judged_host {
	const char *name;
	double stalled_ratio; /* 0 unless it is overloaded */
	const struct edge_watch *watch;
	struct judged_port *ports;
	size_t port_count;
};

/* 0 or -ENOMEM. */
int ports_judge(const struct judged_host *host, const struct health_limits *limits, int64_t now_ns);
