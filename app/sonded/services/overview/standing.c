/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/standing.h"

#include "base/log.h"
#include "base/phrase.h"
#include "overview/incident_ledger.h"

/* Just short of four ticks. */
#define ROUND_PERIOD_NS (950 * NS_PER_MS)
/* Rounds take at most this part of a core. Renewing the map may take another tenth. */
#define ROUND_SHARE 12
/* After a bandwidth test, the probes need this long to show a fault again. */
#define PROOF_NS (10 * NS_PER_S)

struct standing {
	const struct setup *setup;
	struct overview *overview;
	struct remote *remote;
	struct diagnoser *diagnoser;
	struct incident_keeper *keeper;
	struct journal_io *journal;
	struct incident_ledger *ledger; /* NULL unless this node is the reference */
	json_t *found;     /* by the last round, without the links that are held; or NULL */
	json_t *unjudged;  /* what was found before the bandwidth test that now hides it; or NULL */
	int64_t loaded_ns; /* of the last round in such a test */
	bool is_working, is_partial;
	enum span span;
	int64_t round_ns, period_ns, taken_ns;
	int64_t round_time_ns; /* round_ns in cluster time */
};

static void
write_incident(void *standing, const struct incident *incident, bool is_news)
{
	keeper_write(((struct standing *)standing)->keeper, incident, is_news);
}

static enum attendance
attendance_of(void *standing, const char *node)
{
	struct snapshot_source source = overview_source(((struct standing *)standing)->overview);
	uint32_t member = members_find(&source.plan->members, node);
	struct snapshot snapshot = {PART(STATUS_LINKS)};
	enum attendance attendance;

	if (member == MEMBER_NONE)
		return ATTENDANCE_ABSENT;
	snapshot_add_held(&snapshot, &source, member);
	attendance = snapshot.hosts[0].attendance;
	snapshot_free(&snapshot);
	return attendance;
}

static void
publish(struct standing *standing)
{
	json_t *held =
		standing->ledger != NULL
			? ledger_held_links(standing->ledger, journal_clock_now(standing->journal))
			: NULL;

	overview_set_open_faults(
		standing->overview,
		standing->found != NULL ? faults_with_held_links(standing->found, held) : NULL);
	json_array_extend(held, standing->unjudged);
	diagnoser_hold_links(standing->diagnoser, held);
}

/* Returns whether this node is the reference. */
static bool
follow_role(struct standing *standing)
{
	static const struct ledger_actions actions = {write_incident, attendance_of};
	bool is_reference = overview_is_reference(standing->overview);

	if (is_reference && standing->ledger == NULL) {
		standing->ledger = ledger_create(&standing->setup->config.flaps, &actions, standing,
						 journal_clock_now(standing->journal));
	} else if (!is_reference && standing->ledger != NULL) {
		g_clear_pointer(&standing->ledger, ledger_destroy);
		g_clear_pointer(&standing->found, json_decref);
		g_clear_pointer(&standing->unjudged, json_decref);
		publish(standing);
	}
	return is_reference;
}

static void
recall(void *state, const struct incident *stored)
{
	struct standing *standing = state;

	if (!follow_role(standing))
		return;
	if (stored != NULL)
		ledger_recall(standing->ledger, stored, journal_clock_now(standing->journal));
	else
		publish(standing);
}

/* A bandwidth test hides loss and delay in the whole fleet, which mends nothing. */
static void
follow_load(struct standing *standing)
{
	static const char *const kinds[] = {"slow", "mtu", "lossy", "dead", NULL};
	json_t *fault;
	size_t i;

	if (!node_is_under_load(standing->journal->node)) {
		if (standing->round_ns - standing->loaded_ns > PROOF_NS)
			g_clear_pointer(&standing->unjudged, json_decref);
		return;
	}
	standing->loaded_ns = standing->round_ns;
	if (standing->unjudged != NULL)
		return;
	standing->unjudged = json_array();
	json_array_foreach(standing->found, i, fault)
		if (g_strv_contains(kinds, text_of(fault, "kind")))
			json_array_append(standing->unjudged, fault);
}

static void
take_round(void *state, json_t *reply)
{
	struct standing *standing = state;
	json_auto_t *round = reply;

	standing->is_working = false;
	if (reply_is_error(round) || !follow_role(standing))
		return;
	standing->period_ns =
		MAX(ROUND_PERIOD_NS, ROUND_SHARE * (int64_t)number_of(round, "cost_ns"));
	standing->taken_ns = standing->round_ns;
	standing->is_partial = flag_of(round, "partial");
	follow_load(standing);
	json_decref(standing->found);
	standing->found =
		faults_with_held_links(json_object_get(round, "faults"), standing->unjudged);
	ledger_take_round(standing->ledger,
			  &(struct ledger_round){standing->found, json_object_get(round, "outages"),
						 standing->is_partial,
						 keeper_has_recalled_all(standing->keeper),
						 span_lengths_ns[standing->span],
						 standing->period_ns, standing->round_time_ns});
	keeper_flush(standing->keeper);
	publish(standing);
}

static void
tick(void *state, int64_t now_ns)
{
	struct standing *standing = state;
	json_auto_t *request = NULL;

	if (!follow_role(standing) || standing->is_working ||
	    now_ns - standing->round_ns < standing->period_ns)
		return;
	/* No outage may fall between the spans of two rounds. */
	for (standing->span = SPAN_4S; standing->span + 1 < SPANS; standing->span++)
		if (span_lengths_ns[standing->span] > standing->period_ns + 2 * NS_PER_S)
			break;
	standing->is_working = true;
	standing->round_ns = now_ns;
	standing->round_time_ns = journal_clock_now(standing->journal);
	request = OBJECT({"span", json_integer(standing->span)});
	overview_answer(standing->overview, &round_question, request, NULL, take_round, standing);
}

static json_t *
answer_held_faults(void *state, UNUSED struct query *query)
{
	const struct standing *standing = state;
	json_t *faults = overview_open_faults(standing->overview);
	int64_t age_ns = local_now(standing->setup) - standing->taken_ns;

	if (faults == NULL)
		return reply_error("busy",
				   "the reference has yet to diagnose the fleet; try again");
	return OBJECT({"status", json_string("success")}, {"faults", json_incref(faults)},
		      {"age_ms", json_integer(age_ns / NS_PER_MS)},
		      {"partial", json_boolean(standing->is_partial)},
		      {"reference", json_string(standing->setup->config.name)});
}

struct clear_request {
	uint64_t fault;
};

static const struct field clear_fields[] = {
	{FIELD_OF("fault", ID, struct clear_request, fault), .required = true}, {0}};

static json_t *
answer_release(void *state, struct query *query)
{
	struct standing *standing = state;
	const char *id = text_of(query->request, "fault");

	if (!follow_role(standing) || !keeper_has_recalled_all(standing->keeper))
		return reply_error("busy", "the reference is changing; try again");
	if (!ledger_clear_link(standing->ledger, id_from_text(id),
			       journal_clock_now(standing->journal)))
		return reply_error(
			"not_found",
			"no flapping link has the id %.16s; `sonde diagnose --json` gives "
			"the ids, and a port is cleared by name on its own host",
			id);
	log_info("the flapping link %.16s has been cleared", id);
	keeper_flush(standing->keeper);
	publish(standing);
	return reply_success();
}

/* Takes over the request, and returns as a query's `answer` does. */
static json_t *
ask_reference(const struct standing *standing, struct query *query, json_t *asked)
{
	uint32_t reference = node_reference(standing->journal->node);
	json_auto_t *request = asked;

	if (reference == MEMBER_NONE)
		return reply_error("unreachable", "there is no reference; see `sonde status`");
	return remote_pass_on(standing->remote, query,
			      standing->setup->plan.members.list[reference].name, request);
}

static json_t *
answer_faults(void *state, struct query *query)
{
	const struct standing *standing = state;

	if (overview_is_reference(standing->overview))
		return answer_held_faults(state, query);
	return ask_reference(standing, query, OBJECT({"type", json_string("held_faults")}));
}

static json_t *
answer_clear(void *standing, struct query *query)
{
	struct clear_request asked = {0};
	struct error err;

	if (!query_trusts(query->uid))
		return reply_error("forbidden", "only root and the daemon's own user may clear a "
						"link, on a member itself");
	if (fields_read(query->request, clear_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	return ask_reference(
		standing, query,
		fields_write(OBJECT({"type", json_string("release_link")}), clear_fields, &asked));
}

static void
stop(void *state)
{
	struct standing *standing = state;

	overview_drain(standing->overview);
	g_clear_pointer(&standing->ledger, ledger_destroy);
	json_decref(standing->found);
	json_decref(standing->unjudged);
	g_free(standing);
}

void
standing_start(struct services *services, struct overview *overview, struct remote *remote,
	       struct diagnoser *diagnoser, struct incident_keeper *keeper,
	       struct journal_io *journal)
{
	static const struct query_type types[] = {
		{"faults", NULL, false, answer_faults},
		{"clear_fault", clear_fields, false, answer_clear},
		{"held_faults", NULL, true, answer_held_faults, .daemons_only = true},
		{"release_link", clear_fields, true, answer_release, .daemons_only = true},
		{0},
	};
	struct standing *standing = g_new(struct standing, 1);

	*standing = (struct standing){services->setup,
				      overview,
				      remote,
				      diagnoser,
				      keeper,
				      journal,
				      .round_ns = local_now(services->setup)};
	services_add(services, &(struct service){standing, stop, tick});
	keeper_recall_to(keeper, recall, standing);
	query_register(&services->queries, types, standing, NULL);
}
