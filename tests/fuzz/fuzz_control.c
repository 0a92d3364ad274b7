/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each line is a control message from a peer, a client's query, or milliseconds to wait.
 * A packed message is written out in JSON under its type, so that mutations keep its shape.
 */
#include <string.h>

#include "fuzz.h"
#include "node/message.h"
#include "stage.h"

static struct stage_client root;

/* NULL if the table refuses it. */
static GBytes *
pack(const json_t *written, const struct field *table, size_t bytes)
{
	g_autofree void *body = g_malloc0(bytes);
	struct error err;
	bool is_valid = json_is_object(written) && fields_read(written, table, body, &err) == 0;
	GBytes *packed = is_valid ? fields_pack(table, body) : NULL;

	fields_free(table, body);
	return packed;
}

static void
add_payload(json_t *message)
{
	json_t *report = json_object_get(message, "report");
	g_autoptr(GBytes) packed =
		pack(json_object_get(message, "ballot"), ballot_fields, sizeof(struct ballot))
			?: pack(json_object_get(message, "time"), time_fields,
				sizeof(struct time_message));

	if (packed != NULL) {
		payload_set(message, blob_of(packed));
		return;
	}
	/* JSON has no form for their bytes. */
	json_object_del(report, "statuses");
	packed = pack(report, report_fields, sizeof(struct report));
	if (packed != NULL)
		json_object_update_new(
			message,
			message_to_json(MESSAGE_REPORTS,
					&(struct reports_message){
						false, (struct blob[]){blob_of(packed)}, 1}));
}

static void
play(const char *line, size_t bytes)
{
	json_t *value = json_loadb(line, bytes, JSON_DECODE_ANY, NULL);

	add_payload(value);
	if (json_object_get(value, "from") != NULL)
		stage_deliver(json_incref(value));
	else if (json_is_object(value))
		stage_ask(&root, line, bytes);
	else
		stage_wait(json_integer_value(value));
	json_decref(value);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char look[] = "{\"type\": \"get_telemetry\"}";
	struct daemon *daemon = stage_open(false);
	json_int_t earliest_ns, cluster_ns, latest_ns;
	json_t *now;

	root = stage_client(0);
	stage_play(data, size, play);
	stage_ask(&root, look, strlen(look));
	now = node_describe_time(daemon->node, local_now(&daemon->setup));
	require(now != NULL);
	if (json_unpack(now, "{sI sI sI}", "earliest_ns", &earliest_ns, "cluster_ns", &cluster_ns,
			"latest_ns", &latest_ns) == 0)
		require(earliest_ns <= cluster_ns && cluster_ns <= latest_ns);
	json_decref(now);
	stage_close();
	require(root.unanswered == 0);
	return 0;
}
