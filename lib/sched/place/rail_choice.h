/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/place/fleet_facts.h"

/*
 * Chooses the rails for a job that runs on all the hosts of the facts. If one of them has a lease
 * for the job, its rails stand.
 *
 * The reply has the fields of a struct job_rails. Or it is the error "no_common_rail", or "busy"
 * while a host's news is late, since that host may hold such a lease.
 */
json_t *choose_rails(const struct fleet_facts *facts, uint64_t job, bool keep_degraded);
