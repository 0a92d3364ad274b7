/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/export_xla.h"

#include <math.h>

#include "align/clock_history.h"
#include "base/compare.h"
#include "base/disjoint_sets.h"
#include "base/hostlist.h"
#include "base/line_reader.h"
#include "base/log.h"
#include "base/vector.h"
#include "journal/journal_reader.h"
#include "record/record.h"

/* XLA reads an edge whose alpha and beta are both 0 as missing. */
#define NEARLY_ZERO_NS 1e-3
/* Its solver drops an edge with fewer pairs than this, or with over half as many packets lost. */
#define XLA_MIN_PAIRS 12
/* Half a year at the usual length. */
#define ROUNDS_MAX 4000000

/* XLA's figures are all between wall clocks, and its times are on that of node 0. */
struct round {
	int64_t cluster_ns, wall_ns; /* of its middle */
	uint64_t timescale_id;
};

/* A node's clocks at a round's middle. Drifts are against cluster time. */
struct node_clocks {
	int64_t ns[AXES];
	double wall_drift, local_drift;
};

/* An edge record at the start of its round, or the mean of several. */
struct edge_part {
	size_t src, round, dst;
	double alpha, beta_ns;
	json_int_t pairs, lost;
	bool solved; /* not probed, but taken from the two nodes' clock records */
};

struct xla_node {
	const struct node_history *history;
	/* Caches the breakpoints of the boot that its last edge record was from, if any. */
	uint64_t boot_id;
	struct boot_span boot;
};

struct xla {
	const struct xla_settings *settings;
	const char *folder;
	struct output_set *out;
	struct clock_history history;
	struct xla_node *nodes;
	size_t node_count;
	struct byte_map by_name; /* each node's number, plus one */
	struct round *rounds;
	size_t round_count;
	struct edge_part *parts;
	size_t part_count;
};

static int
add_node(const char *name, void *context, struct error *err)
{
	struct xla *xla = context;
	const struct node_history *node = clock_history_node(&xla->history, name);

	if (!node || node->breakpoint_count == 0)
		return error_set(
			err, EINVAL,
			"the journal has no span with clock and wall records for %s; it knows %s",
			name, clock_history_names(&xla->history).text);
	if (byte_map_get(&xla->by_name, TEXT_KEY(node->name)))
		return error_set(err, EINVAL, "%s is listed twice; XLA has one number for a node",
				 name);
	APPEND(xla->nodes, xla->node_count)->history = node;
	byte_map_add(&xla->by_name, TEXT_KEY(node->name), GSIZE_TO_POINTER(xla->node_count));
	return 0;
}

/* Rounds lie on a grid in cluster time, wherever node 0's clocks are known. */
static int
lay_out_rounds(struct xla *xla, struct error *err)
{
	const struct node_history *node = xla->nodes[0].history;
	int64_t window_ns = xla->settings->window_ns;
	int64_t middle_ns = node->breakpoints[0].ns[AXIS_CLUSTER] + window_ns / 2;

	for (const struct breakpoint *to = node->breakpoints + 1;
	     to < node->breakpoints + node->breakpoint_count; to++) {
		int64_t left_ns = to->ns[AXIS_CLUSTER] - middle_ns;

		if (to->way != WAY_SMOOTH && left_ns >= 0)
			middle_ns += (left_ns / window_ns + 1) * window_ns;
		for (; middle_ns <= to->ns[AXIS_CLUSTER]; middle_ns += window_ns) {
			if (xla->round_count == ROUNDS_MAX)
				return error_set(err, EINVAL,
						 "more than the limit of %d rounds; take a shorter "
						 "journal, or raise --window",
						 ROUNDS_MAX);
			*APPEND(xla->rounds, xla->round_count) = (struct round){
				middle_ns,
				breakpoint_at(to - 1, 2, AXIS_CLUSTER, middle_ns).ns[AXIS_WALL],
				to->timescale_ids[1]};
		}
	}
	if (xla->round_count == 0)
		return error_set(err, EINVAL,
				 "the journal of %s is shorter than half a round; lower --window",
				 node->name);
	return 0;
}

/* Measured over all of the round that is smooth, since two breakpoints may be too close. */
static double
drift_around(const struct node_history *node, const struct breakpoint *to, enum axis axis,
	     int64_t middle_ns, int64_t window_ns)
{
	const struct breakpoint *from = to - 1,
				*last = &node->breakpoints[node->breakpoint_count - 1];
	int64_t run_ns;

	while (from->way == WAY_SMOOTH && from->ns[AXIS_CLUSTER] > middle_ns - window_ns / 2)
		from--;
	while (to < last && to[1].way == WAY_SMOOTH &&
	       to->ns[AXIS_CLUSTER] < middle_ns + window_ns / 2)
		to++;
	run_ns = to->ns[AXIS_CLUSTER] - from->ns[AXIS_CLUSTER];
	return (double)(to->ns[axis] - from->ns[axis] - run_ns) / run_ns;
}

/* False if the node's clocks are not known then, or not on the round's timescale. */
static bool
clocks_in_round(const struct xla *xla, size_t number, const struct round *round,
		struct node_clocks *clocks)
{
	const struct node_history *node = xla->nodes[number].history;
	size_t after = breakpoint_search(node->breakpoints, node->breakpoint_count, AXIS_CLUSTER,
					 round->cluster_ns);
	const struct breakpoint *to = &node->breakpoints[after];

	if (after == 0 || after == node->breakpoint_count || to->way != WAY_SMOOTH ||
	    timescale_tree_distance(&xla->history.timescales, to->timescale_ids[1],
				    round->timescale_id) == UNCERTAINTY_UNKNOWN)
		return false;
	memcpy(clocks->ns, breakpoint_at(to - 1, 2, AXIS_CLUSTER, round->cluster_ns).ns,
	       sizeof(clocks->ns));
	clocks->wall_drift =
		drift_around(node, to, AXIS_WALL, round->cluster_ns, xla->settings->window_ns);
	clocks->local_drift =
		drift_around(node, to, AXIS_LOCAL, round->cluster_ns, xla->settings->window_ns);
	return true;
}

static void
write_line(struct output_set *out, json_t *line)
{
	output_json(out, line);
	output_text(out, "\n");
	json_decref(line);
}

static json_t *
round_line(const struct xla *xla, size_t round, size_t node)
{
	json_int_t window_ns = xla->settings->window_ns;
	json_int_t start_ns = xla->rounds[round].wall_ns - window_ns / 2;

	return json_pack("{sI sI sI sI sI}", "round_id", (json_int_t)round, "window_id",
			 (json_int_t)round, "window_start_ns", start_ns, "window_end_ns",
			 start_ns + window_ns, "node_id", (json_int_t)node);
}

static int
copy_meta_line(struct xla *xla, const char *path, struct error *err)
{
	g_autofree struct line_reader *reader = NULL;
	json_t *meta = NULL, *nodes = NULL;
	struct text_line line;
	struct input *input;
	int is_meta = false;
	size_t count;
	int rc = input_open(path, &input, err);

	if (rc < 0)
		return rc;
	reader = line_reader_create(input);
	rc = line_reader_next(reader, &line, err);
	if (rc > 0)
		meta = json_loadb(line.text, line.bytes, 0, NULL);
	input_close(input);
	if (rc < 0)
		return rc;
	json_unpack(meta, "{sb so}", "meta", &is_meta, "nodes", &nodes);
	count = is_meta ? json_array_size(nodes) : 0;
	if (count == xla->node_count) {
		write_line(xla->out, meta);
		return 0;
	}
	json_decref(meta);
	if (count == 0)
		return error_set(err, EINVAL,
				 "%s:1: expected {\"meta\":true,\"nodes\":[...]}; name the "
				 "profiler's round_offsets.jsonl",
				 path);
	return error_set(err, EINVAL, "%s has %zu nodes and --nodes has %zu; list the job's nodes",
			 path, count, xla->node_count);
}

static int
write_offsets(struct xla *xla, struct error *err)
{
	g_autofree char *path = g_strdup_printf("%s/round_offsets.jsonl", xla->folder);
	int rc = output_begin(xla->out, path, err);

	if (rc < 0)
		return rc;
	if (xla->settings->meta) {
		rc = copy_meta_line(xla, xla->settings->meta, err);
	} else {
		json_t *nodes = json_array();

		log_warning("without --meta there are no start times, which XLA's combiner needs");
		for (size_t i = 0; i < xla->node_count; i++)
			json_array_append_new(nodes, json_pack("{sI}", "node_id", (json_int_t)i));
		write_line(xla->out, json_pack("{sb so}", "meta", true, "nodes", nodes));
	}

	/* XLA's combiner ignores `reachable`, so a node that is unknown in a round is left out. */
	for (size_t round = 0; rc == 0 && round < xla->round_count; round++) {
		struct node_clocks zero, own;

		if (!clocks_in_round(xla, 0, &xla->rounds[round], &zero))
			continue;
		for (size_t node = 0; node < xla->node_count; node++) {
			if (!clocks_in_round(xla, node, &xla->rounds[round], &own))
				continue;

			json_t *line = round_line(xla, round, node);
			json_int_t offset_ns = own.ns[AXIS_WALL] - zero.ns[AXIS_WALL];
			double drift = (own.wall_drift - zero.wall_drift) / (1 + zero.wall_drift);

			json_object_update_new(line, json_pack("{sI sf sb}", "offset_ns", offset_ns,
							       "drift_ppm", drift * 1e6,
							       "reachable", true));
			write_line(xla->out, line);
		}
	}
	return rc < 0 ? rc : output_end(xla->out, err);
}

/* The round in which the local clock of src read the edge's time, or round_count. */
static size_t
round_of(struct xla *xla, size_t src, const struct edge_record *edge)
{
	struct xla_node *node = &xla->nodes[src];
	size_t low = 0, high = xla->round_count;
	int64_t half_ns = xla->settings->window_ns / 2, cluster_ns;

	if (!node->boot.breakpoints || node->boot_id != edge->boot_id) {
		node->boot_id = edge->boot_id;
		node->boot = breakpoints_of_boot(node->history->breakpoints,
						 node->history->breakpoint_count, edge->boot_id);
	}
	if (node->boot.count == 0 || !time_in_range(edge->offset.t_ns))
		return xla->round_count;
	cluster_ns = breakpoint_at(node->boot.breakpoints, node->boot.count, AXIS_LOCAL,
				   edge->offset.t_ns)
			     .ns[AXIS_CLUSTER];
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (xla->rounds[middle].cluster_ns + half_ns <= cluster_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low < xla->round_count && xla->rounds[low].cluster_ns - half_ns <= cluster_ns
		       ? low
		       : xla->round_count;
}

static struct edge_part
reversed(struct edge_part part)
{
	return (struct edge_part){.src = part.dst,
				  .round = part.round,
				  .dst = part.src,
				  .alpha = -part.alpha / (1 + part.alpha),
				  .beta_ns = -part.beta_ns / (1 + part.alpha),
				  .pairs = part.pairs,
				  .lost = part.lost,
				  .solved = part.solved};
}

/* XLA multiplies alpha by this at the round's middle. */
static double
since_window_start_ns(const struct xla *xla, size_t round, const struct node_clocks *src)
{
	return (double)(src->ns[AXIS_WALL] - xla->rounds[round].wall_ns) +
	       (double)xla->settings->window_ns / 2;
}

static int
add_edge(const struct journal_entry *entry, void *context, struct error *err UNUSED)
{
	const struct edge_record *edge = &entry->edge;
	struct xla *xla = context;
	size_t src_number = GPOINTER_TO_SIZE(byte_map_get(&xla->by_name, TEXT_KEY(edge->src)));
	size_t dst_number = GPOINTER_TO_SIZE(byte_map_get(&xla->by_name, TEXT_KEY(edge->dst)));
	struct edge_part part = {.src = src_number - 1,
				 .dst = dst_number - 1,
				 .pairs = edge->completed,
				 .lost = edge->lost[FORWARD] + edge->lost[BACKWARD]};
	double drift = edge->offset.drift_ppb * 1e-9;
	struct node_clocks src, dst;
	uint64_t middle_ns;

	if (src_number == 0 || dst_number == 0 || !edge->has_offset || !isfinite(drift))
		return 0;
	part.round = round_of(xla, part.src, edge);
	if (part.round == xla->round_count ||
	    !clocks_in_round(xla, part.src, &xla->rounds[part.round], &src) ||
	    !clocks_in_round(xla, part.dst, &xla->rounds[part.round], &dst))
		return 0;

	/* The edge's own measurement, moved from the two local clocks to the two wall clocks. */
	middle_ns = (uint64_t)edge->offset.ns + (dst.ns[AXIS_WALL] - dst.ns[AXIS_LOCAL]) -
		    (src.ns[AXIS_WALL] - src.ns[AXIS_LOCAL]);
	part.alpha = (1 + drift) * (1 + dst.wall_drift) / (1 + dst.local_drift) *
			     (1 + src.local_drift) / (1 + src.wall_drift) -
		     1;
	part.beta_ns = (int64_t)middle_ns + drift * (src.ns[AXIS_LOCAL] - edge->offset.t_ns) -
		       part.alpha * since_window_start_ns(xla, part.round, &src);
	if (part.src != part.dst && fabs(part.alpha) < 1)
		*APPEND(xla->parts, xla->part_count) = part.src < part.dst ? part : reversed(part);
	return 0;
}

static int
by_source(const void *left, const void *right)
{
	const struct edge_part *a = left, *b = right;

	return COMPARE(a->src, b->src) ?: COMPARE(a->round, b->round) ?: COMPARE(a->dst, b->dst);
}

static int
by_round(const void *left, const void *right)
{
	const struct edge_part *a = left, *b = right;

	return a->round != b->round ? COMPARE(a->round, b->round) : by_source(a, b);
}

/* XLA has one edge between two nodes, so those of several rails and windows are averaged. */
static struct edge_part
take_mean(const struct edge_part *parts, size_t part_count, size_t *next)
{
	struct edge_part mean = parts[(*next)++];
	size_t count = 1;

	for (; *next < part_count && by_source(&mean, &parts[*next]) == 0; ++*next, count++) {
		mean.alpha += parts[*next].alpha;
		mean.beta_ns += parts[*next].beta_ns;
		mean.pairs += parts[*next].pairs;
		mean.lost += parts[*next].lost;
	}
	mean.alpha /= (double)count;
	mean.beta_ns /= (double)count;
	return mean;
}

static void
add_both_ways(struct xla *xla, uint32_t *leaders, struct edge_part edge)
{
	*APPEND(xla->parts, xla->part_count) = edge;
	*APPEND(xla->parts, xla->part_count) = reversed(edge);
	leaders[set_root(leaders, edge.dst)] = set_root(leaders, edge.src);
}

/* Joins node 0 to every node that it cannot reach yet. Their edges may lie outside the job. */
static void
fill_gaps(struct xla *xla, uint32_t *leaders, size_t round)
{
	struct node_clocks zero, own;

	if (!clocks_in_round(xla, 0, &xla->rounds[round], &zero))
		return;
	for (size_t node = 1; node < xla->node_count; node++) {
		struct edge_part edge = {0, round, node, .pairs = XLA_MIN_PAIRS, .solved = true};

		if (set_root(leaders, node) == set_root(leaders, 0) ||
		    !clocks_in_round(xla, node, &xla->rounds[round], &own))
			continue;
		edge.alpha = (own.wall_drift - zero.wall_drift) / (1 + zero.wall_drift);
		edge.beta_ns = (double)(own.ns[AXIS_WALL] - zero.ns[AXIS_WALL]) -
			       edge.alpha * since_window_start_ns(xla, round, &zero);
		if (fabs(edge.alpha) < 1)
			add_both_ways(xla, leaders, edge);
	}
}

/* Turns the records' parts into the edges to be written, in the order of writing. */
static void
make_edges(struct xla *xla)
{
	g_autofree struct edge_part *parts = g_steal_pointer(&xla->parts);
	g_autofree uint32_t *leaders = g_new(uint32_t, xla->node_count);
	size_t count = xla->part_count, next = 0;

	xla->part_count = 0;
	if (count > 0)
		qsort(parts, count, sizeof(*parts), by_round);
	for (size_t round = 0; round < xla->round_count; round++) {
		for (size_t node = 0; node < xla->node_count; node++)
			leaders[node] = node;
		while (next < count && parts[next].round == round) {
			struct edge_part edge = take_mean(parts, count, &next);

			if (edge.pairs >= XLA_MIN_PAIRS && edge.lost <= edge.pairs / 2)
				add_both_ways(xla, leaders, edge);
		}
		fill_gaps(xla, leaders, round);
	}
	if (xla->part_count > 0)
		qsort(xla->parts, xla->part_count, sizeof(*xla->parts), by_source);
}

static json_t *
edge_to_json(const struct edge_part *edge)
{
	return json_pack("{sI sf sf sI sI so*}", "dst", (json_int_t)edge->dst, "alpha", edge->alpha,
			 "beta", edge->beta_ns != 0 ? edge->beta_ns : NEARLY_ZERO_NS, "pairs",
			 edge->pairs, "lost", edge->lost, "solved",
			 edge->solved ? json_true() : NULL);
}

static int
write_windows(struct xla *xla, size_t node, size_t *next, struct error *err)
{
	g_autofree char *path =
		g_strdup_printf("%s/probe_windows_node%zu.jsonl", xla->folder, node);
	int rc = output_begin(xla->out, path, err);

	for (size_t round = 0; rc == 0 && round < xla->round_count; round++) {
		json_t *line = round_line(xla, round, node), *edges = json_array();

		while (*next < xla->part_count && xla->parts[*next].src == node &&
		       xla->parts[*next].round == round)
			json_array_append_new(edges, edge_to_json(&xla->parts[(*next)++]));
		json_object_set_new(line, "edges", edges);
		write_line(xla->out, line);
	}
	return rc < 0 ? rc : output_end(xla->out, err);
}

int
export_xla(const struct xla_settings *settings, const char *const *journals, const char *folder,
	   struct output_set *out, struct error *err)
{
	struct xla xla = {settings, folder, out};
	int rc = clock_history_read(journals, &xla.history, err);
	size_t next_part = 0;

	if (rc == 0 && (rc = hostlist_expand(settings->nodes, add_node, &xla, err)) < 0)
		error_set(err, -rc, "--nodes: %s", err->text);
	if (rc == 0)
		rc = lay_out_rounds(&xla, err);
	if (rc == 0)
		rc = journal_read_entries(journals, (const char *[]){"edge", NULL}, add_edge, &xla,
					  err);
	if (rc == 0)
		make_edges(&xla);

	if (settings->meta)
		output_protect(out, settings->meta);
	if (rc == 0)
		rc = output_folder(folder, err);
	if (rc == 0)
		rc = write_offsets(&xla, err);
	for (size_t node = 0; rc == 0 && node < xla.node_count; node++)
		rc = write_windows(&xla, node, &next_part, err);

	clock_history_clear(&xla.history);
	byte_map_clear(&xla.by_name, NULL);
	g_free(xla.nodes);
	g_free(xla.rounds);
	g_free(xla.parts);
	return rc;
}
