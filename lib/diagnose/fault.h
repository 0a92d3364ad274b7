/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/symptom.h"
#include "fabric/ip_address.h"

/* What a diagnosis finds, and how it is told to people and to programs. */

#define FAULTS_MAX 256
#define LEFTOVERS_MAX 1024

/* From better to worse. */
enum fault_kind {
	FAULT_UNREACHABLE, /* over the control channel alone */
	FAULT_OVERLOADED,
	FAULT_MISWIRED,
	FAULT_SLOW,
	FAULT_MTU, /* only large packets are lost */
	FAULT_LOSSY,
	FAULT_FLAPPING, /* it may work now, but keeps failing; see health/flap_history.h */
	FAULT_DEAD,
	FAULT_STALLED,
};

enum fault_scope {
	SCOPE_HOST,
	SCOPE_PORT,
	SCOPE_PAIR,
	SCOPE_PATH,
	SCOPE_FABRIC,
	SCOPE_LINK,
	SCOPE_SWITCH,
	SCOPE_GROUP,
};

/* As the fault's own port, leaf or group sees them. With neither, the data cannot tell. */
#define FAULT_IN 1U
#define FAULT_OUT 2U
#define FAULT_BOTH (FAULT_IN | FAULT_OUT)

#define FIVE_TUPLES_MAX 4

/* A probe path that shows a fault. It is UDP. */
struct five_tuple {
	uint32_t sender, receiver; /* places in the evidence */
	struct ip_address src, dst;
	uint16_t src_udp_port, dst_udp_port;
	uint32_t flow_label;
	uint8_t path;
};

/* What the map adds to a fault. Copies of a fault share it. Texts that do not apply are NULL. */
struct fault_details {
	char *name, *evidence; /* in place of the usual summary and evidence */
	char *identity;        /* of a place that is no port or host */
	char *at, *from, *to;  /* switches */
	char *rail;
	struct ip_address *addresses;
	char **alternatives;
	char **crossed;     /* the other switches that all of a link's bad flows cross */
	uint32_t *members;  /* the ports of a group or a leaf */
	uint32_t *affected; /* in rising order: the ports at the ends of the bad flows */
	struct five_tuple tuples[FIVE_TUPLES_MAX];
	size_t address_count, alternative_count, crossed_count;
	size_t member_count, affected_count, tuple_count;
	bool scattered; /* it is of some paths of a group or a switch, for want of a better place */
};

struct fault_details *fault_details_create(void);

/* Both allow NULL. */
struct fault_details *fault_details_acquire(struct fault_details *details);
void fault_details_release(struct fault_details *details);

struct fault {
	enum fault_kind kind;
	enum fault_scope scope;
	uint32_t host, port, peer_port; /* places in the evidence, or EVIDENCE_NONE */
	unsigned int directions;
	uint32_t paths;
	const char *uncertainty; /* why it is uncertain, or NULL */
	const char *report;      /* what the host said, or NULL; it points into the evidence */
	bool way_back_untested;  /* no request arrived, so no reply was sent */
	bool queued;             /* most of its bad flows are slow as well */
	bool cause_known;        /* the report says why the host does not answer */
	size_t unheard_hosts;    /* if this is the only host that can be asked */
	double stalled_ratio;
	struct fault_details *details; /* or NULL */
	unsigned int lesser_kinds;     /* a bit for each that the same place shows as well */
	size_t flows, bad_flows;
	int64_t span_ns; /* that `packets` and `lost` cover, if the evidence has spans */
	/* Over the edges that it explains. */
	size_t edges, edges_in_reach;
	size_t edges_out;  /* those that lost whole triplets */
	int64_t outage_ns; /* the longest that one was out, where that is known */
	double packets, lost, exchanges, failed;
	int64_t rtt_ns, slow_from_ns; /* of the slowest */
};

/* One that is nowhere yet. */
static inline struct fault
fault_create(enum fault_kind kind, enum fault_scope scope)
{
	return (struct fault){kind,          scope,         EVIDENCE_NONE,
			      EVIDENCE_NONE, EVIDENCE_NONE, .rtt_ns = DELAY_UNKNOWN};
}

/* Whether a bad flow of a link, a switch or a group ends at the port. */
bool fault_affects(const struct fault *fault, uint32_t port);

/* " -> " and the like. */
const char *fault_arrow(unsigned int directions);

/* The same for one place, whatever its direction and however grave it is. */
uint64_t fault_id(const struct evidence *evidence, const struct fault *fault);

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

/* Start from all zeroes. */
struct diagnosis {
	struct fault faults[FAULTS_MAX];
	size_t fault_count, faults_left_out;
	size_t unjudged_edges; /* they had too few exchanges */
	struct leftover leftovers[LEFTOVERS_MAX];
	size_t leftover_count, leftovers_left_out;
};

/* Frees what its faults hold. */
void diagnosis_clear(struct diagnosis *diagnosis);

#define FAULT_TEXT_SIZE 1536

/* A fault as replies and saved matrices hold it: by names, with "" for what does not apply. */
struct fault_record {
	uint64_t id;
	char kind[RECORD_STATUS_SIZE], scope[RECORD_STATUS_SIZE], direction[RECORD_STATUS_SIZE];
	char node[NODE_NAME_SIZE], port[PORT_NAME_SIZE];
	char peer[NODE_NAME_SIZE], peer_port[PORT_NAME_SIZE];
	char at[NODE_NAME_SIZE], from[NODE_NAME_SIZE], to[NODE_NAME_SIZE], rail[PORT_NAME_SIZE];
	uint8_t paths[PATHS_MAX];
	size_t path_count, edges;
	bool certain;
	double loss_ratio;
	int64_t rtt_p50_ns, outage_ns;
	char summary[FAULT_TEXT_SIZE], evidence[FAULT_TEXT_SIZE];
};

extern const struct field fault_record_fields[];

struct fault_record fault_record_of(const struct evidence *evidence, const struct fault *fault);

/* The record, with the lists of the fault's details. */
json_t *fault_to_json(const struct evidence *evidence, const struct fault *fault,
		      const struct fault_record *record);

/* "lossy: n1 eth0, inbound: 50 of 900 packets were lost ...", without any further remarks. */
void fault_reason(const struct evidence *evidence, const struct fault *fault, char *text,
		  size_t size);

/* A reply to `diagnose`, with the diagnosis's leftovers. It takes over `faults` and `notes`. */
json_t *reply_of_faults(const struct evidence *evidence, const struct diagnosis *diagnosis,
			json_t *faults, json_t *notes, size_t edge_count);
