/* SPDX-License-Identifier: BSD-3-Clause */
/* Walks through a journal in steps of half a window, and diagnoses each. */
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "diagnose/health/core_meter.h"
#include "diagnose/saved_diagnosis.h"
#include "diagnose/saved_episodes.h"
#include "diagnose/saved_routes.h"
#include "probe/engine.h"

/* A real fleet has a few an hour. Each takes 2 KB, and a reply with more would help nobody. */
#define EPISODES_MAX 100000
#define STEPS_PER_WINDOW_MAX 8
/* Whole triplets lost for less than this are a burst of loss. */
#define OUTAGE_MIN_NS (400 * NS_PER_MS)
/* How long its peers may go on probing a daemon that has stopped in good order. */
#define LEAVING_NS (2 * NS_PER_S)

/* Loss too faint for one window is summed over 8 windows, then 64 and 512, and then all. */
#define POOL_LEVELS 4
#define POOL_FACTOR 8
/* Each step visits every port. These bound that work for a journal whose ports come and go. */
#define PORT_LOOKS_FREE 100000000
#define PORT_LOOKS_PER_WINDOW 1000

struct reading {
	struct health_limits limits;
	const struct fabric_file *known;
	matrix_diagnoser *diagnose_matrix;
	struct saved_history history;
	json_t *matrix_reply;
};

/* A window that overlaps the step. */
struct open_window {
	bool calm; /* it cannot show a fault, whatever the other edges do */
	bool blamed;
	struct saved_window loaded;
};

/* The sum of an edge's windows that have shown no fault, and the span of their losses. */
struct remainder {
	uint64_t sent, completed, unconfirmed, lost[DIRECTIONS];
	int64_t first_loss_ns, last_loss_ns;
	unsigned int path_count; /* 0 unless all the windows have had as many */
	struct {
		uint32_t sent, lost;
	} flows[PATHS_MAX][DIRECTIONS];
};

struct edge_walk {
	size_t chosen;         /* the open window that stands for it in this step, plus 1; or 0 */
	size_t place;          /* in this step's evidence */
	int64_t cadence_ns;    /* in its last window without a failure; or 0 */
	int64_t outage_ns;     /* over its last windows in a row that had one */
	int64_t lengths_ns[2]; /* of its last windows, or 0 */
	int64_t until_ns;      /* the end of the last */
	int64_t cut_ns; /* the end of the last that its prober cut short while all was well; or 0 */
	struct remainder remainders[POOL_LEVELS];
};

/* What a host last said of itself, or of a port. */
struct standing_report {
	const char *outage;
	double stalled_ratio;
	int64_t until_ns;
};

struct walk {
	struct saved_history *history;
	const struct health_limits *limits;
	struct episodes episodes;
	struct saved_routes routes;
	struct edge_walk *edges;
	struct standing_report *hosts, *ports;
	struct open_window **open;
	size_t open_count, open_room, next_report;
	bool *blamed;
	uint64_t step;
	size_t crowded_steps;
	struct diagnosis diagnosis;
};

static int
take_entry(const struct journal_entry *entry, void *context, struct error *err)
{
	struct reading *reading = context;

	if (reading->matrix_reply != NULL ||
	    (entry->kind == ENTRY_MATRIX && reading->history.windows.count > 0))
		return error_set(err, EINVAL,
				 "a saved matrix is diagnosed alone; name only one file");
	if (entry->kind == ENTRY_MATRIX && reading->known != NULL)
		return error_set(err, EINVAL,
				 "a saved matrix has no routes to name; leave out --fabric");
	if (entry->kind == ENTRY_MATRIX)
		return reading->diagnose_matrix(entry->json, reading->limits,
						&reading->matrix_reply, err);
	return saved_history_add(&reading->history, entry, err);
}

/* A prober slows down while it gets no answers, so the exchanges that it missed tell the time. */
static int64_t
outage_within(const struct open_window *window, int64_t cadence_ns)
{
	const struct edge_figures *figures = &window->loaded.figures;
	double length_ns = (double)(window->loaded.until_ns - window->loaded.from_ns);

	if (figures->completed == 0)
		return figures->sent > 0 ? (int64_t)length_ns : 0;
	if (!edge_figures_show_outage(figures, FORWARD) &&
	    !edge_figures_show_outage(figures, BACKWARD))
		return 0;
	return (int64_t)CLAMPED(length_ns - (double)figures->completed * cadence_ns, 0,
				(double)(figures->sent - figures->completed) *
					MAX(cadence_ns, SILENT_CADENCE_NS));
}

static bool
is_calm(const struct walk *walk, const struct edge_figures *figures)
{
	/* The limit rises with the fabric's common round trip, which is never below its least. */
	int64_t least_ns = MAX(walk->history->least_rtt_ns[figures->stamps] - 1, 0);
	int64_t slowest_ns = figures->rtt_ns;
	uint64_t flaws = (figures->sent - figures->completed) | figures->unconfirmed;

	for (int way = 0; way < DIRECTIONS; way++)
		flaws |= figures->lost[way] | figures->dropped[way];
	for (unsigned int i = 0; i < figures->path_count; i++) {
		const struct path_figures *path = &figures->paths[i];

		slowest_ns = MAX(slowest_ns, path->rtt_ns);
		for (int way = 0; way < DIRECTIONS; way++)
			flaws |= path->flows[way].spans[0].lost |
				 path->flows[way].spans[0].large_lost;
	}
	return flaws == 0 &&
	       slowest_ns <= symptoms_of(figures, walk->limits, least_ns).plainly_slow_ns;
}

static void
note_length(struct edge_walk *edge, const struct saved_window *window)
{
	int64_t length_ns = window->until_ns - window->from_ns;
	int64_t usual_ns = MIN(edge->lengths_ns[0], edge->lengths_ns[1] ?: INT64_MAX);

	if (length_ns < usual_ns - usual_ns / 100 &&
	    window->figures.unconfirmed < EXCHANGES_TO_JUDGE)
		edge->cut_ns = window->until_ns;
	edge->until_ns = window->until_ns;
	edge->lengths_ns[1] = edge->lengths_ns[0];
	edge->lengths_ns[0] = length_ns;
}

/* A daemon that stops in good order writes out every unfinished window. One that dies cannot. */
static bool
has_just_left(const struct walk *walk, uint32_t host, int64_t from_ns)
{
	const struct saved_history *history = walk->history;
	int64_t since_ns = from_ns - walk->episodes.window_ns - LEAVING_NS;
	bool left = false;

	for (size_t i = 0; i < history->edge_count; i++) {
		const struct edge_walk *edge = &walk->edges[i];

		if (edge->lengths_ns[0] == 0 || edge->until_ns < since_ns ||
		    history->names.ports[history->edges[i].senders[FORWARD]].host != host)
			continue;
		if (edge->cut_ns == 0 || edge->cut_ns < since_ns)
			return false;
		left = true;
	}
	return left;
}

/* Closed windows lie behind the open ones, to be used again. */
static struct open_window *
add_open_window(struct walk *walk)
{
	if (walk->open_count == walk->open_room)
		*APPEND(walk->open, walk->open_room) = g_new0(struct open_window, 1);
	return walk->open[walk->open_count++];
}

static int
open_windows(struct walk *walk, int64_t before_ns, struct error *err)
{
	struct saved_history *history = walk->history;

	while (saved_windows_next_ns(&history->windows) < before_ns) {
		struct open_window *window = add_open_window(walk);
		struct edge_figures *figures = &window->loaded.figures;
		int rc = saved_windows_take(&history->windows, &window->loaded, err);
		struct edge_walk *edge = &walk->edges[window->loaded.edge];
		int64_t outage_ns;

		if (rc < 0)
			return rc;
		figures->usual_rtt_ns = history->edges[window->loaded.edge].usual_rtt_ns;
		window->calm = is_calm(walk, figures);
		window->blamed = false;
		note_length(edge, &window->loaded);
		if (figures->completed > 1 &&
		    figures->completed == figures->sent + figures->unconfirmed)
			edge->cadence_ns = (window->loaded.until_ns - window->loaded.from_ns) /
					   (int64_t)figures->completed;
		outage_ns = outage_within(
			window, edge->cadence_ns ?: history->edges[window->loaded.edge].cadence_ns);
		edge->outage_ns = outage_ns > 0 ? edge->outage_ns + outage_ns : 0;
		figures->outage_ns = edge->outage_ns;
	}
	return 0;
}

static bool
has_loss(const struct remainder *remainder)
{
	return remainder->lost[FORWARD] + remainder->lost[BACKWARD] > 0;
}

static void
add_remainder(struct remainder *sum, const struct remainder *later)
{
	if (has_loss(later)) {
		sum->first_loss_ns = has_loss(sum) ? sum->first_loss_ns : later->first_loss_ns;
		sum->last_loss_ns = later->last_loss_ns;
	}
	if (later->sent > 0)
		sum->path_count = sum->sent == 0 || sum->path_count == later->path_count
					  ? later->path_count
					  : 0;
	for (unsigned int i = 0; later->sent > 0 && i < sum->path_count; i++)
		for (int way = 0; way < DIRECTIONS; way++)
			if (later->flows[i][way].sent <= UINT32_MAX - sum->flows[i][way].sent) {
				sum->flows[i][way].sent += later->flows[i][way].sent;
				sum->flows[i][way].lost += later->flows[i][way].lost;
			}
	sum->sent += later->sent;
	sum->completed += later->completed;
	sum->unconfirmed += later->unconfirmed;
	for (int way = 0; way < DIRECTIONS; way++)
		sum->lost[way] += later->lost[way];
}

static struct remainder
remainder_of(const struct open_window *window)
{
	const struct edge_figures *figures = &window->loaded.figures;
	struct remainder own = {
		figures->sent,          figures->completed,
		figures->unconfirmed,   {figures->lost[FORWARD], figures->lost[BACKWARD]},
		window->loaded.from_ns, window->loaded.until_ns,
		figures->path_count};

	for (unsigned int i = 0; i < figures->path_count; i++)
		for (int way = 0; way < DIRECTIONS; way++) {
			own.flows[i][way].sent = figures->paths[i].flows[way].spans[0].sent;
			own.flows[i][way].lost = figures->paths[i].flows[way].spans[0].lost;
		}
	return own;
}

static struct edge_figures
figures_of_remainder(const struct remainder *sum)
{
	struct edge_figures figures = {sum->sent,
				       sum->completed,
				       sum->unconfirmed,
				       {sum->lost[FORWARD], sum->lost[BACKWARD]},
				       .rtt_ns = DELAY_UNKNOWN,
				       .usual_rtt_ns = DELAY_UNKNOWN,
				       .stamps = STAMP_NIC,
				       .path_count = sum->path_count};

	for (unsigned int i = 0; i < sum->path_count; i++) {
		figures.paths[i].rtt_ns = DELAY_UNKNOWN;
		for (int way = 0; way < DIRECTIONS; way++)
			for (enum span span = 0; span < SPANS; span++)
				figures.paths[i].flows[way].spans[span] = (struct flow_counts){
					sum->flows[i][way].sent, sum->flows[i][way].lost};
	}
	return figures;
}

static void
close_windows(struct walk *walk, int64_t by_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < walk->open_count; i++) {
		struct open_window *window = walk->open[i];
		struct remainder own;

		if (window->loaded.until_ns > by_ns) {
			walk->open[i] = walk->open[kept];
			walk->open[kept++] = window;
		} else if (!window->blamed) {
			own = remainder_of(window);
			add_remainder(&walk->edges[window->loaded.edge].remainders[0], &own);
		}
	}
	walk->open_count = kept;
}

static int64_t
losses_of(const struct open_window *window)
{
	return (int64_t)(window->loaded.figures.lost[FORWARD] +
			 window->loaded.figures.lost[BACKWARD]);
}

static void
clear_evidence(struct evidence *evidence, enum host_presence presence)
{
	evidence_clear_edges(evidence);
	for (size_t i = 0; i < evidence->host_count; i++) {
		evidence->hosts[i].reported = false;
		evidence->hosts[i].presence = presence;
		evidence->hosts[i].stalled_ratio = 0;
	}
	for (size_t i = 0; i < evidence->port_count; i++)
		evidence->ports[i].outage[0] = '\0';
}

static void
add_edge(struct walk *walk, size_t edge, const struct edge_figures *figures)
{
	const uint32_t *senders = walk->history->edges[edge].senders;

	walk->edges[edge].place = walk->history->names.edge_count;
	evidence_add_edge(&walk->history->names,
			  &(struct evidence_edge){{senders[FORWARD], senders[BACKWARD]}, *figures});
}

/* An overloaded core repeats its record, so each expires. A port's holds until the next. */
static void
take_reports(struct walk *walk, int64_t before_ns)
{
	const struct saved_history *history = walk->history;

	while (walk->next_report < history->report_count &&
	       history->reports[walk->next_report].at_ns < before_ns) {
		const struct saved_report *report = &history->reports[walk->next_report++];

		if (report->port == EVIDENCE_NONE && report->stalled_ratio > 0)
			walk->hosts[report->host] =
				(struct standing_report){NULL, report->stalled_ratio,
							 report->at_ns + CORE_SPAN_NS + NS_PER_S};
		else if (report->outage != NULL)
			walk->ports[report->port] =
				(struct standing_report){report->outage, 0, TIME_NEVER};
		else if (report->port != EVIDENCE_NONE)
			walk->ports[report->port].until_ns =
				MIN(walk->ports[report->port].until_ns, report->at_ns);
	}
}

/* Most steps of most journals have nothing to explain, and need no diagnosis. */
static bool
step_is_calm(const struct walk *walk, int64_t from_ns)
{
	const struct evidence *names = &walk->history->names;

	for (size_t i = 0; i < walk->open_count; i++)
		if (!walk->open[i]->calm)
			return false;
	for (size_t i = 0; i < names->host_count; i++)
		if (walk->hosts[i].stalled_ratio > 0 && walk->hosts[i].until_ns > from_ns)
			return false;
	for (size_t i = 0; i < names->port_count; i++)
		if (walk->ports[i].outage != NULL && walk->ports[i].until_ns > from_ns)
			return false;
	return names->map == NULL || names->map->miswiring_count == 0;
}

/* Makes the history's evidence that of the step which begins at from_ns. */
static void
gather_step(struct walk *walk, int64_t from_ns)
{
	struct evidence *evidence = &walk->history->names;
	int64_t middle_ns = from_ns + walk->episodes.step_ns / 2;

	/*
	 * A window with loss stands for its edge in every step that it touches, so that even a
	 * short outage shows on all its edges in one step. Others count only if they cover the
	 * step's middle.
	 */
	for (size_t i = 0; i < walk->open_count; i++)
		walk->edges[walk->open[i]->loaded.edge].chosen = 0;
	for (size_t i = 0; i < walk->open_count; i++) {
		const struct open_window *window = walk->open[i];
		size_t *chosen = &walk->edges[window->loaded.edge].chosen;
		bool covers_middle =
			window->loaded.from_ns <= middle_ns && middle_ns < window->loaded.until_ns;

		if (*chosen == 0 ? losses_of(window) > 0 || covers_middle
				 : losses_of(window) > losses_of(walk->open[*chosen - 1]))
			*chosen = i + 1;
	}
	clear_evidence(evidence, HOST_NOT_ASKED);
	for (size_t i = 0; i < walk->open_count; i++)
		if (walk->edges[walk->open[i]->loaded.edge].chosen == i + 1)
			add_edge(walk, walk->open[i]->loaded.edge, &walk->open[i]->loaded.figures);

	for (size_t i = 0; i < evidence->host_count; i++)
		if (walk->hosts[i].until_ns > from_ns)
			evidence->hosts[i].stalled_ratio = walk->hosts[i].stalled_ratio;
	for (size_t i = 0; i < evidence->port_count; i++)
		if (walk->ports[i].outage != NULL && walk->ports[i].until_ns > from_ns)
			g_strlcpy(evidence->ports[i].outage, walk->ports[i].outage,
				  EVIDENCE_REASON_SIZE);
}

static int
diagnose_step(struct walk *walk, int64_t from_ns, struct error *err)
{
	struct evidence *evidence = &walk->history->names;
	int rc = saved_routes_advance(&walk->routes, walk->history, from_ns, err);

	if (rc < 0)
		return rc;
	evidence->map = walk->routes.map;
	take_reports(walk, from_ns + walk->episodes.step_ns);
	if (step_is_calm(walk, from_ns))
		return 0;
	gather_step(walk, from_ns);
	if (diagnose_edges(evidence, walk->limits, &walk->diagnosis, walk->blamed) < 0)
		return error_no_memory(err);
	walk->crowded_steps += walk->diagnosis.faults_left_out > 0;
	for (size_t i = 0; i < walk->open_count; i++) {
		const struct edge_walk *edge = &walk->edges[walk->open[i]->loaded.edge];

		walk->open[i]->blamed |= edge->chosen != 0 && edge->place < evidence->edge_count &&
					 walk->blamed[edge->place];
	}

	for (size_t i = 0; i < walk->diagnosis.fault_count; i++) {
		struct fault fault = walk->diagnosis.faults[i];

		if (fault.kind == FAULT_STALLED && fault.scope == SCOPE_HOST &&
		    has_just_left(walk, fault.host, from_ns))
			continue;
		/* The report points into the evidence, which the next step overwrites. */
		if (fault.report != NULL && fault.scope <= SCOPE_PORT)
			fault.report = fault.port != EVIDENCE_NONE ? walk->ports[fault.port].outage
								   : "all its ports are down";
		/* A long burst of loss is an outage, unless its edges owe that to another fault. */
		if (fault.kind == FAULT_LOSSY && fault.scope != SCOPE_PATH &&
		    2 * fault.edges_out > fault.edges && fault.outage_ns >= OUTAGE_MIN_NS &&
		    fault.failed > 0.05 * fault.exchanges && fault.lost >= fault.failed)
			fault.kind = FAULT_DEAD;
		/* An edge's outage is not that of some of its paths. */
		if (fault.scope == SCOPE_PATH || fault.scope >= SCOPE_LINK)
			fault.outage_ns = 0;
		episodes_add(&walk->episodes, &fault, walk->step, from_ns);
	}
	return 0;
}

static bool
shows_fault(const struct fault *fault, const struct evidence *names,
	    const uint32_t ends[DIRECTIONS])
{
	if (fault->scope >= SCOPE_LINK)
		return fault_affects(fault, ends[FORWARD]) && fault_affects(fault, ends[BACKWARD]);
	for (int way = 0; way < DIRECTIONS; way++)
		if (fault->scope == SCOPE_HOST || fault->scope == SCOPE_FABRIC
			    ? names->ports[ends[way]].host == fault->host
			    : ends[way] == fault->port && (fault->peer_port == EVIDENCE_NONE ||
							   ends[!way] == fault->peer_port))
			return true;
	return false;
}

/* Loss that no fault explains goes on to the next level; the last one leaves it as leftovers. */
static int
diagnose_remainders(struct walk *walk, int level, struct error *err)
{
	struct evidence *evidence = &walk->history->names;

	clear_evidence(evidence, HOST_ANSWERS);
	for (size_t i = 0; i < walk->history->edge_count; i++) {
		struct edge_figures figures =
			figures_of_remainder(&walk->edges[i].remainders[level]);

		add_edge(walk, i, &figures);
	}
	if (diagnose_edges(evidence, walk->limits, &walk->diagnosis, walk->blamed) < 0)
		return error_no_memory(err);

	/* Each fault lasts from the first to the last loss on its edges. */
	for (size_t f = 0; f < walk->diagnosis.fault_count; f++) {
		const struct fault *fault = &walk->diagnosis.faults[f];
		int64_t first_ns = INT64_MAX, last_ns = INT64_MIN;

		for (size_t i = 0; i < walk->history->edge_count; i++) {
			const struct remainder *sum = &walk->edges[i].remainders[level];

			if (has_loss(sum) &&
			    shows_fault(fault, evidence, walk->history->edges[i].senders)) {
				first_ns = MIN(first_ns, sum->first_loss_ns);
				last_ns = MAX(last_ns, sum->last_loss_ns);
			}
		}
		if (first_ns < last_ns && fault_is_of_network(fault))
			episodes_add_span(&walk->episodes, fault, first_ns, last_ns);
	}

	for (size_t i = 0; level + 1 < POOL_LEVELS && i < walk->history->edge_count; i++) {
		struct edge_walk *edge = &walk->edges[i];

		if (edge->place >= evidence->edge_count || !walk->blamed[edge->place])
			add_remainder(&edge->remainders[level + 1], &edge->remainders[level]);
		edge->remainders[level] = (struct remainder){0};
	}
	return 0;
}

/* Sums without a failure go on to the next level as they are. */
static int
pool_remainders(struct walk *walk, int level, struct error *err)
{
	for (size_t i = 0; i < walk->history->edge_count; i++) {
		const struct remainder *sum = &walk->edges[i].remainders[level];
		bool failed = has_loss(sum) || sum->completed != sum->sent || sum->unconfirmed > 0;

		for (unsigned int path = 0; path < sum->path_count; path++)
			failed |= sum->flows[path][FORWARD].lost > 0 ||
				  sum->flows[path][BACKWARD].lost > 0;
		if (failed)
			return diagnose_remainders(walk, level, err);
	}
	for (size_t i = 0; i < walk->history->edge_count; i++) {
		struct remainder *sums = walk->edges[i].remainders;

		add_remainder(&sums[level + 1], &sums[level]);
		sums[level] = (struct remainder){0};
	}
	return 0;
}

static int
check_work(const struct walk *walk, struct error *err)
{
	const struct saved_history *history = walk->history;

	if (walk->episodes.count > EPISODES_MAX)
		return error_set(err, EINVAL,
				 "more than the limit of %d faults; take a shorter span, or "
				 "raise --threshold or --max-loss",
				 EPISODES_MAX);
	if (walk->step *
		    (history->names.port_count + history->names.host_count + history->edge_count) >
	    PORT_LOOKS_FREE + PORT_LOOKS_PER_WINDOW * history->windows.count)
		return error_set(err, EINVAL,
				 "most of the journal's %zu ports have records for only a "
				 "moment of its span; take a shorter span, or one fleet at a time",
				 history->names.port_count);
	return 0;
}

static int
walk_through(struct walk *walk, struct error *err)
{
	const struct saved_history *history = walk->history;
	int64_t step_ns = walk->episodes.step_ns, from_ns = INT64_MIN;
	int rc = 0;

	while (rc == 0 &&
	       (walk->open_count > 0 || saved_windows_next_ns(&history->windows) < INT64_MAX)) {
		uint64_t pooled_steps = POOL_FACTOR * MAX(walk->episodes.window_ns / step_ns, 1);

		if (walk->open_count == 0)
			from_ns = MAX(from_ns, saved_windows_next_ns(&history->windows));
		rc = open_windows(walk, from_ns + step_ns, err);
		if (rc == 0)
			rc = diagnose_step(walk, from_ns, err) ?: check_work(walk, err);
		from_ns += step_ns;
		close_windows(walk, from_ns);
		walk->step++;
		for (int level = 0;
		     rc == 0 && level + 1 < POOL_LEVELS && walk->step % pooled_steps == 0;
		     level++, pooled_steps *= POOL_FACTOR)
			rc = pool_remainders(walk, level, err);
	}
	for (int level = 0; rc == 0 && level < POOL_LEVELS; level++)
		rc = diagnose_remainders(walk, level, err);
	return rc;
}

int
diagnose_history(struct saved_history *history, const struct health_limits *limits,
		 const struct fabric_file *known, json_t **reply, struct fabric_map **last_map,
		 struct error *err)
{
	struct walk walk = {
		.history = history,
		.limits = limits,
		.routes.known = known,
		.edges = g_new0(struct edge_walk, history->edge_count),
		.blamed = g_new0(bool, history->edge_count),
		.hosts = g_new0(struct standing_report, history->names.host_count),
		.ports = g_new0(struct standing_report, history->names.port_count),
	};
	int64_t shortest_ns = INT64_MAX, longest_ns = 0;
	int rc;

	for (size_t i = 0; i < history->edge_count; i++) {
		shortest_ns = MIN(shortest_ns, history->edges[i].window_ns);
		longest_ns = MAX(longest_ns, history->edges[i].window_ns);
	}
	walk.episodes = (struct episodes){
		history, longest_ns, MAX(shortest_ns / 2, longest_ns / STEPS_PER_WINDOW_MAX + 1)};
	rc = saved_history_sort(history, err) ?: walk_through(&walk, err);
	if (rc == 0 && last_map != NULL) {
		rc = saved_routes_advance(&walk.routes, history, INT64_MAX, err);
		*last_map = map_ref(walk.routes.map);
	}
	if (rc == 0) {
		json_t *notes = json_array();

		for (size_t i = 0; i < history->gaps.count; i++)
			json_array_append_new(
				notes, text_or_null(gap_summary_sentence(&history->gaps, i).text));
		if (walk.crowded_steps > 0)
			json_array_append_new(
				notes, phrase("at times there were over %d faults at once, and the "
					      "further ones are not listed",
					      FAULTS_MAX));
		*reply = reply_of_faults(&history->names, &walk.diagnosis,
					 episodes_list(&walk.episodes), notes,
					 history->windows.count);
	}

	diagnosis_clear(&walk.diagnosis);
	saved_routes_free(&walk.routes);
	episodes_free(&walk.episodes);
	for (size_t i = 0; i < walk.open_room; i++)
		g_free(walk.open[i]);
	g_free(walk.open);
	g_free(walk.ports);
	g_free(walk.hosts);
	g_free(walk.blamed);
	g_free(walk.edges);
	return rc;
}

int
diagnose_files(const char *const *paths, struct health_limits limits,
	       const struct fabric_file *known, matrix_diagnoser *diagnose_matrix, json_t **reply,
	       struct error *err)
{
	struct reading reading = {limits, known, diagnose_matrix};
	int rc = journal_read_entries(paths, saved_history_types, take_entry, &reading, err);

	if (limits.max_loss < 0)
		limits.max_loss = MAX_LOSS_DEFAULT;
	if (rc == 0 && reading.matrix_reply != NULL)
		*reply = json_incref(reading.matrix_reply);
	else if (rc == 0 && reading.history.windows.count > 0)
		rc = diagnose_history(&reading.history, &limits, known, reply, NULL, err);
	else if (rc == 0)
		rc = error_set(err, EINVAL,
			       "%s holds no edge records; give what sonde journal or sonde matrix "
			       "--json wrote",
			       paths[0]);
	json_decref(reading.matrix_reply);
	saved_history_free(&reading.history);
	return rc;
}
