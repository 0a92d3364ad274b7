/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * time_queries SOCKET COUNT QUERY [UNDO] prints "ECHO_NS QUERY_NS" for each of COUNT turns. The
 * echo comes from a process with the daemon's CPU affinity that only reads and writes. UNDO is
 * untimed.
 */
#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/nanotime.h"

#define TURNS_PER_BLOCK 100

static char buffer[1 << 20];

static int64_t
round_trip_ns(int fd, const char *line)
{
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	ssize_t got = write(fd, line, strlen(line));
	size_t used = 0;

	while (got > 0 && (used == 0 || buffer[used - 1] != '\n')) {
		got = read(fd, buffer + used, sizeof(buffer) - 1 - used);
		used += MAX(got, 0);
	}

	int64_t elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;

	buffer[used] = '\0';
	if (got <= 0 || strstr(buffer, "\"error\"") != NULL)
		errx(1, "%s got: %s", line, buffer);
	return elapsed_ns;
}

static int
start_echo(int daemon_fd)
{
	struct ucred daemon;
	socklen_t size = sizeof(daemon);
	cpu_set_t cpus;
	int ends[2];

	if (getsockopt(daemon_fd, SOL_SOCKET, SO_PEERCRED, &daemon, &size) < 0 ||
	    sched_getaffinity(daemon.pid, sizeof(cpus), &cpus) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		err(1, "cannot set up the echo");
	if (fork() != 0) {
		close(ends[1]);
		return ends[0];
	}
	close(ends[0]);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	for (ssize_t got; (got = read(ends[1], buffer, sizeof(buffer))) > 0;)
		if (write(ends[1], buffer, got) != got)
			break;
	_exit(0);
}

int
main(int argc, char **argv)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int daemon_fd = socket(AF_UNIX, SOCK_STREAM, 0);

	if (argc < 4)
		errx(2, "usage: time_queries SOCKET COUNT QUERY [UNDO]");
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
	if (connect(daemon_fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "%s", argv[1]);

	int echo_fd = start_echo(daemon_fd);

	for (long done = 0; done < strtol(argv[2], NULL, 10); done += TURNS_PER_BLOCK) {
		int64_t echo_ns[TURNS_PER_BLOCK], query_ns[TURNS_PER_BLOCK];

		for (int i = 0; i < TURNS_PER_BLOCK; i++)
			echo_ns[i] = round_trip_ns(echo_fd, argv[3]);
		for (int i = 0; i < TURNS_PER_BLOCK; i++) {
			query_ns[i] = round_trip_ns(daemon_fd, argv[3]);
			if (argc > 4)
				round_trip_ns(daemon_fd, argv[4]);
		}
		for (int i = 0; i < TURNS_PER_BLOCK; i++)
			printf("%" PRId64 " %" PRId64 "\n", echo_ns[i], query_ns[i]);
	}
	return 0;
}
