/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/core_meter.h"
#include "diagnose/health/edge_trend.h"
#include "diagnose/health/flow_history.h"

/*
 * What a node knows of its own standing edges, whichever end probes them. Twice a second it is
 * shown each of them, and then swept. Only the end that probes has figures, and shares them.
 * Start from all zeroes.
 */

enum peer_presence {
	PEER_HEARD,
	PEER_SILENT,
	PEER_HUNG_UP, /* it closed its connection, so its daemon has ended */
};

#define REACH_UNKNOWN (-1)
#define FAR_ADDRESS_BYTES 64

struct edge_sighting {
	char port[PORT_NAME_SIZE], peer[NODE_NAME_SIZE], peer_port[PORT_NAME_SIZE];
	bool probes;
	uint64_t session;
	uint64_t round_trips; /* rises in a session while packets pass both ways */
	int64_t cadence_ns;
	int64_t wanted_cadence_ns; /* what the user asked for; a NIC may not stamp that often */
	/* From the peer's last greeting. */
	uint64_t far_run;
	uint8_t far_address[FAR_ADDRESS_BYTES];
	uint64_t greetings; /* changes with each */
	enum peer_presence presence;
	bool far_port_down;
	int far_reach_percent;
	double far_stalled_ratio; /* 0 unless it is overloaded */
};

struct watched_edge {
	struct edge_sighting last;
	int64_t seen_ns;
	uint64_t new_round_trips; /* since the look before */
	int64_t worked_ns;  /* a packet has gone each way since then; INT64_MIN if none ever */
	int64_t excused_ns; /* until then, it may show only that the far port was down */
	int64_t isolated_until_ns; /* or that the far port reached none of its peers */
	int64_t figures_ns;        /* INT64_MIN if there are none */
	/* Since the last greeting. Unlike the clock, this count stops while this host stalls. */
	unsigned int silent_looks;
	bool moved; /* the far port has been opened anew since this session began */
	struct edge_figures figures;
	/* The last second or two. The end that reflects has only the main figures. */
	struct edge_record recent;
	struct edge_trend *trend;     /* of this session */
	struct flow_history *history; /* of the sessions that had the same 5-tuples */
};

struct edge_watch {
	struct watched_edge *edges;
	size_t count;
};

void edge_watch_free(struct edge_watch *watch);

/* The last two are NULL unless this node probes the edge and has measured something. */
void edge_watch_see(struct edge_watch *watch, const struct edge_sighting *sighting,
		    const struct edge_counts *totals, const struct edge_record *recent,
		    int64_t now_ns);

/* Forgets the edges that were not seen at this time. */
void edge_watch_sweep(struct edge_watch *watch, int64_t now_ns);

#define HEALTH_MESSAGE_TYPE "recent"

/* Sends each peer one such message, with the figures of the edges that this node probes. */
void edge_watch_share(const struct edge_watch *watch, int64_t now_ns,
		      void (*send)(void *context, const char *to, json_t *message), void *context);

/* False if the message is malformed. */
bool edge_watch_hear(struct edge_watch *watch, const json_t *message, int64_t now_ns);

/* Adds the edges that the port probes, but for those that their peers hold back. */
void edge_watch_add_pace(const struct edge_watch *watch, const char *port, int64_t now_ns,
			 struct pace *pace);

bool watched_edge_has_figures(const struct watched_edge *edge, int64_t now_ns);
bool watched_edge_peer_is_silent(const struct watched_edge *edge);
bool watched_edge_works(const struct watched_edge *edge, int64_t now_ns);
/* Whether its figures tell of the network, and not of a far port or daemon that is down. */
bool watched_edge_is_evidence(const struct watched_edge *edge, int64_t now_ns);
