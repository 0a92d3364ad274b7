/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/trace/tracer.h"
#include "seeded.h"

/*
 * One host's tracer in a leaf-spine whose routers limit ICMP as Linux does. Each port has a fabric
 * of its own. Peer N is on leaf N % leaves, and the host on leaf 0.
 */

#define MODEL_PATHS 8
#define MODEL_PORTS_MAX 8
#define MODEL_ROUTERS_MAX 64

struct bucket {
	double tokens;
	int64_t filled_ns;
};

struct model_router {
	struct bucket own, global;
};

struct model {
	/* The test's to set, also between runs. */
	unsigned int ports, peers, leaves, spines;
	int64_t rate_per_s;
	double global_per_s;     /* what other hosts leave of each router's answers; 0: plenty */
	uint64_t silent_spines;  /* they forward, and never answer */
	uint64_t dead_spines;    /* they do neither */
	uint64_t drained_spines; /* routing avoids them */
	bool all_silent, from_loopback, short_quotes, sprays, two_gateways;
	bool peers_gone; /* no edge runs */
	bool peers_mute; /* edges run, and nobody tells a length */
	bool must_not_arrive;
	unsigned int first_leaf; /* which the host's cables lead to, in place of leaf 0 */

	struct tracer *tracer;
	struct seeded random;
	uint64_t salt;
	int64_t now_ns;
	struct model_router routers[MODEL_PORTS_MAX][MODEL_ROUTERS_MAX];
	GArray *replies; /* on their way */
	struct trace_question last_question;
	uint64_t first_hop_questions, arrived, most_in_a_second;
	uint64_t sent_by_tick[4];
	json_t *records;
	uint64_t published, published_bytes;
	struct host_routes status; /* as last published */
};

/* Routes by how they compare with the truth. */
struct model_score {
	unsigned int all, complete, placed /* some hop past the first */, wrong;
};

/* Four leaves and four spines, one port, eleven peers and the default rate. */
struct model model_dozen(const char *name, uint64_t seed);
void model_free(struct model *model);

void model_run(struct model *model, double seconds);
struct model_score model_score(const struct model *model);
struct trace_peer *model_peer(struct model *model, unsigned int port, unsigned int peer);
unsigned int model_spine(const struct model *model, unsigned int port, unsigned int peer,
			 unsigned int path);
/* The answer that a router would give. */
struct trace_reply model_reply(const struct trace_question *question, struct ip_address router);
