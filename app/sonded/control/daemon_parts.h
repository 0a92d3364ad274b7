/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/publisher.h"
#include "sonded/control/journal_io.h"
#include "sonded/control/loop_worker.h"
#include "sonded/dataplane/dataplane.h"
#include "sonded/services/remote.h"

/* All the parts, for the three files that put them together. Each part gets only what it needs. */
struct daemon {
	struct setup setup;
	struct node *node;
	struct channel *channel;
	struct dataplane plane;
	struct journal_io journal;
	struct publisher *publisher;
	struct wall_sampler *wall_sampler;
	struct state_file *timescale_file, *roster_file;
	struct services services;
	struct remote *remote;

	struct loop_worker solver_worker;
	struct solver *solver;
	struct solve_job *solve_job;

	sd_event_source *timer;
	int64_t timer_ns, stop_ns, upkeep_ns, tidy_ns, trim_ns, collected_ns;
};
