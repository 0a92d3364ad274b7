/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "stability/phase.h"

/* The statistics of NIST SP 1065 at one averaging time. Each is NAN if the data are too short. */
struct stability_point {
	size_t factor; /* tau over tau0 */
	double tau_s;
	double adev; /* overlapping */
	double tdev_ns, mtie_ns;
	size_t terms; /* of adev */
};

/*
 * Fills in points whose factors are set, and rise from 1 or more. The runs are pooled. A term that
 * needs a missing reading is left out, and MTIE goes by the readings that there are.
 */
void stability_measure(const struct phase *phase, struct stability_point *points, size_t count);

/* The same at each power of two that all three statistics can reach. Returns a vector. */
struct stability_point *stability_by_octave(const struct phase *phase, size_t *count);
