/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/supervisor.h"

#include <glib.h>
#include <poll.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "base/worker.h"

#define FAREWELL_MS_MAX 500

static const char *const status_lines[] = {
	[TIME_NONE] = "no cluster time",
	[TIME_IN_SYNC] = "in sync",
	[TIME_HOLDOVER] = "holding over",
};

struct notice {
	struct supervisor *supervisor; /* not for the worker's thread */
	char text[64];
	int rc;
};

struct supervisor {
	const struct node *node;
	struct worker *notices; /* one at a time, to keep their order */
	const char *told;
	int64_t watchdog_period_ns, watchdog_due_ns;
};

/* sd_notify() waits while its socket is full. */
static void
send_notice(void *context)
{
	struct notice *notice = context;

	notice->rc = sd_notify(false, notice->text);
}

static void
on_sent(void *context)
{
	g_autofree struct notice *notice = context;

	if (notice->rc < 0)
		notice->supervisor->told = NULL;
}

static bool
tell(struct supervisor *supervisor, const char *news, const char *status)
{
	struct notice *notice = g_new0(struct notice, 1);

	notice->supervisor = supervisor;
	snprintf(notice->text, sizeof(notice->text), "%s\nSTATUS=%s", news, status);
	if (worker_submit(supervisor->notices, &(struct task){send_notice, on_sent, notice}))
		return true;
	g_free(notice);
	return false;
}

/* False if the last notice is still under way after that long. */
static bool
await_notice(struct supervisor *supervisor, int timeout_ms)
{
	if (worker_pending(supervisor->notices) > 0) {
		poll(&(struct pollfd){.fd = worker_fd(supervisor->notices), .events = POLLIN}, 1,
		     timeout_ms);
		worker_collect(supervisor->notices);
	}
	return worker_pending(supervisor->notices) == 0;
}

/* Ready means that queries are answered. To wait for sync would hold up the boot of a lone host. */
static void
tick(void *state, int64_t now_ns)
{
	struct supervisor *supervisor = state;
	const char *status;
	bool watched;

	if (!await_notice(supervisor, 0))
		return;
	status = status_lines[node_time(supervisor->node)->state];
	watched = supervisor->watchdog_due_ns != TIME_NEVER;
	if ((status == supervisor->told && now_ns < supervisor->watchdog_due_ns) ||
	    !tell(supervisor, watched ? "READY=1\nWATCHDOG=1" : "READY=1", status))
		return;
	supervisor->told = status;
	if (watched)
		supervisor->watchdog_due_ns = now_ns + supervisor->watchdog_period_ns;
}

static void
stop(void *state)
{
	struct supervisor *supervisor = state;

	if (await_notice(supervisor, FAREWELL_MS_MAX) && tell(supervisor, "STOPPING=1", ""))
		await_notice(supervisor, FAREWELL_MS_MAX);
	worker_stop(supervisor->notices);
	g_free(supervisor);
}

int
supervisor_start(struct services *services, const struct node *node, struct error *err)
{
	struct supervisor supervisor = {node};
	uint64_t watchdog_us = 0;
	int rc = sd_watchdog_enabled(false, &watchdog_us);

	if (rc < 0)
		return error_errno(err, -rc,
				   "cannot serve the watchdog that $WATCHDOG_USEC asks for");
	if (getenv("NOTIFY_SOCKET") == NULL)
		return 0;
	supervisor.watchdog_period_ns = (int64_t)MIN(watchdog_us / 4, UINT32_MAX) * NS_PER_US;
	supervisor.watchdog_due_ns = rc > 0 ? local_now(services->setup) : TIME_NEVER;
	rc = worker_start(&(struct worker_settings){"sonde-notify", 1, g_free}, &supervisor.notices,
			  err);
	if (rc == 0)
		services_add(services, &(struct service){g_memdup2(&supervisor, sizeof(supervisor)),
							 stop, tick});
	return rc;
}
