/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/*
 * Union-find, with path halving. At first each element is its own parent. To join two sets, make
 * one's root the parent of the other's.
 */
static inline uint32_t
set_root(uint32_t *parents, uint32_t element)
{
	while (parents[element] != element)
		element = parents[element] = parents[parents[element]];
	return element;
}
