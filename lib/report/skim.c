/* SPDX-License-Identifier: BSD-3-Clause */
#include "skim.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define KEY(name) ",\"" name "\":"
#define TIME_LIMIT (INT64_C(1) << 62)

/* Fields are expected in the writer's order. After one that is not, `failed` stays set. */
struct cursor {
	const char *at;
	bool failed;
};

static inline bool
take(struct cursor *cursor, const char *text)
{
	bool found = strncmp(cursor->at, text, strlen(text)) == 0;

	cursor->at += found ? strlen(text) : 0;
	return found;
}

static inline void
expect(struct cursor *cursor, const char *text)
{
	cursor->failed |= !take(cursor, text);
}

static inline void
skip_to(struct cursor *cursor, const char *key)
{
	cursor->at = strstr(cursor->at, key) ?: cursor->at;
}

static inline int64_t
integer(struct cursor *cursor, const char *key)
{
	uint64_t size = 0;
	bool negative;

	expect(cursor, key);
	negative = take(cursor, "-");
	cursor->failed |= !isdigit((unsigned char)*cursor->at);
	for (; *cursor->at >= '0' && *cursor->at <= '9' && size < TIME_LIMIT / 10; cursor->at++)
		size = 10 * size + (*cursor->at - '0');
	cursor->failed |= *cursor->at != ',' && *cursor->at != '}';
	return negative ? -(int64_t)size : (int64_t)size;
}

static inline uint64_t
count(struct cursor *cursor, const char *key)
{
	int64_t value = integer(cursor, key);

	cursor->failed |= value < 0;
	return value;
}

/* Only ASCII without escapes. */
static inline void
text(struct cursor *cursor, const char *key, char *into, size_t size)
{
	size_t length = 0;

	expect(cursor, key);
	expect(cursor, "\"");
	for (; *cursor->at >= ' ' && *cursor->at <= '~' && *cursor->at != '"' &&
	       *cursor->at != '\\' && length + 1 < size;
	     cursor->at++)
		into[length++] = *cursor->at;
	into[length] = '\0';
	expect(cursor, "\"");
}

static inline uint64_t
id_if_any(struct cursor *cursor, const char *key)
{
	char digits[17];

	if (!take(cursor, key))
		return 0;
	text(cursor, "", digits, sizeof(digits));
	return strtoull(digits, NULL, 16);
}

static void
read_offset(struct cursor *cursor, struct offset *offset)
{
	offset->ns = integer(cursor, KEY("offset_ns"));
	offset->lo_ns = integer(cursor, KEY("offset_lo_ns"));
	offset->hi_ns = integer(cursor, KEY("offset_hi_ns"));
	cursor->failed |= offset->ns < offset->lo_ns || offset->ns > offset->hi_ns;
	expect(cursor, KEY("drift_ppb"));
}

static inline void
read_delays(struct cursor *cursor, const char *key, struct delay_summary *delays)
{
	expect(cursor, key);
	delays->known = !take(cursor, "null");
	if (!delays->known)
		return;
	delays->min_ns = integer(cursor, "{\"min\":");
	delays->p50_ns = integer(cursor, KEY("p50"));
	delays->p99_ns = integer(cursor, KEY("p99"));
	delays->max_ns = integer(cursor, KEY("max"));
	expect(cursor, "}");
}

bool
skim_edge(const char *line, struct edge_record *record)
{
	struct cursor *cursor = &(struct cursor){line};

	if (!take(cursor, "{\"type\":\"edge\",\"v\":1"))
		return false;
	*record = (struct edge_record){0};
	text(cursor, KEY("src"), record->src, sizeof(record->src));
	text(cursor, KEY("dst"), record->dst, sizeof(record->dst));
	text(cursor, KEY("src_port"), record->src_port, sizeof(record->src_port));
	text(cursor, KEY("dst_port"), record->dst_port, sizeof(record->dst_port));
	record->boot_id = id_if_any(cursor, KEY("boot_id"));
	record->dst_boot_id = id_if_any(cursor, KEY("dst_boot_id"));
	record->simulated = take(cursor, KEY("simulated_clock") "true");
	record->start_ns = integer(cursor, KEY("start_ns"));
	record->end_ns = integer(cursor, KEY("end_ns"));
	record->offset.t_ns = integer(cursor, KEY("t_ns"));
	text(cursor, KEY("status"), record->status, sizeof(record->status));
	record->has_offset = !take(cursor, KEY("offset_ns") "null");
	if (record->has_offset)
		read_offset(cursor, &record->offset);
	skip_to(cursor, KEY("sent"));
	record->sent = count(cursor, KEY("sent"));
	record->completed = count(cursor, KEY("completed"));
	record->pure = count(cursor, KEY("pure"));
	record->lost[FORWARD] = count(cursor, KEY("lost_forward"));
	record->lost[BACKWARD] = count(cursor, KEY("lost_backward"));
	record->dropped[FORWARD] = count(cursor, KEY("dropped_forward"));
	record->dropped[BACKWARD] = count(cursor, KEY("dropped_backward"));
	read_delays(cursor, KEY("rtt_ns"), &record->rtt);
	read_delays(cursor, KEY("one_way_forward_ns"), &record->one_way[FORWARD]);
	read_delays(cursor, KEY("one_way_backward_ns"), &record->one_way[BACKWARD]);
	return !cursor->failed;
}

bool
skim_clock(const char *line, struct clock_record *record)
{
	struct cursor *cursor = &(struct cursor){line};
	char *end;

	if (!take(cursor, "{\"type\":\"clock\",\"v\":1"))
		return false;
	*record = (struct clock_record){.has_offset = true, .has_cluster = true};
	text(cursor, KEY("node"), record->node, sizeof(record->node));
	text(cursor, KEY("reference"), record->reference, sizeof(record->reference));
	record->boot_id = id_if_any(cursor, KEY("boot_id"));
	record->timescale_id = id_if_any(cursor, KEY("timescale_id"));
	record->simulated = take(cursor, KEY("simulated_clock") "true");
	record->offset.t_ns = integer(cursor, KEY("t_ns"));
	text(cursor, KEY("status"), record->status, sizeof(record->status));
	read_offset(cursor, &record->offset);
	record->offset.drift_ppb = strtod(cursor->at, &end);
	cursor->failed |= *end != ',' || !isfinite(record->offset.drift_ppb);
	skip_to(cursor, KEY("cluster_ns"));
	record->cluster_ns = integer(cursor, KEY("cluster_ns"));
	return !cursor->failed;
}
