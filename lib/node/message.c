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
#define REPORT(key, kind, member) FIELD_OF(key, kind, struct report_message, member)
#define TIME(key, kind, member)                                                                    \
	FIELD_OF(key, kind, struct time_message, member), .unset = UNSET_OMITTED
#define RECEIPT(key, kind, member)                                                                 \
	FIELD_OF(key, kind, struct receipt_message, member), .required = true
#define PRESENT_IF(owner, flag) KNOWN_IF(owner, flag), .unset = UNSET_OMITTED

static const struct field edge_columns[] = {
	{EDGE(TEXT, dst)},
	{EDGE(CUSTOM, dst_boot_id), .codec = &bits_codec},
	{EDGE(TEXT, src_port)},
	{EDGE(CUSTOM, offset), .codec = &offset_codec, KNOWN_IF(struct edge_report, has_offset)},
	{0},
};

DEFINE_ROWS(edge_rows, struct edge_report, edge_columns);

static const struct field report_fields[] = {
	{BITS_OF("boot", struct report_message, boot_id), .required = true},
	{BITS_OF("sent", struct report_message, sent_ns), .required = true},
	{BITS_OF("echo", struct report_message, echo_ns), .required = true},
	{ARRAY_OF("edges", edge_rows, struct report_message, edges, edge_count),
	 .most = REPORT_EDGES_MAX, PRESENT_IF(struct report_message, supports)},
	{REPORT("timescale", CUSTOM, timescale), .codec = &timescale_codec,
	 PRESENT_IF(struct report_message, has_timescale)},
	{REPORT("anchor", CUSTOM, anchor), .codec = &offset_codec,
	 PRESENT_IF(struct report_message, has_anchor)},
	{0},
};

static const struct field time_fields[] = {
	{BITS_OF("sent", struct time_message, sent_ns), .required = true},
	{BITS_OF("echo", struct time_message, echo_ns), .required = true},
	{TIME("timescale", CUSTOM, timescale), .codec = &timescale_codec},
	{TIME("leader", TEXT, leader)},
	{TIME("successor", TEXT, successor)},
	{TIME("boot", CUSTOM, boot_id), .codec = &bits_codec},
	{TIME("status", CHOICE, outcome), .choices = node_outcome_names},
	{TIME("offset", CUSTOM, offset), .codec = &offset_codec,
	 KNOWN_IF(struct time_message, has_offset)},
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

/* The most frequent come first. */
static const struct {
	const char *name;
	const struct field *fields;
	size_t bytes; /* to clear before reading; rows clear themselves */
} types[MESSAGE_TYPES] = {
	[MESSAGE_REPORT] = {"report", report_fields, sizeof(struct report_message)},
	[MESSAGE_TIME] = {"time", time_fields, sizeof(struct time_message)},
	[MESSAGE_HELLO] = {"hello", greeting_fields, offsetof(struct greeting, ports)},
	[MESSAGE_WINDOW] = {"window", window_fields, sizeof(struct edge_record)},
	[MESSAGE_KEEP] = {"keep", keep_fields, sizeof(struct keep_message)},
	[MESSAGE_KEPT] = {"kept", kept_fields, sizeof(struct kept_message)},
	[MESSAGE_QUESTION] = {"question", question_fields, sizeof(struct receipt_message)},
	[MESSAGE_RECEIPT] = {"receipt", receipt_fields, sizeof(struct receipt_message)},
};

static const struct field sender_fields[] = {
	{FIELD_OF("from", TEXT, struct message, from), .required = true},
	{0},
};

json_t *
message_to_json(enum message_type type, const void *body)
{
	return fields_write(OBJECT({"type", json_string_nocheck(types[type].name)}),
			    types[type].fields, body);
}

/* The rules that span several fields. */
static bool
is_consistent(const struct message *message)
{
	switch (message->type) {
	case MESSAGE_TIME:
		return !message->time.has_offset || message->time.timescale.id != 0;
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
	void *body = &message->report; /* or any other member of the union */
	struct error err;

	while (strcmp(name, types[type].name) != 0)
		if (++type == MESSAGE_TYPES)
			return MESSAGE_UNKNOWN_TYPE;
	message->type = type;
	memset(body, 0, types[type].bytes);
	if (fields_read(json, sender_fields, message, &err) < 0 ||
	    fields_read(json, types[type].fields, body, &err) < 0 || !is_consistent(message)) {
		message_clear(message);
		return MESSAGE_MALFORMED;
	}
	/* A table takes null for absent, but here it says that the sender has no timescale. */
	if (type == MESSAGE_REPORT)
		message->report.has_timescale = json_object_get(json, "timescale") != NULL;
	return MESSAGE_TAKEN;
}

void
message_clear(struct message *message)
{
	if (message->type == MESSAGE_REPORT)
		g_free(message->report.edges);
}
