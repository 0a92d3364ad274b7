/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/greeting.h"
#include "node/node_types.h"

/* The control messages between nodes. Times are on the sender's clock unless noted. */

/* A node may probe and journal more edges than this, but the rest are not solved. */
#define REPORT_EDGES_MAX 4096
#define KEEP_RECORDS_MAX 512

enum message_type {
	MESSAGE_REPORT,
	MESSAGE_TIME,
	MESSAGE_HELLO, /* see greeting.h */
	MESSAGE_WINDOW,
	MESSAGE_KEEP,
	MESSAGE_KEPT,
	MESSAGE_QUESTION,
	MESSAGE_RECEIPT,
	MESSAGE_TYPES,
};

struct edge_report {
	const char *dst;
	uint64_t dst_boot_id;
	char src_port[PORT_NAME_SIZE];
	bool has_offset; /* false if its stamps break the assumptions */
	struct offset offset;
};

/* From each node to its leader, or to the candidates while it has none. */
struct report_message {
	uint64_t boot_id;
	int64_t sent_ns, echo_ns; /* see election.h */
	bool supports;            /* if not, it only asks who leads, and the rest is absent */
	struct edge_report *edges;
	size_t edge_count;
	/* What a new leader needs to continue the timescale. Absent once the leader has it. */
	bool has_timescale, has_anchor;
	struct timescale timescale; /* its id is 0 if the sender has none */
	struct offset anchor;       /* that timescale minus the sender's clock */
};

/* The answer to a report. The reference also sends one after each solve, with the result. */
struct time_message {
	int64_t sent_ns, echo_ns;
	const char *leader, *successor; /* NULL if there is none */
	struct timescale timescale;     /* from the reference only */
	uint64_t boot_id;               /* of the receiver's clock that was solved, or 0 */
	enum node_outcome outcome;
	bool has_offset;
	struct offset offset; /* the reference's clock minus the receiver's, dated by the latter */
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

struct message {
	enum message_type type;
	const char *from;
	union {
		struct report_message report;
		struct time_message time;
		struct greeting hello;
		struct edge_record window; /* from the end that probes to the end that reflects */
		struct keep_message keep;
		struct kept_message kept;
		struct receipt_message question, receipt;
	};
};

/* `body` is the struct that the union above has for this type. The channel adds `from`. */
json_t *message_to_json(enum message_type type, const void *body);

/* Decodes and checks a message. If it is taken, it borrows from the JSON until message_clear(). */
enum message_outcome message_from_json(const json_t *json, struct message *message);
void message_clear(struct message *message);
