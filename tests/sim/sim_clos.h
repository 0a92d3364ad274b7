/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "../unit/fabric/model_fabric.h"
#include "diagnose/evidence.h"
#include "seeded.h"

/*
 * A whole fleet on a routed fabric, at the default budget: the standing graph, the routes that its
 * hosts trace, the map that is built from those, and each flow's counts as time goes by. Every
 * lost packet is drawn; the others are only counted. The fleet has been running for ever. Each host
 * reports once a second, at a time and with a delay of its own.
 */

#define CLOS_FAULTS_MAX 24

enum clos_routes {
	ROUTES_TRACED,
	ROUTES_ONLY_LEAVES, /* as from a given map */
	ROUTES_NONE,
};

struct clos_settings {
	struct model model;
	enum clos_routes routes;
	double unknown_ratio;   /* of the routes */
	double busy_ratio;      /* of the hosts: they are starved, and say so */
	double background_loss; /* of every flow */
};

struct clos_fault {
	enum {
		ON_LINK, /* numbered as in struct model_route */
		ON_SWITCH,
		ON_UPLINKS, /* of a leaf, both ways */
		ON_PORT,    /* host * rails + rail, both ways */
	} place;
	uint32_t at;
	double loss_ratio, delay_ns;
	bool swallows_large;
	double from_s, until_s;
	double period_s, on_s; /* if set, it loses packets only in the first part of each period */
};

struct clos_flow {
	struct model_route route;
	bool traced;
	double rerouted_s; /* when it last changed its route, if ever */
};

struct clos {
	struct clos_settings settings;
	struct evidence evidence; /* ports are numbered as in the model */
	struct fabric_map *map;
	struct clos_flow *flows; /* by edge, path and direction */
	size_t flow_count;
	uint32_t *links; /* that some flow crosses, in rising order */
	size_t link_count;
	struct clos_fault faults[CLOS_FAULTS_MAX];
	size_t fault_count;

	struct clos_host *hosts;
	struct clos_edge *edges;
	struct clos_loss *losses;
	size_t loss_count;
};

struct clos *clos_create(const struct clos_settings *settings, struct seeded *random);
void clos_destroy(struct clos *clos);

bool clos_crosses(const struct clos *clos, const struct clos_fault *fault, size_t flow);

/* Draws what the faults and the background lose, from before any span can reach until this time. */
void clos_run(struct clos *clos, double until_s, struct seeded *random);

/* Routing gives up a link, and the map shows it. Earlier losses stay as they were drawn. */
void clos_withdraw(struct clos *clos, uint32_t link, double now_s);

/* The map as the hosts' routes give it at this time. */
void clos_remap(struct clos *clos, double now_s);

/* Makes the evidence what the reference holds at this time, from 0 on. */
void clos_observe(struct clos *clos, double now_s, struct seeded *random);
