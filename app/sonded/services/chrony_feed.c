/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tells chrony how far the system clock is from the reference's wall clock. Once a second a node
 * asks the reference what its wall clock reads at some cluster time. The node reads its own before
 * and after, so it can interpolate to that very instant, and the delay of the query drops out.
 */
#include "sonded/services/chrony_feed.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "base/phrase.h"
#include "sonded/services/remote.h"

/* Ticks come four times a second, a little early or late. */
#define PERIOD_NS (900 * NS_PER_MS)
#define ANSWER_TIMEOUT_NS (250 * NS_PER_MS)
#define READ_TRIES 8
#define READ_QUICK_NS 150
#define READ_SLOWEST_NS 10000
/* chrony slews by at most a twelfth. A larger change between two readings was a step. */
#define SLEW_MAX 0.1
#define SOCK_MAGIC 0x534f434b

/* A datagram for chrony's SOCK driver. */
struct sock_sample {
	struct timeval system_time;
	double offset_s; /* true time minus system time */
	int pulse, leap, padding, magic;
};

struct system_reading {
	int64_t local_ns, system_ns;
	int64_t falsified_ns; /* what --simulate-clock adds to both clocks */
	bool sharp;           /* nothing came between the two reads */
};

struct feed {
	const struct setup *setup;
	const struct node *node;
	struct remote *remote;
	int fd; /* -1 unless it feeds */
	struct sockaddr_un address;
	int64_t due_ns;
	struct system_reading before;
	uint64_t samples;
	int64_t offset_ns;
	int failure; /* of the last send */
};

static struct system_reading
read_system_clock(const struct feed *feed)
{
	int64_t raw_ns, system_ns, took_ns, local_ns;
	int tries = 0;

	do {
		raw_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		system_ns = clock_ns(CLOCK_REALTIME);
		took_ns = clock_ns(CLOCK_MONOTONIC_RAW) - raw_ns;
	} while (took_ns > READ_QUICK_NS && ++tries < READ_TRIES);
	raw_ns += took_ns / 2;
	local_ns = local_clock_from_raw(&feed->setup->config.clock, raw_ns);
	return (struct system_reading){local_ns, system_ns, local_ns - raw_ns,
				       took_ns <= READ_SLOWEST_NS};
}

/* The reply to `wall`. */
struct wall_time {
	uint64_t timescale_id;
	int64_t cluster_ns, wall_ns;
};

static const struct field wall_time_fields[] = {
	{FIELD_OF("timescale_id", ID, struct wall_time, timescale_id), .required = true},
	{FIELD_OF("cluster_ns", INTEGER, struct wall_time, cluster_ns), .required = true},
	{FIELD_OF("wall_ns", INTEGER, struct wall_time, wall_ns), .required = true},
	{0},
};

static json_t *
answer_wall(void *state, UNUSED struct query *query)
{
	const struct feed *feed = state;
	const struct node_time *time = node_time(feed->node);
	struct system_reading now = read_system_clock(feed);

	if (time->state == TIME_NONE)
		return reply_error("failed", "this node has no cluster time");
	if (!now.sharp)
		return reply_error("busy", "the clocks could not be read together; ask again");
	return fields_write(reply_success(), wall_time_fields,
			    &(struct wall_time){time->timescale.id,
						node_best_time_ns(feed->node, now.local_ns),
						now.system_ns + now.falsified_ns});
}

static void
send_sample(struct feed *feed, int64_t system_ns, int64_t wall_ns)
{
	const struct sock_sample sample = {
		.system_time = {system_ns / NS_PER_S, system_ns % NS_PER_S / NS_PER_US},
		.offset_s = (wall_ns - system_ns) / 1e9,
		.magic = SOCK_MAGIC,
	};
	bool sent = sendto(feed->fd, &sample, sizeof(sample), MSG_DONTWAIT,
			   (struct sockaddr *)&feed->address, sizeof(feed->address)) >= 0;
	int failure = sent ? 0 : errno;

	if (!sent && failure != feed->failure)
		log_warning("cannot feed chrony at %s: %s; chronyd makes that socket for a line "
			    "`refclock SOCK`, and sonded must be allowed to write to it",
			    feed->address.sun_path, strerror(failure));
	else if (sent && (feed->failure != 0 || feed->samples == 0))
		log_info("feeding chrony at %s", feed->address.sun_path);
	feed->failure = failure;
	feed->samples += sent;
	feed->offset_ns = wall_ns - system_ns;
}

static void
take_wall(void *context, UNUSED const char *node, json_t *reply)
{
	json_auto_t *owned = reply;
	struct feed *feed = context;
	const struct node_time *time = node_time(feed->node);
	struct wall_time theirs;
	struct error err;

	if (fields_read(owned, wall_time_fields, &theirs, &err) < 0 ||
	    time->state != TIME_IN_SYNC || theirs.timescale_id != time->timescale.id ||
	    theirs.wall_ns <= 0)
		return;

	const struct system_reading before = feed->before, after = read_system_clock(feed);
	int64_t begin_ns = node_best_time_ns(feed->node, before.local_ns);
	int64_t end_ns = node_best_time_ns(feed->node, after.local_ns);
	double rate = (double)(after.system_ns - before.system_ns) / (end_ns - begin_ns);

	if (before.sharp && after.sharp && fabs(rate - 1) <= SLEW_MAX &&
	    theirs.cluster_ns >= begin_ns && theirs.cluster_ns <= end_ns)
		send_sample(feed, before.system_ns + llround((theirs.cluster_ns - begin_ns) * rate),
			    theirs.wall_ns);
}

/* The reference feeds nothing, or its clock would follow itself. */
static void
tick(void *state, int64_t now_ns)
{
	struct feed *feed = state;
	const struct node_time *time = node_time(feed->node);
	json_t *request;

	if (feed->fd < 0 || now_ns < feed->due_ns || time->state != TIME_IN_SYNC ||
	    strcmp(time->timescale.reference, feed->setup->config.name) == 0)
		return;
	feed->due_ns = now_ns + PERIOD_NS;
	request = json_pack("{ss}", "type", "wall");
	feed->before = read_system_clock(feed);
	remote_ask(feed->remote, time->timescale.reference, request, ANSWER_TIMEOUT_NS, take_wall,
		   feed);
	json_decref(request);
}

static void
describe(void *state, json_t *telemetry)
{
	const struct feed *feed = state;

	if (feed->fd >= 0)
		json_object_set_new(
			telemetry, "chrony",
			OBJECT({"samples", json_integer(feed->samples)},
			       {"offset_ns", integer_if(feed->samples > 0, feed->offset_ns)},
			       {"error",
				text_or_null(feed->failure ? strerror(feed->failure) : "")}));
}

static void
stop(void *state)
{
	close(((struct feed *)state)->fd);
	g_free(state);
}

int
chrony_feed_start(struct services *services, const struct node *node, struct remote *remote,
		  struct error *err)
{
	static const struct query_type types[] = {{"wall", NULL, true, answer_wall}, {0}};
	const char *path = services->setup->config.chrony_socket;
	struct feed *feed = g_new(struct feed, 1);

	*feed = (struct feed){services->setup, node, remote, .fd = -1,
			      .due_ns = local_now(services->setup)};
	services_add(services, &(struct service){feed, stop, tick, .describe = describe});
	query_register(&services->queries, types, feed, NULL);
	if (path == NULL)
		return 0;
	feed->address.sun_family = AF_UNIX;
	g_strlcpy(feed->address.sun_path, path, sizeof(feed->address.sun_path));
	feed->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	return feed->fd < 0 ? error_errno(err, errno, "cannot make a socket for chrony") : 0;
}
