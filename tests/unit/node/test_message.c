/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "node/message.h"
#include "quoted_json.h"

static struct message message;

/* The JSON is left alone afterwards, since the message borrows from it. */
static enum message_outcome
receive(json_t *json)
{
	static json_t *last;

	cr_assert_not_null(json);
	json_decref(last);
	last = json;
	json_object_set_new(json, "from", json_string("b"));
	return message_from_json(json, &message);
}

Test(message, a_report_keeps_every_bit_on_its_way_through_a_relay)
{
	const struct offset offset = {5, 7, 6, 9, 1.5, 1, 2};
	struct edge_report edges[] = {{3, UINT64_MAX, 1, true, offset_compact(&offset)}, {4, 1, 0}};
	struct report sent = {{"c", "10.0.0.3", 7770},
			      UINT64_MAX - 1,
			      1,
			      .ports = (const char *[]){"udp:x", "udp:y"},
			      .port_count = 2,
			      .edges = edges,
			      .edge_count = 2};
	g_autoptr(GBytes) packed = fields_pack(report_fields, &sent);
	struct blob blob = blob_of(packed);
	struct report read = {0};
	struct offset expanded;

	cr_assert_eq(receive(message_to_json(MESSAGE_REPORTS,
					     &(struct reports_message){true, &blob, 1})),
		     MESSAGE_TAKEN);
	cr_assert(message.reports.count == 1 && report_unpack(message.reports.reports[0], &read));
	cr_expect(read.boot_id == sent.boot_id && !read.has_timescale && !read.has_anchor);
	cr_assert_eq(read.edge_count, 2);
	cr_expect_str_eq(read.ports[read.edges[0].port], "udp:y");
	cr_expect(read.edges[0].has_offset && !read.edges[1].has_offset);
	cr_expect_eq(read.edges[0].dst_boot_id, UINT64_MAX);
	expanded = offset_expand(&read.edges[0].offset);
	cr_expect_arr_eq(&expanded, &offset, sizeof(offset));
	fields_free(report_fields, &read);
	message_clear(&message);
}

Test(message, wrong_reports_are_refused)
{
	struct edge_report edges[] = {{.port = 1},
				      {.has_offset = true, .offset.below_ns = -1},
				      {.has_offset = true, .offset.drift = 1e15}};
	const struct report right = {
		{"c", "h"}, .run_id = 1, .ports = (const char *[]){"p"}, .port_count = 1};
	struct report reports[] = {right, right, right, right, right, right, right};

	for (size_t i = 0; i < ARRAY_SIZE(edges); i++) {
		reports[i + 1].edges = &edges[i];
		reports[i + 1].edge_count = 1;
	}
	reports[4].sender.name = "c d";
	reports[5].sender.host = NULL;
	reports[6].has_timescale = true;
	for (size_t i = 0; i < ARRAY_SIZE(reports); i++) {
		g_autoptr(GBytes) packed = fields_pack(report_fields, &reports[i]);
		struct report read = {0};

		cr_expect_eq(report_unpack(blob_of(packed), &read), i == 0, "number %zu", i);
		fields_free(report_fields, &read);
	}
}

Test(message, a_receipt_keeps_its_fates)
{
	static const struct receipt_message sent = {UINT64_MAX, {{12, 3}, 4, {0x3f, 1, 0}}};

	cr_assert_eq(receive(message_to_json(MESSAGE_RECEIPT, &sent)), MESSAGE_TAKEN);
	cr_expect_eq(message.receipt.session, UINT64_MAX);
	cr_expect_arr_eq(&message.receipt.receipt, &sent.receipt, sizeof(sent.receipt));
}

Test(message, wrong_ones_are_malformed)
{
	static const char *const texts[] = {
		"{'type':'reports'}",
		"{'type':'time','payload':'x'}",
		"{'type':'ballot','payload':7}",
		"{'type':'hello','run':0}",
		"{'type':'window','record':{}}",
		"{'type':'keep','sent':1,'records':[]}",
		"{'type':'keep','sent':1,'records':[{'node':'b'},{'node':'c'}]}",
		"{'type':'kept','echo':'1'}",
		"{'type':'question','session':1,'first':281474976710656,'count':1}",
		"{'type':'question','session':1,'first':1,'count':1025}",
		"{'type':'receipt','session':1,'first':1,'count':2,'fates':'00','overflowed':0}",
		"{'type':'receipt','session':1,'first':1,'count':1,'fates':'zz','overflowed':0}",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		cr_expect_eq(receive(quoted_json(texts[i])), MESSAGE_MALFORMED, "%s", texts[i]);
	cr_expect_eq(receive(json_pack("{ss}", "type", "ask")), MESSAGE_UNKNOWN_TYPE);
}
