/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/bandwidth_grid.h"

#include <math.h>

#include "base/compare.h"
#include "base/phrase.h"

#define STREAMS_MIN 4 /* so that one unlucky ECMP hash does not halve a pair */
#define GBPS_PER_STREAM 25
#define INCAST_SENDERS_MAX 64
#define PAIRS_TO_CONFIRM 2
/* Repeats are few at a time, so that they do not compete for uplinks or CPUs again. */
#define PORTS_PER_REPEAT 16
#define CPU_BOUND_RATIO 0.8 /* of the two ends together */

enum stage {
	STAGE_WAITING,
	STAGE_INCAST,
	STAGE_ALONE,
	STAGE_REPEATS,
	STAGE_DONE,
};

struct throughput {
	bool known, cpu_bound;
	double gbps;
};

struct pair_load {
	struct throughput alone, in_incast; /* the first is the best of its attempts */
	struct loaded_delay delay;
	const char *failure;
};

struct port_load {
	const char *unfit; /* why it takes no part, or NULL */
	const char *last_failure;
	double best_gbps[ROLES];
	unsigned int measured[ROLES], confirmed[ROLES]; /* the second: repeats that fell short */
	struct throughput incast;                       /* all its senders together */
	/* In the last round that it was in: */
	size_t round;
	struct throughput sum;
};

struct bandwidth_grid {
	const struct matrix_grid *grid;
	const struct bandwidth_settings *settings;
	GStringChunk *texts;
	struct pair_load *pairs;
	struct port_load *ports;
	struct host_load {
		size_t round;
		unsigned int ends;
	} * hosts;
	double usual_gbps[MATRIX_RAILS_MAX];
	enum stage stage;
	uint32_t *pending; /* the cells that the stage has yet to take */
	struct transfer_task *tasks;
	size_t pending_count, task_count, round_hosts, rounds, transfers_done;
};

struct bandwidth_grid *
bandwidth_grid_create(const struct matrix_grid *grid)
{
	struct bandwidth_grid *bandwidth = g_new(struct bandwidth_grid, 1);

	*bandwidth = (struct bandwidth_grid){
		.grid = grid,
		.settings = &grid->settings.bandwidth,
		.texts = g_string_chunk_new(4096),
		.pairs = g_try_new0(struct pair_load, grid->plan.count),
		.pending = g_try_new(uint32_t, grid->plan.count),
		.ports = g_new0(struct port_load, grid->port_count),
		.hosts = g_new0(struct host_load, grid->host_count),
		.tasks = g_new(struct transfer_task, grid->port_count),
	};
	if (bandwidth->pairs == NULL || bandwidth->pending == NULL)
		g_clear_pointer(&bandwidth, bandwidth_grid_destroy);
	return bandwidth;
}

void
bandwidth_grid_destroy(struct bandwidth_grid *bandwidth)
{
	if (bandwidth == NULL)
		return;
	g_string_chunk_free(bandwidth->texts);
	g_free(bandwidth->pairs);
	g_free(bandwidth->pending);
	g_free(bandwidth->ports);
	g_free(bandwidth->hosts);
	g_free(bandwidth->tasks);
	g_free(bandwidth);
}

const char *
bandwidth_grid_keep_text(struct bandwidth_grid *bandwidth, const char *text)
{
	return g_string_chunk_insert_const(bandwidth->texts, text);
}

void
bandwidth_grid_exclude(struct bandwidth_grid *bandwidth, uint32_t port, const char *reason)
{
	bandwidth->ports[port].unfit = bandwidth_grid_keep_text(bandwidth, reason);
}

static uint32_t
port_of(const struct bandwidth_grid *bandwidth, size_t cell, enum role role)
{
	const struct matrix_pair *pair = &bandwidth->grid->plan.pairs[cell];

	return role == SENDER ? pair->src : pair->dst;
}

static struct port_load *
end_of(const struct bandwidth_grid *bandwidth, size_t cell, enum role role)
{
	return &bandwidth->ports[port_of(bandwidth, cell, role)];
}

static const struct matrix_seat *
seat_of(const struct bandwidth_grid *bandwidth, size_t cell, enum role role)
{
	return &bandwidth->grid->seats[port_of(bandwidth, cell, role)];
}

/* A rate of 0 is unknown. */
static double
slower_of(double a_gbps, double b_gbps)
{
	return a_gbps > 0 && b_gbps > 0 ? MIN(a_gbps, b_gbps) : MAX(a_gbps, b_gbps);
}

static double
link_gbps(const struct bandwidth_grid *bandwidth, size_t cell)
{
	const struct matrix_port *ports = bandwidth->grid->ports;

	return slower_of(ports[port_of(bandwidth, cell, SENDER)].nic.link_gbps,
			 ports[port_of(bandwidth, cell, RECEIVER)].nic.link_gbps);
}

/* A virtual link can carry more than its rate, and nobody is held to that. */
static double
capped_best_gbps(const struct bandwidth_grid *bandwidth, uint32_t port, enum role role)
{
	double best_gbps = bandwidth->ports[port].best_gbps[role];

	return MIN(best_gbps, slower_of(best_gbps, bandwidth->grid->ports[port].nic.link_gbps));
}

/* For each rail, the median of its ports' best rates. */
static void
update_usual(struct bandwidth_grid *bandwidth)
{
	const struct matrix_grid *grid = bandwidth->grid;
	g_autofree double *rates = g_new(double, ROLES * grid->port_count);

	for (uint32_t rail = 0; rail < grid->rail_count; rail++) {
		size_t count = 0;

		for (uint32_t port = 0; port < grid->port_count; port++)
			for (enum role role = 0; role < ROLES; role++)
				if (grid->seats[port].rail == rail &&
				    bandwidth->ports[port].measured[role] > 0)
					rates[count++] = capped_best_gbps(bandwidth, port, role);
		qsort(rates, count, sizeof(*rates), compare_doubles);
		bandwidth->usual_gbps[rail] = count > 0 ? rates[count / 2] : 0;
	}
}

static double
limit_gbps(const struct bandwidth_grid *bandwidth, size_t cell)
{
	double usual_gbps = MIN(bandwidth->usual_gbps[seat_of(bandwidth, cell, SENDER)->rail],
				bandwidth->usual_gbps[seat_of(bandwidth, cell, RECEIVER)->rail]);

	return MAX(bandwidth->settings->min_link_ratio * link_gbps(bandwidth, cell),
		   bandwidth->settings->min_peer_ratio * usual_gbps);
}

/*
 * A rate that the hosts' CPUs set is only a lower bound, and accuses no port. It is good enough if
 * both ports have shown, with some peer, that their links carry what they must.
 */
static enum bandwidth_state
judge(const struct bandwidth_grid *bandwidth, size_t cell)
{
	const struct throughput *alone = &bandwidth->pairs[cell].alone;
	double shown_gbps = MIN(end_of(bandwidth, cell, SENDER)->best_gbps[SENDER],
				end_of(bandwidth, cell, RECEIVER)->best_gbps[RECEIVER]);

	if (!alone->known)
		return BANDWIDTH_UNTESTED;
	if (alone->gbps > 0 && alone->gbps >= limit_gbps(bandwidth, cell))
		return BANDWIDTH_OK;
	if (!alone->cpu_bound)
		return BANDWIDTH_LOW;
	return shown_gbps > 0 && shown_gbps >= bandwidth->settings->min_link_ratio *
						       link_gbps(bandwidth, cell)
		       ? BANDWIDTH_OK
		       : BANDWIDTH_UNTESTED;
}

static void
file_alone(struct bandwidth_grid *bandwidth, const struct transfer_task *task,
	   struct throughput measured)
{
	struct pair_load *pair = &bandwidth->pairs[task->cell];

	for (enum role role = 0; role < ROLES; role++) {
		struct port_load *port = &bandwidth->ports[task->ports[role]];

		port->best_gbps[role] = MAX(port->best_gbps[role], measured.gbps);
		port->measured[role]++;
	}
	if (pair->alone.known && pair->alone.gbps >= measured.gbps)
		return;
	pair->alone = measured;
	if (!pair->in_incast.known)
		pair->delay = task->delay;
}

static void
file_round(struct bandwidth_grid *bandwidth)
{
	const struct transfer_task *task, *end = bandwidth->tasks + bandwidth->task_count;

	for (task = bandwidth->tasks; task < end; task++) {
		struct pair_load *pair = &bandwidth->pairs[task->cell];
		struct port_load *receiver = &bandwidth->ports[task->ports[RECEIVER]];
		struct throughput measured = {true, task->cpu_ratio > CPU_BOUND_RATIO, task->gbps};

		pair->failure = task->failure;
		if (task->failure != NULL) {
			bandwidth->ports[task->ports[SENDER]].last_failure = task->failure;
			receiver->last_failure = task->failure;
		} else if (bandwidth->stage == STAGE_INCAST) {
			pair->in_incast = measured;
			pair->delay = task->delay;
			receiver->sum = (struct throughput){
				true, receiver->sum.cpu_bound || measured.cpu_bound,
				receiver->sum.gbps + measured.gbps};
			if (receiver->sum.gbps >= receiver->incast.gbps)
				receiver->incast = receiver->sum;
		} else {
			file_alone(bandwidth, task, measured);
		}
		bandwidth->transfers_done += task->failure == NULL;
	}
	update_usual(bandwidth);
	for (task = bandwidth->tasks; bandwidth->stage == STAGE_REPEATS && task < end; task++)
		for (enum role role = 0; role < ROLES; role++)
			bandwidth->ports[task->ports[role]].confirmed[role] +=
				judge(bandwidth, task->cell) != BANDWIDTH_OK;
	bandwidth->task_count = bandwidth->round_hosts = 0;
}

/* Within a host, a NIC or the kernel may pass the data on without using the link. */
static bool
can_be_loaded(const struct bandwidth_grid *bandwidth, size_t cell, const struct cell_row *row)
{
	return row->cell.completed > 0 &&
	       seat_of(bandwidth, cell, SENDER)->host != seat_of(bandwidth, cell, RECEIVER)->host;
}

static bool
is_wanted(const struct bandwidth_grid *bandwidth, size_t cell)
{
	bool known = bandwidth->grid->settings.pattern == PATTERN_INCAST;

	for (enum role role = 0; role < ROLES; role++) {
		const struct port_load *port = end_of(bandwidth, cell, role);

		if (port->unfit != NULL)
			return false;
		if (port->confirmed[role] >= PAIRS_TO_CONFIRM &&
		    port->best_gbps[role] <= limit_gbps(bandwidth, cell))
			return false;
		known &= port->measured[role] >= PAIRS_TO_CONFIRM;
	}
	/* An incast has loaded every pair, so few are needed alone to judge the ports. */
	if (bandwidth->stage == STAGE_ALONE)
		return !known || !bandwidth->pairs[cell].in_incast.known;
	if (bandwidth->stage == STAGE_REPEATS)
		return judge(bandwidth, cell) != BANDWIDTH_OK &&
		       (bandwidth->pairs[cell].alone.known ||
			bandwidth->pairs[cell].failure != NULL);
	return true;
}

static int
by_receiver(const void *left, const void *right, void *pairs)
{
	const struct matrix_pair *a = (const struct matrix_pair *)pairs + *(const uint32_t *)left;
	const struct matrix_pair *b = (const struct matrix_pair *)pairs + *(const uint32_t *)right;

	return a->dst != b->dst ? (int)a->dst - (int)b->dst : (int)a->src - (int)b->src;
}

static void
begin_next_stage(struct bandwidth_grid *bandwidth)
{
	const struct matrix_grid *grid = bandwidth->grid;

	if (++bandwidth->stage == STAGE_INCAST && grid->settings.pattern != PATTERN_INCAST)
		bandwidth->stage++;
	for (uint32_t cell = 0; bandwidth->stage < STAGE_DONE && cell < grid->plan.count; cell++) {
		struct cell_row row = matrix_grid_row(grid, cell);

		if (can_be_loaded(bandwidth, cell, &row) && is_wanted(bandwidth, cell))
			bandwidth->pending[bandwidth->pending_count++] = cell;
	}
	if (bandwidth->stage == STAGE_INCAST)
		qsort_r(bandwidth->pending, bandwidth->pending_count, sizeof(uint32_t), by_receiver,
			grid->plan.pairs);
}

/* Whether the ports and hosts of these cells, which have one receiver, are free in this round. */
static bool
fits(const struct bandwidth_grid *bandwidth, const uint32_t *cells, size_t count)
{
	size_t ends_max = bandwidth->stage == STAGE_REPEATS ? 1 : BANDWIDTH_ENDS_MAX;

	for (size_t i = 0; i < count; i++)
		for (enum role role = 0; role < ROLES; role++) {
			const struct host_load *host =
				&bandwidth->hosts[seat_of(bandwidth, cells[i], role)->host];

			if (end_of(bandwidth, cells[i], role)->round == bandwidth->rounds ||
			    (host->round == bandwidth->rounds && host->ends + count > ends_max))
				return false;
		}
	return bandwidth->round_hosts + count < MATRIX_ORDERS_AT_ONCE;
}

static void
add_task(struct bandwidth_grid *bandwidth, uint32_t cell, size_t senders)
{
	struct transfer_task *task = &bandwidth->tasks[bandwidth->task_count++];
	size_t streams = CLAMPED(ceil(link_gbps(bandwidth, cell) / GBPS_PER_STREAM), STREAMS_MIN,
				 BANDWIDTH_STREAMS_MAX);

	*task = (struct transfer_task){cell, .streams = CLAMPED(2 * streams / senders, 2, streams)};
	for (enum role role = 0; role < ROLES; role++) {
		struct port_load *port = end_of(bandwidth, cell, role);
		struct host_load *host = &bandwidth->hosts[seat_of(bandwidth, cell, role)->host];

		task->ports[role] = port_of(bandwidth, cell, role);
		task->hosts[role] = seat_of(bandwidth, cell, role)->host;
		port->round = bandwidth->rounds;
		port->sum = (struct throughput){0};
		if (host->round != bandwidth->rounds) {
			*host = (struct host_load){bandwidth->rounds};
			bandwidth->round_hosts++;
		}
		host->ends++;
	}
}

/* Takes what fits, in the order of the plan. The cells of one incast go together. */
static void
fill_round(struct bandwidth_grid *bandwidth)
{
	const struct matrix_grid *grid = bandwidth->grid;
	uint32_t *pending = bandwidth->pending;
	size_t together_max = bandwidth->stage == STAGE_INCAST ? INCAST_SENDERS_MAX : 1;
	size_t room = (size_t)grid->settings.parallel ?: SIZE_MAX, wanted = 0, kept = 0;

	if (bandwidth->stage == STAGE_REPEATS)
		room = CLAMPED(grid->port_count / PORTS_PER_REPEAT, 1, room);
	for (size_t i = 0; i < bandwidth->pending_count; i++)
		if (is_wanted(bandwidth, pending[i]))
			pending[wanted++] = pending[i];
	bandwidth->rounds++;
	for (size_t first = 0, end; first < wanted; first = end) {
		bool taken;

		for (end = first + 1; end < wanted && end - first < together_max; end++)
			if (port_of(bandwidth, pending[end], RECEIVER) !=
			    port_of(bandwidth, pending[first], RECEIVER))
				break;
		taken = room > 0 && fits(bandwidth, &pending[first], end - first);
		room -= taken;
		for (size_t i = first; i < end; i++)
			if (taken)
				add_task(bandwidth, pending[i], end - first);
			else
				pending[kept++] = pending[i];
	}
	bandwidth->pending_count = kept;
}

size_t
bandwidth_grid_next_round(struct bandwidth_grid *bandwidth, struct transfer_task **tasks)
{
	file_round(bandwidth);
	while (bandwidth->task_count == 0 && bandwidth->stage < STAGE_DONE)
		if (bandwidth->pending_count > 0)
			fill_round(bandwidth);
		else
			begin_next_stage(bandwidth);
	*tasks = bandwidth->tasks;
	return bandwidth->task_count;
}

/* To the kb/s, which spares the reader the rest of a double's digits. */
static double
rounded(double gbps)
{
	return round(gbps * 1e6) / 1e6;
}

void
bandwidth_grid_fill_cell(const struct bandwidth_grid *bandwidth, size_t cell, struct cell_row *row)
{
	const struct pair_load *pair = &bandwidth->pairs[cell];
	const struct throughput *shown = pair->in_incast.known ? &pair->in_incast : &pair->alone;
	const char *obstacle =
		end_of(bandwidth, cell, SENDER)->unfit ?: end_of(bandwidth, cell, RECEIVER)->unfit;

	if (!can_be_loaded(bandwidth, cell, row))
		return;
	row->has_bandwidth = true;
	row->bandwidth =
		pair->in_incast.known && !pair->alone.known ? BANDWIDTH_OK : judge(bandwidth, cell);
	row->has_gbps = shown->known;
	row->gbps = rounded(shown->gbps);
	row->has_alone_gbps = pair->in_incast.known && pair->alone.known;
	row->alone_gbps = rounded(pair->alone.gbps);
	row->has_min_gbps = pair->alone.known;
	row->min_gbps = rounded(limit_gbps(bandwidth, cell));
	row->cpu_bound = pair->alone.known ? pair->alone.cpu_bound : shown->cpu_bound;
	row->loaded = pair->delay;
	if (row->bandwidth == BANDWIDTH_UNTESTED && pair->alone.known)
		row->reason = "the hosts' CPUs set the rate, and not the link; give the daemons "
			      "more CPU, or lower --min-link-ratio";
	else if (row->bandwidth == BANDWIDTH_UNTESTED)
		row->reason = obstacle ?: (pair->failure ?: "the run ended before its turn");
	if (row->state == PAIR_OK && row->bandwidth != BANDWIDTH_OK)
		row->state = row->bandwidth == BANDWIDTH_LOW ? PAIR_LOW_BANDWIDTH : PAIR_UNTESTED;
}

void
bandwidth_grid_fill_port(const struct bandwidth_grid *bandwidth, uint32_t number,
			 struct port_row *row)
{
	const struct port_load *port = &bandwidth->ports[number];

	for (enum role role = 0; role < ROLES; role++) {
		row->has_best[role] = port->measured[role] > 0;
		row->best_gbps[role] = rounded(port->best_gbps[role]);
	}
	row->has_incast = port->incast.known;
	row->incast_gbps = rounded(port->incast.gbps);
	if (port->incast.known && !port->incast.cpu_bound)
		row->incast_min_gbps = rounded(bandwidth->settings->min_peer_ratio *
					       capped_best_gbps(bandwidth, number, RECEIVER));
	if (!row->has_best[SENDER] && !row->has_best[RECEIVER])
		row->untested =
			port->unfit
				?: (port->last_failure
					    ?: "it had no turn with a port of another host");
}

json_t *
bandwidth_grid_describe(const struct bandwidth_grid *bandwidth)
{
	static const char *const stages[] = {"waiting", "incast", "alone", "repeats", "done"};

	return fields_write(OBJECT({"stage", json_string(stages[bandwidth->stage])},
				   {"transfers_done", json_integer(bandwidth->transfers_done)},
				   {"transfers_left", json_integer(bandwidth->pending_count +
								   bandwidth->task_count)}),
			    bandwidth_settings_fields, bandwidth->settings);
}
