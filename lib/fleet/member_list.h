/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/members.h"

/*
 * Reads NAME[=HOST[:PORT]] items, where both sides may be hostlists of equal length, or the right
 * one a single host. Nodes that share a host and name no port get default_port and those after it.
 * All are expected, and each one's position is its place in the text.
 */
int members_parse(const char *text, uint16_t default_port, struct members *members,
		  struct error *err);

/*
 * Reads the same items from lines, with # for comments, and with what MPI's hostfiles and batch
 * systems add: counts of processes and repeats. An address alone gives an unnamed member. Positions
 * are 0, since each host may have the lines in another order. Errors name `place` and the line.
 */
int members_parse_lines(const char *text, const char *place, uint16_t default_port,
			struct members *members, struct error *err);
