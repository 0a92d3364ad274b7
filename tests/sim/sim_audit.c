/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <math.h>

#include "sim_cluster.h"

#define PAST_STAMP_CHANCE 0.1
#define PAST_STAMP_MEAN_AGE_NS 5e9

/* As some node first published it. */
struct sim_timescale {
	struct timescale definition;
	const struct sim_clock *clock;
	SLIST_ENTRY(sim_timescale) entry;
};

static const struct sim_clock *
clock_of(const struct sim_cluster *cluster, uint64_t boot_id)
{
	const struct sim_boot *boot;

	SLIST_FOREACH(boot, &cluster->boots, entry)
	if (boot->id == boot_id)
		return &boot->host.clock;
	cr_assert_fail("SONDE_SEED=%lu: no host has booted as %lx", cluster->seed, boot_id);
	abort();
}

/* NULL if no node has had time on it. */
static const struct sim_timescale *
timescale_of(const struct sim_cluster *cluster, uint64_t id)
{
	const struct sim_timescale *timescale;

	SLIST_FOREACH(timescale, &cluster->timescales, entry)
	if (timescale->definition.id == id)
		break;
	return timescale;
}

static int64_t
cluster_ns_at(const struct sim_timescale *timescale, int64_t true_ns)
{
	const struct timescale *definition = &timescale->definition;
	int64_t elapsed_ns =
		sim_clock_read(timescale->clock, true_ns, 0) - definition->origin_local_ns;

	return definition->origin_cluster_ns + elapsed_ns +
	       llround((double)elapsed_ns * definition->rate_ppb / 1e9);
}

static bool
unchecked(const struct sim_cluster *cluster, int64_t true_ns)
{
	return true_ns >= cluster->unchecked_from_ns && true_ns < cluster->unchecked_until_ns;
}

/* The bounds are given less the truth. */
static void
hold(const struct sim_cluster *cluster, const char *what, double lo, double hi)
{
	if (!(lo <= 0 && hi >= 0))
		cr_assert_fail("SONDE_SEED=%lu, at %.2f s: %s lies %.3f to %.3f from the truth",
			       cluster->seed, cluster->true_ns / 1e9, what, lo, hi);
}

static void
hold_offset(const struct sim_cluster *cluster, const char *what, const struct offset *offset,
	    int64_t truth_ns, double truth_ppb)
{
	hold(cluster, what, offset->lo_ns - truth_ns, offset->hi_ns - truth_ns);
	hold(cluster, what, offset->drift_lo_ppb - truth_ppb, offset->drift_hi_ppb - truth_ppb);
}

/* These two return whether there was an interval to check. */
static bool
audit_edge(const struct sim_cluster *cluster, const json_t *json)
{
	struct edge_record record;
	struct error err;

	if (!json_is_integer(json_object_get(json, "offset_ns")))
		return false;
	if (edge_record_from_json(json, &record, &err) < 0)
		cr_assert_fail("%s", err.text);

	const struct sim_clock *src = clock_of(cluster, record.boot_id);
	int64_t true_ns = sim_clock_when(src, record.offset.t_ns);
	struct sim_truth truth = sim_truth_at(src, clock_of(cluster, record.dst_boot_id), true_ns);

	if (unchecked(cluster, true_ns))
		return false;
	hold_offset(cluster, "an edge's offset or drift", &record.offset, truth.ns,
		    truth.drift_ppb);
	return true;
}

static bool
audit_clock(const struct sim_cluster *cluster, const json_t *json)
{
	const struct sim_timescale *timescale;
	struct clock_record record;
	struct error err;

	if (!json_is_integer(json_object_get(json, "offset_ns")))
		return false;
	if (clock_record_from_json(json, &record, &err) < 0)
		cr_assert_fail("%s", err.text);

	const struct sim_clock *own = clock_of(cluster, record.boot_id);
	const struct offset *offset = &record.offset;
	int64_t true_ns = sim_clock_when(own, offset->t_ns);

	timescale = timescale_of(cluster, record.timescale_id);
	if (timescale == NULL || unchecked(cluster, true_ns))
		return false;

	struct sim_truth truth = sim_truth_at(own, timescale->clock, true_ns);
	int64_t ahead_ns = record.cluster_ns - cluster_ns_at(timescale, true_ns);

	hold_offset(cluster, "a clock's offset or drift", offset, -truth.ns, -truth.drift_ppb);
	if (record.has_cluster)
		hold(cluster, "a clock record's cluster time",
		     ahead_ns - (offset->hi_ns - offset->ns),
		     ahead_ns + (offset->ns - offset->lo_ns));
	return true;
}

static bool
audit_utc(const struct sim_node *node, const json_t *clock)
{
	json_int_t t_ns, earliest_ns, latest_ns;
	int64_t truth_ns;

	if (json_unpack((json_t *)clock, "{sI sI sI}", "t_ns", &t_ns, "utc_earliest_ns",
			&earliest_ns, "utc_latest_ns", &latest_ns) < 0)
		return false;
	truth_ns = sim_unix_ns(&node->cluster->calendar,
			       sim_clock_when(&node->boot->host.clock, t_ns));
	hold(node->cluster, "a clock record's UTC", earliest_ns - truth_ns, latest_ns - truth_ns);
	return true;
}

void
audit_record(void *context, json_t *record, bool own)
{
	struct sim_node *node = context;
	struct sim_cluster *cluster = node->cluster;

	node->has_recorded_step |= own && json_object_get(record, "step_ns") != NULL;
	if (own && record_is(record, "edge"))
		cluster->audit.edge_records += audit_edge(cluster, record);
	else if (own && record_is(record, "clock"))
		cluster->audit.clock_records += audit_clock(cluster, record);
	if (own)
		cluster->audit.utc_records += audit_utc(node, record);
	json_decref(record);
}

static void
audit_join(struct sim_cluster *cluster, const struct sim_timescale *timescale)
{
	const struct timescale *joined = &timescale->definition;
	const struct sim_timescale *parent = timescale_of(cluster, joined->parent_id);
	int64_t true_ns = sim_clock_when(timescale->clock, joined->origin_local_ns);

	if (parent == NULL)
		return;

	int64_t step_ns = joined->origin_cluster_ns - cluster_ns_at(parent, true_ns);

	hold(cluster, "a join", step_ns - joined->join_doubt_ns, step_ns + joined->join_doubt_ns);
	cluster->audit.joins++;
}

void
audit_timescale(struct sim_cluster *cluster, const struct timescale *timescale)
{
	const struct sim_timescale *known = timescale_of(cluster, timescale->id);
	struct sim_timescale *added;

	/* Every later reading is judged by the first definition, so an id can have no second. */
	if (known != NULL)
		return;
	added = malloc(sizeof(*added));
	*added =
		(struct sim_timescale){*timescale, clock_of(cluster, timescale->reference_boot_id)};
	SLIST_INSERT_HEAD(&cluster->timescales, added, entry);
	audit_join(cluster, added);
}

void
audit_clear(struct sim_cluster *cluster)
{
	for (struct sim_timescale *first; (first = SLIST_FIRST(&cluster->timescales)) != NULL;) {
		SLIST_REMOVE_HEAD(&cluster->timescales, entry);
		free(first);
	}
}

static void
audit_status(struct sim_node *node)
{
	struct sim_cluster *cluster = node->cluster;
	json_t *status = node_describe(node->node, sim_local_ns(node)), *each;
	size_t i;

	json_array_foreach(json_object_get(status, "edges"), i, each)
		cluster->audit.live_edges += audit_edge(cluster, each);
	json_array_foreach(json_object_get(status, "clocks"), i, each)
		cluster->audit.live_clocks += audit_clock(cluster, each);
	json_decref(status);
}

static void
audit_libsonde(struct sim_node *node, int64_t true_ns)
{
	struct sim_cluster *cluster = node->cluster;
	int64_t stamp = sim_clock_read(&node->boot->host.clock, true_ns, 0), truth_ns;
	struct sonde_time time;

	if (unchecked(cluster, true_ns) ||
	    sonde_convert(node->reader, SONDE_CLOCK_LOCAL, stamp, &time) < 0)
		return;
	truth_ns = cluster_ns_at(timescale_of(cluster, time.timescale_id), true_ns);
	hold(cluster, "libsonde's time", time.earliest_ns - truth_ns, time.latest_ns - truth_ns);
	cluster->audit.libsonde_readings++;
}

/* The last reading is moved on with its own timescale, and may have widened a little since. */
static void
audit_step(struct sim_node *node, int64_t earliest_ns, int64_t latest_ns)
{
	struct sim_cluster *cluster = node->cluster;
	int64_t old_ns = cluster_ns_at(timescale_of(cluster, node->timescale_id), cluster->true_ns);
	int64_t leeway_ns = (node->latest_ns - node->earliest_ns) / 4;

	if (earliest_ns <= old_ns + node->latest_ns + leeway_ns &&
	    latest_ns >= old_ns + node->earliest_ns - leeway_ns)
		return;
	cluster->audit.steps++;
	if (!node->has_recorded_step)
		cr_assert_fail("SONDE_SEED=%lu, at %.2f s: the time of %s steps with no record",
			       cluster->seed, cluster->true_ns / 1e9, node->name);
}

/* As a `now` query gives it. */
static void
audit_own_time(struct sim_node *node)
{
	struct sim_cluster *cluster = node->cluster;
	const struct node_time *time = node_time(node->node);
	int64_t now_ns = sim_local_ns(node);
	int64_t truth_ns =
		cluster_ns_at(timescale_of(cluster, time->timescale.id), cluster->true_ns);
	struct offset carried =
		offset_carry(&time->cluster, now_ns, cluster->settings.fit.max_wander_ppb_per_s);

	hold(cluster, "a node's time", now_ns + carried.lo_ns - truth_ns,
	     now_ns + carried.hi_ns - truth_ns);
	cluster->audit.readings++;
	cluster->audit.squared_errors += pow(now_ns + carried.ns - truth_ns, 2);
	cluster->audit.half_widths_ns += (carried.hi_ns - carried.lo_ns) / 2.0;
	cluster->audit.holdover_readings += time->state == TIME_HOLDOVER;
	if (node->has_reading)
		audit_step(node, now_ns + carried.lo_ns, now_ns + carried.hi_ns);
	node->has_recorded_step = false;
	node->timescale_id = time->timescale.id;
	node->earliest_ns = now_ns + carried.lo_ns - truth_ns;
	node->latest_ns = now_ns + carried.hi_ns - truth_ns;
}

/* Programs go on reading while the daemon is frozen or dead. */
void
audit_readings(struct sim_node *node)
{
	struct sim_cluster *cluster = node->cluster;
	bool answers = sim_node_awake(node) && !unchecked(cluster, cluster->true_ns);
	bool has_time = answers && node_time(node->node)->state != TIME_NONE;
	int64_t age_ns = 0;

	if (has_time)
		audit_own_time(node);
	node->has_reading = has_time;
	if (answers && seeded_chance(cluster->random, cluster->status_chance))
		audit_status(node);
	if (seeded_chance(cluster->random, PAST_STAMP_CHANCE))
		age_ns = (int64_t)seeded_exponential(cluster->random, PAST_STAMP_MEAN_AGE_NS);
	audit_libsonde(node, MAX(cluster->true_ns - age_ns, 0));
}
