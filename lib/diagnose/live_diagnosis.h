/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/symptom.h"

/* Diagnoses a running fleet from its members' replies to the query `links`. */
struct live_diagnosis {
	/* The caller sets these, and leaves the rest zero. */
	const char *own_name;
	uint64_t own_plan_id;
	struct health_limits limits;

	struct member_answer *answers; /* in the order that they first came */
	size_t answer_count;
	struct name_numbers nodes;
	bool asked_again;
};

/* The reply may be an error, and replaces an earlier one. `hung_up`: it closed its connection. */
void live_diagnosis_take(struct live_diagnosis *live, const char *node, const json_t *reply,
			 bool hung_up);

/* Once all have replied: a new array of the nodes to ask once more, or NULL. */
json_t *live_diagnosis_ask_again(struct live_diagnosis *live);

/* The reply to `diagnose`. */
json_t *live_diagnosis_reply(const struct live_diagnosis *live);

void live_diagnosis_free(struct live_diagnosis *live);
