/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/events.h"

#include <malloc.h>
#include <signal.h>

#include "base/log.h"
#include "sonded/control/clock_io.h"
#include "sonded/control/state_file.h"
#include "sonded/control/stop_signals.h"
#include "sonded/control/wall_sampler.h"
#include "sonded/dataplane/ports.h"
#include "sonded/dataplane/sessions.h"

/* A loop that is awake anyway looks this often at what the other threads have for it. */
#define COLLECT_NS (10 * NS_PER_MS)
#define UPKEEP_NS (250 * NS_PER_MS)
#define TRIM_NS (10 * NS_PER_S)
#define TIMER_ACCURACY_US 500
/* So that a busy reference still answers its clients in between. */
#define MESSAGES_PER_TURN 64

static bool
send_message(void *context, const char *to, json_t *message)
{
	return channel_send(((struct daemon *)context)->channel, to, message);
}

static void
journal(void *context, json_t *record, bool own)
{
	struct daemon *daemon = context;

	if (own)
		journal_io_write(&daemon->journal, record);
	else
		journal_keep(daemon->journal.journal, record, journal_clock_now(&daemon->journal));
}

static void
run_solver(void *context)
{
	struct daemon *daemon = context;
	struct solve_job *job = daemon->solve_job;

	job->rc = solver_solve(daemon->solver, &job->problem, job->nodes);
}

static void
take_solution(void *context)
{
	struct daemon *daemon = context;

	node_solved(daemon->node, local_now(&daemon->setup));
}

static void
solve(void *context, struct solve_job *job)
{
	struct daemon *daemon = context;

	daemon->solve_job = job;
	worker_submit(daemon->solver_worker.worker,
		      &(struct task){run_solver, take_solution, daemon});
}

static void *
start_edge(void *context, struct node_session *owner, const struct edge_order *order,
	   struct error *err)
{
	return session_start(&((struct daemon *)context)->plane, owner, order, err);
}

static void
publish(void *context, const struct node_time *time)
{
	struct daemon *daemon = context;

	clock_publish(daemon->publisher, &daemon->setup.config, time);
	if (time->state != TIME_NONE)
		state_file_write(daemon->timescale_file,
				 fields_pack(timescale_definition_fields, &time->timescale), 0);
}

static struct wall_claim
read_wall(void *context)
{
	return clock_read_wall(&((struct daemon *)context)->setup.config.clock);
}

static void
store_fleet(void *context, GBytes *packed, uint64_t electorate_id)
{
	state_file_write(((struct daemon *)context)->roster_file, packed, electorate_id);
}

const struct node_actions daemon_actions = {
	.send = send_message,
	.journal = journal,
	.start_edge = start_edge,
	.stop_edge = session_stop,
	.set_cadence = session_set_cadence,
	.pass_question = session_pass_question,
	.pass_receipt = session_pass_receipt,
	.count_round_trips = session_count_round_trips,
	.solve = solve,
	.publish = publish,
	.store_fleet = store_fleet,
	.read_wall = read_wall,
};

static int
on_message(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context)
{
	struct daemon *daemon = context;
	json_t *message;

	for (int i = 0; i < MESSAGES_PER_TURN && (message = channel_receive(daemon->channel));
	     i++) {
		enum message_outcome outcome =
			node_receive(daemon->node, message, local_now(&daemon->setup));

		if (outcome == MESSAGE_UNKNOWN_TYPE)
			outcome = services_on_message(&daemon->services, message);
		if (outcome != MESSAGE_TAKEN)
			channel_count_malformed(daemon->channel);
		json_decref(message);
	}
	return 0;
}

static void
keep_up(struct daemon *daemon, int64_t now_ns)
{
	struct error err;

	daemon->upkeep_ns = now_ns + UPKEEP_NS;
	if (ports_tend(&daemon->plane, now_ns, &err) < 0) {
		log_error("%s", err.text);
		sd_event_exit(daemon->setup.loop, EXIT_FAILED);
	}
	/* In sync, each solution renews the readers' lease. */
	if (node_time(daemon->node)->state != TIME_IN_SYNC ||
	    now_ns > node_time(daemon->node)->cluster.t_ns + 2 * UPKEEP_NS)
		publish(daemon, node_time(daemon->node));
	services_tick(&daemon->services, now_ns);
	if (now_ns >= daemon->tidy_ns) {
		daemon->tidy_ns = now_ns + NS_PER_S;
		channel_tidy(daemon->channel);
		state_file_retry(daemon->timescale_file);
		state_file_retry(daemon->roster_file);
	}
	/* Edges and connections leave holes in the heap, which would otherwise stay resident. */
	if (now_ns >= daemon->trim_ns) {
		daemon->trim_ns = now_ns + TRIM_NS;
		malloc_trim(0);
	}
}

/* It only ends the loop's wait. */
static int
on_timer(sd_event_source *timer, UNUSED uint64_t usec, void *context)
{
	((struct daemon *)context)->timer_ns = TIME_NEVER;
	return sd_event_source_set_time(timer, UINT64_MAX);
}

/* Runs on every turn of the loop, just before it looks for events. */
static int
do_what_is_due(sd_event_source *timer, void *context)
{
	struct daemon *daemon = context;
	int64_t now_ns = local_now(&daemon->setup), next_ns;

	if (now_ns >= MIN(daemon->plane.collect_ns, daemon->collected_ns + COLLECT_NS)) {
		daemon->collected_ns = now_ns;
		wall_sampler_collect(daemon->wall_sampler);
		sessions_collect(&daemon->plane, now_ns);
	}
	if (now_ns >= daemon->upkeep_ns)
		keep_up(daemon, now_ns);
	if (now_ns >= daemon->stop_ns) {
		daemon->stop_ns = TIME_NEVER;
		stop_signals_note_stop();
		node_leave(daemon->node, now_ns);
	}
	now_ns = local_now(&daemon->setup);
	next_ns = node_tick(daemon->node, now_ns);
	if (node_has_left(daemon->node))
		sd_event_exit(daemon->setup.loop, EXIT_FINE);
	next_ns = MIN(MIN(next_ns, daemon->plane.collect_ns),
		      MIN(daemon->upkeep_ns, daemon->stop_ns));
	if (next_ns >= daemon->timer_ns)
		return 0;
	daemon->timer_ns = next_ns;
	return sd_event_source_set_time(
		timer, (clock_ns(CLOCK_MONOTONIC) + MAX(next_ns - now_ns, 0)) / NS_PER_US + 1);
}

static int
on_stop_signal(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *signal,
	       void *context)
{
	struct daemon *daemon = context;

	daemon->stop_ns = local_now(&daemon->setup);
	return 0;
}

static const int stop_signals[] = {SIGTERM, SIGINT};

int
events_add(struct daemon *daemon, struct error *err)
{
	sd_event *loop = daemon->setup.loop;
	int64_t duration_ns = daemon->setup.config.duration_ns;
	int rc = sd_event_add_io(loop, NULL, channel_fd(daemon->channel), EPOLLIN, on_message,
				 daemon);

	for (size_t i = 0; rc >= 0 && i < ARRAY_SIZE(stop_signals); i++)
		rc = sd_event_add_signal(loop, NULL, stop_signals[i], on_stop_signal, daemon);
	if (rc >= 0)
		rc = sd_event_add_time(loop, &daemon->timer, CLOCK_MONOTONIC, UINT64_MAX,
				       TIMER_ACCURACY_US, on_timer, daemon);
	if (rc >= 0)
		rc = sd_event_source_set_prepare(daemon->timer, do_what_is_due);
	/* After a stall, health is judged afresh before any query is answered. */
	if (rc >= 0)
		rc = sd_event_source_set_priority(daemon->timer, SD_EVENT_PRIORITY_IMPORTANT);
	if (rc >= 0)
		rc = sd_event_source_set_enabled(daemon->timer, SD_EVENT_ON);
	if (rc < 0)
		return error_errno(err, -rc, "cannot set up the event loop");
	daemon->timer_ns = TIME_NEVER;
	daemon->upkeep_ns = daemon->tidy_ns = daemon->plane.collect_ns = local_now(&daemon->setup);
	daemon->trim_ns = local_now(&daemon->setup) + TRIM_NS;
	daemon->stop_ns = duration_ns > 0 ? local_now(&daemon->setup) + duration_ns : TIME_NEVER;
	return wall_sampler_start(&daemon->setup.config.clock, daemon->publisher, daemon->node,
				  &daemon->wall_sampler, err);
}
