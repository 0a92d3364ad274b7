/* SPDX-License-Identifier: BSD-3-Clause */
/* Walks through a journal in steps of half a window, and diagnoses each. */
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "diagnose/health/core_meter.h"
#include "diagnose/saved_absorption.h"
#include "diagnose/saved_diagnosis.h"
#include "diagnose/saved_pools.h"
#include "diagnose/saved_routes.h"
#include "probe/engine.h"

/* A real fleet has a few an hour. Each takes 2 KB, and a reply with more would help nobody. */
#define EPISODES_MAX 100000
#define STEPS_PER_WINDOW_MAX 8
/* Steps this near a chosen span are diagnosed too, lest a fault at its edge be seen in part. */
#define MARGIN_WINDOWS 3
/* Whole triplets lost for less than this are a burst of loss. */
#define OUTAGE_MIN_NS (400 * NS_PER_MS)
/* How long its peers may go on probing a daemon that has stopped in good order. */
#define LEAVING_NS (2 * NS_PER_S)

/* Each step visits every port. These bound that work for a journal whose ports come and go. */
#define PORT_LOOKS_FREE 100000000
#define PORT_LOOKS_PER_WINDOW 1000

/* A window that overlaps the step. */
struct open_window {
	bool calm; /* it cannot show a fault, whatever the other edges do */
	bool blamed;
	struct saved_window loaded;
};

struct edge_walk {
	size_t chosen;         /* the open window that stands for it in this step, plus 1; or 0 */
	size_t place;          /* in this step's evidence */
	int64_t cadence_ns;    /* in its last window without a failure; or 0 */
	int64_t outage_ns;     /* over its last windows in a row that had one */
	int64_t lengths_ns[2]; /* of its last windows, or 0 */
	int64_t until_ns;      /* the end of the last */
	int64_t cut_ns; /* the end of the last that its prober cut short while all was well; or 0 */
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
	struct saved_choice choice;
	struct episodes episodes;
	struct pools pools;
	struct saved_routes routes;
	struct edge_walk *edges;
	struct standing_report *hosts, *ports;
	struct open_window **open;
	size_t open_count, open_room, next_report;
	bool *blamed;
	uint64_t step;
	size_t crowded_steps, chosen_windows;
	struct diagnosis diagnosis;
};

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

static bool
is_chosen(const struct walk *walk, const struct saved_window *window)
{
	return window->until_ns >= walk->choice.since_ns &&
	       window->from_ns <= walk->choice.until_ns;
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
		walk->chosen_windows += is_chosen(walk, &window->loaded);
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

static void
close_windows(struct walk *walk, int64_t by_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < walk->open_count; i++) {
		struct open_window *window = walk->open[i];

		if (window->loaded.until_ns > by_ns) {
			walk->open[i] = walk->open[kept];
			walk->open[kept++] = window;
		} else if (!window->blamed && is_chosen(walk, &window->loaded)) {
			pools_add(&walk->pools, &window->loaded);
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
	saved_history_clear_evidence(walk->history, HOST_NOT_ASKED);
	for (size_t i = 0; i < walk->open_count; i++)
		if (walk->edges[walk->open[i]->loaded.edge].chosen == i + 1)
			walk->edges[walk->open[i]->loaded.edge].place = saved_history_add_evidence(
				walk->history, walk->open[i]->loaded.edge,
				&walk->open[i]->loaded.figures);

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
	if (from_ns + MARGIN_WINDOWS * walk->episodes.window_ns < walk->choice.since_ns ||
	    step_is_calm(walk, from_ns))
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
		if (walk->open_count == 0)
			from_ns = MAX(from_ns, saved_windows_next_ns(&history->windows));
		if (from_ns - MARGIN_WINDOWS * walk->episodes.window_ns > walk->choice.until_ns)
			break;
		rc = open_windows(walk, from_ns + step_ns, err);
		if (rc == 0)
			rc = diagnose_step(walk, from_ns, err) ?: check_work(walk, err);
		from_ns += step_ns;
		close_windows(walk, from_ns);
		walk->step++;
		rc = rc ?: pools_step(&walk->pools, walk->step, err);
	}
	return rc ?: pools_finish(&walk->pools, err);
}

static void
choose_leftovers(struct walk *walk)
{
	const struct evidence *names = &walk->history->names;
	struct diagnosis *diagnosis = &walk->diagnosis;
	size_t kept = 0;

	for (size_t i = 0; i < diagnosis->leftover_count; i++) {
		const uint32_t *ends = names->edges[diagnosis->leftovers[i].edge].senders;

		if (choice_has_port(&walk->choice, names, ends[FORWARD]) ||
		    choice_has_port(&walk->choice, names, ends[BACKWARD]))
			diagnosis->leftovers[kept++] = diagnosis->leftovers[i];
	}
	diagnosis->leftover_count = kept;
}

static json_t *
list_faults(struct episodes *episodes, const struct saved_choice *choice)
{
	episodes_sort(episodes);
	episodes_absorb_fleeting(episodes);
	episodes_absorb_explained(episodes);
	episodes_choose(episodes, choice);
	episodes_join_recurrences(episodes);
	episodes_absorb_explained(episodes);
	return episodes_list(episodes);
}

int
diagnose_history(struct saved_history *history, const struct health_limits *limits,
		 struct saved_selection selection, const struct fabric_file *known, json_t **reply,
		 struct fabric_map **last_map, struct error *err)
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
	walk.pools = (struct pools){history, limits, &walk.episodes, &walk.diagnosis};
	pools_start(&walk.pools);
	rc = saved_choice_of(&selection, history, &walk.choice, err) ?: saved_history_sort(history, err) ?: walk_through(&walk, err);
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
		choose_leftovers(&walk);
		*reply = reply_of_faults(&history->names, &walk.diagnosis,
					 list_faults(&walk.episodes, &walk.choice), notes,
					 walk.chosen_windows);
	}

	diagnosis_clear(&walk.diagnosis);
	saved_routes_free(&walk.routes);
	pools_free(&walk.pools);
	episodes_free(&walk.episodes);
	g_free(walk.choice.hosts);
	for (size_t i = 0; i < walk.open_room; i++)
		g_free(walk.open[i]);
	g_free(walk.open);
	g_free(walk.ports);
	g_free(walk.hosts);
	g_free(walk.blamed);
	g_free(walk.edges);
	return rc;
}
