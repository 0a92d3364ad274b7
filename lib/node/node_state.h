/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/queue.h>

#include "base/nanotime.h"
#include "estimate/edge_tracker.h"
#include "fleet/election.h"
#include "fleet/neighbours.h"
#include "fleet/random_id.h"
#include "node/message.h"
#include "node/wall_watch.h"

/* The inside of a node, shared by its parts. Each part calls only those declared before it. */

/* While edges are new, everything repeats faster, so that the first estimate comes soon. */
#define HURRY_NS (1500 * NS_PER_MS)
/* Below a connection's timeout, so one that ends within it was closed by the peer. */
#define HEARD_FOR_NS (2500 * NS_PER_MS)
#define TROUBLE_SIZE 512

struct node_session {
	struct node *node;
	struct edge *edge; /* NULL once it is stopping */
	void *handle;
	struct edge_tracker *tracker; /* only at the probing end of a standing edge */
	uint64_t peer_boot_id;
	int64_t cadence_ns;
	struct measurement measurement; /* `done` is NULL for a standing edge */
};

/* An edge that this node offers or answers. It outlasts a session when the peer restarts. */
struct edge {
	struct peer *peer;
	bool probes;
	bool wanted; /* a mark, while edges are compared with a greeting or the plan */
	unsigned int port;
	char peer_port[PORT_NAME_SIZE];
	uint64_t nonce, peer_nonce;
	struct greeting_answer answer; /* at the end that reflects */
	int64_t offered_cadence_ns;    /* at the end that reflects; 0 for a measurement */
	struct node_session *session;
	struct measurement measurement; /* `done` is NULL for a standing edge */
	bool has_record;
	struct edge_record last_record;
	int64_t last_record_ns; /* when it came */
	char trouble[TROUBLE_SIZE];
	LIST_ENTRY(edge) entry;
};

struct peer {
	char name[NODE_NAME_SIZE];
	uint32_t member;
	enum member_state state; /* when the graph was last laid */
	bool neighbour;
	bool reached; /* our last greeting could leave */
	bool hung_up; /* its connection closed right after its last greeting */
	bool silent;  /* and that has been logged */
	bool plan_differs;
	int64_t greet_ns; /* when the next greeting is due */
	int64_t heard_ns; /* or when we began to wait */
	/* From its last greeting; run_id is 0 before the first. */
	uint64_t run_id, serial, boot_id;
	bool probes;
	int64_t budget_cadence_ns;
	int stalled_percent;
	unsigned int probe_bytes;
	unsigned int port_count;
	struct greeting_port *ports;
	LIST_HEAD(, edge) edges;
	LIST_ENTRY(peer) entry;
};

struct timekeeper {
	struct node_time time;
	bool has_model;
	bool superseded; /* the reference keeps another timescale, which has yet to reach us */
	struct offset to_reference;  /* the reference's clock minus ours */
	enum node_outcome shortfall; /* why the leader's last answer gave no time */
	int64_t tick_ns, clock_record_ns, wall_record_ns;
	struct wall_watch wall;
	struct fleet_utc fleet_utc;      /* as the reference last told it */
	int64_t follows_wall_ns;         /* when it last had reason to feed chrony; or 0 */
	struct keep_message unconfirmed; /* records that the next member has yet to confirm */
	size_t batch_size;               /* how many of them were last sent, */
	int64_t batch_ns;                /* and when */
	bool copy_has_gap;               /* a wall record has been left out of them */
};

struct membership {
	uint32_t next_member; /* who keeps copies of this node's records; or MEMBER_NONE */
	int64_t graph_ns;     /* when the graph may next be laid anew */
	int64_t list_trusted_until_ns;
	/* As last given to store_fleet(), or passed over. */
	uint64_t stored_id, stored_changes;
	bool stored_as_voter;
	int64_t store_ns;
};

struct explanation {
	char *source_trouble;
	struct endpoint namesake; /* of the daemon that had this node's name first */
	int64_t namesake_until_ns;
	int64_t well_ns; /* when there was last nothing to explain */
	enum told {
		TOLD_NOTHING,
		TOLD_NO_REFERENCE,
		TOLD_NAMESAKE
	} told; /* in the log, since then */
};

struct reporting {
	uint32_t upstream, reference; /* as at the last tick */
	int64_t serial, report_ns;
	bool urgent;
	/* From the last answer. */
	int64_t answered_ns, period_ns, held_serial;
	bool leader_knows_timescale;
	struct held_status status;
	int64_t status_serials[STATUS_PARTS]; /* of the first report after each was set */
	GBytes **waiting;                     /* a vector of reports that are to go upstream */
	size_t waiting_count, waiting_bytes;
};

struct reported_edge {
	uint32_t dst;
	uint8_t port;
	bool broken; /* its stamps break the assumptions, so it has no offset */
	uint64_t dst_boot_id;
	struct offset offset;
};

/* What the reference knows of one member. */
struct reporter {
	uint64_t boot_id;
	bool on_broken_edge;  /* when the running solve began; */
	uint64_t job_boot_id; /* and its boot then */
	uint32_t via;         /* its relay, or itself */
	uint64_t run_id, former_run_id;
	int64_t serial, held_serial, uptime_ns;
	bool has_double; /* another daemon has its name, and that has been logged */
	struct held_status status;
	char **ports;
	struct reported_edge *edges;
	size_t port_count, edge_count;
	/* The last solve's result, and the boot that it applies to. */
	uint64_t solved_boot_id;
	struct solver_node solved;
	bool has_told_timescale, has_anchor;
	struct offset anchor; /* that timescale minus its clock */
	struct timescale timescale;
	/* As last reported; when the running solve began; and moved to the reference's clock. */
	struct wall_claim wall, job_wall, placed_wall;
	bool has_placed_wall;
};

struct reference {
	bool leading;
	bool is_forced;             /* and it has yet to begin its own timescale */
	struct timescale timescale; /* its id is 0 while the leader is still joining */
	int64_t leading_since_ns;
	int64_t reached_ns;          /* when it last had no reason to resign */
	struct reporter **reporters; /* a vector by member; NULL if it has not reported */
	size_t reporter_count;
	bool solving, job_outdated;
	bool starved; /* of memory for the last solve, and that has been logged */
	struct solve_job job;
	uint8_t *job_ports;
	int64_t solve_ns, next_solve_ns, period_ns;
	json_t *suspect_edges;
	struct fleet_utc utc;
};

struct node {
	struct node_settings settings;
	struct plan *plan;
	const struct node_actions *actions;
	void *context;
	int64_t now_ns, started_ns, hurry_until_ns;
	bool leaving, stopping;

	uint64_t run_id, serial;
	unsigned int port_count;
	struct greeting_port ports[GREETING_PORTS_MAX];
	unsigned int port_edges[GREETING_PORTS_MAX];
	int stalled_percent;
	int64_t load_serial, load_until_ns; /* of the latest notice of a bandwidth test */
	bool peers_outdated;
	int64_t peering_ns; /* when a peer next needs attention */
	LIST_HEAD(, peer) peers;
	struct message scratch; /* being received, or a hello being sent: too large for a stack */

	struct roster roster;
	struct neighbours neighbours;
	struct election *election;
	struct membership membership;
	struct explanation explanation;
	struct reporting reporting;
	struct timekeeper timekeeper;
	struct reference reference;
};

static inline const char *
member_name(const struct node *node, uint32_t member)
{
	return node->plan->members.list[member].name;
}

static inline const char *
own_name(const struct node *node)
{
	return member_name(node, node->plan->self);
}

/* False if it could not leave now. `body` is as for message_to_json(). */
static inline bool
node_send(struct node *node, const char *to, enum message_type type, const void *body)
{
	return node->actions->send(node->context, to, message_to_json(type, body));
}

/* A standing edge that this node probes, as opposed to a measurement. */
static inline bool
edge_standing(const struct edge *edge)
{
	return edge->probes && edge->measurement.done == NULL;
}

/* Acts on a message from this member, which has been decoded and checked. */
typedef void message_handler(struct node *node, uint32_t member, const struct message *message);

/* peer.c: the members that this node greets. */
struct peer *peer_find_or_add(struct node *node, uint32_t member);
void peer_greet_soon(struct node *node, struct peer *peer);
const struct greeting_port *far_port(const struct edge *edge);
/* The first of the edges that this node has with the member, or NULL. */
struct edge *first_edge_with(const struct node *node, uint32_t member);

/* load_notice.c. The last leaves in a slice only what is of use to the clock. */
void load_notice_take(struct node *node, int64_t serial, int64_t left_ns);
int64_t load_notice_left_ns(const struct node *node);
void load_notice_excuse(struct slice *slice);

/* edge.c: one edge's sessions, cadence and records. */
struct edge *edge_add(struct node *node, struct peer *peer, bool probes, unsigned int port,
		      const char *peer_port);
void edge_remove(struct node *node, struct edge *edge, const char *why);
void edge_start_probing(struct node *node, struct edge *edge, const struct greeting_port *far,
			const struct greeting_answer *answer);
void edge_start_reflecting(struct node *node, struct edge *edge, const struct greeting_port *far,
			   const struct greeting_offer *offer);
void edge_update_cadence(struct node *node, struct edge *edge, const struct greeting_port *far);
enum fit_status edge_live(const struct node *node, const struct edge *edge, struct offset *offset);
/* The size of the probes that this end offers. */
unsigned int edge_probe_bytes(const struct node *node, const struct edge *edge);
int64_t budget_cadence_ns(const struct node *node);
int64_t port_least_cadence_ns(const struct node *node, unsigned int port);
/* Of the edges that this node probes, if their other ends allow it. */
int64_t usual_cadence_ns(const struct node *node);
/* The period of reports and solves. */
int64_t refresh_ns(const struct node *node);
message_handler edge_take_window;

/* peering.c: whom to greet, and which edges follow from the greetings. */
void peering_replan(struct node *node);
int64_t peering_tick(struct node *node);
void peering_free(struct node *node);
message_handler peering_take_hello;

/* receipts.c: what became of probes that got no answer. */
message_handler receipts_take_question, receipts_take_receipt;

/* explain.c: why this node has no reference, or is kept out. */
void explain_tick(struct node *node);
void explain_to_namesake(struct node *node, const struct ballot *ballot);
void explain_free(struct node *node);
message_handler explain_take_namesake;

/* membership.c: the election, and what follows from the roster. */
void membership_start(struct node *node);
int64_t membership_tick(struct node *node);
void membership_store(struct node *node);
message_handler membership_take_ballot;

/* reporters.c: what the reference holds of each member. */
struct reporter *reporter_of(const struct node *node, uint32_t member); /* or NULL */
bool reporter_fresh(const struct node *node, const struct reporter *reporter);
void reporters_take(struct node *node, uint32_t via, const struct report *report);
void reporters_drop(struct node *node, uint32_t member);
void reporters_free(struct node *node);
void held_status_clear(struct held_status *status);

/* utc.c: UTC from the hosts' wall clocks. */
enum wall_standing {
	WALL_UNJUDGED,
	WALL_INSIDE,
	WALL_OUTSIDE,
};

struct wall_claim utc_own_claim(struct node *node);
/* On the reference: after each solve; and how a member's wall clock stood then. */
void utc_settle(struct node *node);
enum wall_standing utc_judge_wall(const struct node *node, uint32_t member, int64_t *error_ns);
void utc_take(struct node *node, const struct fleet_utc *utc, const struct offset *to_reference);
/* They add fields to a `now` reply, and to a clock record. */
void utc_describe(const struct node *node, int64_t now_ns, json_t *time);
void utc_add_to_record(const struct node *node, int64_t t_ns, json_t *clock);

/* time_records.c: clock, wall and timescale records, and their copies on the next member. */
struct clock_record own_clock_record(const struct node *node, int64_t t_ns);
void journal_clock(struct node *node, int64_t t_ns);
void journal_timescale(struct node *node, uint64_t previous_id, int64_t step_ns);
void records_send_copies(struct node *node);
void records_free_copies(struct node *node);
message_handler records_take_keep, records_take_kept;

/* timekeeper.c: keeping the time that the reference gives. */
int64_t timekeeper_tick(struct node *node);
void timekeeper_take_solution(struct node *node, const struct time_message *time,
			      const struct solution *solution);

/* succession.c: which timescale a new leader keeps, and when a leader gives way. */
void succession_settle_timescale(struct node *node);
void succession_review_reach(struct node *node);
/* Whether the timescale is a function of this node's clock, in its present boot. */
bool defined_here(const struct node *node, const struct timescale *timescale);

/* reports.c: reporting to the reference, and relaying for others. */
int64_t reports_tick(struct node *node);
void reports_take_own(struct node *node);
void reports_take_solution(struct node *node, const struct time_message *time,
			   const struct solution *solution);
void reports_free(struct node *node);
message_handler reports_take_bundle, reports_take_time;

/* reference.c: leading. */
int64_t reference_tick(struct node *node);
void reference_free(struct node *node);
