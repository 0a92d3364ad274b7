/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/thread.h"

#include <poll.h>
#include <signal.h>

#include "base/nanotime.h"

int
thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
	     struct error *err)
{
	sigset_t all, before;
	int code;

	sigfillset(&all);
	/* A fault that is blocked ends the process without its handler, and so without its log. */
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	sigdelset(&all, SIGILL);
	sigdelset(&all, SIGFPE);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	code = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code != 0)
		return error_errno(err, code, "cannot start the thread %s", name);
	pthread_setname_np(*thread, name);
	return 0;
}

bool
sleep_until_beat(int64_t period_ns, int fd)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int64_t beat = (now_ns + period_ns / 2) / period_ns + 1;
	struct timespec timeout = ns_timespec(beat * period_ns - now_ns);

	return ppoll(&(struct pollfd){fd, POLLIN}, 1, &timeout, NULL) > 0;
}
