/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "record.h"

/*
 * A day of a fleet is gigabytes of `edge` and `clock` records, and building a tree of each would
 * take many minutes. These pick out only what a report shows, from a line in the very form that a
 * daemon writes. They return false for any other, which must then be parsed in full.
 */
bool skim_edge(const char *line, struct edge_record *record);
bool skim_clock(const char *line, struct clock_record *record);
