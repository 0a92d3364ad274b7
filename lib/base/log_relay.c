/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log_relay.h"

#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#define QUEUE_BYTES_MAX (1 << 20)
/* At the end: how long one line may take, and all of them. */
#define STALL_MS_MAX 1000
#define FINISH_MS_MAX 3000

struct line {
	STAILQ_ENTRY(line) entry;
	size_t length;
	char text[];
};

static struct {
	int intake_fd, real_fd;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	STAILQ_HEAD(, line) queue;
	size_t queued_bytes;
	unsigned long dropped;
	bool ended;
	atomic_ulong written;
	atomic_bool started, running;
} relay = {.lock = PTHREAD_MUTEX_INITIALIZER,
	   .changed = PTHREAD_COND_INITIALIZER,
	   .queue = STAILQ_HEAD_INITIALIZER(relay.queue)};

static struct line *
take_oldest(void)
{
	struct line *line = STAILQ_FIRST(&relay.queue);

	if (line != NULL) {
		STAILQ_REMOVE_HEAD(&relay.queue, entry);
		relay.queued_bytes -= sizeof(*line) + line->length;
	}
	return line;
}

static void
enqueue(const char *text, size_t length)
{
	struct line *line = g_malloc(sizeof(*line) + length);

	line->length = length;
	memcpy(line->text, text, length);
	pthread_mutex_lock(&relay.lock);
	STAILQ_INSERT_TAIL(&relay.queue, line, entry);
	relay.queued_bytes += sizeof(*line) + length;
	for (; relay.queued_bytes > QUEUE_BYTES_MAX; relay.dropped++)
		g_free(take_oldest());
	pthread_cond_signal(&relay.changed);
	pthread_mutex_unlock(&relay.lock);
}

/* It never waits for the reader, so our pipe stays empty and libraries' lines are counted too. */
static void *
take_in(UNUSED void *nothing)
{
	char text[PIPE_BUF];
	size_t used = 0;
	ssize_t got;

	while ((got = TEMP_FAILURE_RETRY(read(relay.intake_fd, text + used, sizeof(text) - used))) >
	       0) {
		const char *newline, *rest = text, *end = text + used + got;

		for (; (newline = memchr(rest, '\n', end - rest)) != NULL; rest = newline + 1)
			enqueue(rest, newline + 1 - rest);
		used = end - rest;
		memmove(text, rest, used);
		if (used == sizeof(text)) {
			enqueue(text, used);
			used = 0;
		}
	}
	if (used > 0)
		enqueue(text, used);
	pthread_mutex_lock(&relay.lock);
	relay.ended = true;
	pthread_cond_signal(&relay.changed);
	pthread_mutex_unlock(&relay.lock);
	return NULL;
}

static bool
write_whole(const char *text, size_t length)
{
	while (length > 0) {
		ssize_t sent = TEMP_FAILURE_RETRY(write(relay.real_fd, text, length));

		if (sent < 0 && errno != EAGAIN)
			return false;
		/* Another process that shares it may have made it non-blocking. */
		if (sent < 0)
			poll(&(struct pollfd){.fd = relay.real_fd, .events = POLLOUT}, 1, -1);
		text += MAX(sent, 0);
		length -= MAX(sent, 0);
	}
	return true;
}

static void *
pass_on(UNUSED void *nothing)
{
	unsigned long dropped = 0;
	struct line *line;

	for (bool more = true; more;) {
		pthread_mutex_lock(&relay.lock);
		while ((line = take_oldest()) == NULL && !relay.ended)
			pthread_cond_wait(&relay.changed, &relay.lock);
		dropped += relay.dropped + log_take_unwritten();
		relay.dropped = 0;
		pthread_mutex_unlock(&relay.lock);

		if (dropped > 0) {
			char text[256];

			snprintf(text, sizeof(text),
				 "%.64s: warning: %lu lines of the log were dropped, for standard "
				 "error did not take them\n",
				 program_invocation_short_name, dropped);
			if (write_whole(text, strlen(text)))
				dropped = 0;
		}
		dropped += line != NULL && !write_whole(line->text, line->length);
		relay.written++;
		more = line != NULL;
		g_free(line);
	}
	relay.running = false;
	return NULL;
}

void
log_relay_finish(void)
{
	unsigned long written = relay.written;
	char text[PIPE_BUF];
	ssize_t got;

	/* This closes our pipe, at whose end the threads stop. */
	dup2(relay.real_fd, STDOUT_FILENO);
	dup2(relay.real_fd, STDERR_FILENO);
	while (!relay.started && (got = read(relay.intake_fd, text, sizeof(text))) > 0)
		write_whole(text, got);
	for (int ms = 0, stalled_ms = 0;
	     relay.running && ms < FINISH_MS_MAX && stalled_ms < STALL_MS_MAX; ms++) {
		poll(NULL, 0, 1);
		stalled_ms = relay.written == written ? stalled_ms + 1 : 0;
		written = relay.written;
	}
}

static void
finish_at_exit(void)
{
	fflush(stdout);
	log_relay_finish();
}

static void
on_crash(int number)
{
	log_relay_finish();
	raise(number);
}

int
log_relay_open(struct error *err)
{
	static const int crashes[] = {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
	const struct sigaction ours = {.sa_handler = on_crash, .sa_flags = SA_RESETHAND};
	struct sigaction before;
	int ends[2], spare;

	/* If a standard descriptor is closed, no file of ours may get its number. */
	while ((spare = open("/dev/null", O_RDWR)) >= 0 && spare <= STDERR_FILENO)
		;
	if (spare >= 0)
		close(spare);
	relay.real_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	if (relay.real_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(err, errno, "cannot set up the log");
	relay.intake_fd = ends[0];
	fcntl(ends[1], F_SETPIPE_SZ, QUEUE_BYTES_MAX);
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	dup2(ends[1], STDOUT_FILENO);
	dup2(ends[1], STDERR_FILENO);
	close(ends[1]);
	setvbuf(stdout, NULL, _IOLBF, 0);
	atexit(finish_at_exit);

	/* The last lines say most about a crash. A sanitizer keeps the signals that it has taken.
	 */
	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++)
		if (sigaction(crashes[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
			sigaction(crashes[i], &ours, NULL);
#ifdef __SANITIZE_ADDRESS__
	__sanitizer_set_death_callback(log_relay_finish);
#endif
	return 0;
}

int
log_relay_start(struct error *err)
{
	pthread_t thread;
	int rc;

	if (relay.started)
		return 0;
	if ((rc = thread_start(&thread, "sonde-log-out", pass_on, NULL, err)) < 0)
		return rc;
	pthread_detach(thread);
	if ((rc = thread_start(&thread, "sonde-log-in", take_in, NULL, err)) < 0)
		return rc;
	pthread_detach(thread);
	relay.started = relay.running = true;
	return 0;
}
