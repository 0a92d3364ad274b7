/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/edge_figures.h"
#include "diagnose/health/port_facts.h"
#include "diagnose/name_numbers.h"

/* What is known of a fabric over one stretch of time: the input of a diagnosis. */

#define EVIDENCE_NONE UINT32_MAX
#define EVIDENCE_REASON_SIZE 160

enum host_presence {
	HOST_NOT_ASKED,
	HOST_ANSWERS,
	HOST_SILENT,
	HOST_HUNG_UP, /* silent, since it closed its connection */
	HOST_REFUSES, /* silent, for a cause that is known */
};

struct evidence_host {
	char name[NODE_NAME_SIZE];
	bool reported; /* some of the evidence is its own */
	enum host_presence presence;
	char silence[2 * EVIDENCE_REASON_SIZE]; /* why it gave no answer when asked; else empty */
	double stalled_ratio; /* of its poll cores' time, if it says that it is overloaded */
};

/* How an outage begins, also as the reason in a `health` record. */
#define OUTAGE_CLOSED "it is closed: "
#define OUTAGE_LINK_DOWN "its link is down"

struct evidence_port {
	uint32_t host;
	char name[PORT_NAME_SIZE], rail[PORT_NAME_SIZE]; /* the rail is "" if it is not known */
	char outage[EVIDENCE_REASON_SIZE]; /* why its own host holds it to be down; else empty */
	char flapping[FLAPPING_TEXT_SIZE]; /* these two as in struct port_facts */
	bool flaps_by_probes;
};

struct evidence_edge {
	uint32_t senders[DIRECTIONS]; /* ports: src sends forward, and dst backward */
	struct edge_figures figures;
};

/* The same as the evidence keeps it: its figures end after the last path that it has. */
struct kept_edge {
	uint32_t senders[DIRECTIONS];
	struct edge_figures *figures;
};

struct fabric_map;

/* Start from all zeroes. */
struct evidence {
	const struct fabric_map *map; /* borrowed, or NULL; its ports are found by their names */
	struct evidence_host *hosts;
	struct evidence_port *ports;
	struct kept_edge *edges;
	size_t host_count, port_count, edge_count;
	struct name_numbers host_numbers, port_numbers;
	bool is_young;      /* it is of a running fleet, whose probes began only seconds ago */
	bool out_of_memory; /* an edge was left out, so there can be no diagnosis */
};

void evidence_free(struct evidence *evidence);
void evidence_clear_edges(struct evidence *evidence);

/* Each returns the place in its array, adding an entry if need be. */
uint32_t evidence_host(struct evidence *evidence, const char *node);
uint32_t evidence_port(struct evidence *evidence, const char *node, const char *port);

void evidence_add_edge(struct evidence *evidence, const struct evidence_edge *edge);
void evidence_add_record(struct evidence *evidence, const struct edge_record *record,
			 int64_t usual_rtt_ns);
void evidence_add_answer(struct evidence *evidence, const char *node, double stalled_ratio);
void evidence_add_silence(struct evidence *evidence, const char *node, enum host_presence presence,
			  const char *reason);

/* The node counts as having reported. */
void evidence_add_port(struct evidence *evidence, const char *node, const struct port_facts *facts);
