/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/live_diagnosis.h"

#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "diagnose/diagnosis.h"

/* An edge that the member probes. */
struct probed_edge {
	char src_port[PORT_NAME_SIZE], dst[NODE_NAME_SIZE], dst_port[PORT_NAME_SIZE];
	struct edge_figures figures;
};

struct member_answer {
	char node[NODE_NAME_SIZE];
	enum host_presence presence;
	struct error silence;
	uint64_t plan_id;
	double stalled_ratio;
	struct port_facts *ports;
	struct probed_edge *edges;
	size_t port_count, edge_count;
};

static const struct field probed_edge_fields[] = {
	{FIELD_OF("src_port", TEXT, struct probed_edge, src_port)},
	{FIELD_OF("dst", TEXT, struct probed_edge, dst)},
	{FIELD_OF("dst_port", TEXT, struct probed_edge, dst_port)},
	{FIELD_OF("figures", CUSTOM, struct probed_edge, figures), .codec = &edge_figures_codec,
	 .required = true},
	{0},
};

static const struct field answer_fields[] = {
	{FIELD_OF("plan_id", ID, struct member_answer, plan_id)},
	{FIELD_OF("stalled_ratio", REAL, struct member_answer, stalled_ratio)},
	{ARRAY_OF("ports", port_facts_fields, struct member_answer, ports, port_count)},
	{ARRAY_OF("edges", probed_edge_fields, struct member_answer, edges, edge_count)},
	{0},
};

void
live_diagnosis_take(struct live_diagnosis *live, const char *node, const json_t *reply,
		    bool hung_up)
{
	size_t number = name_number(&live->nodes, NAME_PARTS(node));
	struct member_answer *answer = number < live->answer_count
					       ? &live->answers[number]
					       : APPEND(live->answers, live->answer_count);
	struct error err;

	fields_free(answer_fields, answer);
	*answer = (struct member_answer){.presence = HOST_ANSWERS};
	g_strlcpy(answer->node, node, sizeof(answer->node));
	if (reply_is_error(reply)) {
		answer->presence = flag_of(reply, "cause_known") ? HOST_REFUSES
				   : hung_up                     ? HOST_HUNG_UP
								 : HOST_SILENT;
		error_set(&answer->silence, EIO, "%s", text_of(reply, "error"));
	} else if (fields_read(reply, answer_fields, answer, &err) < 0) {
		answer->presence = HOST_REFUSES;
		error_set(&answer->silence, EINVAL, "its answer cannot be read: %s", err.text);
	}
}

/* Waiting for a silent node ages the others' answers, which may predate its silence. */
json_t *
live_diagnosis_ask_again(struct live_diagnosis *live)
{
	json_t *nodes = json_array();

	for (size_t i = 0; i < live->answer_count; i++)
		if (live->answers[i].presence == HOST_ANSWERS)
			json_array_append_new(nodes, json_string(live->answers[i].node));
	if (live->asked_again || json_array_size(nodes) == live->answer_count)
		g_clear_pointer(&nodes, json_decref);
	live->asked_again = true;
	return nodes;
}

json_t *
live_diagnosis_reply(const struct live_diagnosis *live)
{
	struct evidence evidence = {0};
	const char *first_differing = NULL;
	size_t differing = 0;
	json_t *reply;

	for (size_t i = 0; i < live->answer_count; i++) {
		const struct member_answer *answer = &live->answers[i];

		if (answer->presence != HOST_ANSWERS) {
			evidence_add_silence(&evidence, answer->node, answer->presence,
					     answer->silence.text);
			continue;
		}
		evidence_add_answer(&evidence, answer->node, answer->stalled_ratio);
		for (size_t j = 0; j < answer->port_count; j++)
			evidence_add_port(&evidence, answer->node, &answer->ports[j]);
		for (size_t j = 0; j < answer->edge_count; j++) {
			const struct probed_edge *probed = &answer->edges[j];
			struct evidence_edge edge = {.figures = probed->figures};

			/* Edges to nodes that were not asked are left out. */
			if (name_find(&live->nodes, NAME_PARTS(probed->dst)) == NAME_UNKNOWN)
				continue;
			edge.senders[FORWARD] =
				evidence_port(&evidence, answer->node, probed->src_port);
			edge.senders[BACKWARD] =
				evidence_port(&evidence, probed->dst, probed->dst_port);
			evidence_add_edge(&evidence, &edge);
		}
		if (answer->plan_id != live->own_plan_id && differing++ == 0)
			first_differing = answer->node;
	}

	reply = diagnosis_reply(&evidence, &live->limits);
	evidence_free(&evidence);
	if (differing > 0)
		json_array_append_new(
			json_object_get(reply, "notes"),
			phrase("%zu of the nodes, such as %s, run with another member list than "
			       "%s, so some edges may be missing: give every node the same --nodes",
			       differing, first_differing, live->own_name));
	return reply;
}

void
live_diagnosis_free(struct live_diagnosis *live)
{
	for (size_t i = 0; i < live->answer_count; i++)
		fields_free(answer_fields, &live->answers[i]);
	g_free(live->answers);
	name_numbers_free(&live->nodes);
}
