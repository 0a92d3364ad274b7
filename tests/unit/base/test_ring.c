/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/ring.h"

Test(ring, holds_its_capacity_and_no_more)
{
	struct ring *ring = ring_create(3, sizeof(int));
	int value;

	for (value = 0; value < 4; value++)
		cr_assert(ring_push(ring, &value));
	cr_assert_not(ring_push(ring, &value));
	for (int i = 0; i < 4; i++)
		cr_assert(ring_pop(ring, &value) && value == i);
	cr_assert_not(ring_pop(ring, &value));
	ring_destroy(ring);
}
