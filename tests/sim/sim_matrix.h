/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix.h"

/* The real leader of a matrix, with a model in place of the hosts that it gives orders to. */

enum port_flaw {
	FLAW_NONE,
	FLAW_DEAD,
	FLAW_LOSSY, /* it loses a twentieth of what comes in */
	FLAW_MTU,   /* one path swallows the large packets that come in */
	FLAW_LATE,  /* it answers after a first attempt has ended */
};

/* Hosts are named gpu00 and so on, and ports as their rails, 0 and so on. */
struct matrix_world {
	uint32_t hosts, rails;
	bool routed;
	enum port_flaw flaw; /* of port 1 of: */
	uint32_t flawed_host;
	double stall_chance;   /* of a host sleeping through a pair's exchanges */
	double stray_chance;   /* of a first attempt's losing a path's large probes by mishap */
	double untried_chance; /* of a first attempt's learning nothing of its large probes */
	unsigned int orders_until_loss; /* after this many, host 1 is silent; 0: never */
	uint32_t silent_hosts;          /* the last so many give no survey */
	uint32_t absent_hosts;          /* further members, which have never joined */
	/* The rest is what the user asks for. */
	enum matrix_pattern pattern;
	const char *servers;
	unsigned int peers, parallel;
};

struct matrix_run {
	struct matrix *matrix;
	int64_t elapsed_ns;     /* of simulated time */
	size_t most_unanswered; /* orders, at any one time */
};

/* Plans it from the hosts' surveys. Ends the program if it is refused. */
struct matrix *sim_matrix_create(const struct matrix_world *world);

/* Runs it to its end. */
struct matrix_run sim_matrix_run(const struct matrix_world *world, struct matrix *matrix);

/* Joins the pages as `sonde matrix` does, but adds no verdict. */
json_t *sim_matrix_fetch(const struct matrix *matrix, int64_t now_ns);
