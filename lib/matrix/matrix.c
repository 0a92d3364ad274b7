/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_state.h"

#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/phrase.h"

#define ATTEMPTS_MAX 3
/* A port that is flawed in this many patient attempts, and in most pairs, needs no further proof.
 */
#define PAIRS_TO_CONFIRM 4

static int
number_rail(json_t *rails, const char *name, uint32_t *rail, struct error *err)
{
	if (json_object_get(rails, name) == NULL)
		json_object_set_new(rails, name, json_integer(json_object_size(rails)));
	*rail = json_integer_value(json_object_get(rails, name));
	if (*rail >= MATRIX_RAILS_MAX)
		return error_set(err, EINVAL, "the nodes have more than %d rails: name fewer nodes",
				 MATRIX_RAILS_MAX);
	return 0;
}

static const char *
why_unreachable(const json_t *check, const char *node)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(json_object_get(check, "findings"), i, finding)
		if (text_is(finding, "node", node))
			return text_of(finding, "text");
	return "it has no ports";
}

static int
seat_host(struct matrix *matrix, const json_t *checked, json_t *rails, struct error *err)
{
	const json_t *ports = json_object_get(checked, "ports");
	uint32_t host = matrix->host_count++;
	int rc = 0;

	matrix->hosts[host].name = text_of(checked, "node");
	if (json_array_size(ports) == 0) {
		matrix_lose_host(matrix, host,
				 why_unreachable(matrix->check, text_of(checked, "node")));
		matrix->seats[matrix->port_count++].host = host;
	}
	for (size_t i = 0; i < json_array_size(ports) && rc == 0; i++) {
		json_t *port = json_array_get(ports, i);
		uint32_t number = matrix->port_count++;

		matrix->ports[number] =
			(struct matrix_port){.name = text_of(port, "port"), .facts = port};
		matrix->seats[number].host = host;
		rc = number_rail(rails, text_of(port, "rail"), &matrix->seats[number].rail, err);
	}
	return rc;
}

static int
seat_server(const char *name, void *context, struct error *err)
{
	struct matrix *matrix = context;
	bool found = false;

	for (uint32_t port = 0; port < matrix->port_count; port++)
		if (strcmp(matrix->hosts[matrix->seats[port].host].name, name) == 0)
			found = matrix->seats[port].server = true;
	return found ? 0 : error_set(err, EINVAL, "the server %.80s is not among the nodes", name);
}

static int
seat_all(struct matrix *matrix, struct error *err)
{
	const json_t *hosts = json_object_get(matrix->check, "hosts"), *host;
	json_t *rails;
	size_t room = 1, i;
	int rc = 0;

	json_array_foreach(hosts, i, host)
		room += MAX(json_array_size(json_object_get(host, "ports")), 1);
	matrix->hosts = calloc(room, sizeof(*matrix->hosts));
	matrix->ports = calloc(room, sizeof(*matrix->ports));
	matrix->seats = calloc(room, sizeof(*matrix->seats));
	matrix->tasks = calloc(room, sizeof(*matrix->tasks));
	if (matrix->hosts == NULL || matrix->ports == NULL || matrix->seats == NULL ||
	    matrix->tasks == NULL)
		return error_no_memory(err);
	if (matrix->settings.pattern == PATTERN_PAIRS && json_array_size(hosts) % 2 != 0)
		return error_set(err, EINVAL,
				 "the pattern \"pairs\" needs an even number of nodes, not %zu",
				 json_array_size(hosts));
	rails = json_object();
	for (i = 0; i < json_array_size(hosts) && rc == 0; i++)
		rc = seat_host(matrix, json_array_get(hosts, i), rails, err);
	json_decref(rails);
	if (rc == 0 && matrix->settings.servers != NULL)
		rc = hostlist_expand(matrix->settings.servers, seat_server, matrix, err);
	return rc;
}

static int
compare_listed(const void *left, const void *right, void *pairs)
{
	const struct matrix_pair *a = (const struct matrix_pair *)pairs + *(const uint32_t *)left;
	const struct matrix_pair *b = (const struct matrix_pair *)pairs + *(const uint32_t *)right;

	return a->src != b->src ? (int)a->src - (int)b->src : (int)a->dst - (int)b->dst;
}

static int
lay_out_cells(struct matrix *matrix, struct error *err)
{
	const struct matrix_plan *plan = &matrix->plan;

	matrix->entries = calloc(plan->count, sizeof(*matrix->entries));
	matrix->listing = calloc(plan->count, sizeof(*matrix->listing));
	if (matrix->entries == NULL || matrix->listing == NULL)
		return error_no_memory(err);
	for (size_t i = 0; i < plan->count; i++) {
		uint32_t src = matrix->seats[plan->pairs[i].src].host;
		uint32_t dst = matrix->seats[plan->pairs[i].dst].host;

		matrix->listing[i] = i;
		matrix->hosts[src].pairs++;
		matrix->hosts[dst].pairs += dst != src;
	}
	qsort_r(matrix->listing, plan->count, sizeof(*matrix->listing), compare_listed,
		plan->pairs);
	return 0;
}

/*
 * Where the pairs at once are limited, small rounds that overlap let some probe while others
 * connect. Hosts with several ports would be in several such rounds, and so wait for each other.
 */
static void
size_rounds(struct matrix *matrix)
{
	size_t parallel = matrix->settings.parallel;
	bool overlap = parallel > 1 && parallel < matrix->host_count &&
		       matrix->port_count == matrix->host_count;

	matrix->round_pairs_max = overlap ? DIRECTIONS : parallel;
	matrix->rounds_at_once = overlap ? parallel / DIRECTIONS : 1;
}

int
matrix_create(const struct matrix_settings *settings, json_t *check, struct matrix **created,
	      struct error *err)
{
	struct matrix *matrix = calloc(1, sizeof(*matrix));
	int rc;

	if (matrix == NULL)
		return error_no_memory(err);
	matrix->settings = *settings;
	matrix->check = json_incref(check);
	rc = seat_all(matrix, err);
	matrix->settings.servers = NULL; /* it was the caller's */
	size_rounds(matrix);
	if (rc == 0)
		rc = matrix_plan_create(settings->pattern, matrix->seats, matrix->port_count,
					&matrix->plan, err);
	if (rc == 0)
		rc = lay_out_cells(matrix, err);
	if (rc < 0)
		matrix_destroy(matrix);
	else
		*created = matrix;
	return rc;
}

void
matrix_destroy(struct matrix *matrix)
{
	if (matrix == NULL)
		return;
	for (size_t i = 0; i < matrix->next; i++) {
		free(matrix->entries[i].cell.paths);
		json_decref(matrix->entries[i].failure);
	}
	for (uint32_t i = 0; i < matrix->host_count; i++)
		json_decref(matrix->hosts[i].loss);
	json_decref(matrix->check);
	free(matrix->listing);
	free(matrix->entries);
	free(matrix->plan.pairs);
	free(matrix->tasks);
	free(matrix->seats);
	free(matrix->ports);
	free(matrix->hosts);
	free(matrix);
}

uint32_t
matrix_host_count(const struct matrix *matrix)
{
	return matrix->host_count;
}

size_t
matrix_rounds_at_once(const struct matrix *matrix)
{
	return matrix->rounds_at_once;
}

const char *
matrix_host_name(const struct matrix *matrix, uint32_t host)
{
	return matrix->hosts[host].name;
}

static void
mark_done(struct matrix *matrix, size_t cell, json_t *failure)
{
	uint32_t src = matrix->seats[matrix->plan.pairs[cell].src].host;
	uint32_t dst = matrix->seats[matrix->plan.pairs[cell].dst].host;

	json_decref(matrix->entries[cell].failure);
	matrix->entries[cell].failure = failure;
	if (matrix->entries[cell].done)
		return;
	matrix->entries[cell].done = true;
	matrix->pairs_done++;
	matrix->hosts[src].pairs_done++;
	matrix->hosts[dst].pairs_done += dst != src;
}

bool
matrix_cell_is_slow(const struct matrix *matrix, const struct matrix_cell *cell)
{
	int64_t slowest_ns = cell->figures[CELL_RTT_P50_NS];

	for (unsigned int i = 0; i < cell->path_count; i++)
		slowest_ns = MAX(slowest_ns, cell->paths[i].rtt_ns);
	return slowest_ns > matrix->settings.limits.threshold_ns;
}

/* Whether the network's losses account for the exchanges that failed. */
static bool
is_accounted_for(const struct matrix_cell *cell)
{
	const int64_t *figures = cell->figures;
	double failed = (double)figures[CELL_SENT] - figures[CELL_COMPLETED];

	return failed <= 2 * ((double)figures[CELL_LOST_FORWARD] + figures[CELL_LOST_BACKWARD]);
}

static void
tally(struct matrix_port *port, const struct matrix_cell *measured, bool hasty, bool slow)
{
	const int64_t *figures = measured->figures;
	bool flawed = figures[CELL_COMPLETED] < figures[CELL_SENT] || slow;

	if (!hasty) {
		port->confirmed += flawed && figures[CELL_UNCONFIRMED] == 0 &&
				   (figures[CELL_COMPLETED] == 0 || is_accounted_for(measured));
	} else if (figures[CELL_COMPLETED] > 0) {
		port->flawed += flawed;
		port->measured++;
	}
	port->answered += figures[CELL_COMPLETED] > 0;
}

void
matrix_fill(struct matrix *matrix, size_t cell, const struct matrix_cell *measured)
{
	const struct matrix_pair *pair = &matrix->plan.pairs[cell];
	const struct matrix_seat *src = &matrix->seats[pair->src], *dst = &matrix->seats[pair->dst];
	struct matrix_entry *entry = &matrix->entries[cell];
	struct matrix_cell *kept = &entry->cell;
	int64_t completed = measured->figures[CELL_COMPLETED];
	bool hasty = entry->attempts == 1, slow = matrix_cell_is_slow(matrix, measured);
	bool better = completed >= kept->figures[CELL_COMPLETED] ||
		      (is_accounted_for(measured) && !is_accounted_for(kept));

	free(better ? kept->paths : measured->paths);
	if (better)
		*kept = *measured;
	/* It did not ask, so that says nothing of the peer. */
	if (hasty)
		kept->figures[CELL_UNCONFIRMED] = 0;
	entry->slow_attempts += slow;
	mark_done(matrix, cell, NULL);
	tally(&matrix->ports[pair->src], measured, hasty, slow);
	tally(&matrix->ports[pair->dst], measured, hasty, slow);
	if (completed > 0 && (src->host != dst->host || matrix->host_count == 1)) {
		matrix->rails_joined[src->rail][dst->rail] = true;
		matrix->rails_joined[dst->rail][src->rail] = true;
		matrix->rail_alive[src->rail] = matrix->rail_alive[dst->rail] = true;
	}
}

void
matrix_fail(struct matrix *matrix, size_t cell, const char *reason)
{
	if (matrix->entries[cell].cell.figures[CELL_SENT] == 0)
		mark_done(matrix, cell, text_or_null(reason));
}

void
matrix_lose_host(struct matrix *matrix, uint32_t host, const char *reason)
{
	if (matrix->hosts[host].loss == NULL)
		matrix->hosts[host].loss = text_or_null(reason);
}

/* Why no probe can pass through a port, or NULL. */
static json_t *
obstacle(const struct matrix *matrix, uint32_t port)
{
	const json_t *facts = matrix->ports[port].facts;
	json_t *loss = matrix->hosts[matrix->seats[port].host].loss;

	if (loss != NULL || !text_is(facts, "state", "down"))
		return loss;
	return json_object_get(facts, "note") ?: json_null();
}

static struct matrix_task
assign(struct matrix *matrix, size_t cell)
{
	const struct matrix_pair *pair = &matrix->plan.pairs[cell];
	uint32_t peer_host = matrix->seats[pair->dst].host;

	matrix->entries[cell].attempts++;
	return (struct matrix_task){
		.cell = cell,
		.host = matrix->seats[pair->src].host,
		.peer_host = peer_host,
		.port = matrix->ports[pair->src].name,
		.peer = matrix->hosts[peer_host].name,
		.peer_port = matrix->ports[pair->dst].name,
		.hasty = matrix->entries[cell].attempts == 1,
	};
}

static size_t
assign_planned_round(struct matrix *matrix)
{
	size_t count = 0;

	for (; matrix->next < matrix->plan.count; matrix->next++) {
		const struct matrix_pair *pair = &matrix->plan.pairs[matrix->next];
		json_t *failure;

		if (count > 0 &&
		    (pair->round != pair[-1].round || count == matrix->round_pairs_max))
			break;
		failure = obstacle(matrix, pair->src) ?: obstacle(matrix, pair->dst);
		if (failure != NULL)
			mark_done(matrix, matrix->next, json_incref(failure));
		else
			matrix->tasks[count++] = assign(matrix, matrix->next);
	}
	return count;
}

static bool
is_known_dead(const struct matrix_port *port)
{
	return port->answered == 0 && port->confirmed >= PAIRS_TO_CONFIRM;
}

static bool
is_known_flawed(const struct matrix_port *port)
{
	return 2 * port->flawed > port->measured && port->confirmed >= PAIRS_TO_CONFIRM;
}

/*
 * A host that stalls for a moment, a long delay and a passing queue must not be taken for more than
 * they are. So a flaw must show twice, unless it is a port's and has been confirmed there.
 */
bool
matrix_cell_is_suspect(const struct matrix *matrix, size_t cell)
{
	const struct matrix_pair *pair = &matrix->plan.pairs[cell];
	const struct matrix_port *src = &matrix->ports[pair->src], *dst = &matrix->ports[pair->dst];
	const struct matrix_entry *entry = &matrix->entries[cell];
	const int64_t *figures = entry->cell.figures;

	if (entry->attempts >= ATTEMPTS_MAX || obstacle(matrix, pair->src) != NULL ||
	    obstacle(matrix, pair->dst) != NULL)
		return false;
	if (figures[CELL_COMPLETED] == 0)
		return !is_known_dead(src) && !is_known_dead(dst) &&
		       !matrix_pair_unrouted(matrix, pair) &&
		       (entry->attempts == 1 || figures[CELL_SENT] == 0 ||
			!is_accounted_for(&entry->cell));
	if (!is_accounted_for(&entry->cell) || figures[CELL_STAMPS] == STAMP_NONE)
		return true;
	return !is_known_flawed(src) && !is_known_flawed(dst) &&
	       ((entry->attempts == 1 && figures[CELL_COMPLETED] < figures[CELL_SENT]) ||
		(entry->slow_attempts == 1 && matrix_cell_is_slow(matrix, &entry->cell)));
}

static size_t
assign_repeat_round(struct matrix *matrix)
{
	size_t round = ++matrix->repeat_rounds, count = 0;

	for (size_t i = 0; i < matrix->plan.count; i++) {
		size_t cell = matrix->listing[i];
		struct matrix_port *src = &matrix->ports[matrix->plan.pairs[cell].src];
		struct matrix_port *dst = &matrix->ports[matrix->plan.pairs[cell].dst];

		if (src->probing_round != round && dst->answering_round != round &&
		    matrix_cell_is_suspect(matrix, cell)) {
			src->probing_round = dst->answering_round = round;
			matrix->tasks[count++] = assign(matrix, cell);
			if (count == (size_t)matrix->settings.parallel)
				break;
		}
	}
	return count;
}

static int
by_host(const void *left, const void *right)
{
	const struct matrix_task *a = left, *b = right;

	return a->host != b->host ? (int)a->host - (int)b->host : (int)a->cell - (int)b->cell;
}

size_t
matrix_next_round(struct matrix *matrix, bool results_due, const struct matrix_task **tasks)
{
	size_t count = assign_planned_round(matrix);

	if (count == 0 && !results_due)
		count = assign_repeat_round(matrix);
	qsort(matrix->tasks, count, sizeof(*matrix->tasks), by_host);
	*tasks = matrix->tasks;
	return count;
}
