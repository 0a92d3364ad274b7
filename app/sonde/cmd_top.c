/* SPDX-License-Identifier: BSD-3-Clause */
#include <glib.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/worker.h"
#include "render/table.h"
#include "render/top_screen.h"
#include "render/top_view.h"
#include "sonde/ask.h"
#include "sonde/command.h"
#include "sonde/verdict.h"

/* Keys wait for as long as a query does. The daemon gives another member 3 s. */
#define OWN_TIMEOUT_NS NS_PER_S
#define MEMBER_TIMEOUT_NS (4 * NS_PER_S)

/* The reference of a large fleet describes every member's clock, so it is asked less often. */
#define UPDATE_PAUSE_FACTOR 10 /* of the time that the last answer took */
#define UPDATE_PAUSE_MAX_NS (5 * NS_PER_S)

/* A diagnosis costs the reference by the edge. One that merely waits for a host costs nothing. */
#define VERDICT_PAUSE_PER_EDGE_NS 100e3
#define VERDICT_PAUSE_MIN_NS (2 * NS_PER_S)
#define VERDICT_PAUSE_MAX_NS (30 * NS_PER_S)
#define VERDICT_POLL_NS (100 * NS_PER_MS)

struct top_settings {
	struct ask_settings ask;
	const char *node;
	int64_t interval_ns;
};

static const struct field options[] = {
	{TABLE_OF(ask_dir_options, struct top_settings, ask)},
	{FIELD_OF("node", TEXT, struct top_settings, node), "NAME",
	 "another member, in place of this node"},
	{FIELD_OF("interval", DURATION, struct top_settings, interval_ns), "D", "between updates",
	 "1s", 100 * NS_PER_MS, 3600 * NS_PER_S},
	{0},
};

struct top {
	const struct top_settings *settings;
	json_t *telemetry, *bandwidth; /* the last that came */
	enum exit_status status;       /* of the last query; if it failed, then why: */
	struct error trouble;
	int64_t update_due_ns;

	struct worker *worker;
	json_t *verdict; /* the last reply to `diagnose`, or NULL */
	int64_t verdict_ns, verdict_due_ns;
	unsigned int outages; /* times that the daemon has not answered */
};

/* A diagnosis may take many seconds, so it is waited for on another thread. */
struct verdict_query {
	struct top *top; /* not for that thread, which may outlive it */
	unsigned int outages;
	char *dir;
	json_t *reply;
};

static void
ask_for_verdict(void *context)
{
	struct verdict_query *query = context;
	struct error err;

	query->reply = ask_once(query->dir, OBJECT({"type", json_string("diagnose")}),
				FLEET_TIMEOUT_NS, &err);
	if (query->reply == NULL)
		query->reply = reply_error("no_answer", "%s", err.text);
}

static void
free_query(void *context)
{
	struct verdict_query *query = context;

	json_decref(query->reply);
	g_free(query->dir);
	g_free(query);
}

static void
take_verdict(void *context)
{
	struct verdict_query *query = context;
	struct top *top = query->top;
	int64_t pause_ns = CLAMPED(number_of(query->reply, "edges") * VERDICT_PAUSE_PER_EDGE_NS,
				   VERDICT_PAUSE_MIN_NS, VERDICT_PAUSE_MAX_NS);

	if (query->outages == top->outages) {
		json_decref(top->verdict);
		top->verdict = json_incref(query->reply);
		top->verdict_ns = clock_ns(CLOCK_MONOTONIC);
		top->verdict_due_ns = top->verdict_ns + MAX(top->settings->interval_ns, pause_ns);
	}
	free_query(query);
}

static void
renew_verdict(struct top *top)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct verdict_query *query;

	worker_collect(top->worker);
	if (now_ns < top->verdict_due_ns || worker_pending(top->worker) > 0)
		return;
	query = g_new(struct verdict_query, 1);
	*query = (struct verdict_query){top, top->outages, g_strdup(top->settings->ask.dir)};
	top->verdict_due_ns = now_ns + VERDICT_PAUSE_MIN_NS;
	if (!worker_submit(top->worker, &(struct task){ask_for_verdict, take_verdict, query}))
		free_query(query);
}

/* Each query has a connection of its own, so a daemon that restarts is simply there again. */
static json_t *
fetch(struct top *top, const char *type, const char *field)
{
	const char *node = top->settings->node;
	json_t *reply = ask_once(top->settings->ask.dir,
				 OBJECT({"type", json_string(type)}, {"node", text_or_null(node)}),
				 node != NULL ? MEMBER_TIMEOUT_NS : OWN_TIMEOUT_NS, &top->trouble);
	json_t *answer = json_incref(json_object_get(reply, field));

	top->status = reply != NULL ? reply_exit_status(reply) : EXIT_FAILED;
	if (reply != NULL && reply_is_error(reply))
		error_set(&top->trouble, EIO, "%s", reply_text(reply, "error"));
	/* If only the other member is away, the verdict is just what one wants to see. */
	if (reply == NULL) {
		g_clear_pointer(&top->verdict, json_decref);
		top->verdict_due_ns = 0;
		top->outages++;
	}
	json_decref(reply);
	return answer;
}

static void
update(struct top *top)
{
	int64_t asked_ns = clock_ns(CLOCK_MONOTONIC), answered_ns;
	json_t *telemetry = fetch(top, "get_telemetry", "telemetry");

	answered_ns = clock_ns(CLOCK_MONOTONIC);
	top->update_due_ns = answered_ns + top->settings->interval_ns;
	if (telemetry != NULL) {
		int64_t pause_ns =
			MIN(UPDATE_PAUSE_FACTOR * (answered_ns - asked_ns), UPDATE_PAUSE_MAX_NS);

		top->update_due_ns = MAX(top->update_due_ns, answered_ns + pause_ns);
		top_extend_trends(telemetry, top->telemetry);
		json_decref(top->telemetry);
		json_decref(top->bandwidth);
		top->telemetry = telemetry;
		top->bandwidth = fetch(top, "get_bandwidth_stats", "bandwidth_stats");
	}
}

/* If SIGHUP is ignored, nothing else tells. */
static bool
terminal_is_gone(void)
{
	return poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) > 0;
}

static void
watch(struct top *top)
{
	int64_t now_ns, wait_ns;

	do {
		if (clock_ns(CLOCK_MONOTONIC) >= top->update_due_ns)
			update(top);
		renew_verdict(top);
		now_ns = clock_ns(CLOCK_MONOTONIC);

		/* Old figures would pass for live ones, so they go when the daemon does. */
		screen_begin();
		top_show_verdict(top->verdict, now_ns - top->verdict_ns);
		if (top->status == EXIT_FINE) {
			top_show(top->telemetry, top->bandwidth);
		} else {
			screen_line(TONE_HEADING, "waiting for the daemon");
			screen_line(TONE_BAD, "%s", top->trouble.text);
		}
		screen_end();
		wait_ns = CLAMPED(top->update_due_ns - now_ns, 0,
				  worker_pending(top->worker) > 0 ? VERDICT_POLL_NS : NS_PER_S);
	} while (screen_wait(wait_ns / NS_PER_MS + 1) && !terminal_is_gone());
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	static const struct worker_settings asking = {"verdict", 1, free_query};
	struct top top = {.settings = values};
	struct error err;
	int rc;
	enum exit_status status = EXIT_BAD_INPUT;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
		log_error("this needs a terminal; in a script use `sonde status --json`");
		return EXIT_BAD_INPUT;
	}
	if ((rc = worker_start(&asking, &top.worker, &err)) < 0)
		return log_failure(rc, &err);
	update(&top);
	if (top.status == EXIT_BAD_INPUT) {
		log_error("%s", top.trouble.text);
	} else if (!screen_open()) {
		log_error("the terminal \"%s\" is unknown: try TERM=xterm", getenv("TERM") ?: "");
	} else {
		watch(&top);
		screen_close();
		status = EXIT_FINE;
	}
	worker_stop(top.worker);
	json_decref(top.verdict);
	json_decref(top.telemetry);
	json_decref(top.bandwidth);
	return status;
}

const struct command cmd_top = {
	.name = "top",
	.summary = "Watch the fleet's faults, and this node's peers and load, live",
	.options = options,
	.values_bytes = sizeof(struct top_settings),
	.run = run,
};
