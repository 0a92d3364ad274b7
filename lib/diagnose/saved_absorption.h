/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/saved_episodes.h"

/* Marks as absorbed the episodes that are no faults of their own. They must be sorted by beginning.
 */

/* Delay that does not last, and the chance patterns that a fault makes as it begins and ends. */
void episodes_absorb_fleeting(struct episodes *episodes);

/* Those that a wider or graver fault at the same time explains. */
void episodes_absorb_explained(struct episodes *episodes);
