/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "check/survey.h"

/*
 * Judges each host's NICs, alone and against their like: the same NIC of the other hosts or, on a
 * lone host, its other fabric NICs of that model.
 */

struct checked_host {
	const char *name;
	struct survey survey;
	json_t *reply;           /* that the survey was read from, or NULL */
	char *silence;           /* why there is no survey, or NULL; it may still list its ports */
	bool cause_known;        /* `silence` names the cause, such as another key */
	const char *first_error; /* from check_judge(); NULL if the host is healthy */
};

enum unchecked_kind {
	UNCHECKED_LEFT,
	UNCHECKED_ABSENT,
	UNCHECKED_NOT_ASKED,
	UNCHECKED_KINDS,
};

/* Start from all zeroes, and APPEND() the hosts or call check_read(). */
struct check {
	struct checked_host *hosts;
	struct check_finding *findings;
	size_t host_count, finding_count;
	/* Members that are not among the hosts, since nothing is to be expected or known of them.
	 */
	struct unchecked_hosts {
		const char **names; /* a vector */
		size_t count;
	} unchecked[UNCHECKED_KINDS];
};

/* `replies` is what questions_gather() gives for `survey`, and must outlive the check. */
void check_read(struct check *check, json_t *replies);

void check_judge(struct check *check);

/* The reply to `check`, and its `findings` alone: errors, then warnings, then notes. */
json_t *check_reply(const struct check *check);
json_t *check_list_findings(const struct check *check);

/* Also frees the surveys. */
void check_free(struct check *check);
