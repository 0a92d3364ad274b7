/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/select_rank.h"

#include <assert.h>

/* Quickselect that counts first, and then keeps one side: neither loop has a branch to miss. */
double
select_rank(double *values, size_t count, size_t rank)
{
	assert(rank < count);
	for (;;) {
		double pivot = values[count / 2];
		size_t below = 0, kept = 0;

		for (size_t i = 0; i < count; i++)
			below += values[i] < pivot;
		if (rank < below) {
			for (size_t i = 0; i < count; i++) {
				values[kept] = values[i];
				kept += values[kept] < pivot;
			}
		} else {
			for (size_t i = 0; i < count; i++) {
				values[kept] = values[i];
				kept += values[kept] > pivot;
			}
			if (rank < count - kept)
				return pivot;
			rank -= count - kept;
		}
		count = kept;
	}
}
