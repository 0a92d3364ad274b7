/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/inquiry.h"

/* The rules of blame. Each files faults, and marks the symptoms that they explain. */

#define NO_SOUND_PEER "none of its peers is seen to work with another port"

void blame_silent_and_busy_hosts(struct inquiry *inquiry);
void blame_late_hosts(struct inquiry *inquiry);
void discount_delay_at_full_queues(struct inquiry *inquiry);

void blame_ports_that_are_down(struct inquiry *inquiry);
void blame_network(struct inquiry *inquiry, enum symptom symptom);
void blame_paths(struct inquiry *inquiry, enum symptom symptom);

/* Blames the one port that loses most, and returns whether there was one. */
bool blame_faint_loss(struct inquiry *inquiry);
