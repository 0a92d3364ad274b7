/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells systemd how the daemon fares. sd_notify() waits while its socket is full, so errands call
 * it. */
#include <poll.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "base/errand.h"
#include "sonded/control/feature.h"

#define FAREWELL_MS_MAX 500

static const char *const status_lines[] = {
	[TIME_NONE] = "no cluster time",
	[TIME_IN_SYNC] = "in sync",
	[TIME_HOLDOVER] = "holding over",
};

struct notice {
	struct errand errand;
	char text[64];
	int rc;
};

struct supervisor {
	struct daemon *daemon;
	struct errands *notices; /* one at a time, to keep their order */
	const char *told;
	int64_t watchdog_period_ns, watchdog_due_ns;
};

static void
send_notice(struct errand *errand)
{
	struct notice *notice = CONTAINER_OF(errand, struct notice, errand);

	notice->rc = sd_notify(false, notice->text);
}

static void
free_notice(struct errand *errand)
{
	free(CONTAINER_OF(errand, struct notice, errand));
}

static bool
tell(struct supervisor *supervisor, const char *news, const char *status)
{
	struct notice *notice = malloc(sizeof(*notice));
	struct error err;

	if (notice == NULL)
		return false;
	*notice = (struct notice){.errand = {send_notice, free_notice}};
	snprintf(notice->text, sizeof(notice->text), "%s\nSTATUS=%s", news, status);
	if (errands_start(supervisor->notices, "sonde-notify", &notice->errand, &err) == 0)
		return true;
	free(notice);
	return false;
}

/* False if the last notice is still under way after that long. */
static bool
await_notice(struct supervisor *supervisor, int timeout_ms)
{
	struct errand *errand;

	if (errands_count(supervisor->notices) == 0)
		return true;
	poll(&(struct pollfd){.fd = errands_fd(supervisor->notices), .events = POLLIN}, 1,
	     timeout_ms);
	if ((errand = errands_collect(supervisor->notices)) == NULL)
		return false;
	if (CONTAINER_OF(errand, struct notice, errand)->rc < 0)
		supervisor->told = NULL;
	free_notice(errand);
	return true;
}

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	struct supervisor *supervisor;
	uint64_t watchdog_us = 0;
	int rc = sd_watchdog_enabled(false, &watchdog_us);

	if (rc < 0)
		return error_errno(err, -rc,
				   "cannot serve the watchdog that $WATCHDOG_USEC asks for");
	if (getenv("NOTIFY_SOCKET") == NULL)
		return 0;
	supervisor = malloc(sizeof(*supervisor));
	if (supervisor == NULL)
		return error_no_memory(err);
	*supervisor = (struct supervisor){
		daemon, errands_open(),
		.watchdog_period_ns = (int64_t)MIN(watchdog_us / 4, UINT32_MAX) * NS_PER_US,
		.watchdog_due_ns = rc > 0 ? daemon_now(daemon) : TIME_NEVER};
	if (supervisor->notices == NULL) {
		free(supervisor);
		return error_no_memory(err);
	}
	*state = supervisor;
	return 0;
}

/* Ready means that queries are answered. To wait for sync would hold up the boot of a lone host. */
static void
tick(void *state, int64_t now_ns)
{
	struct supervisor *supervisor = state;
	const char *status;
	bool watched;

	if (supervisor == NULL || !await_notice(supervisor, 0))
		return;
	status = status_lines[node_time(supervisor->daemon->node)->state];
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

	if (supervisor == NULL)
		return;
	if (await_notice(supervisor, FAREWELL_MS_MAX) && tell(supervisor, "STOPPING=1", ""))
		await_notice(supervisor, FAREWELL_MS_MAX);
	errands_close(supervisor->notices);
	free(supervisor);
}

const struct feature supervisor_feature = {.start = start, .stop = stop, .tick = tick};
