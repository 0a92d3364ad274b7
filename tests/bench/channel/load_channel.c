/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * load_channel PORT SENDERS PAYLOAD_BYTES ABSENT CLOSED_PORT runs a channel on loopback. Another
 * process holds the senders, of which each sends it eight messages a second. The channel itself
 * writes once a second to each absent member.
 *
 * Prints the share of a core that all its threads took, and the messages received a second.
 */
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "channel/channel.h"
#include "channel/control_frame.h"
#include "channel/curve_socket.h"

#define MESSAGES_PER_S 8
#define WARM_UP_S 2
#define MEASURED_S 6

static void
run_senders(const struct keyring *keys, uint16_t port, int count, size_t payload_bytes)
{
	void *context = zmq_ctx_new(), **sockets = g_new(void *, count);
	GBytes **frames = g_new(GBytes *, count);
	struct blob payload = {g_malloc0(payload_bytes), payload_bytes};
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int i = 0; i < count; i++) {
		json_auto_t *message =
			json_pack("{ss so ss si}", "type", "report", "from", json_sprintf("s%d", i),
				  "to", "self", "protocol", CONTROL_PROTOCOL);

		payload_set(message, payload);
		frames[i] = control_frame_encode(message);
		sockets[i] = curve_caller(context, &keys->list[0]);
		curve_connect(sockets[i], "127.0.0.1", port);
	}
	if (count == 0)
		_exit(EXIT_FINE);
	for (int64_t sent = 0;; sent++) {
		struct timespec due =
			ns_timespec(start_ns + sent * NS_PER_S / MESSAGES_PER_S / count);
		struct blob frame = blob_of(frames[sent % count]);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		zmq_send(sockets[sent % count], frame.start, frame.bytes, ZMQ_DONTWAIT);
	}
}

static void
run_second(struct channel *channel, const struct members *members)
{
	int64_t left_ns, end_ns = clock_ns(CLOCK_MONOTONIC) + NS_PER_S;
	json_t *message;

	channel_tidy(channel);
	for (uint32_t i = 1; i < members->count; i++)
		channel_send(channel, members->list[i].name, json_pack("{ss}", "type", "hello"));
	while ((left_ns = end_ns - clock_ns(CLOCK_MONOTONIC)) > 0) {
		poll(&(struct pollfd){channel_fd(channel), POLLIN}, 1, left_ns / NS_PER_MS + 1);
		for (int i = 0; i < 64 && (message = channel_receive(channel)) != NULL; i++)
			json_decref(message);
	}
}

int
main(int argc, char **argv)
{
	struct members members = {0};
	int64_t start_ns, cpu_ns;
	struct channel *channel;
	struct rlimit files;
	struct keyring keys;
	struct error err;
	uint64_t received;
	pid_t senders;
	int rc;

	if (argc != 6 || keyring_load(NULL, NULL, &keys, &err) < 0)
		return EXIT_BAD_INPUT;
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	senders = fork();
	if (senders < 0)
		return EXIT_FAILED;
	if (senders == 0)
		run_senders(&keys, atoi(argv[1]), atoi(argv[2]), atol(argv[3]));

	for (int i = 0; i <= atoi(argv[4]); i++) {
		g_autofree char *name = i == 0 ? g_strdup("self") : g_strdup_printf("absent%d", i);
		uint32_t number = members_add(&members, name);

		endpoint_set(&members.list[number].address, "127.0.0.1",
			     atoi(argv[i == 0 ? 1 : 5]));
	}
	rc = channel_open(&members, "self", &keys, -1, &channel, &err);
	if (rc < 0)
		return log_failure(rc, &err);
	for (int i = 0; i < WARM_UP_S; i++)
		run_second(channel, &members);
	received = channel_count(channel, CHANNEL_RECEIVED);
	start_ns = clock_ns(CLOCK_MONOTONIC);
	cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	for (int i = 0; i < MEASURED_S; i++)
		run_second(channel, &members);

	double took_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;

	printf("%f %f\n", (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns) / took_ns,
	       (channel_count(channel, CHANNEL_RECEIVED) - received) * 1e9 / took_ns);
	kill(senders, SIGKILL);
	waitpid(senders, NULL, 0);
	channel_close(channel);
	members_free(&members);
	return EXIT_FINE;
}
