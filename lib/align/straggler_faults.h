/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/alignment.h"
#include "diagnose/symptom.h"

struct fabric_file;

/* The faults that the journal shows while a job's traces were taken. */

struct job_fault {
	json_t *json; /* as `diagnose` gives it */
	struct fault_time {
		int64_t first_ns, last_ns; /* in cluster time */
	} * times;                         /* when it is known to have shown */
	size_t time_count;
	bool can_delay; /* it is certain, and of the network rather than of a daemon */
	bool on_paths;  /* of any group, as job_faults_of() has found */
};

/* Start from all zeroes. */
struct job_faults {
	struct job_fault *all;
	size_t count;
	bool has_probes; /* the journal has edge records of that time */
	json_t *diagnosis;
	struct fabric_map *map;
	struct groups ports_by_node;
};

int job_faults_read(const struct alignment *alignment, const struct health_limits *limits,
		    const struct fabric_file *fabric, struct job_faults *faults, struct error *err);
void job_faults_clear(struct job_faults *faults);

/* A new array of those that the group's traffic may meet, while it has collectives. */
GPtrArray *job_faults_of(struct job_faults *faults, const struct collective_group *group);

bool job_fault_overlaps(const struct job_fault *fault, const struct collective *collective,
			int64_t within_ns);
