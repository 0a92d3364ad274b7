/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/clock/correlator.h"

/* A NIC's PTP hardware clock, read through the best ioctl that is cheap and proves sound. */
struct phc;

/* Opens /dev/ptpINDEX, read-only. */
int phc_open(int index, struct phc **phc, struct error *err);
void phc_close(struct phc *phc);

/* For correlator_create(). It is valid until the PHC is closed. */
struct foreign_clock phc_clock(struct phc *phc);
