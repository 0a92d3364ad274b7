/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/finding.h"

/* The steps of a diagnosis. Each marks what it explains, which later steps then leave alone. */

/* What hosts say of themselves, or their silence. These file their faults at once. */
void blame_silent_and_busy_hosts(struct inquiry *inquiry);
void blame_late_hosts(struct inquiry *inquiry);
void discount_delay_at_full_queues(struct inquiry *inquiry);

void blame_ports_that_are_down(struct findings *findings);
void blame_flapping_ports(struct findings *findings);

/* Finds the likeliest causes of one measure's failures, over each span from the shortest up. */
void blame_causes(struct findings *findings, enum measure measure);

/* Files the miswired ports that the map has found. */
void blame_wiring(struct findings *findings);

/* Makes one finding of many that look like one cause in a part of the fabric that is not mapped. */
void blame_groups(struct findings *findings);

/* Before findings are joined by site: a port that loses packets with each of its peers. */
void blame_ports_of_pairs(struct findings *findings);
