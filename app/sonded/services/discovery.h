/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/listing.h"
#include "sonded/dataplane/dataplane.h"
#include "sonded/services/service.h"

/* Keeps the node's plan in step with the source of --discover. Threads ask it, for it may hang. */
struct discovery;

int discovery_start(struct services *services, struct setup *setup, struct node *node,
		    struct dataplane *plane, struct discovery **started, struct error *err);

/* What the plan in force was made of. The answer is a GRefString, or NULL. Both are borrowed. */
struct listing_rules *discovery_rules(const struct discovery *discovery);
char *discovery_answer(const struct discovery *discovery);

/* Puts other rules in force, with the listing that they make of the present answer. */
void discovery_adopt(struct discovery *discovery, struct listing_rules *rules,
		     struct listing *listing);

/* Asks the source at once, if there is one. */
void discovery_look(struct discovery *discovery);
