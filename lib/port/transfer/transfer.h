/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdatomic.h>

#include "port/transfer/transfer_types.h"

/*
 * One end of a bandwidth test between two ports: RDMA writes for a `verbs` port, and TCP for the
 * others. It has several streams, each with a thread, and shares nothing with the port's probes.
 *
 * Both ends open, swap contacts over a channel that they trust, connect, and run. Any call may
 * block. The two that start threads return at once, so that several ends can work together.
 */
struct transfer;

/* -EOPNOTSUPP if the port can carry no such test. */
int transfer_open(const struct transfer_settings *settings, struct transfer **opened,
		  struct error *err);

/* No step may be under way. NULL is allowed. */
void transfer_close(struct transfer *transfer);

/* What the other end needs, secrets included. Release it with g_free(). */
char *transfer_contact(const struct transfer *transfer);

/* transfer_wait() must follow each. Setting `cancelled` ends the step within some milliseconds. */
void transfer_connect(struct transfer *transfer, const char *contact, int64_t timeout_ns,
		      const atomic_bool *cancelled);
void transfer_run(struct transfer *transfer, struct transfer_span span,
		  const atomic_bool *cancelled);

/* Only a run gives a result. After a failure, the end can only be closed. */
int transfer_wait(struct transfer *transfer, struct transfer_result *result, struct error *err);
