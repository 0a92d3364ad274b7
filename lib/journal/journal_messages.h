/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "journal/journal_page.h"

/* The queries `journal` and `journal_time`, for the daemon and for those who ask it. */

#define JOURNAL_TYPES_MAX 16

struct page_request {
	int64_t since_ns, until_ns;
	bool has_types;                           /* else all are wanted */
	const char *types[JOURNAL_TYPES_MAX + 1]; /* ends with NULL */
	size_t type_count;
	const char *owner, *cursor; /* each may be NULL */
};

/* The request has only `wall_ns`, or nothing to ask for now. */
struct time_reply {
	int64_t wall_ns, cluster_ns;
};

extern const struct field page_request_fields[];
/* Of a struct journal_page. Lines that are not UTF-8 are left out. Clear a page that was read. */
extern const struct field page_fields[];
/* Both are of a struct time_reply. */
extern const struct field time_request_fields[], time_reply_fields[];
