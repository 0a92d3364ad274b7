/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/plan.h"

/*
 * Who takes part now: the `state` of each of the plan's members. The reference keeps the roster,
 * and gives each change the next epoch. The others copy it, page by page, from where they had got
 * to. A digest shows whether a copy is true; one that is not is made anew.
 */
struct roster {
	struct plan *plan; /* set this, and leave the rest zero */
	int64_t epoch;
	bool whole;     /* it was the reference's at that epoch, so it can be passed on */
	bool was_whole; /* at some time in this run */
	uint64_t digest;
	uint64_t changes;   /* of the members, when the digest was taken */
	uint32_t *by_epoch; /* a vector of the members that had rows then */
	size_t row_count;
	bool is_sorted;
};

#define ROSTER_PAGE_ROWS 2048

struct roster_row {
	struct claim claim;
	enum member_state state;
	int64_t epoch;
};

/* The rows that changed after one epoch and up to another. Free the rows with g_free(). */
struct roster_page {
	int64_t since, until;
	bool is_last;
	uint64_t digest; /* of the whole roster, on the last page */
	struct roster_row *rows;
	size_t row_count;
};

extern const struct field roster_page_fields[];

void roster_free(struct roster *roster);

/* The roster must be whole. The page borrows from the members. */
struct roster_page roster_page_after(struct roster *roster, int64_t epoch);
void roster_take_page(struct roster *roster, const struct roster_page *page);

/* For the reference. It goes on from its copy, and gives every member time to report. */
void roster_take_over(struct roster *roster, int64_t now_ns);
void roster_admit(struct roster *roster, uint32_t number, bool leaving, int64_t now_ns);

/* Drops a member that is not running, as if the source had ceased to list it. It may join anew. */
void roster_forget(struct roster *roster, uint32_t number);

/* Marks those that are absent or silent, and drops those that are gone for good. */
void roster_review(struct roster *roster, int64_t now_ns);

/* Gives epochs to what has changed since the last call. */
void roster_publish(struct roster *roster);
