/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_grid.h"

#include "base/hostlist.h"
#include "base/vector.h"
#include "estimate/floors.h"
#include "fleet/members.h"

#define ATTEMPTS_MAX 3
/* A port that is flawed in most pairs, and in this many patient attempts, needs no more proof. */
#define PAIRS_TO_CONFIRM 4

struct matrix_entry {
	unsigned int attempts, slow_attempts, swallowing_attempts;
	bool done;
	const char *failure; /* why it could not be measured, or NULL */
	struct matrix_cell cell;
};

static const char *
keep_text(struct matrix_grid *grid, const char *text)
{
	return text != NULL ? g_string_chunk_insert_const(grid->texts, text) : NULL;
}

static struct port_nic
nic_under(struct matrix_grid *grid, const struct survey *survey, const char *port)
{
	for (size_t i = 0; i < survey->nic_count; i++) {
		const struct nic_facts *facts = &survey->nics[i];

		if (port[0] != '\0' && strcmp(facts->port, port) == 0)
			return (struct port_nic){keep_text(grid, facts->name),
						 keep_text(grid, facts->model),
						 keep_text(grid, facts->nic.board),
						 keep_text(grid, facts->nic.driver),
						 keep_text(grid, facts->firmware),
						 facts->nic.rate_gbps};
	}
	return (struct port_nic){0};
}

static int
seat_port(struct matrix_grid *grid, uint32_t host, const struct survey *survey,
	  const struct port_facts *facts, struct error *err)
{
	size_t seat_count = grid->port_count;
	uint32_t rail = 0;

	while (facts->name[0] != '\0' && rail < grid->rail_count &&
	       strcmp(grid->rails[rail], facts->rail) != 0)
		rail++;
	if (facts->link == PORT_LINK_UP && facts->probe_bytes_max > 0 &&
	    grid->settings.pace.probe_bytes > facts->probe_bytes_max)
		return error_set(err, EINVAL,
				 "port %s of %s takes probes of at most %u bytes, by its MTU and "
				 "the daemon's --large-probe-size: ask for smaller ones",
				 facts->name, grid->hosts[host].node, facts->probe_bytes_max);
	if (rail == MATRIX_RAILS_MAX)
		return error_set(err, EINVAL, "the nodes have more than %d rails: name fewer nodes",
				 MATRIX_RAILS_MAX);
	if (facts->name[0] != '\0' && rail == grid->rail_count)
		grid->rails[grid->rail_count++] = keep_text(grid, facts->rail);
	*APPEND(grid->seats, seat_count) = (struct matrix_seat){host, rail};
	*APPEND(grid->ports, grid->port_count) =
		(struct matrix_port){keep_text(grid, facts->name),
				     keep_text(grid, facts->trouble.text),
				     facts->link,
				     facts->health,
				     facts->kernel_has_address,
				     facts->drops_own_packets,
				     nic_under(grid, survey, facts->name)};
	return 0;
}

struct port_facts
matrix_grid_port(const struct matrix_grid *grid, uint32_t number)
{
	const struct matrix_port *port = &grid->ports[number];
	struct port_facts facts = {.link = port->link,
				   .kernel_has_address = port->kernel_has_address,
				   .drops_own_packets = port->drops_own_packets,
				   .health = port->health};

	g_strlcpy(facts.name, port->name, sizeof(facts.name));
	g_strlcpy(facts.rail, grid->rails[grid->seats[number].rail], sizeof(facts.rail));
	g_strlcpy(facts.trouble.text, port->trouble, sizeof(facts.trouble.text));
	return facts;
}

/* The hosts as a table of members, which finds a name as users may write it. */
struct server_search {
	struct members hosts;
	bool *is_server;
};

static int
mark_server(const char *name, void *context, struct error *err)
{
	struct server_search *search = context;
	uint32_t host = members_find(&search->hosts, name);

	if (host == MEMBER_NONE)
		return error_set(err, EINVAL,
				 "the server %.253s is not among the nodes that take part", name);
	search->is_server[host] = true;
	return 0;
}

static int
seat_servers(struct matrix_grid *grid, const char *servers, struct error *err)
{
	g_autofree bool *is_server = g_new0(bool, grid->host_count);
	struct server_search search = {.is_server = is_server};
	int rc;

	for (uint32_t host = 0; host < grid->host_count; host++)
		members_add(&search.hosts, grid->hosts[host].node);
	rc = hostlist_expand(servers, mark_server, &search, err);
	for (uint32_t port = 0; port < grid->port_count; port++)
		grid->seats[port].server = is_server[grid->seats[port].host];
	members_free(&search.hosts);
	return rc;
}

/* Why no probe can pass through a port, or NULL. */
static const char *
obstacle(const struct matrix_grid *grid, uint32_t number)
{
	const struct matrix_port *port = &grid->ports[number];

	return grid->hosts[grid->seats[number].host].error
		       ?: (port->link == PORT_LINK_CLOSED ? port->trouble : NULL);
}

static int
compare_listed(const void *left, const void *right, void *pairs)
{
	const struct matrix_pair *a = (const struct matrix_pair *)pairs + *(const uint32_t *)left;
	const struct matrix_pair *b = (const struct matrix_pair *)pairs + *(const uint32_t *)right;

	return a->src != b->src ? (int)a->src - (int)b->src : (int)a->dst - (int)b->dst;
}

int
matrix_grid_init(struct matrix_grid *grid, const struct matrix_settings *settings,
		 const struct check *check, uint64_t seed, struct error *err)
{
	const struct matrix_plan *plan = &grid->plan;
	size_t parallel = settings->parallel;
	bool overlap;
	int rc = 0;

	grid->settings = *settings;
	grid->settings.servers = NULL; /* it is the caller's */
	grid->texts = g_string_chunk_new(4096);
	for (enum unchecked_kind kind = 0; kind < UNCHECKED_KINDS; kind++)
		grid->hosts_left_out += check->unchecked[kind].count;
	/* An odd number that members' leaving has made is no mistake: the last host sits out. */
	if (settings->pattern == PATTERN_PAIRS && check->host_count % 2 != 0 &&
	    grid->hosts_left_out == 0)
		return error_set(err, EINVAL,
				 "the pattern \"pairs\" needs an even number of nodes, not %zu",
				 check->host_count);

	for (uint32_t host = 0; host < check->host_count && rc == 0; host++) {
		const struct checked_host *checked = &check->hosts[host];

		*APPEND(grid->hosts, grid->host_count) = (struct host_row){
			keep_text(grid, checked->name), .cause_known = checked->cause_known,
			.serial = keep_text(grid, checked->survey.serial.text)};
		if (checked->survey.port_count == 0) {
			matrix_grid_lose_host(grid, host,
					      checked->first_error ?: "it has no ports");
			rc = seat_port(grid, host, &checked->survey, &(struct port_facts){0}, err);
		}
		for (size_t i = 0; i < checked->survey.port_count && rc == 0; i++)
			rc = seat_port(grid, host, &checked->survey, &checked->survey.ports[i],
				       err);
	}
	for (uint32_t port = 0; port < grid->port_count; port++)
		grid->seats[port].out = obstacle(grid, port) != NULL;
	if (rc == 0 && settings->servers != NULL)
		rc = seat_servers(grid, settings->servers, err);
	if (rc == 0)
		rc = matrix_plan_create(
			&(struct matrix_choice){settings->pattern, settings->peers, seed},
			grid->seats, grid->port_count, &grid->plan, err);
	if (rc < 0 && grid->hosts_left_out > 0)
		return error_set(err, -rc, "%s; %zu %s away, which sonde fleet lists", err->text,
				 grid->hosts_left_out,
				 grid->hosts_left_out == 1 ? "member is" : "members are");
	if (rc < 0)
		return rc;

	/*
	 * Where the pairs at once are limited, small rounds that overlap let some probe while
	 * others connect. Hosts with several ports would be in several, and so wait for each other.
	 */
	overlap =
		parallel > 1 && parallel < grid->host_count && grid->port_count == grid->host_count;
	grid->round_pairs_max = overlap ? DIRECTIONS : parallel;
	grid->rounds_at_once = overlap ? MIN(parallel, MATRIX_ORDERS_AT_ONCE) / DIRECTIONS : 1;
	grid->tasks = g_new(struct matrix_task, grid->port_count);

	grid->entries = g_try_new0(struct matrix_entry, plan->count);
	grid->listing = g_try_new(uint32_t, plan->count);
	if (grid->entries == NULL || grid->listing == NULL)
		return error_no_memory(err);
	for (size_t i = 0; i < plan->count; i++) {
		uint32_t src = grid->seats[plan->pairs[i].src].host;
		uint32_t dst = grid->seats[plan->pairs[i].dst].host;

		grid->listing[i] = i;
		grid->ports[plan->pairs[i].src].probes++;
		grid->ports[plan->pairs[i].dst].answers++;
		grid->hosts[src].pairs++;
		grid->hosts[dst].pairs += dst != src;
	}
	qsort_r(grid->listing, plan->count, sizeof(*grid->listing), compare_listed, plan->pairs);
	return 0;
}

void
matrix_grid_free(struct matrix_grid *grid)
{
	for (size_t i = 0; i < grid->next; i++)
		g_free(grid->entries[i].cell.paths);
	g_string_chunk_free(grid->texts);
	g_free(grid->listing);
	g_free(grid->entries);
	g_free(grid->plan.pairs);
	g_free(grid->tasks);
	g_free(grid->seats);
	g_free(grid->ports);
	g_free(grid->hosts);
}

static void
mark_done(struct matrix_grid *grid, size_t cell, const char *failure)
{
	uint32_t src = grid->seats[grid->plan.pairs[cell].src].host;
	uint32_t dst = grid->seats[grid->plan.pairs[cell].dst].host;

	grid->entries[cell].failure = failure;
	if (grid->entries[cell].done)
		return;
	grid->entries[cell].done = true;
	grid->pairs_done++;
	grid->hosts[src].pairs_done++;
	grid->hosts[dst].pairs_done += dst != src;
}

static bool
is_slow(const struct matrix_grid *grid, const struct matrix_cell *cell)
{
	int64_t slowest_ns = cell->rtt_p50_ns;

	for (unsigned int i = 0; i < cell->path_count; i++)
		slowest_ns = MAX(slowest_ns, cell->paths[i].rtt_p50_ns);
	return slowest_ns > grid->settings.limits.threshold_ns;
}

/* Whether the network's losses account for the exchanges that failed. */
static bool
is_accounted_for(const struct matrix_cell *cell)
{
	double failed = (double)cell->sent - cell->completed;

	return failed <= 2 * ((double)cell->lost[FORWARD] + cell->lost[BACKWARD]);
}

static void
tally(struct matrix_port *port, const struct matrix_cell *cell, bool hasty, bool flawed)
{
	if (!hasty) {
		port->confirmed += flawed && cell->unconfirmed == 0 &&
				   (cell->completed == 0 || is_accounted_for(cell));
	} else if (cell->completed > 0) {
		port->flawed += flawed;
		port->measured++;
	}
	port->answered += cell->completed > 0;
	port->sends_large |= cell->large_sent[FORWARD] + cell->large_sent[BACKWARD] > 0;
}

void
matrix_grid_fill(struct matrix_grid *grid, size_t cell, struct matrix_cell *measured)
{
	const struct matrix_pair *pair = &grid->plan.pairs[cell];
	const struct matrix_seat *src = &grid->seats[pair->src], *dst = &grid->seats[pair->dst];
	struct matrix_entry *entry = &grid->entries[cell];
	struct matrix_cell *kept = &entry->cell;
	int64_t completed = measured->completed;
	bool hasty = entry->attempts == 1, slow = is_slow(grid, measured);
	bool swallows = matrix_cell_swallows_large(measured);
	bool flawed = completed < measured->sent || slow || swallows;
	bool better = completed >= kept->completed ||
		      (is_accounted_for(measured) && !is_accounted_for(kept));

	/* An attempt that says less of large probes cannot clear one that lost them. */
	if (matrix_cell_swallows_large(kept) && !swallows &&
	    measured->untried_paths > kept->untried_paths)
		better = false;
	if (better) {
		g_free(kept->paths);
		*kept = *measured;
		measured->paths = NULL;
	}
	/* A hasty attempt does not wait for the peer's word, so its lack means nothing. */
	if (hasty)
		kept->unconfirmed = 0;
	entry->slow_attempts += slow;
	entry->swallowing_attempts += swallows;
	mark_done(grid, cell, NULL);
	tally(&grid->ports[pair->src], measured, hasty, flawed);
	tally(&grid->ports[pair->dst], measured, hasty, flawed);
	if (completed > 0 && (src->host != dst->host || grid->host_count == 1)) {
		grid->rails_joined[src->rail][dst->rail] = true;
		grid->rails_joined[dst->rail][src->rail] = true;
		grid->rail_alive[src->rail] = grid->rail_alive[dst->rail] = true;
	}
}

void
matrix_grid_fail(struct matrix_grid *grid, size_t cell, const char *reason)
{
	if (grid->entries[cell].cell.sent == 0)
		mark_done(grid, cell, keep_text(grid, reason));
}

void
matrix_grid_lose_host(struct matrix_grid *grid, uint32_t host, const char *reason)
{
	if (grid->hosts[host].error == NULL)
		grid->hosts[host].error = keep_text(grid, reason);
}

/* Two rails that each work, and between which nothing has ever passed, are apart by design. */
static bool
are_rails_apart(const struct matrix_grid *grid, const struct matrix_pair *pair)
{
	uint32_t from = grid->seats[pair->src].rail, to = grid->seats[pair->dst].rail;

	return grid->ports[pair->src].name[0] != '\0' && grid->ports[pair->dst].name[0] != '\0' &&
	       grid->rail_alive[from] && grid->rail_alive[to] && from != to &&
	       !grid->rails_joined[from][to];
}

static bool
is_dropped_by_kernel(const struct matrix_grid *grid, const struct matrix_pair *pair)
{
	const struct matrix_port *src = &grid->ports[pair->src], *dst = &grid->ports[pair->dst];

	return grid->seats[pair->src].host == grid->seats[pair->dst].host &&
	       ((src->drops_own_packets && dst->kernel_has_address) ||
		(dst->drops_own_packets && src->kernel_has_address));
}

/* Whether the set-up explains a pair's silence, so that it is no fault. */
static bool
is_unrouted(const struct matrix_grid *grid, const struct matrix_pair *pair)
{
	return are_rails_apart(grid, pair) || is_dropped_by_kernel(grid, pair);
}

static struct matrix_task
assign(struct matrix_grid *grid, size_t cell)
{
	const struct matrix_pair *pair = &grid->plan.pairs[cell];

	return (struct matrix_task){cell, grid->seats[pair->src].host, grid->seats[pair->dst].host,
				    .hasty = ++grid->entries[cell].attempts == 1};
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
 * Whether a pair needs another attempt. A short stall of a host, a long delay or a passing queue
 * can look like a fault. So a flaw must show twice, unless it has been confirmed for the port.
 */
static bool
is_suspect(const struct matrix_grid *grid, size_t number)
{
	const struct matrix_pair *pair = &grid->plan.pairs[number];
	const struct matrix_port *src = &grid->ports[pair->src], *dst = &grid->ports[pair->dst];
	const struct matrix_entry *entry = &grid->entries[number];
	const struct matrix_cell *cell = &entry->cell;

	if (entry->attempts >= ATTEMPTS_MAX || obstacle(grid, pair->src) != NULL ||
	    obstacle(grid, pair->dst) != NULL)
		return false;
	if (cell->completed == 0)
		return !is_known_dead(src) && !is_known_dead(dst) && !is_unrouted(grid, pair) &&
		       (entry->attempts == 1 || cell->sent == 0 || !is_accounted_for(cell));
	if (!is_accounted_for(cell) || cell->stamps == STAMP_NONE)
		return true;
	/* A busy host can leave the fate of large probes open, which would hide their loss. */
	if (cell->untried_paths > 0 && src->sends_large && dst->sends_large &&
	    !matrix_cell_swallows_large(cell) && cell->completed == cell->sent)
		return true;
	return !is_known_flawed(src) && !is_known_flawed(dst) &&
	       ((entry->attempts == 1 && cell->completed < cell->sent) ||
		(entry->swallowing_attempts == 1 && matrix_cell_swallows_large(cell)) ||
		(entry->slow_attempts == 1 && is_slow(grid, cell)));
}

static int
by_host(const void *left, const void *right)
{
	const struct matrix_task *a = left, *b = right;

	return a->host != b->host ? (int)a->host - (int)b->host : (int)a->cell - (int)b->cell;
}

size_t
matrix_grid_next_round(struct matrix_grid *grid, bool results_due)
{
	size_t count = 0;

	for (; grid->next < grid->plan.count; grid->next++) {
		const struct matrix_pair *pair = &grid->plan.pairs[grid->next];
		const char *failure;

		if (count > 0 && (pair->round != pair[-1].round || count == grid->round_pairs_max))
			break;
		failure = obstacle(grid, pair->src) ?: obstacle(grid, pair->dst);
		if (failure != NULL)
			mark_done(grid, grid->next, failure);
		else
			grid->tasks[count++] = assign(grid, grid->next);
	}

	/* The plan is through. Repeat the suspects, with each port at most once in each role. */
	if (count == 0 && !results_due) {
		size_t round = ++grid->repeat_rounds,
		       most = (size_t)grid->settings.parallel ?: SIZE_MAX;

		for (size_t i = 0; i < grid->plan.count && count < most; i++) {
			size_t cell = grid->listing[i];
			struct matrix_port *src = &grid->ports[grid->plan.pairs[cell].src];
			struct matrix_port *dst = &grid->ports[grid->plan.pairs[cell].dst];

			if (src->probing_round == round || dst->answering_round == round ||
			    !is_suspect(grid, cell))
				continue;
			src->probing_round = dst->answering_round = round;
			grid->tasks[count++] = assign(grid, cell);
		}
	}
	qsort(grid->tasks, count, sizeof(*grid->tasks), by_host);
	return count;
}

/* The far end never said what became of the probes. */
static bool
is_unheard(const struct matrix_cell *cell)
{
	return cell->sent > 0 && cell->unconfirmed == cell->sent;
}

static enum pair_state
state_of(const struct matrix_grid *grid, size_t number)
{
	const struct matrix_cell *cell = &grid->entries[number].cell;

	if (!grid->entries[number].done)
		return PAIR_UNMEASURED;
	if (cell->completed == 0 && is_unrouted(grid, &grid->plan.pairs[number]))
		return PAIR_UNROUTED;
	if (cell->completed == 0)
		return is_suspect(grid, number) || is_unheard(cell) ? PAIR_UNMEASURED : PAIR_DEAD;
	if (matrix_cell_loss_ratio(cell) > grid->settings.limits.max_loss)
		return PAIR_LOSSY;
	if (matrix_cell_swallows_large(cell))
		return PAIR_MTU;
	if (cell->stamps == STAMP_NONE)
		return PAIR_UNMEASURED;
	return is_slow(grid, cell) ? PAIR_SLOW : PAIR_OK;
}

struct cell_row
matrix_grid_row(const struct matrix_grid *grid, size_t number)
{
	const struct matrix_pair *pair = &grid->plan.pairs[number];
	const struct matrix_cell *cell = &grid->entries[number].cell;
	struct cell_row row = {
		.src = grid->hosts[grid->seats[pair->src].host].node,
		.dst = grid->hosts[grid->seats[pair->dst].host].node,
		.src_port = grid->ports[pair->src].name,
		.dst_port = grid->ports[pair->dst].name,
		.state = state_of(grid, number),
		.reason = grid->entries[number].failure,
		.cell = *cell,
		.timed = cell->stamps != STAMP_NONE,
		.probed = cell->sent > 0,
		.loss_ratio = matrix_cell_loss_ratio(cell),
		.one_way_uncertainty_ns = MAX(ns_minus(cell->one_way_hi_ns, cell->one_way_ns),
					      ns_minus(cell->one_way_ns, cell->one_way_lo_ns)),
	};

	if (cell->sent > 0 && cell->completed == 0 && is_dropped_by_kernel(grid, pair) &&
	    !are_rails_apart(grid, pair))
		row.reason =
			"within a host, udp ports need net.ipv4.conf.all.accept_local=1 and an "
			"rp_filter other than 1";
	else if (is_unheard(cell))
		row.reason = "the peer's daemon stalled, so nothing is known of the path";
	return row;
}
