/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/floor_curve.h"

/*
 * Takes the place of floor_curve_fit() while a queue stands, and brings the course up to date.
 * Returns false if the newest pools are slower but their midpoints lie on the course all the same.
 */
bool held_curve_fit(struct fit *fit, const struct pool *pools, struct course *course);

/* A course as a curve of this fit. After the above, it is the best curve for 0 s alone. */
struct curve held_curve_of(const struct fit *fit, const struct course *course);
