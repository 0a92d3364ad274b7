/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/evidence.h"
#include "seeded.h"

/*
 * A leaf-and-spine fabric with planted faults, and the records that its standing edges would give.
 * Each rail has its own leaves and spines. A packet's spine follows from a hash of its two ports
 * and its path, so the two directions of a path seldom share one.
 */

#define FABRIC_PATHS 4
#define FABRIC_SPINES 4
#define FABRIC_HOSTS_PER_LEAF 8
#define FABRIC_FAULTS_MAX 2

enum planted_place {
	AT_PORT,
	AT_PAIR,
	AT_UPLINK, /* between the host's leaf and a spine */
	AT_HOST,
};

enum planted_effect {
	KILLS,
	LOSES,
	DELAYS,
	STALLS,    /* a host only */
	OVERFLOWS, /* a host only */
};

struct planted {
	enum planted_place place;
	enum planted_effect effect;
	uint32_t host, rail, peer, spine;
	bool in, out; /* as the host sees them */
	double loss_ratio, delay_ns;
};

struct fabric {
	uint32_t hosts, rails;
	uint64_t hash_seed;
	size_t fault_count;
	struct planted faults[FABRIC_FAULTS_MAX];
};

/* Draws a fault on what the standing graph probes, at another host than any earlier one. */
void fabric_plant(struct fabric *fabric, struct seeded *random);

/* Whether the fault lies on a packet's way. */
bool fabric_crosses(const struct fabric *fabric, const struct planted *fault, uint32_t rail,
		    uint32_t from, uint32_t to, unsigned int path);

/*
 * What `sonde diagnose` would gather. Hosts are named by their numbers, and ports by their rails'.
 */
void fabric_probe(const struct fabric *fabric, struct seeded *random, struct evidence *evidence);
