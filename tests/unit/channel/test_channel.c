/* SPDX-License-Identifier: BSD-3-Clause */
/* A real channel on loopback, and a caller that has the key but sends what it likes. */
#include <criterion/criterion.h>
#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>
#include <zmq.h>

#include "base/nanotime.h"
#include "channel/channel.h"
#include "channel/control_frame.h"
#include "channel/curve_socket.h"
#include "fleet/greeting.h"
#include "fleet/member_list.h"

#define TEXT(number) #number
#define TEXT_OF(number) TEXT(number)
#define OURS TEXT_OF(CONTROL_PROTOCOL)

static struct members members;
static struct keyring keys;
static struct channel *channel;
static void *context, *caller;

static void
open_channel(void)
{
	struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	int reservation = socket(AF_INET, SOCK_STREAM, 0), on = 1;
	socklen_t size = sizeof(address);
	struct error err;

	cr_assert_eq(bind(reservation, (struct sockaddr *)&address, size), 0);
	setsockopt(reservation, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	getsockname(reservation, (struct sockaddr *)&address, &size);
	cr_assert_eq(
		members_parse("a=127.0.0.1,b=127.0.0.2", ntohs(address.sin_port), &members, &err),
		0);
	cr_assert_eq(keyring_load(NULL, NULL, &keys, &err), 0);
	cr_assert_eq(channel_open(&members, "a", &keys, -1, &channel, &err), 0, "%s", err.text);
	close(reservation);
	context = zmq_ctx_new();
}

static void
close_channel(void)
{
	zmq_close(caller);
	zmq_ctx_term(context);
	channel_close(channel);
	members_free(&members);
}

TestSuite(channel, .init = open_channel, .fini = close_channel, .timeout = 60);

static void
call_with(const struct cluster_key *caller_key)
{
	const int queue_early = 0;

	caller = curve_caller(context, caller_key);
	zmq_setsockopt(caller, ZMQ_IMMEDIATE, &queue_early, sizeof(queue_early));
	cr_assert_eq(curve_connect(caller, "127.0.0.1", members.list[0].address.port), 0);
}

static void
say(const char *text, int flags)
{
	cr_assert_geq(zmq_send(caller, text, strlen(text), flags), 0);
}

static json_t *
wait_and_receive(void)
{
	poll(&(struct pollfd){.fd = channel_fd(channel), .events = POLLIN}, 1, 10);
	return channel_receive(channel);
}

Test(channel, bad_messages_are_counted_by_kind_and_the_next_gets_through)
{
	char *huge = calloc(CONTROL_MESSAGE_BYTES_MAX + 2, 1);
	json_t *message;

	call_with(keys.list);
	say("not json", 0);
	say("{\"from\": \"b\", \"protocol\": " OURS "}", 0);
	say("two", ZMQ_SNDMORE);
	say("{\"from\": \"b\", \"protocol\": " OURS ", \"type\": \"frames\"}", 0);
	say(memset(huge, ' ', CONTROL_MESSAGE_BYTES_MAX + 1), 0);
	say("{\"from\": \"no name\", \"protocol\": " OURS ", \"type\": \"x\"}", 0);
	say("{\"from\": \"b\", \"to\": \"z\", \"protocol\": " OURS ", \"type\": \"x\"}", 0);
	say("{\"from\": \"c\", \"protocol\": 99}", 0);
	say("{\"from\": \"b\", \"protocol\": " OURS ", \"type\": \"good\", \"called_as\": \"x\"}",
	    0);
	while ((message = wait_and_receive()) == NULL)
		;
	cr_assert_str_eq(json_string_value(json_object_get(message, "type")), "good");
	cr_expect_null(json_object_get(message, "called_as"));
	cr_expect_eq(channel_count(channel, CHANNEL_MALFORMED), 4);
	cr_expect_eq(channel_count(channel, CHANNEL_OVERSIZED), 1);
	cr_expect_eq(channel_count(channel, CHANNEL_STRANGER), 1);
	cr_expect_eq(channel_count(channel, CHANNEL_OTHER_PROTOCOL), 1);
	cr_expect_not_null(
		strstr(json_string_value(json_object_get(channel_complaints(channel), "c")),
		       "speaks protocol version 99 and we speak version " OURS));
	json_decref(message);
	free(huge);
}

Test(channel, another_protocol_is_refused_in_words_that_its_sender_can_read)
{
	char text[256] = "";
	json_t *word;

	call_with(keys.list);
	say("{\"from\": \"b\", \"to\": \"a\", \"protocol\": 99, \"serial\": 7}", 0);
	while (channel_count(channel, CHANNEL_OTHER_PROTOCOL) == 0)
		cr_assert_null(wait_and_receive());
	cr_assert_gt(zmq_recv(caller, text, sizeof(text) - 1, 0), 0);
	cr_assert_str_eq(text, "{\"type\":\"refusal\",\"from\":\"a\",\"protocol\":" OURS
			       ",\"meant_for\":\"a\",\"serial\":7}");

	say("{\"type\":\"refusal\",\"from\":\"b\",\"protocol\":98,\"meant_for\":\"b\",\"serial\":"
	    "8}",
	    0);
	while ((word = wait_and_receive()) == NULL)
		;
	cr_expect_eq(json_integer_value(json_object_get(word, "serial")), 8);
	cr_expect_not_null(
		strstr(json_string_value(json_object_get(channel_complaints(channel), "b")),
		       "speaks protocol version 98"));
	for (int i = 0; i < 4; i++)
		channel_tidy(channel);
	cr_expect_eq(json_object_size(channel_complaints(channel)), 0);
	json_decref(word);
}

Test(channel, knowing_the_listeners_public_key_is_not_enough)
{
	struct cluster_key partial = keys.list[0];

	partial.caller = partial.listener;
	call_with(&partial);
	say("{\"from\": \"b\", \"protocol\": " OURS ", \"type\": \"good\"}", 0);
	while (channel_count(channel, CHANNEL_WRONG_KEY) == 0)
		cr_assert_null(wait_and_receive());
	cr_assert_eq(channel_count(channel, CHANNEL_RECEIVED_BYTES), 0);
}

Test(control_frame, a_payload_of_any_bytes_follows_the_text_and_stays_with_its_sender)
{
	static const char expected[] = "{\"type\":\"x\"}\0\0\xff\"}\0";
	json_auto_t *message = json_pack("{ss}", "type", "x"), *decoded = NULL;
	g_autoptr(GBytes) frame = NULL;

	payload_set(message, (struct blob){(const uint8_t *)"\0\xff\"}\0", 5});
	frame = control_frame_encode(message);
	cr_assert_eq(blob_of(frame).bytes, sizeof(expected) - 1);
	cr_assert_arr_eq(blob_of(frame).start, expected, sizeof(expected) - 1);
	decoded = control_frame_decode(blob_of(frame));
	cr_assert(json_equal(decoded, message));
	cr_assert_eq(payload_of(message).bytes, 5);
}

Test(control_frame, an_empty_payload_differs_from_none_and_junk_is_no_message)
{
	json_auto_t *none = control_frame_decode((struct blob){(const uint8_t *)"{}", 2});
	json_auto_t *empty = control_frame_decode((struct blob){(const uint8_t *)"{}", 3});

	cr_assert(none != NULL && payload_of(none).start == NULL);
	cr_assert(payload_of(empty).start != NULL && payload_of(empty).bytes == 0);
	cr_assert_null(control_frame_decode((struct blob){0}));
	cr_assert_null(control_frame_decode((struct blob){(const uint8_t *)"\0{}", 3}));
	cr_assert_null(control_frame_decode((struct blob){(const uint8_t *)"[]\0x", 4}));
}

Test(greeting, a_session_takes_all_of_the_key_that_its_answer_carries)
{
	static struct greeting sent = {.run_id = 1,
				       .probe_bytes = PROBE_BYTES_MIN,
				       .answer_count = 1,
				       .answers = {{7,
						    0x1122334455,
						    {0xf706050403020100, 0xff0e0d0c0b0a0908}}}},
			       read;
	json_auto_t *message = greeting_to_json(&sent);
	struct session_key session;

	cr_assert(greeting_from_json(message, &read));
	session = greeting_session_key(&read.answers[0]);
	cr_assert_arr_eq(session.key, "\0\1\2\3\4\5\6\xf7\10\11\12\13\14\15\16\xff",
			 WIRE_KEY_BYTES);
	cr_assert_eq(session.id, 0x22334455);
}

Test(greeting, one_that_points_outside_its_own_ports_is_malformed)
{
	static struct greeting sent = {.run_id = UINT64_MAX,
				       .probe_bytes = PROBE_BYTES_MIN,
				       .port_count = 1,
				       .offer_count = 1,
				       .ports = {{"udp:lo", "0", true, {1, 0, 2}, 8}},
				       .offers = {{.nonce = 7, .probe_bytes = PROBE_BYTES_MIN}}},
			       read;
	json_t *message = greeting_to_json(&sent);

	cr_assert(greeting_from_json(message, &read));
	cr_assert_eq(read.run_id, UINT64_MAX);
	cr_assert_arr_eq(read.ports[0].address, sent.ports[0].address, GREETING_ADDRESS_BYTES);
	json_decref(message);
	sent.offers[0].port = 1;
	message = greeting_to_json(&sent);
	cr_assert_not(greeting_from_json(message, &read));
	json_decref(message);
}
