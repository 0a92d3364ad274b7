/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/symptom.h"

/*
 * Finds the fewest faults that explain the evidence. Hosts are looked at first, so that one which
 * has stalled is no network fault; then ports, each of which is to blame only if nearly all its
 * edges agree; and what is left belongs to a pair or to some of its paths.
 */

#define FAULTS_MAX 256
#define LEFTOVERS_MAX 1024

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
#define FAULT_BOTH (FAULT_IN | FAULT_OUT)

struct fault {
	enum fault_kind kind;
	enum fault_scope scope;
	uint32_t host, port, peer_port; /* places in the evidence, or EVIDENCE_NONE */
	unsigned int directions;
	uint32_t paths;
	const char *doubt;      /* why the data leave it uncertain, or NULL */
	const char *report;     /* the host's own word, or NULL; it lies in the evidence */
	bool way_back_untested; /* no request arrived, so no reply was sent */
	bool cause_known;       /* the report says why the host does not answer */
	size_t unheard_hosts;   /* if this is the only host that can be asked */
	double stalled_ratio;
	/* Over the edges that it explains. */
	size_t edges, edges_in_reach;
	size_t edges_out;  /* they lost whole triplets, */
	int64_t outage_ns; /* and for this long at most, where that is known */
	double packets, lost, exchanges, failed;
	int64_t rtt_ns, slow_from_ns; /* of the slowest */
};

static inline bool
fault_is_of_network(const struct fault *fault)
{
	return fault->kind >= FAULT_SLOW && fault->kind <= FAULT_DEAD;
}

/* An edge that is over a limit, and that no fault explains. */
struct leftover {
	size_t edge;
	enum symptom symptom; /* SYMPTOM_UNKNOWN: it got no answer */
};

struct diagnosis {
	struct fault faults[FAULTS_MAX];
	size_t fault_count, faults_left_out;
	size_t unjudged_edges; /* they had too few exchanges */
	struct leftover leftovers[LEFTOVERS_MAX];
	size_t leftover_count, leftovers_left_out;
};

/* 0 or -ENOMEM. */
int diagnose(const struct evidence *evidence, const struct health_limits *limits,
	     struct diagnosis *diagnosis);

/* The same, and sets one flag for each edge: whether it shows any of the faults. */
int diagnose_edges(const struct evidence *evidence, const struct health_limits *limits,
		   struct diagnosis *diagnosis, bool *blamed);

extern const char *const fault_kind_names[];

json_t *fault_to_json(const struct evidence *evidence, const struct fault *fault);

/* An entry of a reply's `unexplained`. */
json_t *leftover_to_json(const struct evidence *evidence, const struct leftover *leftover);

/* The reply to `diagnose`. */
json_t *diagnosis_reply(const struct evidence *evidence, const struct health_limits *limits);
