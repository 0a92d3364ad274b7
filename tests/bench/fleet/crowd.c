/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Plays the members of a large fleet of 8 rails, over real CURVE connections, towards two real
 * daemons: the reference r0 and the relay r1, which are at PORT and the next. The other voters are
 * played too, each with the reports of those for which it relays. All clocks are this host's.
 *
 * Usage: crowd ACTIVE PORT KEY_FILE BOOT_ID SECONDS
 * Every second it prints how many of r2 to r(ACTIVE-1) have had their time in the last two.
 */
#include <stdlib.h>
#include <sys/resource.h>
#include <zmq.h>

#include "base/log.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "channel/control_frame.h"
#include "channel/curve_socket.h"
#include "channel/protocol.h"
#include "fleet/member_list.h"
#include "made_status.h"
#include "node/message.h"

#define RAILS MADE_RAILS
#define REAL_DAEMONS 2
#define HALF_WIDTH_NS 2000
#define BALLOT_PERIOD_NS (500 * NS_PER_MS)
/* As in a daemon: an answer is overdue after these. */
#define BALLOT_OVERDUE_NS (750 * NS_PER_MS)
#define TIME_OVERDUE_NS (450 * NS_PER_MS)
/* The voters get their seats before the others come. */
#define SEATING_NS (2 * NS_PER_S)

struct player {
	void *socket; /* NULL if a played voter relays for it */
	struct ballot ballot;
	int64_t serial, held_serial, status_ns, solved_ns, answered_ballot_ns;
	struct edge_report *edges;
	size_t edge_count;
	struct made_edge *neighbours; /* among the players */
	size_t neighbour_count;
	GBytes *statuses[STATUS_PARTS];
};

static struct members members;
static struct player *players;
static uint64_t boot_id;
static int64_t started_ns, period_ns = REFRESH_NS;

static int64_t
now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC_RAW);
}

/* A voter relays for every 254th member. */
static uint32_t
voter_of(uint32_t member)
{
	return 1 + (member - 1) % (VOTERS_DEFAULT - 1);
}

static void
lay_edges(void)
{
	const struct graph graph = {.member_count = members.count};

	for (uint32_t rail = 0; rail < RAILS; rail++) {
		size_t count;
		g_autofree struct graph_edge *edges =
			graph_edges(&graph, GRAPH_ALL_MEMBERS, rail, RAILS, &count);

		for (size_t i = 0; i < count; i++) {
			/* The real daemons have nobody to probe, so their edges are turned round.
			 */
			bool turns = edges[i].src < REAL_DAEMONS;
			struct player *src = &players[turns ? edges[i].dst : edges[i].src];

			*APPEND(src->edges, src->edge_count) = (struct edge_report){
				members.list[turns ? edges[i].src : edges[i].dst].id, boot_id, rail,
				true};
			for (int end = 0;
			     end < 2 && MIN(edges[i].src, edges[i].dst) >= REAL_DAEMONS; end++) {
				struct player *near =
					&players[end == 0 ? edges[i].src : edges[i].dst];

				*APPEND(near->neighbours, near->neighbour_count) =
					(struct made_edge){end == 0 ? edges[i].dst : edges[i].src,
							   rail, end == 0};
			}
		}
	}
	for (uint32_t member = REAL_DAEMONS; member < members.count; member++)
		for (enum status_part part = 0; part < STATUS_PARTS; part++)
			players[member].statuses[part] =
				made_status(part, member, players[member].neighbours,
					    players[member].neighbour_count);
}

static void
send_as(uint32_t member, enum message_type type, const void *body)
{
	json_auto_t *message = message_to_json(type, body);

	json_object_set_new(message, "from", json_string(members.list[member].name));
	json_object_set_new(message, "protocol", json_integer(CONTROL_PROTOCOL));

	g_autoptr(GBytes) frame = control_frame_encode(message);

	zmq_send(players[member].socket, blob_of(frame).start, blob_of(frame).bytes, ZMQ_DONTWAIT);
}

static GBytes *
make_report(uint32_t member)
{
	static const char *ports[RAILS] = {"verbs:mlx5_0:1", "verbs:mlx5_1:1", "verbs:mlx5_2:1",
					   "verbs:mlx5_3:1", "verbs:mlx5_4:1", "verbs:mlx5_5:1",
					   "verbs:mlx5_6:1", "verbs:mlx5_7:1"};
	struct player *player = &players[member];
	int64_t t_ns = now_ns();
	bool has_status = t_ns >= player->status_ns || player->held_serial == 0;
	/* Routes are sent again only when they change. */
	size_t part_count = player->held_serial == 0 ? STATUS_PARTS : STATUS_ROUTES;
	struct status_report statuses[] = {
		{STATUS_HOST, blob_of(player->statuses[STATUS_HOST])},
		{STATUS_LINKS, blob_of(player->statuses[STATUS_LINKS])},
		{STATUS_ROUTES, blob_of(player->statuses[STATUS_ROUTES])}};
	struct report report = {
		member_claim(&members.list[member]),
		boot_id,
		1,
		++player->serial,
		t_ns - started_ns,
		.ports = ports,
		.port_count = RAILS,
		.edges = player->edges,
		.edge_count = player->edge_count,
		.tells_timescale = t_ns > player->solved_ns + period_ns + TIME_OVERDUE_NS,
		.held_serial = player->held_serial,
		.statuses = statuses,
		.status_count = has_status ? part_count : 0,
		.wall = {{t_ns, clock_ns(CLOCK_REALTIME) + random() % NS_PER_MS, 1000, 1000},
			 true,
			 NS_PER_MS + random() % (30 * NS_PER_MS)}};

	if (has_status)
		player->status_ns = MAX(player->status_ns, t_ns - period_ns) + NS_PER_S;
	for (size_t i = 0; i < player->edge_count; i++) {
		/* Each edge is lopsided by its own amount, and has a little noise. */
		int64_t error_ns = (int64_t)((player->edges[i].dst_id + member) % 101) - 50 +
				   random() % 11 - 5;

		player->edges[i].offset = offset_compact(
			&(struct offset){t_ns, error_ns, -HALF_WIDTH_NS, HALF_WIDTH_NS,
					 random() % 11 - 5, -900, 900});
	}
	return fields_pack(report_fields, &report);
}

static void
report(uint32_t member)
{
	g_autoptr(GPtrArray) packed = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	bool relays = member < VOTERS_DEFAULT && now_ns() > started_ns + SEATING_NS &&
		      now_ns() < players[member].answered_ballot_ns + BALLOT_OVERDUE_NS;
	struct reports_message bundle = {0};

	for (uint32_t each = member; each < members.count && (relays || each == member);
	     each += VOTERS_DEFAULT - 1) {
		g_ptr_array_add(packed, make_report(each));
		*APPEND(bundle.reports, bundle.count) = blob_of(packed->pdata[packed->len - 1]);
	}
	send_as(member, MESSAGE_REPORTS, &bundle);
	g_free(bundle.reports);
}

static void
vote(uint32_t member)
{
	struct ballot *ballot = &players[member].ballot;

	ballot->serial++;
	ballot->sent_ns = now_ns();
	send_as(member, MESSAGE_BALLOT, ballot);
}

static void
take_ballot(uint32_t member, const struct ballot *theirs)
{
	struct ballot *ours = &players[member].ballot;
	bool is_news = ours->heard_run == 0 ||
		       ours->stance.stored_id != theirs->stance.version.id ||
		       (theirs->has_page && !theirs->page.is_last);

	players[member].answered_ballot_ns = theirs->echo_ns;
	ours->heard_run = theirs->run_id;
	ours->echo_ns = theirs->sent_ns;
	ours->stance.version = theirs->stance.version;
	ours->stance.stored_id = theirs->stance.version.id;
	if (theirs->has_page)
		ours->stance.roster_epoch = theirs->page.until;
	if (is_news)
		vote(member);
}

static void
take_time(const struct time_message *time)
{
	period_ns = time->period_ns;
	for (size_t i = 0; i < time->solution_count; i++) {
		struct player *player =
			&players[members_find_id(&members, time->solutions[i].member_id)];

		player->held_serial = time->solutions[i].held_serial;
		if (time->has_timescale && time->solutions[i].has_offset)
			player->solved_ns = now_ns();
	}
}

static void
receive(uint32_t member)
{
	static struct message message;
	zmq_msg_t frame;

	zmq_msg_init(&frame);
	while (zmq_msg_recv(&frame, players[member].socket, ZMQ_DONTWAIT) >= 0) {
		json_auto_t *json = control_frame_decode(
			(struct blob){zmq_msg_data(&frame), zmq_msg_size(&frame)});

		if (message_from_json(json, &message) != MESSAGE_TAKEN)
			continue;
		if (message.type == MESSAGE_BALLOT)
			take_ballot(member, &message.ballot);
		else if (message.type == MESSAGE_TIME)
			take_time(&message.time);
		message_clear(&message);
	}
	zmq_msg_close(&frame);
}

static void
print_solved(void)
{
	unsigned int solved = 0;

	for (uint32_t member = REAL_DAEMONS; member < members.count; member++)
		solved += players[member].solved_ns > now_ns() - 2 * NS_PER_S;
	printf("%u\n", solved);
	fflush(stdout);
}

static void
run(int64_t until_ns)
{
	int64_t report_ns = started_ns, vote_ns = started_ns, print_ns = started_ns + NS_PER_S;

	for (int64_t t_ns; (t_ns = now_ns()) < until_ns; g_usleep(20000)) {
		uint32_t count = t_ns > started_ns + SEATING_NS
					 ? members.count
					 : MIN(members.count, VOTERS_DEFAULT);

		for (uint32_t member = REAL_DAEMONS; member < count; member++) {
			if (players[member].socket == NULL)
				continue;
			receive(member);
			if (t_ns >= vote_ns)
				vote(member);
			if (t_ns >= report_ns)
				report(member);
		}
		if (t_ns >= print_ns)
			print_solved();
		print_ns += t_ns >= print_ns ? NS_PER_S : 0;
		vote_ns += t_ns >= vote_ns ? BALLOT_PERIOD_NS : 0;
		report_ns = t_ns >= report_ns ? MAX(report_ns + period_ns, t_ns) : report_ns;
	}
}

static void
connect_players(const struct cluster_key *key)
{
	void *context = zmq_ctx_new();

	for (uint32_t member = REAL_DAEMONS; member < members.count; member++) {
		bool votes = member < VOTERS_DEFAULT;
		const struct endpoint *upstream = &members.list[votes ? 0 : 1].address;

		members.list[member].rank = member;
		if (!votes && voter_of(member) != 1)
			continue;
		players[member].socket = curve_caller(context, key);
		players[member].ballot = (struct ballot){member_claim(&members.list[member]),
							 boot_id,
							 1,
							 .stance = {STANDING_FOLLOWS, true, votes},
							 .has_named = true,
							 .named = member_claim(&members.list[0]),
							 .asks = true,
							 .attends = true,
							 .supports = votes,
							 .loyal_for_ns = votes ? 3 * NS_PER_S : 0};
		curve_connect(players[member].socket, upstream->host, upstream->port);
	}
}

int
main(int argc, char **argv)
{
	struct cluster_key key;
	struct rlimit files;
	struct error err;

	if (argc != 6)
		return EXIT_BAD_INPUT;

	g_autofree char *nodes =
		g_strdup_printf("r[0-%ld]=127.0.0.1", strtol(argv[1], NULL, 10) - 1);

	if (cluster_key_load(argv[3], &key, &err) < 0 ||
	    members_parse(nodes, strtoul(argv[2], NULL, 10), &members, &err) < 0)
		return log_failure(-EINVAL, &err);
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	boot_id = strtoull(argv[4], NULL, 16);
	members.list[0].rank = 0;
	players = g_new0(struct player, members.count);
	lay_edges();
	connect_players(&key);
	started_ns = now_ns();
	run(started_ns + strtol(argv[5], NULL, 10) * NS_PER_S);
	return EXIT_FINE;
}
