/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/topology.h"

/* The variables that steer a job, or one GPU's process, to the given NICs. */
json_t *job_environment(const struct topology_device *const *nics, size_t count);

/* A sentence on why no variable may steer a job to these NICs, or NULL if some may. */
json_t *job_environment_obstacle(const struct topology_device *const *nics, size_t count);

/* Where there is no obstacle, sentences on what job_environment() still leaves out. */
void job_environment_explain(const struct topology_device *const *nics, size_t count,
			     json_t *reasons);
