/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/clock/phc.h"
#include "port/verbs/device.h"

/* The counter that an RDMA device's completion stamps are on, and the cheapest way to read it. */
struct verbs_clock {
	struct ibv_context *context;
	const volatile uint32_t *low_word; /* ConnectX's register, where the kernel maps it */
	struct clock_bracket last;         /* the latest read of that, with its high word */
	struct phc *phc;                   /* where the kernel does not */
};

/* Fails, saying why, if it has no stamps that can be trusted. Close it even then. */
int verbs_clock_open(struct verbs_clock *clock, const struct verbs_device *device,
		     struct foreign_clock *foreign, struct error *err);
void verbs_clock_close(struct verbs_clock *clock);

/* The reader of a foreign_clock whose context is any struct ibv_context. */
int verbs_clock_read(void *context, struct clock_bracket *bracket);
