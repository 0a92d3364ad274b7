/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/symptom.h"

/* What a diagnosis finds, and how it is told to people and to programs. */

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
	const char *uncertainty; /* why it is uncertain, or NULL */
	const char *report;      /* what the host said, or NULL; it points into the evidence */
	bool way_back_untested;  /* no request arrived, so no reply was sent */
	bool cause_known;        /* the report says why the host does not answer */
	size_t unheard_hosts;    /* if this is the only host that can be asked */
	double stalled_ratio;
	/* Over the edges that it explains. */
	size_t edges, edges_in_reach;
	size_t edges_out;  /* those that lost whole triplets */
	int64_t outage_ns; /* the longest that one was out, where that is known */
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

#define FAULT_TEXT_SIZE 768

/* A fault as replies and saved matrices hold it: by names, with "" for what does not apply. */
struct fault_record {
	char kind[RECORD_STATUS_SIZE], scope[RECORD_STATUS_SIZE], direction[RECORD_STATUS_SIZE];
	char node[NODE_NAME_SIZE], port[PORT_NAME_SIZE];
	char peer[NODE_NAME_SIZE], peer_port[PORT_NAME_SIZE];
	uint8_t paths[PATHS_MAX];
	size_t path_count, edges;
	bool certain;
	double loss_ratio;
	int64_t rtt_p50_ns, outage_ns;
	char summary[FAULT_TEXT_SIZE], evidence[FAULT_TEXT_SIZE];
	/* Only a fault from a journal has the rest. */
	bool has_span;
	int64_t first_ns, last_ns, windows, count;
	char when[FAULT_TEXT_SIZE];
};

extern const struct field fault_record_fields[];

struct fault_record fault_record_of(const struct evidence *evidence, const struct fault *fault);

/* "lossy: n1 eth0, inbound: 50 of 900 packets were lost ...", without any further remarks. */
void fault_reason(const struct evidence *evidence, const struct fault *fault, char *text,
		  size_t size);

/* A reply to `diagnose`, with the diagnosis's leftovers. It takes over `faults` and `notes`. */
json_t *reply_of_faults(const struct evidence *evidence, const struct diagnosis *diagnosis,
			json_t *faults, json_t *notes, size_t edge_count);
