/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Whatever reaches routes from outside. The first byte chooses: an ICMP packet, a host's packed
 * routes, a `route` record or `arrivals` message, or a tracer with the input as its network.
 */
#include <netinet/ip_icmp.h>
#include <stdlib.h>

#include "fabric/trace/arrivals.h"
#include "fuzz.h"
#include "port/dpdk/frame.h"

#define QUESTIONS_KEPT 16
#define RATE_PER_S 40

static void
read_icmp(const uint8_t *data, size_t size)
{
	uint8_t *packet = memcpy(malloc(size), data, size);
	struct time_exceeded read;
	in_addr_t own = 0;
	uint16_t sum;

	time_exceeded_read(packet, size, own, &read);
	/* Once more with sound checksums, which the fuzzer would never find. */
	if (size >= FRAME_IP_BYTES + ICMP_MINLEN) {
		memcpy(&own, packet + offsetof(struct iphdr, daddr), sizeof(own));
		memcpy(packet + offsetof(struct iphdr, tot_len), &(uint16_t){htons(size)}, 2);
		memset(packet + offsetof(struct iphdr, check), 0, 2);
		memset(packet + FRAME_IP_BYTES + 2, 0, 2);
		sum = frame_checksum(packet, FRAME_IP_BYTES);
		memcpy(packet + offsetof(struct iphdr, check), &sum, 2);
		sum = frame_checksum(packet + FRAME_IP_BYTES, size - FRAME_IP_BYTES);
		memcpy(packet + FRAME_IP_BYTES + 2, &sum, 2);
		require(!time_exceeded_read(packet, size, own, &read) ||
			size >= 2 * FRAME_IP_BYTES + ICMP_MINLEN + FRAME_UDP_BYTES);
	}
	free(packet);
}

/* Routes that were accepted can be shown, and be passed on. */
static void
use_routes(struct host_routes *routes)
{
	g_autoptr(GBytes) packed = host_routes_pack(routes);
	struct host_routes again;

	json_decref(host_routes_to_json(routes));
	require(host_routes_unpack(blob_of(packed), &again));
	require(again.peer_count == routes->peer_count);
	host_routes_free(&again);
}

static void
read_status(const uint8_t *data, size_t size)
{
	struct host_routes routes;

	if (host_routes_unpack((struct blob){data, size}, &routes))
		use_routes(&routes);
	host_routes_free(&routes);
}

static void
read_json(const uint8_t *data, size_t size)
{
	json_auto_t *json = json_loadb((const char *)data, size, 0, NULL);
	struct arrivals_message message;
	struct host_routes routes = {0};
	struct error err;

	if (json == NULL)
		return;
	arrivals_message_read(json, &message);
	if (host_routes_take_record(&routes, json, &err) == 0) {
		require(host_routes_take_record(&routes, json, &err) == 0 &&
			routes.peer_count == 1);
		use_routes(&routes);
	}
	host_routes_free(&routes);
}

static struct network {
	struct trace_question questions[QUESTIONS_KEPT];
	unsigned int sent, sent_in_tick;
} network;

static struct ip_address
numbered(uint8_t number)
{
	return ip_from_v4((uint8_t[]){10, 0, 0, number});
}

static void
keep_question(UNUSED void *context, const struct trace_question *question)
{
	require(question->handle != NULL && question->path < 3);
	require(question->hop_limit >= 1 && question->hop_limit <= ROUTE_HOPS_MAX);
	require(++network.sent_in_tick <= RATE_PER_S / 4);
	network.questions[network.sent++ % QUESTIONS_KEPT] = *question;
}

static void
check_record(UNUSED void *context, json_t *record)
{
	struct host_routes routes = {0};
	struct error err;

	require(host_routes_take_record(&routes, record, &err) == 0);
	host_routes_free(&routes);
	json_decref(record);
}

static void
check_status(UNUSED void *context, GBytes *packed)
{
	struct host_routes routes;

	require(host_routes_unpack(blob_of(packed), &routes));
	host_routes_free(&routes);
	g_bytes_unref(packed);
}

static struct trace_peer *
keep_peer(struct tracer *tracer, unsigned int number, uint16_t udp_port, int64_t now_ns)
{
	return tracer_keep_peer(tracer,
				&(struct trace_target){0, number == 1 ? "a" : "b", "p",
						       numbered(number), udp_port,
						       GUINT_TO_POINTER(number)},
				now_ns);
}

static void
play_network(const uint8_t *data, size_t size)
{
	static const struct tracer_actions actions = {keep_question, check_record, check_status};
	struct tracer *tracer =
		tracer_create(&(struct tracer_settings){"self", 1, RATE_PER_S}, &actions, NULL);
	struct trace_port port = {"p", .path_count = 3, .udp_ports = {1, 2}};
	uint16_t udp_port = 7000;
	int64_t now_ns = 0;

	network = (struct network){0};
	tracer_set_port(tracer, 0, &port);
	for (; size >= 3; data += 3, size -= 3) {
		const struct trace_question *asked = &network.questions[data[1] % QUESTIONS_KEPT];
		struct arrivals arrivals = {.lossy_paths = data[2] >> 4};

		switch (data[0] % 8) {
		case 0:
		case 1:
			now_ns += data[1] * TRACE_TICK_NS;
			for (unsigned int number = 1; number <= 2; number++)
				if (data[2] & number)
					keep_peer(tracer, number, udp_port, now_ns);
			network.sent_in_tick = 0;
			tracer_tick(tracer, now_ns);
			break;
		case 2:
			arrivals.hop_limits[data[1] % PATHS_MAX] = 50 + data[2] % 16;
			arrivals_apply(&arrivals,
				       keep_peer(tracer, 1 + data[1] / 128, udp_port, now_ns),
				       now_ns);
			break;
		case 3:
			udp_port += data[1] == 1;
			port.address = numbered(100 + (data[1] == 2));
			tracer_set_port(tracer, 0, &port);
			break;
		default:
			tracer_take_reply(
				tracer,
				&(struct trace_reply){0, numbered(data[2] % 8),
						      numbered(GPOINTER_TO_UINT(asked->handle)),
						      udp_port, asked->path + data[2] / 128,
						      data[0] & 8 ? 0 : asked->token},
				now_ns);
		}
	}
	tracer_destroy(tracer);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const readers[])(const uint8_t *data, size_t size) = {
		read_icmp, read_status, read_json, play_network};

	if (size > 1)
		readers[data[0] % ARRAY_SIZE(readers)](data + 1, size - 1);
	return 0;
}
