/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/nanotime.h"
#include "base/pack.h"
#include "fleet/ballot.h"
#include "fleet/greeting.h"
#include "node/node_types.h"

/* The control messages between nodes. Times are on the sender's clock unless noted. */

/* A node may probe and journal more edges than this, but the rest are not solved. */
#define REPORT_EDGES_MAX 4096
#define KEEP_RECORDS_MAX 512

/* The period of reports and solves: as a rule; while edges are new; and in the largest fleet. */
#define REFRESH_NS (250 * NS_PER_MS)
#define HURRIED_REFRESH_NS (50 * NS_PER_MS)
#define REFRESH_MAX_NS (800 * NS_PER_MS)

enum message_type {
	MESSAGE_REPORTS,
	MESSAGE_TIME,
	MESSAGE_BALLOT, /* see ballot.h */
	MESSAGE_HELLO,  /* see greeting.h */
	MESSAGE_WINDOW,
	MESSAGE_KEEP,
	MESSAGE_KEPT,
	MESSAGE_QUESTION,
	MESSAGE_RECEIPT,
	MESSAGE_NAMESAKE,
	MESSAGE_TYPES,
};

struct edge_report {
	uint64_t dst_id, dst_boot_id;
	uint8_t port;
	bool has_offset; /* false if its stamps break the assumptions */
	struct compact_offset offset;
};

struct status_report {
	enum status_part part;
	struct blob packed;
	uint32_t age_ms;
};

/* From each node to the reference, once for each solve. The arrays are vectors. */
struct report {
	struct claim sender;
	uint64_t boot_id, run_id;
	int64_t serial, uptime_ns;
	bool leaving;
	const char **ports;
	struct edge_report *edges;
	size_t port_count, edge_count;
	/* What a new leader needs to continue the timescale. Absent once the leader has it. */
	bool tells_timescale, has_timescale, has_anchor;
	struct timescale timescale;
	struct compact_offset anchor; /* that timescale minus the sender's clock */
	/* The parts of its status that have changed since the report of this serial. */
	int64_t held_serial;
	struct status_report *statuses;
	size_t status_count;
	struct wall_claim wall;
};

/* A node's own report, and those that it relays. Only the reference unpacks them. */
struct reports_message {
	bool urgent; /* a relay passes it on at once */
	struct blob *reports;
	size_t count;
};

struct solution {
	uint64_t member_id;
	uint64_t boot_id; /* of the clock that was solved, or 0 */
	enum node_outcome outcome;
	bool has_offset;
	struct compact_offset
		offset; /* the reference's clock minus the member's, dated by the latter */
	uint64_t run_id;
	int64_t held_serial; /* the reference has that run's status as of this report */
};

/* From the reference after each solve, to a node and those for which it relays; and on to those. */
struct time_message {
	bool has_timescale; /* false while a new leader is still joining the last one */
	struct timescale timescale;
	int64_t period_ns,
		next_in_ns; /* of the solves; until the receiver's next report is needed */
	struct solution *solutions;
	size_t solution_count;
	struct fleet_utc utc;
};

/* Journal records for the next member to keep a copy of. It passes them on unread. */
struct keep_message {
	int64_t sent_ns;
	json_t *records[KEEP_RECORDS_MAX];
	size_t record_count;
};

struct kept_message {
	int64_t echo_ns; /* the sent_ns of the records that it has taken */
};

/* A question or a receipt that no probe could carry. A question fills in only receipt.about. */
struct receipt_message {
	uint64_t session; /* the nonce of the end that reflects */
	struct receipt receipt;
};

/* To the second of two daemons with one name, which is kept out. It may reach the first. */
struct namesake_message {
	struct claim first, second;
};

struct message {
	enum message_type type;
	const char *from;
	const char *called_as; /* the unnamed member that we called, if this came by that call */
	union {
		struct reports_message reports;
		struct time_message time;
		struct ballot ballot;
		struct greeting hello;
		struct edge_record window; /* from the end that probes to the end that reflects */
		struct keep_message keep;
		struct kept_message kept;
		struct receipt_message question, receipt;
		struct namesake_message namesake;
	};
};

/* `body` is the struct that the union above has for this type. The channel adds `from`. */
json_t *message_to_json(enum message_type type, const void *body);

/* Decodes and checks a message. If it is taken, it borrows from the JSON until message_clear(). */
enum message_outcome message_from_json(const json_t *json, struct message *message);
void message_clear(struct message *message);

extern const struct field report_fields[], time_fields[];

/* As fields_unpack(), and checks what the table cannot. */
bool report_unpack(struct blob packed, struct report *report);
