/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/finding.h"

/* Gives its fault the names, addresses and 5-tuples that it needs in order to outlive the map. */
void finding_add_details(const struct layout *layout, struct finding *finding);
