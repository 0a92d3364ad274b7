/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "overview/member_mirror.h"

/*
 * The health and the faults that subscribers have been told of. It turns the reference's reports
 * (trouble_report.h) into changes of the types "health" and "fault", whichever reference sends
 * them. Where some may have been missed, changes of the type "gap" say so.
 */
struct trouble_mirror;

struct trouble_mirror *trouble_mirror_create(change_sink *sink, void *context, int64_t now_ns);
void trouble_mirror_destroy(struct trouble_mirror *mirror);

/* Which report a node has. Versions count up from 1, in a series that one reference keeps. */
struct report_mark {
	uint64_t series;
	int64_t version;
};

extern const struct field report_mark_fields[];

struct report_mark trouble_mirror_mark(const struct trouble_mirror *mirror);

/* Takes a reply with a mark and, unless that is the mirror's own, the report. Others are ignored.
 */
void trouble_mirror_take(struct trouble_mirror *mirror, const json_t *reply, int64_t now_ns);

/* Begins a gap if the replies have stopped. */
void trouble_mirror_tick(struct trouble_mirror *mirror, int64_t now_ns);

/* For a new subscriber: the hosts that are not healthy, the open faults, and a gap that is open. */
void trouble_mirror_replay(const struct trouble_mirror *mirror, change_sink *sink, void *context);
