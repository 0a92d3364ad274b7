/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * When each of a set of flows last lost a packet. A span's counts cannot tell a faint fault from a
 * burst that is over; these times can. Start from all zeroes.
 */

#define LOSS_AGE_STEP_DS 5
#define LOSS_AGE_STEPS 420

struct loss_ages {
	uint32_t flows[LOSS_AGE_STEPS];
	size_t count;
};

void loss_ages_add(struct loss_ages *ages, unsigned int age_ds);

/* Within which a fifth of the flows have lost a packet. */
unsigned int loss_ages_latest_ds(const struct loss_ages *ages);

/* Whether the losses, but for a few strays, lie too close together to have gone on until now. */
bool loss_ages_show_an_end(const struct loss_ages *ages, size_t strays);

/* Whether the quiet since the last loss is longer than the spell in which most flows had theirs. */
bool loss_ages_are_one_spell(const struct loss_ages *ages);

/* Whether the last losses of so many flows came at one moment, some seconds ago. */
bool loss_ages_are_one_burst(const struct loss_ages *ages, size_t flows);
