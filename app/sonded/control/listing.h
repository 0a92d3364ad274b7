/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/config.h"

/* Makes a plan of the settings, a source's answer and this host's addresses. */

/* The settings that a plan comes from. They never change, so that threads can share them. */
struct listing_rules {
	json_t *texts; /* owns those of `plan` */
	struct plan_settings plan;
	char *discover, *name, *host_name;
	struct member_source source;
	bool has_key;
	/* This node's address when it began to listen. The port is 0 until then. */
	struct endpoint bound;
};

/* `bound` is NULL before the node listens. */
struct listing_rules *listing_rules_create(const struct config *config, bool has_key,
					   const struct endpoint *bound);
/* With other settings for the plan. The rest would need a restart. */
struct listing_rules *listing_rules_renew(const struct listing_rules *model,
					  const struct plan_settings *plan);
struct listing_rules *listing_rules_ref(struct listing_rules *rules);
void listing_rules_unref(struct listing_rules *rules);

struct listing {
	struct plan plan;
	uint32_t found_count, expected_count; /* in the answer; in the plan */
	/* This node's, or NULL. Until it listens, the plan may lack it, so that it listens widely.
	 */
	char *own_host;
	bool is_settled; /* another look at the host's addresses would change nothing */
	char *remark;    /* what is odd about this node's entry, or NULL */
};

/*
 * `answer` is NULL if there is no source, or if it has yet to answer. Once the node listens, this
 * may wait for a resolver. A listing that failed is all zeroes, which may be freed.
 */
int listing_create(const struct listing_rules *rules, const char *answer, struct listing *listing,
		   struct error *err);
void listing_free(struct listing *listing);

/*
 * Sets *name to what --nodes, or else the answer, calls this node, or to NULL if it is not there.
 * Free it with g_free().
 */
int listing_find_name(const struct config *config, const char *answer, char **name,
		      struct error *err);
