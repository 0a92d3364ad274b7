/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/fault.h"
#include "diagnose/saved_history.h"

/* Which of a journal's faults are wanted. All its edges are evidence, whatever the nodes. */
struct saved_selection {
	int64_t since_ns, until_ns; /* INT64_MIN and INT64_MAX for no bound */
	bool by_wall_clock;         /* of the journal's first node; else they are cluster time */
	const char *nodes;          /* a hostlist, or NULL for all */
};

#define SELECT_ALL ((struct saved_selection){INT64_MIN, INT64_MAX})

/* The same, in the terms of one history. */
struct saved_choice {
	int64_t since_ns, until_ns;
	bool *hosts; /* a flag for each; NULL for all. Free it with g_free() */
};

/* -EINVAL if the journal has no such time or node. */
int saved_choice_of(const struct saved_selection *selection, const struct saved_history *history,
		    struct saved_choice *choice, struct error *err);

bool choice_has_port(const struct saved_choice *choice, const struct evidence *names,
		     uint32_t port);

/* Whether it lies at a chosen host, or on the way of one's probes. */
bool choice_has_fault(const struct saved_choice *choice, const struct evidence *names,
		      const struct fault *fault);
