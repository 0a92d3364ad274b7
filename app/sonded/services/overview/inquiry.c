/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/inquiry.h"

#include "base/phrase.h"
#include "node/explain.h"

/* Enough that a daemon which is merely busy does not pass for dead. */
#define DIAGNOSIS_ROUND_NS (3 * NS_PER_S)
#define ANSWERS_STALE_NS NS_PER_S
/* The members of all inquiries under way, which stand for their memory. Root may have twice that.
 */
#define WEIGHT_MAX (1 << 19)

/* A question to the reference. It outlives an inquiry that has given up on it. */
struct call {
	struct inquiry *inquiry; /* NULL then */
	uint32_t reference;
};

struct inquiry {
	struct inquiries *inquiries;
	struct query *query;
	const struct fleet_question *question;
	json_t *request;
	const json_t *nodes; /* in the request */
	size_t weight;
	int64_t asked_ns, deadline_ns;
	struct snapshot snapshot;
	struct call *call;
	bool asked_again;
	LIST_ENTRY(inquiry) entry;
};

struct inquiries {
	const struct setup *setup;
	struct overview *overview;
	struct remote *remote;
	size_t weight;
	LIST_HEAD(, inquiry) all;
};

/* The notes may be shared with other replies. */
static void
note_load(json_t *reply)
{
	json_t *notes = json_copy(json_object_get(reply, "notes"));

	json_array_append_new(
		notes, phrase("a bandwidth test is running, so loss and delay are not judged"));
	json_object_set_new(reply, "notes", notes);
}

static void
finish(void *context, json_t *reply)
{
	struct inquiry *inquiry = context;
	const struct node *node = overview_source(inquiry->inquiries->overview).node;
	g_autofree char *explanation = node_explain(node);

	if (inquiry->question->parts & PART(STATUS_LINKS) && node_is_under_load(node) &&
	    !reply_is_error(reply))
		note_load(reply);
	if (explanation != NULL && !reply_is_error(reply))
		json_object_set_new(reply, "explanation", text_or_null(explanation));
	query_finish(inquiry->query, reply);
	LIST_REMOVE(inquiry, entry);
	inquiry->inquiries->weight -= inquiry->weight;
	snapshot_free(&inquiry->snapshot);
	json_decref(inquiry->request);
	g_free(inquiry);
}

static void
answer_here(struct inquiry *inquiry)
{
	overview_answer(inquiry->inquiries->overview, inquiry->question, inquiry->request,
			&inquiry->snapshot, finish, inquiry);
}

static json_t *
request_of(const char *type, const struct status_request *fields)
{
	return fields_write(OBJECT({"type", json_string(type)}), status_request_fields, fields);
}

/* Returns the time that is left. */
static int64_t
begin_asking(struct inquiry *inquiry)
{
	inquiry->asked_ns = local_now(inquiry->inquiries->setup);
	return MAX(inquiry->deadline_ns - inquiry->asked_ns, NS_PER_MS);
}

/* Asking the members */

static void take_own_statuses(void *context, json_t *replies);

/* NULL, or an error reply. */
static json_t *
ask_members(struct inquiry *inquiry, const json_t *nodes)
{
	int64_t wait_ns = begin_asking(inquiry);

	if (inquiry->question->parts & PART(STATUS_LINKS))
		wait_ns = MIN(inquiry->asked_again ? wait_ns : wait_ns / 2, DIAGNOSIS_ROUND_NS);
	return remote_gather(
		inquiry->inquiries->remote, nodes,
		request_of("own_status", &(struct status_request){inquiry->question->parts}),
		(struct gathering_times){wait_ns, wait_ns / 2, wait_ns}, take_own_statuses,
		inquiry);
}

/* Waiting for a silent node ages the others' evidence, which may predate its silence. */
static bool
ask_again(struct inquiry *inquiry)
{
	const struct snapshot *snapshot = &inquiry->snapshot;
	json_auto_t *heard = json_array(), *refusal = NULL;
	bool any_silent = false;

	if (inquiry->asked_again || !(snapshot->parts & PART(STATUS_LINKS)) ||
	    local_now(inquiry->inquiries->setup) - inquiry->asked_ns < ANSWERS_STALE_NS)
		return false;
	for (size_t i = 0; i < snapshot->count; i++) {
		any_silent |= attendance_is_fault(snapshot->hosts[i].attendance);
		if (snapshot->hosts[i].attendance == ATTENDANCE_HEARD)
			json_array_append_new(heard, json_string(snapshot->hosts[i].name));
	}
	inquiry->asked_again = true;
	if (!any_silent)
		return false;
	refusal = ask_members(inquiry, heard);
	return refusal == NULL;
}

static void
take_own_statuses(void *context, json_t *replies)
{
	struct inquiry *inquiry = context;
	struct snapshot_source source = overview_source(inquiry->inquiries->overview);
	json_t *stopping = remote_refuse_if(replies, "stopping"), *reply;
	const char *node;

	json_object_foreach(replies, node, reply) {
		uint32_t member = members_find(&source.plan->members, node);

		if (member != MEMBER_NONE)
			snapshot_add_reply(&inquiry->snapshot, &source, member, reply,
					   inquiry->asked_ns);
	}
	json_decref(replies);
	if (stopping != NULL)
		finish(inquiry, stopping);
	else if (!ask_again(inquiry))
		answer_here(inquiry);
}

static void
do_without_reference(struct inquiry *inquiry)
{
	json_t *refusal;

	snapshot_free(&inquiry->snapshot);
	refusal = ask_members(inquiry, inquiry->nodes);
	if (refusal != NULL)
		finish(inquiry, refusal);
}

/* Asking the reference */

/* This node's own status is newer than the reference's copy, and its list may be longer. */
static void
add_own_knowledge(struct inquiry *inquiry)
{
	struct snapshot_source source = overview_source(inquiry->inquiries->overview);
	const struct members *members = &source.plan->members;
	g_autofree uint32_t *chosen = NULL;
	struct error ignored;
	size_t count;

	members_choose(members, inquiry->nodes, &chosen, &count, &ignored);
	for (size_t i = 0; i < count; i++)
		if (chosen[i] == source.plan->self ||
		    members->list[chosen[i]].state == MEMBER_UNKNOWN)
			snapshot_add_held(&inquiry->snapshot, &source, chosen[i]);
}

static void ask_reference(struct inquiry *inquiry, uint32_t reference, uint32_t cursor);

static void
take_page(struct inquiry *inquiry, uint32_t reference, const json_t *reply)
{
	struct status_request next = {0};
	struct error err;

	if (fields_read(reply, status_request_fields, &next, &err) < 0 ||
	    !snapshot_add_packed(&inquiry->snapshot, payload_of(reply), inquiry->asked_ns) ||
	    inquiry->snapshot.count > MEMBERS_MAX) {
		do_without_reference(inquiry);
	} else if (next.cursor > 0) {
		ask_reference(inquiry, reference, next.cursor);
	} else {
		snapshot_set_reference(
			&inquiry->snapshot,
			inquiry->inquiries->setup->plan.members.list[reference].name);
		add_own_knowledge(inquiry);
		answer_here(inquiry);
	}
}

static void
take_answer(void *inquiry, json_t *reply)
{
	if (text_is(reply, "code", "unreachable") || text_is(reply, "code", "not_reference")) {
		json_decref(reply);
		do_without_reference(inquiry);
	} else {
		finish(inquiry, reply);
	}
}

static void
take_from_reference(void *context, UNUSED const char *node, json_t *reply)
{
	g_autofree struct call *call = context;
	struct inquiry *inquiry = call->inquiry;

	if (inquiry != NULL) {
		inquiry->call = NULL;
		if (reply_is_error(reply) || inquiry->question->at_reference)
			take_answer(inquiry, json_incref(reply));
		else
			take_page(inquiry, call->reference, reply);
	}
	json_decref(reply);
}

/* It gets half of the time that is left, so that the members can still be asked. */
static void
ask_reference(struct inquiry *inquiry, uint32_t reference, uint32_t cursor)
{
	const struct fleet_question *question = inquiry->question;
	const struct inquiries *inquiries = inquiry->inquiries;
	struct call *call = g_memdup2(&(struct call){inquiry, reference}, sizeof(*call));
	json_auto_t *request =
		question->at_reference
			? request_of("held_answer",
				     &(struct status_request){.question = question->name,
							      .request = inquiry->request})
			: request_of("held_statuses",
				     &(struct status_request){question->parts, inquiry->nodes,
							      cursor});
	json_t *refusal = remote_ask_for_client(
		inquiries->remote, inquiries->setup->plan.members.list[reference].name, request,
		begin_asking(inquiry) / 2, take_from_reference, call);

	if (refusal == NULL) {
		inquiry->call = call;
		return;
	}
	g_free(call);
	finish(inquiry, refusal);
}

static void
begin(struct inquiry *inquiry)
{
	struct overview *overview = inquiry->inquiries->overview;
	uint32_t reference = node_reference(overview_source(overview).node);

	snapshot_free(&inquiry->snapshot);
	if (reference == MEMBER_NONE)
		do_without_reference(inquiry);
	else if (overview_is_reference(overview))
		overview_answer(overview, inquiry->question, inquiry->request, NULL, take_answer,
				inquiry);
	else
		ask_reference(inquiry, reference, 0);
}

json_t *
inquire(struct inquiries *inquiries, struct query *query, const struct fleet_question *question,
	json_t *request, int64_t timeout_ns)
{
	const struct members *members = &inquiries->setup->plan.members;
	const json_t *nodes = json_object_get(request, "nodes");
	size_t weight = members->count;
	g_autofree uint32_t *chosen = NULL;
	struct inquiry *inquiry;
	struct error err;
	int rc = nodes != NULL ? members_choose(members, nodes, &chosen, &weight, &err) : 0;

	if (rc == 0 && inquiries->weight + weight > (query_trusts(query->uid) ? 2 : 1) * WEIGHT_MAX)
		rc = error_set(&err, EBUSY, "too many questions about the fleet are under way");
	if (rc < 0) {
		json_decref(request);
		return remote_refusal(rc, &err);
	}
	inquiry = g_new(struct inquiry, 1);
	*inquiry = (struct inquiry){inquiries,
				    query,
				    question,
				    request,
				    nodes,
				    weight,
				    .deadline_ns = local_now(inquiries->setup) + timeout_ns,
				    .snapshot.parts = question->parts};
	LIST_INSERT_HEAD(&inquiries->all, inquiry, entry);
	inquiries->weight += weight;
	begin(inquiry);
	return NULL;
}

/* A reference that has been given up will hardly answer. */
static void
tick(void *state, UNUSED int64_t now_ns)
{
	struct inquiries *inquiries = state;

	for (struct inquiry *next, *each = LIST_FIRST(&inquiries->all); each != NULL; each = next) {
		next = LIST_NEXT(each, entry);
		if (each->call == NULL ||
		    each->call->reference ==
			    node_reference(overview_source(inquiries->overview).node))
			continue;
		each->call->inquiry = NULL;
		each->call = NULL;
		begin(each);
	}
}

static void
stop(void *state)
{
	overview_drain(((struct inquiries *)state)->overview);
	g_free(state);
}

struct inquiries *
inquiries_start(struct services *services, struct overview *overview, struct remote *remote)
{
	struct inquiries *inquiries = g_new(struct inquiries, 1);

	*inquiries = (struct inquiries){services->setup, overview, remote};
	services_add(services, &(struct service){inquiries, stop, tick});
	return inquiries;
}
