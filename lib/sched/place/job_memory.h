/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/nanotime.h"

/* The rails that the reference has fixed, by job. If it is full, the oldest are forgotten early. */
struct job_memory;

#define JOB_MEMORY_NS (600 * NS_PER_S)
#define JOB_MEMORY_BYTES (8 << 20)

struct job_memory *job_memory_create(void);
void job_memory_destroy(struct job_memory *memory);

/* A new copy of the reply, or NULL. */
json_t *job_memory_recall(struct job_memory *memory, uint64_t job, int64_t now_ns);

/* The job must not be remembered already. */
void job_memory_add(struct job_memory *memory, uint64_t job, const json_t *reply, int64_t now_ns);

/* Releases what is too old. TIME_NEVER forgets all. */
void job_memory_expire(struct job_memory *memory, int64_t now_ns);
