/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/stop_signals.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/log_relay.h"
#include "base/thread.h"

#define STOP_S_MAX 30

static int signal_fd = -1, stopping_fd = -1;

static void
exit_at_once(UNUSED int number)
{
	_exit(EXIT_FINE);
}

void
stop_signals_obey(void)
{
	sigset_t hang_up;

	signal(SIGTERM, exit_at_once);
	signal(SIGINT, exit_at_once);
	sigemptyset(&hang_up);
	sigaddset(&hang_up, SIGHUP);
	sigprocmask(SIG_BLOCK, &hang_up, NULL);
	/* A closed log pipe or a limit on file size must stop no probing. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* It sees a signal that the loop has not taken, and leaves it there. */
static void *
keep_deadline(UNUSED void *nothing)
{
	struct pollfd causes[] = {{signal_fd, POLLIN}, {stopping_fd, POLLIN}};

	while (poll(causes, ARRAY_SIZE(causes), -1) <= 0)
		;
	sleep(STOP_S_MAX);
	log_error("not stopped after %d s, for a disk or a device hangs: leaving without the rest",
		  STOP_S_MAX);
	log_relay_finish();
	_exit(EXIT_FAILED);
}

int
stop_signals_defer(struct error *err)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	if ((signal_fd = signalfd(-1, &signals, SFD_CLOEXEC)) < 0 ||
	    (stopping_fd = eventfd(0, EFD_CLOEXEC)) < 0)
		return error_errno(err, errno, "cannot wait for signals");
	return 0;
}

int
stop_signals_watch(struct error *err)
{
	pthread_t thread;
	int rc = thread_start(&thread, "sonde-deadline", keep_deadline, NULL, err);

	if (rc == 0)
		pthread_detach(thread);
	return rc;
}

void
stop_signals_note_stop(void)
{
	eventfd_write(stopping_fd, 1);
}
