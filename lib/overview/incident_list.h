/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "overview/incident_store.h"

#define LISTED_FAULTS_MAX 1000

struct incident_request {
	int64_t since_ns, until_ns;
	const json_t *nodes; /* a hostlist or an array; NULL for all */
};

extern const struct field incident_request_fields[];

/*
 * The reply to `incidents`: the faults whose episodes touch the span, with those of one place and
 * kind folded into one. Open incidents are taken to last until `open_until_ns`, if that is later
 * than their records say.
 */
json_t *incident_list(const struct incident_store *store, const struct incident_request *request,
		      int64_t open_until_ns);
