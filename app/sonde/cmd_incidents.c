/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "render/diagnosis_view.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/command.h"
#include "sonde/verdict.h"

struct incidents_settings {
	struct ask_settings ask;
	const char *since, *until, *nodes;
};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct incidents_settings, field)

static const struct field options[] = {
	{FIELD("since", TEXT, since), "T",
	 "a time ago (12h), or Unix time or RFC 3339 by this host's clock [the oldest]"},
	{FIELD("until", TEXT, until), "T", "likewise [now]"},
	{FIELD("nodes", NAMES, nodes), "LIST", "only the faults that concern these nodes"},
	{TABLE_OF(ask_options, struct incidents_settings, ask)},
	{0},
};

/* Leaves *cluster_ns as it is if there is no text. */
static int
read_time(const char *dir, const char *flag, const char *text, int64_t *cluster_ns,
	  struct error *err)
{
	int64_t now_ns = clock_ns(CLOCK_REALTIME), wall_ns;
	json_auto_t *reply = NULL;

	if (text == NULL)
		return 0;
	if (unix_time_parse(text, now_ns, &wall_ns, err) < 0)
		return error_set(err, EINVAL, "%s: %s", flag, err->text);
	if (wall_ns > now_ns + NS_PER_S && strcmp(flag, "--since") == 0)
		return error_set(err, EINVAL,
				 "--since, %s, is still to come: this host's clock reads %.19sZ",
				 text, unix_time_text(now_ns).text);
	/* A time ago is not moved by a step of the wall clock in between. */
	reply = ask_once(
		dir,
		OBJECT({"type", json_string("journal_time")},
		       {"wall_ns", unix_time_is_relative(text) ? NULL : json_integer(wall_ns)}),
		ASK_TIMEOUT_NS, err);
	if (reply == NULL)
		return -EIO;
	if (reply_is_error(reply))
		return error_set(err, text_is(reply, "code", "bad_request") ? EINVAL : EIO,
				 "%s: %s", flag, reply_text(reply, "error"));
	*cluster_ns =
		wall_ns + reply_integer(reply, "cluster_ns") - reply_integer(reply, "wall_ns");
	return 0;
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct incidents_settings *settings = values;
	int64_t since_ns = INT64_MIN, until_ns = INT64_MAX;
	struct error err;
	json_t *reply;
	int rc = read_time(settings->ask.dir, "--since", settings->since, &since_ns, &err)
			 ?: read_time(settings->ask.dir, "--until", settings->until, &until_ns,
				      &err);

	if (rc == 0 && since_ns > until_ns)
		rc = error_set(&err, EINVAL, "--since, %s, is later than --until, %s",
			       settings->since, settings->until);
	if (rc < 0)
		return log_failure(rc, &err);
	reply = ask_once(settings->ask.dir,
			 OBJECT({"type", json_string("incidents")},
				{"since_ns", integer_if(settings->since != NULL, since_ns)},
				{"until_ns", integer_if(settings->until != NULL, until_ns)},
				{"nodes", text_or_null(settings->nodes)}),
			 FLEET_TIMEOUT_NS, &err);
	if (reply == NULL)
		return log_failure(-EIO, &err);
	return verdict_give(reply, true, settings->ask.json, incidents_print);
}

const struct command cmd_incidents = {
	.name = "incidents",
	.summary = "List the fleet's faults over a span, with their beginnings and ends",
	.options = options,
	.values_bytes = sizeof(struct incidents_settings),
	.run = run,
};
