/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/incident_keeper.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/json_writer.h"
#include "base/log.h"
#include "base/map.h"
#include "base/phrase.h"
#include "fleet/random_id.h"
#include "record/record.h"
#include "sonded/control/loop_worker.h"

/* The reference also calls its keepers as soon as it has written. */
#define TRADE_PERIOD_NS (2 * NS_PER_S)
#define TRADE_RETRY_NS (400 * NS_PER_MS)
#define TRADE_TIMEOUT_NS (5 * NS_PER_S)
/* How long a new reference waits for a keeper that gives it nothing. */
#define PATIENCE_NS (5 * NS_PER_S)
#define UNSENT_BYTES_MAX (16 << 20)

struct incident_keeper {
	const struct setup *setup;
	struct remote *remote;
	struct journal_io *journal;
	struct loop_worker worker; /* started when it is first needed */
	unsigned int jobs;
	bool is_stopping, has_stored;
	GString *unsent; /* lines for the next job */
	uint64_t run_id; /* not the boot id: serials start again with the daemon */
	int64_t serial;
	int failure; /* of the last job's writing, or 0 */

	uint32_t reference, keepers[KEEPERS];
	size_t keeper_count;
	uint64_t members_changes;

	/* While another node is the reference: */
	json_t *its_marks; /* with its `run_id`; NULL until it has answered */
	bool is_trading, has_given_all, is_called;
	int64_t trade_due_ns;

	/* While this one is: */
	GHashTable *heard; /* the names of those that have given all they have */
	int64_t progress_ns;
	bool has_heard_all, needs_recall, is_recalling, has_recalled_all;
	recall_sink *recall;
	void *recall_context;

	/* The worker's own. */
	struct incident_store *store;
	int open_rc;
	struct error open_error;
};

struct job {
	struct incident_keeper *keeper;
	store_work *work;
	json_t *request, *reply;
	answer_sink *sink;
	void *context;
	char *lines;
	int rc;
	struct error err;
};

static void
run_job(void *context)
{
	struct job *job = context;
	struct incident_keeper *keeper = job->keeper;
	const struct config *config = &keeper->setup->config;

	if (keeper->store == NULL && keeper->open_rc == 0) {
		keeper->open_rc =
			incident_store_open(config->state_dir, config->incidents_size_bytes,
					    &keeper->store, &keeper->open_error);
		if (keeper->store != NULL && incident_store_facts(keeper->store).damaged_lines > 0)
			log_warning("%s/" INCIDENTS_FILE
				    " has %zu damaged lines; what they held is "
				    "taken from the other keepers",
				    config->state_dir,
				    incident_store_facts(keeper->store).damaged_lines);
	}
	if (keeper->store == NULL) {
		job->rc = keeper->open_rc;
		job->err = keeper->open_error;
		job->reply = reply_error("failed", "%s: %s", config->name, job->err.text);
		return;
	}
	incident_store_add(keeper->store, job->lines);
	job->reply = job->work != NULL ? job->work(keeper->store, job->request) : NULL;
	job->rc = incident_store_flush(keeper->store, &job->err);
}

static void
end_job(void *context)
{
	g_autofree struct job *job = context;

	if (job->rc < 0 && job->rc != job->keeper->failure)
		log_error("incidents are not being stored on this host: %s", job->err.text);
	job->keeper->failure = job->rc;
	job->keeper->jobs--;
	json_decref(job->request);
	g_free(job->lines);
	if (job->sink != NULL)
		job->sink(job->context, job->reply);
	else
		json_decref(job->reply);
}

static struct job *
job_create(struct incident_keeper *keeper)
{
	keeper->jobs++;
	return g_memdup2(&(struct job){keeper, .lines = g_strdup(keeper->unsent->str)},
			 sizeof(struct job));
}

void
keeper_submit(struct incident_keeper *keeper, store_work *work, json_t *request, answer_sink *sink,
	      void *context)
{
	struct job *job = job_create(keeper);
	struct error err;

	*job = (struct job){keeper, work, request, NULL, sink, context, job->lines};
	if (!keeper->is_stopping &&
	    (keeper->worker.worker != NULL ||
	     loop_worker_start(&keeper->worker, keeper->setup->loop, "sonde-incidents", NULL,
			       &err) == 0) &&
	    worker_submit(keeper->worker.worker, &(struct task){run_job, end_job, job})) {
		g_string_truncate(keeper->unsent, 0);
		return;
	}
	job->reply = reply_error("busy", "too many are reading the incidents; try again");
	job->rc = keeper->failure;
	end_job(job);
}

unsigned int
keeper_jobs(const struct incident_keeper *keeper)
{
	return keeper->jobs;
}

void
keeper_write(struct incident_keeper *keeper, const struct incident *incident, bool is_news)
{
	struct incident own = *incident;
	json_t *record;

	own.node = keeper->setup->config.name;
	own.run_id = keeper->run_id;
	own.serial = ++keeper->serial;
	own.wall_offset_ns = journal_clock_offset(keeper->journal).offset_ns;
	record = incident_to_json(&own);
	if (keeper->unsent->len < UNSENT_BYTES_MAX) {
		json_append(keeper->unsent, record, RECORD_DUMP_FLAGS);
		g_string_append_c(keeper->unsent, '\n');
	}
	if (is_news)
		journal_io_write(keeper->journal, record);
	else
		json_decref(record);
}

static bool
is_preferred(const struct member *a, const struct member *b)
{
	return a->rank != b->rank ? a->rank < b->rank : member_compare(a, b) < 0;
}

static bool
is_reference(const struct incident_keeper *keeper)
{
	return keeper->reference == keeper->setup->plan.self;
}

static void
follow_fleet(struct incident_keeper *keeper)
{
	const struct members *members = &keeper->setup->plan.members;
	uint32_t reference = node_reference(keeper->journal->node), *best = keeper->keepers;

	if (reference != keeper->reference) {
		g_clear_pointer(&keeper->its_marks, json_decref);
		g_hash_table_remove_all(keeper->heard);
		keeper->has_given_all = keeper->has_heard_all = keeper->has_recalled_all = false;
		keeper->needs_recall = true;
		keeper->trade_due_ns = keeper->progress_ns = local_now(keeper->setup);
	} else if (members->changes == keeper->members_changes) {
		return;
	}
	keeper->reference = reference;
	keeper->members_changes = members->changes;
	keeper->keeper_count = 0;
	for (uint32_t i = 0; i < members->count; i++) {
		size_t at = keeper->keeper_count;

		if (i == reference || members->list[i].state != MEMBER_ACTIVE)
			continue;
		keeper->keeper_count = MIN(at + 1, KEEPERS);
		for (; at > 0 && is_preferred(&members->list[i], &members->list[best[at - 1]]);
		     at--)
			if (at < KEEPERS)
				best[at] = best[at - 1];
		if (at < KEEPERS)
			best[at] = i;
	}
}

size_t
keeper_choose(struct incident_keeper *keeper, uint32_t chosen[KEEPERS])
{
	follow_fleet(keeper);
	memcpy(chosen, keeper->keepers, sizeof(keeper->keepers));
	return keeper->keeper_count;
}

static const char *
name_of(const struct incident_keeper *keeper, uint32_t member)
{
	return keeper->setup->plan.members.list[member].name;
}

static bool
is_whole(const json_t *page)
{
	return json_object_get(page, "complete") != NULL;
}

/*
 * One side of a trade. It takes the other's `page`, and gives one for the other's `marks`.
 * Each may be missing.
 */
static json_t *
trade(struct incident_store *store, const json_t *other)
{
	const json_t *marks = json_object_get(other, "marks");
	size_t news = incident_store_take(store, json_object_get(other, "page"));

	return OBJECT({"status", json_string("success")}, {"news", json_integer(news)},
		      {"marks", incident_store_marks(store)},
		      {"page", marks != NULL ? incident_store_give(store, marks) : NULL});
}

/* The side of a keeper */

static bool
is_keeper(const struct incident_keeper *keeper)
{
	for (size_t i = 0; i < keeper->keeper_count; i++)
		if (keeper->keepers[i] == keeper->setup->plan.self)
			return true;
	return false;
}

static void start_trade(struct incident_keeper *keeper);

static void
end_trade(struct incident_keeper *keeper, int64_t pause_ns)
{
	keeper->is_trading = false;
	keeper->trade_due_ns = local_now(keeper->setup) + pause_ns;
	if (pause_ns == 0 || keeper->is_called)
		start_trade(keeper);
}

static void
take_trade(void *state, const char *node, json_t *reply)
{
	struct incident_keeper *keeper = state;
	json_t *page = json_object_get(reply, "page");

	if (reply_is_error(reply) || keeper->reference == MEMBER_NONE ||
	    strcmp(node, name_of(keeper, keeper->reference)) != 0) {
		keeper->is_called = false;
		end_trade(keeper, TRADE_RETRY_NS);
	} else {
		bool is_done = flag_of(reply, "has_all") && (page == NULL || is_whole(page));

		json_decref(keeper->its_marks);
		keeper->its_marks = OBJECT({"marks", field_of(reply, "marks")},
					   {"run_id", field_of(reply, "run_id")});
		keeper->has_given_all = flag_of(reply, "has_all");
		keeper->has_stored |= page != NULL;
		if (page != NULL)
			keeper_submit(keeper, trade, OBJECT({"page", json_incref(page)}), NULL,
				      NULL);
		end_trade(keeper, is_done || keeper->failure != 0 || flag_of(reply, "is_failing")
					  ? TRADE_PERIOD_NS
					  : 0);
	}
	json_decref(reply);
}

static void
send_trade(void *state, json_t *offer)
{
	struct incident_keeper *keeper = state;

	if (!is_keeper(keeper))
		json_object_del(offer, "marks");
	json_object_update_new(offer, OBJECT({"type", json_string("trade_incidents")},
					     {"keeper", json_string(keeper->setup->config.name)},
					     {"run_id", field_of(keeper->its_marks, "run_id")}));
	if (reply_is_error(offer) || keeper->is_stopping || keeper->reference == MEMBER_NONE ||
	    !remote_ask(keeper->remote, name_of(keeper, keeper->reference), offer, TRADE_TIMEOUT_NS,
			take_trade, keeper)) {
		keeper->is_called = false;
		end_trade(keeper, TRADE_PERIOD_NS);
	}
	json_decref(offer);
}

static void
start_trade(struct incident_keeper *keeper)
{
	if (keeper->is_trading || keeper->reference == MEMBER_NONE || is_reference(keeper) ||
	    !(is_keeper(keeper) || (keeper->has_stored && !keeper->has_given_all)))
		return;
	keeper->is_trading = true;
	keeper->is_called = false;
	keeper_submit(keeper, trade, json_incref(keeper->its_marks), send_trade, keeper);
}

static json_t *
answer_call(void *state, UNUSED struct query *query)
{
	struct incident_keeper *keeper = state;

	keeper->is_called = true;
	start_trade(keeper);
	return reply_success();
}

/* The side of the reference */

static void
take_recalled(void *state, json_t *records)
{
	struct incident_keeper *keeper = state;
	/* Until the keepers have spoken, one that is open here may have ended long ago. */
	bool is_current = keeper->has_heard_all && !keeper->needs_recall;
	struct incident stored;
	struct error ignored;
	const json_t *record;
	size_t i;

	keeper->is_recalling = false;
	keeper->needs_recall |= text_is(records, "code", "busy");
	json_array_foreach(records, i, record)
		if (is_reference(keeper) && !keeper->is_stopping &&
		    incident_from_json(record, &stored, &ignored) == 0 &&
		    json_is_object(stored.fault)) {
			stored.open &= is_current;
			keeper->recall(keeper->recall_context, &stored);
		}
	if (!keeper->is_stopping)
		keeper->recall(keeper->recall_context, NULL);
	keeper->has_recalled_all |= is_current && !keeper->needs_recall;
	json_decref(records);
}

static json_t *
recall(struct incident_store *store, const json_t *now_ns)
{
	return incident_store_recall(store, json_integer_value(now_ns));
}

static void
lead(struct incident_keeper *keeper)
{
	bool all_heard = true;

	for (size_t i = 0; i < keeper->keeper_count; i++)
		all_heard &=
			g_hash_table_contains(keeper->heard, name_of(keeper, keeper->keepers[i]));
	if (!keeper->has_heard_all &&
	    (all_heard || local_now(keeper->setup) - keeper->progress_ns > PATIENCE_NS))
		keeper->has_heard_all = keeper->needs_recall = true;
	if (!keeper->needs_recall || keeper->is_recalling)
		return;
	keeper->needs_recall = false;
	keeper->is_recalling = keeper->has_stored = true;
	keeper_submit(keeper, recall, json_integer(journal_clock_now(keeper->journal)),
		      take_recalled, keeper);
}

/* A page that was made for the marks of an earlier run may leave out what this one lacks. */
static json_t *
page_for_this_run(const struct incident_keeper *keeper, const json_t *request)
{
	return id_from_json(json_object_get(request, "run_id")) == keeper->run_id
		       ? json_object_get(request, "page")
		       : NULL;
}

static void
reply_to_trade(void *context, json_t *reply)
{
	struct query *query = context;
	struct incident_keeper *keeper = query->state;
	bool has_all =
		!reply_is_error(reply) && is_whole(page_for_this_run(keeper, query->request));

	if (number_of(reply, "news") > 0) {
		keeper->progress_ns = local_now(keeper->setup);
		g_hash_table_remove(keeper->heard, text_of(query->request, "keeper"));
	}
	if (has_all && g_hash_table_add(keeper->heard, g_strdup(text_of(query->request, "keeper"))))
		keeper->needs_recall = true;
	json_object_update_new(reply, OBJECT({"run_id", id_to_json(keeper->run_id)},
					     {"has_all", json_boolean(has_all)},
					     {"is_failing", json_boolean(keeper->failure != 0)}));
	query_finish(query, reply);
}

static json_t *
answer_trade(void *state, struct query *query)
{
	struct incident_keeper *keeper = state;

	follow_fleet(keeper);
	if (!is_reference(keeper))
		return reply_error("not_reference", "this node is not the reference");
	keeper_submit(keeper, trade,
		      OBJECT({"marks", json_incref(json_object_get(query->request, "marks"))},
			     {"page", json_incref(page_for_this_run(keeper, query->request))}),
		      reply_to_trade, query);
	return NULL;
}

static void
ignore_reply(UNUSED void *context, UNUSED const char *node, json_t *reply)
{
	json_decref(reply);
}

void
keeper_flush(struct incident_keeper *keeper)
{
	json_auto_t *call = NULL;

	if (keeper->unsent->len == 0)
		return;
	call = OBJECT({"type", json_string("call_keeper")});
	keeper_submit(keeper, NULL, NULL, NULL, NULL);
	for (size_t i = 0; is_reference(keeper) && i < keeper->keeper_count; i++)
		remote_ask(keeper->remote, name_of(keeper, keeper->keepers[i]), call,
			   TRADE_PERIOD_NS, ignore_reply, NULL);
}

void
keeper_recall_to(struct incident_keeper *keeper, recall_sink *sink, void *context)
{
	keeper->recall = sink;
	keeper->recall_context = context;
}

bool
keeper_has_recalled_all(const struct incident_keeper *keeper)
{
	return is_reference(keeper) && keeper->has_recalled_all;
}

static void
tick(void *state, int64_t now_ns)
{
	struct incident_keeper *keeper = state;

	follow_fleet(keeper);
	keeper_flush(keeper);
	if (is_reference(keeper))
		lead(keeper);
	else if (now_ns >= keeper->trade_due_ns)
		start_trade(keeper);
}

static void
stop(void *state)
{
	struct incident_keeper *keeper = state;

	keeper->is_stopping = true;
	loop_worker_stop(&keeper->worker);
	if (keeper->unsent->len > 0) {
		struct job *last = job_create(keeper);

		run_job(last);
		end_job(last);
	}
	g_clear_pointer(&keeper->store, incident_store_close);
	g_string_free(keeper->unsent, true);
	g_hash_table_unref(keeper->heard);
	json_decref(keeper->its_marks);
	g_free(keeper);
}

struct incident_keeper *
incident_keeper_start(struct services *services, struct remote *remote, struct journal_io *journal)
{
	static const struct query_type types[] = {
		{"trade_incidents", NULL, true, answer_trade, .daemons_only = true},
		{"call_keeper", NULL, true, answer_call, .daemons_only = true},
		{0},
	};
	struct incident_keeper *keeper = g_new(struct incident_keeper, 1);

	*keeper = (struct incident_keeper){
		services->setup,
		remote,
		journal,
		.has_stored =
			faccessat(services->setup->state_dir_fd, INCIDENTS_FILE, F_OK, 0) == 0,
		.unsent = g_string_new(NULL),
		.run_id = random_id(),
		.reference = MEMBER_NONE,
		.heard = name_map_create(NULL),
	};
	services_add(services, &(struct service){keeper, stop, tick});
	query_register(&services->queries, types, keeper, NULL);
	return keeper;
}
