/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "record.h"

/* What is known of a fabric over one stretch of time: the input of a diagnosis. */

#define EVIDENCE_NONE UINT32_MAX
#define EVIDENCE_REASON_SIZE 160
#define DELAY_UNKNOWN (-1)

struct evidence_host {
	char name[NODE_NAME_SIZE];
	bool reported;                      /* some of the evidence is its own */
	char silence[EVIDENCE_REASON_SIZE]; /* why it gave no answer when asked; else empty */
};

struct evidence_port {
	uint32_t host;
	char name[PORT_NAME_SIZE];
	char outage[EVIDENCE_REASON_SIZE]; /* why its own host holds it to be down; else empty */
};

/* The part of an edge record that bears on health. Delays are medians, or DELAY_UNKNOWN. */
struct link_figures {
	uint64_t sent, completed;
	uint64_t lost[DIRECTIONS], dropped[DIRECTIONS];
	int64_t rtt_ns, least_rtt_ns, one_way_ns[DIRECTIONS];
	int64_t usual_rtt_ns; /* the best median that this edge has had before */
	bool user_stamps;     /* so its delays include the hosts' own */
	unsigned int path_count;
	struct path_figures {
		uint32_t sent, completed;
		int64_t rtt_ns;
	} paths[PATHS_MAX];
};

struct evidence_edge {
	uint32_t senders[DIRECTIONS]; /* ports: src sends forward, and dst backward */
	struct link_figures figures;
};

/* Start from all zeroes. */
struct evidence {
	struct evidence_host *hosts;
	struct evidence_port *ports;
	struct evidence_edge *edges;
	size_t host_count, port_count, edge_count;
	json_t *numbers;
	bool out_of_memory; /* something was left out, so there can be no diagnosis */
};

void evidence_free(struct evidence *evidence);

/* Each returns the place in its array, adding an entry if need be, or else EVIDENCE_NONE. */
uint32_t evidence_host(struct evidence *evidence, const char *node);
uint32_t evidence_port(struct evidence *evidence, const char *node, const char *port);

void evidence_add_edge(struct evidence *evidence, const struct evidence_edge *edge);
void evidence_add_record(struct evidence *evidence, const struct edge_record *record,
			 int64_t usual_rtt_ns);
void evidence_add_silence(struct evidence *evidence, const char *node, const char *reason);

/*
 * From one of a daemon's `ports`: {port, state, note}. The node counts as having reported.
 */
void evidence_add_port(struct evidence *evidence, const char *node, const json_t *facts);

struct link_figures link_figures_of(const struct edge_record *record, int64_t usual_rtt_ns);
