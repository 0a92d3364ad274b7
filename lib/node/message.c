/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/message.h"

#include <glib.h>
#include <sodium.h>
#include <string.h>

#include "base/phrase.h"

static int
read_edge_record(UNUSED const struct field *field, const json_t *json, void *record,
		 struct error *err)
{
	return edge_record_from_json(json, record, err);
}

static json_t *
write_edge_record(const void *record)
{
	return edge_record_to_json(record);
}

/* A receipt's fates are written in hex. Their count must have been read first. */
static int
read_fates(UNUSED const struct field *field, const json_t *json, void *member, struct error *err)
{
	struct receipt *receipt = member;
	size_t digits = json_string_length(json);

	if (digits != (size_t)2 * receipt->about.count ||
	    sodium_hex2bin(receipt->fates, sizeof(receipt->fates), json_string_value(json), digits,
			   NULL, NULL, NULL) != 0)
		return error_set(err, EINVAL, "\"fates\" must be two hex digits for each exchange");
	return 0;
}

static json_t *
write_fates(const void *member)
{
	const struct receipt *receipt = member;
	char text[2 * FATES_PER_RECEIPT + 1];

	return json_string(
		sodium_bin2hex(text, sizeof(text), receipt->fates, receipt->about.count));
}

static const struct field_codec edge_record_codec = {read_edge_record, write_edge_record};
static const struct field_codec fates_codec = {read_fates, write_fates};

#define EDGE(kind, member) FIELD_OF(#member, kind, struct edge_report, member)
#define REPORT(kind, member) FIELD_OF(#member, kind, struct report, member)
#define SOLUTION(kind, member) FIELD_OF(#member, kind, struct solution, member)
#define TIME(kind, member) FIELD_OF(#member, kind, struct time_message, member)
#define RECEIPT(key, kind, member)                                                                 \
	FIELD_OF(key, kind, struct receipt_message, member), .required = true

static const struct field port_names[] = {
	{ELEMENT_OF(TEXT, const char *), .required = true, .most = PORT_NAME_SIZE - 1}, {0}};

static const struct field edge_fields[] = {
	{EDGE(ID, dst_id)},
	{EDGE(ID, dst_boot_id)},
	{EDGE(INTEGER, port)},
	{EDGE(OBJECT, offset), .table = compact_offset_fields,
	 KNOWN_IF(struct edge_report, has_offset)},
	{0},
};

static const struct field status_fields[] = {
	{FIELD_OF("part", INTEGER, struct status_report, part), .most = STATUS_PARTS - 1},
	{FIELD_OF("packed", BLOB, struct status_report, packed)},
	{FIELD_OF("age_ms", INTEGER, struct status_report, age_ms)},
	{0},
};

const struct field report_fields[] = {
	{REPORT(OBJECT, sender), .table = claim_fields},
	{REPORT(ID, boot_id)},
	{REPORT(ID, run_id), .required = true},
	{REPORT(COUNT, serial)},
	{REPORT(COUNT, uptime_ns)},
	{REPORT(FLAG, leaving)},
	{ARRAY_OF("ports", port_names, struct report, ports, port_count),
	 .most = GREETING_PORTS_MAX},
	{ARRAY_OF("edges", edge_fields, struct report, edges, edge_count),
	 .most = REPORT_EDGES_MAX},
	{REPORT(FLAG, tells_timescale)},
	{REPORT(OBJECT, timescale), .table = timescale_definition_fields,
	 KNOWN_IF(struct report, has_timescale)},
	{REPORT(OBJECT, anchor), .table = compact_offset_fields,
	 KNOWN_IF(struct report, has_anchor)},
	{REPORT(COUNT, held_serial)},
	{ARRAY_OF("statuses", status_fields, struct report, statuses, status_count),
	 .most = STATUS_PARTS},
	{REPORT(OBJECT, wall), .table = wall_claim_fields},
	{0},
};

static const struct field unread_reports[] = {{ELEMENT_OF(BLOB, struct blob)}, {0}};

static const struct field reports_fields[] = {
	{FIELD_OF("urgent", FLAG, struct reports_message, urgent)},
	{ARRAY_OF("reports", unread_reports, struct reports_message, reports, count),
	 .most = MEMBERS_MAX},
	{0},
};

static const struct field solution_fields[] = {
	{SOLUTION(ID, member_id)},
	{SOLUTION(ID, boot_id)},
	{SOLUTION(CHOICE, outcome), .choices = node_outcome_names},
	{SOLUTION(OBJECT, offset), .table = compact_offset_fields,
	 KNOWN_IF(struct solution, has_offset)},
	{SOLUTION(ID, run_id)},
	{SOLUTION(COUNT, held_serial)},
	{0},
};

const struct field time_fields[] = {
	{TIME(OBJECT, timescale), .table = timescale_definition_fields,
	 KNOWN_IF(struct time_message, has_timescale)},
	{TIME(INTEGER, period_ns), .least = HURRIED_REFRESH_NS, .most = REFRESH_MAX_NS},
	{TIME(INTEGER, next_in_ns), .most = REFRESH_MAX_NS},
	{ARRAY_OF("solutions", solution_fields, struct time_message, solutions, solution_count)},
	{TIME(OBJECT, utc), .table = fleet_utc_fields},
	{0},
};

static const struct field window_fields[] = {
	{FIELD_NAME("record"), .type = FIELD_CUSTOM, .codec = &edge_record_codec, .required = true},
	{0},
};

static const struct field unread_records[] = {{ELEMENT_OF(JSON, json_t *)}, {0}};

static const struct field keep_fields[] = {
	{BITS_OF("sent", struct keep_message, sent_ns), .required = true},
	{ARRAY_OF("records", unread_records, struct keep_message, records, record_count)},
	{0},
};

static const struct field kept_fields[] = {
	{BITS_OF("echo", struct kept_message, echo_ns), .required = true},
	{0},
};

static const struct field question_fields[] = {
	{RECEIPT("session", CUSTOM, session), .codec = &bits_codec},
	{RECEIPT("first", INTEGER, receipt.about.first_seq), .most = PROBE_SEQ_END - 1},
	{RECEIPT("count", INTEGER, receipt.about.count), .least = 1, .most = FATES_PER_RECEIPT},
	{0},
};

static const struct field receipt_fields[] = {
	{.type = FIELD_TABLE, .table = question_fields},
	{RECEIPT("fates", CUSTOM, receipt), .codec = &fates_codec},
	{RECEIPT("overflowed", INTEGER, receipt.overflowed)},
	{0},
};

static const struct field namesake_fields[] = {
	{FIELD_OF("first", OBJECT, struct namesake_message, first), .table = claim_fields},
	{FIELD_OF("second", OBJECT, struct namesake_message, second), .table = claim_fields},
	{0},
};

/* The most frequent come first. */
static const struct {
	const char *name;
	const struct field *fields;
	size_t bytes; /* to clear before reading; rows clear themselves */
	bool is_packed;
} types[MESSAGE_TYPES] = {
	[MESSAGE_REPORTS] = {"reports", reports_fields, sizeof(struct reports_message), true},
	[MESSAGE_TIME] = {"time", time_fields, sizeof(struct time_message), true},
	[MESSAGE_BALLOT] = {"ballot", ballot_fields, sizeof(struct ballot), true},
	[MESSAGE_HELLO] = {"hello", greeting_fields, offsetof(struct greeting, ports)},
	[MESSAGE_WINDOW] = {"window", window_fields, sizeof(struct edge_record)},
	[MESSAGE_KEEP] = {"keep", keep_fields, sizeof(struct keep_message)},
	[MESSAGE_KEPT] = {"kept", kept_fields, sizeof(struct kept_message)},
	[MESSAGE_QUESTION] = {"question", question_fields, sizeof(struct receipt_message)},
	[MESSAGE_RECEIPT] = {"receipt", receipt_fields, sizeof(struct receipt_message)},
	[MESSAGE_NAMESAKE] = {"namesake", namesake_fields, sizeof(struct namesake_message), true},
};

static const struct field sender_fields[] = {
	{FIELD_OF("from", TEXT, struct message, from), .required = true},
	{FIELD_OF("called_as", TEXT, struct message, called_as)},
	{0},
};

json_t *
message_to_json(enum message_type type, const void *body)
{
	json_t *json = OBJECT({"type", json_string_nocheck(types[type].name)});

	if (!types[type].is_packed)
		return fields_write(json, types[type].fields, body);

	g_autoptr(GBytes) packed = fields_pack(types[type].fields, body);

	payload_set(json, blob_of(packed));
	return json;
}

/* The rules that span several fields. */
static bool
is_consistent(const struct message *message)
{
	switch (message->type) {
	case MESSAGE_BALLOT:
		return ballot_is_valid(&message->ballot) &&
		       strcmp(message->ballot.sender.name, message->from) == 0;
	case MESSAGE_NAMESAKE:
		return claim_is_valid(&message->namesake.first) &&
		       claim_is_valid(&message->namesake.second);
	case MESSAGE_TIME:
		for (size_t i = 0; i < message->time.utc.named_count; i++)
			if (!is_node_name(message->time.utc.outside[i].node))
				return false;
		return true;
	case MESSAGE_HELLO:
		return greeting_is_consistent(&message->hello);
	case MESSAGE_KEEP:
		for (size_t i = 0; i < message->keep.record_count; i++)
			if (!text_is(message->keep.records[i], "node", message->from))
				return false;
		return message->keep.record_count > 0;
	default:
		return true;
	}
}

enum message_outcome
message_from_json(const json_t *json, struct message *message)
{
	const char *name = text_of(json, "type");
	enum message_type type = 0;
	void *body = &message->reports; /* or any other member of the union */
	struct error err;

	while (strcmp(name, types[type].name) != 0)
		if (++type == MESSAGE_TYPES)
			return MESSAGE_UNKNOWN_TYPE;
	message->type = type;
	message->called_as = NULL;
	memset(body, 0, types[type].bytes);
	if (fields_read(json, sender_fields, message, &err) == 0 && is_node_name(message->from) &&
	    (types[type].is_packed ? fields_unpack(payload_of(json), types[type].fields, body)
				   : fields_read(json, types[type].fields, body, &err) == 0) &&
	    is_consistent(message))
		return MESSAGE_TAKEN;
	message_clear(message);
	return MESSAGE_MALFORMED;
}

void
message_clear(struct message *message)
{
	if (types[message->type].is_packed)
		fields_free(types[message->type].fields, &message->reports);
}

bool
report_unpack(struct blob packed, struct report *report)
{
	bool valid = fields_unpack(packed, report_fields, report) &&
		     claim_is_valid(&report->sender) && report->sender.host != NULL;

	for (size_t i = 0; i < report->edge_count; i++)
		valid &= report->edges[i].port < report->port_count;
	return valid;
}
