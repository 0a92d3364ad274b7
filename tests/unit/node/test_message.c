/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "fleet/election.h"
#include "node/message.h"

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

Test(message, a_report_keeps_every_bit_and_tells_no_timescale_from_an_omitted_one)
{
	struct edge_report edges[] = {{"a", UINT64_MAX, "udp:x", true, {5, 7, 6, 9, 1.5, 1, 2}},
				      {"c", 1, "udp:y", false}};
	struct report_message sent = {UINT64_MAX - 1, 3, ELECTION_NO_ECHO, true, edges, 2};
	const struct report_message *read = &message.report;

	for (int with_timescale = 0; with_timescale < 2; with_timescale++) {
		sent.has_timescale = with_timescale;
		cr_assert_eq(receive(message_to_json(MESSAGE_REPORT, &sent)), MESSAGE_TAKEN);
		cr_expect_eq(read->has_timescale, sent.has_timescale);
		cr_expect(read->supports && !read->has_anchor && read->timescale.id == 0);
		cr_expect(read->boot_id == sent.boot_id && read->echo_ns == ELECTION_NO_ECHO);
		cr_assert_eq(read->edge_count, 2);
		cr_expect_str_eq(read->edges[1].dst, "c");
		cr_expect(read->edges[0].has_offset && !read->edges[1].has_offset);
		cr_expect_eq(read->edges[0].dst_boot_id, UINT64_MAX);
		cr_expect_arr_eq(&read->edges[0].offset, &edges[0].offset, sizeof(struct offset));
		message_clear(&message);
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
		"{'type':'report','boot':1,'sent':1}",
		"{'type':'report','boot':1,'sent':1,'echo':1,'edges':[['a',1,'p']]}",
		"{'type':'report','boot':1,'sent':1,'echo':1,'edges':[['a',null,'p',null]]}",
		"{'type':'report','boot':1,'sent':1,'echo':1,'edges':[7]}",
		"{'type':'report','boot':1,'sent':1,'echo':1,'anchor':[1,0,-1,0,0,0,0]}",
		"{'type':'report','boot':1,'sent':1,'echo':1,'anchor':[1,0,0,0,0,0,1e12]}",
		"{'type':'report','boot':1,'sent':1,'echo':1,'timescale':{'term':1}}",
		"{'type':'time','sent':1,'echo':1,'offset':[1,0,0,0,0,0,0]}",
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

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		g_autofree char *text = g_strdelimit(g_strdup(texts[i]), "'", '"');

		cr_expect_eq(receive(json_loads(text, 0, NULL)), MESSAGE_MALFORMED, "%s", text);
	}
	cr_expect_eq(receive(json_pack("{ss}", "type", "ask")), MESSAGE_UNKNOWN_TYPE);
}
