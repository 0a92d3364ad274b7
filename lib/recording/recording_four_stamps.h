/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "recording/recording_foreign.h"

/*
 * Reads rows of t1 to t4, as PTP and NTP name them: a packet leaves src at t1 and reaches dst at
 * t2, and its answer leaves at t3 and arrives at t4. Private to recording.c.
 */
int four_stamps_read(struct foreign_reader *reader, struct csv_reader *csv, struct error *err);
