/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "symptom.h"

/*
 * Finds the fewest faults that explain the evidence. Hosts are looked at first, so that one which
 * has stalled is no network fault; then ports, each of which is to blame only if nearly all its
 * edges agree; and what is left belongs to a pair or to some of its paths.
 */

#define FAULTS_MAX 256

/* From better to worse. */
enum fault_kind {
	FAULT_UNREACHABLE, /* over the control channel alone */
	FAULT_OVERLOADED,
	FAULT_SLOW,
	FAULT_LOSSY,
	FAULT_DEAD,
	FAULT_STALLED,
};

enum fault_scope {
	SCOPE_HOST,
	SCOPE_PORT,
	SCOPE_PAIR,
	SCOPE_PATH,
	SCOPE_FABRIC,
};

/* As the fault's own port sees them. With neither, the data cannot tell. */
#define FAULT_IN 1U
#define FAULT_OUT 2U

struct fault {
	enum fault_kind kind;
	enum fault_scope scope;
	uint32_t host, port, peer_port; /* places in the evidence, or EVIDENCE_NONE */
	unsigned int directions;
	uint32_t paths;
	const char *doubt;  /* why the data leave it uncertain, or NULL */
	const char *report; /* the host's own word, or NULL; it lies in the evidence */
	/* Over the edges that it explains. */
	size_t edges, edges_in_reach;
	double packets, lost, exchanges, failed;
	int64_t rtt_ns, slow_from_ns; /* of the slowest */
};

struct diagnosis {
	struct fault faults[FAULTS_MAX];
	size_t fault_count, faults_left_out;
	size_t unjudged_edges; /* they had too few exchanges */
	size_t late_edges;     /* exchanges time out, and no one host is the cause */
};

/* 0 or -ENOMEM. */
int diagnose(const struct evidence *evidence, const struct health_limits *limits,
	     struct diagnosis *diagnosis);

extern const char *const fault_kind_names[];

json_t *fault_to_json(const struct evidence *evidence, const struct fault *fault);

/* The reply to `diagnose`. */
json_t *diagnosis_reply(const struct evidence *evidence, const struct health_limits *limits);
