/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/nic.h"

/*
 * Which NICs are compute rails: the one judgement behind `auto`, doctor, check and alloc.
 * Sets each NIC's `verdict`, `fabric` and `expected` from its other fields, and reads nothing else.
 * nic_list_read() has called it already.
 */
void rails_judge(struct nic_list *list);

/* Why such a NIC is left out, as a static phrase. NULL for a rail. */
const char *rail_verdict_reason(enum rail_verdict verdict);

/* Whether the NIC has a rail's number: it is a rail, or will be one once it is set up. */
bool rail_has_place(const struct nic *nic);

/* Whether it is no rail for good: no link or address that comes later can change the verdict. */
bool rail_is_ruled_out(const struct nic *nic);
