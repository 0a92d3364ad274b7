/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Stands in for all the members of a fleet but its reference, r0, over real CURVE connections.
 * Each reports its edges four times a second. All clocks are this host's, so offsets are near 0.
 *
 * Usage: reporters COUNT PORT KEY_FILE REFERENCE_BOOT_ID SECONDS
 * Prints how many solutions came back in the last second.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <zmq.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "channel/channel.h"
#include "channel/curve_socket.h"
#include "fleet/election.h"
#include "fleet/graph.h"
#include "node/timescale.h"

#define PERIOD_NS (250 * NS_PER_MS)
#define HALF_WIDTH_NS 2000

struct reporter {
	void *socket;
	int64_t echo_ns;
};

static struct graph graph;
static uint64_t reference_boot_id;

static json_int_t
boot_id(uint32_t member)
{
	return member == 0 ? (json_int_t)reference_boot_id : member;
}

static json_t *
made_up_edges(uint32_t member, int64_t now_ns)
{
	struct graph_neighbour neighbours[GRAPH_MAX_DEGREE];
	size_t count = graph_neighbours(&graph, member, 0, 1, neighbours);
	json_t *edges = json_array();

	for (size_t i = 0; i < count; i++) {
		uint32_t dst = neighbours[i].member;
		int64_t error_ns = random() % 101 - 50;
		struct offset offset = {now_ns, error_ns, -HALF_WIDTH_NS, HALF_WIDTH_NS, 0.5,
					-900,   900};

		if (neighbours[i].role == GRAPH_PROBES || dst == 0)
			json_array_append_new(edges, json_pack("[oIso]", json_sprintf("r%u", dst),
							       boot_id(dst), "verbs:mlx5_0:1",
							       offset_to_json(&offset)));
	}
	return edges;
}

static void
report(struct reporter *reporter, uint32_t member)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	json_t *message = json_pack("{ss so si sI sI sI so sn}", "type", "report", "from",
				    json_sprintf("r%u", member), "protocol", CONTROL_PROTOCOL,
				    "boot", boot_id(member), "sent", (json_int_t)now_ns, "echo",
				    (json_int_t)reporter->echo_ns, "edges",
				    made_up_edges(member, now_ns), "timescale");
	char *text = json_dumps(message, JSON_COMPACT);

	zmq_send(reporter->socket, text, strlen(text), ZMQ_DONTWAIT);
	free(text);
	json_decref(message);
}

static unsigned int
count_solutions(struct reporter *reporter)
{
	unsigned int solutions = 0;
	char text[4096];
	int length;

	while ((length = zmq_recv(reporter->socket, text, sizeof(text), ZMQ_DONTWAIT)) > 0) {
		json_t *message = json_loadb(text, MIN((size_t)length, sizeof(text)), 0, NULL);

		if (json_object_get(message, "sent") != NULL)
			reporter->echo_ns = json_integer_value(json_object_get(message, "sent"));
		solutions += json_object_get(message, "offset") != NULL;
		json_decref(message);
	}
	return solutions;
}

static unsigned int
run(struct reporter *reporters, int64_t rounds)
{
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	unsigned int solutions = 0;

	for (int64_t round = 0; round < rounds; round++) {
		struct timespec due = ns_timespec(start_ns + round * PERIOD_NS);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		if (rounds - round == NS_PER_S / PERIOD_NS)
			solutions = 0;
		for (uint32_t member = 1; member < graph.member_count; member++) {
			solutions += count_solutions(&reporters[member]);
			report(&reporters[member], member);
		}
	}
	return solutions;
}

int
main(int argc, char **argv)
{
	struct cluster_key key;
	struct rlimit files;
	struct error err;

	if (argc != 6)
		return EXIT_BAD_INPUT;
	if (cluster_key_load(argv[3], &key, &err) < 0)
		return log_failure(-EINVAL, &err);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	graph.member_count = strtoul(argv[1], NULL, 10);
	reference_boot_id = strtoull(argv[4], NULL, 16);

	const struct endpoint reference = {"127.0.0.1", strtoul(argv[2], NULL, 10)};
	struct reporter *reporters = calloc(graph.member_count, sizeof(*reporters));
	void *context = zmq_ctx_new();

	zmq_ctx_set(context, ZMQ_MAX_SOCKETS, (int)graph.member_count + 16);
	for (uint32_t member = 1; member < graph.member_count; member++) {
		reporters[member] =
			(struct reporter){curve_caller(context, &key), ELECTION_NO_ECHO};
		curve_connect(reporters[member].socket, reference.host, reference.port);
	}
	printf("%u\n", run(reporters, strtol(argv[5], NULL, 10) * NS_PER_S / PERIOD_NS));
	free(reporters);
	return EXIT_FINE;
}
