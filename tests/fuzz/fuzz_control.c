/* SPDX-License-Identifier: BSD-3-Clause */
/* Each line is a control message from a peer, a client's query, or milliseconds to wait. */
#include <string.h>

#include "fuzz.h"
#include "stage.h"

static struct stage_client root;

static void
play(const char *line, size_t bytes)
{
	json_t *value = json_loadb(line, bytes, JSON_DECODE_ANY, NULL);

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
