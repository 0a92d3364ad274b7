/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "feature.h"

/* Tells systemd how the daemon fares. Without $NOTIFY_SOCKET these calls do nothing. */

static const char *const status_lines[] = {
	[TIME_NONE] = "no cluster time",
	[TIME_IN_SYNC] = "in sync",
	[TIME_HOLDOVER] = "holding over",
};

struct supervisor {
	struct daemon *daemon;
	const char *told;
};

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	int rc = sd_event_set_watchdog(daemon->loop, true);
	struct supervisor *supervisor;

	if (rc < 0)
		return error_errno(err, -rc,
				   "cannot serve the watchdog that $WATCHDOG_USEC asks for");
	*state = supervisor = calloc(1, sizeof(*supervisor));
	if (supervisor == NULL)
		return error_no_memory(err);
	supervisor->daemon = daemon;
	return 0;
}

/* Ready means that queries are answered. To wait for sync would hold up the boot of a lone host. */
static void
tick(void *state, UNUSED int64_t now_ns)
{
	struct supervisor *supervisor = state;
	const char *status = status_lines[node_time(supervisor->daemon->node)->state];

	if (status != supervisor->told && sd_notifyf(false, "READY=1\nSTATUS=%s", status) >= 0)
		supervisor->told = status;
}

static void
stop(void *state)
{
	sd_notify(false, "STOPPING=1\nSTATUS=");
	free(state);
}

const struct feature supervisor_feature = {.start = start, .stop = stop, .tick = tick};
