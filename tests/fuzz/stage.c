/* SPDX-License-Identifier: BSD-3-Clause */
#include "stage.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "channel/control_frame.h"
#include "channel/validator.h"
#include "client/publisher.h"
#include "fleet/stored_fleet.h"
#include "fuzz.h"
#include "sonded/control/loop_worker.h"
#include "sonded/control/wiring.h"
#include "sonded/dataplane/ports.h"
#include "sonded/services/remote.h"

#define START_NS (1000 * NS_PER_S)
#define STEP_MS 250
#define WAIT_MAX_MS 4000
#define LINES_MAX 48
#define TURNS_MAX 200
#define RUNS_MAX 256
#define TASKS_MAX 64

#define SETS " cpuset=\"0x1\" complete_cpuset=\"0x1\" nodeset=\"0x1\" complete_nodeset=\"0x1\""
#define DEVICE(address, kind)                                                                      \
	"<object type=\"PCIDev\" pci_busid=\"0000:" address ":00.0\" pci_type=\"" kind             \
	" [0000:0000] 00\"/>"
#define GPU_AND_NIC(bus)                                                                           \
	"<object type=\"Bridge\" bridge_type=\"0-1\" bridge_pci=\"0000:[" bus "0-" bus             \
	"f]\">" DEVICE(bus "1", "0302 [10de:2330]")                                                \
		DEVICE(bus "2", "0207 [15b3:1021]") "</object>"

static const char topology[] = "<topology version=\"2.0\"><object type=\"Machine\"" SETS ">"
			       "<object type=\"NUMANode\" os_index=\"0\"" SETS "/>"
			       "<object type=\"PU\" os_index=\"0\"" SETS "/>" GPU_AND_NIC("1")
				       GPU_AND_NIC("2") "</object></topology>";

static struct stage {
	struct daemon daemon;
	bool mirrored;
	struct validator validator;
	json_t *inbox, *ask_serials;
	struct solve_job *job;
	uint64_t stored_id;
	struct staged_run {
		struct node_session *run;
		bool measures, stopped;
	} runs[RUNS_MAX];
	size_t task_count;
	struct task tasks[TASKS_MAX];
} stage;

/* Whatever the daemon sends, writes or answers must be JSON that can be read again. */
static json_t *
through_text(json_t *value)
{
	char *text = json_dumps(value, RECORD_DUMP_FLAGS);
	json_error_t failure;
	json_t *copy;

	require(text != NULL);
	copy = json_loads(text, 0, &failure);
	require(copy != NULL || json_error_code(&failure) == json_error_stack_overflow);
	free(text);
	json_decref(value);
	return copy;
}

/* The linker takes these in place of channel.c and loop_worker.c. */

const char *const channel_counter_names[CHANNEL_COUNTERS] = {"sent"};

bool
channel_send(UNUSED struct channel *channel, const char *to, json_t *message)
{
	const char *type = json_string_value(json_object_get(message, "type"));
	bool asks = strcmp(type, "ask") == 0, to_self = strcmp(to, "a") == 0;

	if (members_find(&stage.daemon.setup.plan.members, to) == MEMBER_NONE) {
		json_decref(message);
		return false;
	}
	if (asks && !to_self)
		json_array_append(stage.ask_serials, json_object_get(message, "serial"));
	if (to_self || (stage.mirrored && (asks || strcmp(type, "answer") == 0))) {
		json_object_set_new(message, "from", json_string(to));
		json_array_append_new(stage.inbox, message);
	} else {
		g_autoptr(GBytes) frame = control_frame_encode(message);

		require(frame != NULL);
		json_decref(message);
	}
	return true;
}

void
channel_expect_call(UNUSED struct channel *channel, UNUSED const char *from)
{
}

bool
channel_has_heard(UNUSED const struct channel *channel, UNUSED const char *name)
{
	return true;
}

int
channel_set_keys(UNUSED struct channel *channel, UNUSED const struct keyring *keys,
		 UNUSED struct error *err)
{
	return 0;
}

uint64_t
channel_count(UNUSED const struct channel *channel, UNUSED enum channel_counter counter)
{
	return 0;
}

const json_t *
channel_complaints(UNUSED const struct channel *channel)
{
	return stage.validator.complaints;
}

int
loop_worker_start(struct loop_worker *worker, UNUSED sd_event *loop, UNUSED const char *name,
		  UNUSED void (*discard)(void *context), UNUSED struct error *err)
{
	worker->worker = (struct worker *)&stage;
	return 0;
}

bool __real_worker_submit(struct worker *worker, const struct task *task);
bool __wrap_worker_submit(struct worker *worker, const struct task *task);

bool
__wrap_worker_submit(struct worker *worker, const struct task *task)
{
	if (worker != (struct worker *)&stage)
		return __real_worker_submit(worker, task);
	if (stage.task_count == TASKS_MAX)
		return false;
	stage.tasks[stage.task_count++] = *task;
	return true;
}

void
loop_worker_stop(UNUSED struct loop_worker *worker)
{
	while (stage.task_count > 0) {
		struct task task = stage.tasks[--stage.task_count];

		task.work(task.context);
		task.done(task.context);
	}
}

/* --wrap puts this in place of the journal's own. */
void __wrap_journal_write(struct journal *journal, json_t *record, int64_t logged_ns);

void
__wrap_journal_write(UNUSED struct journal *journal, json_t *record, UNUSED int64_t logged_ns)
{
	require(record != NULL);
	json_decref(through_text(record));
}

static bool
send_message(UNUSED void *context, const char *to, json_t *message)
{
	return channel_send(NULL, to, message);
}

static void
journal(void *context, json_t *record, bool own)
{
	struct daemon *daemon = context;

	if (own)
		journal_io_write(&daemon->journal, record);
	else
		json_decref(through_text(record));
}

static void *
start_edge(UNUSED void *context, struct node_session *run, const struct edge_order *order,
	   struct error *err)
{
	require(order->port < stage.daemon.plane.port_count && order->session.cadence_ns >= 0);
	require(order->session.probe_bytes >= PROBE_BYTES_MIN &&
		order->session.probe_bytes <= stage.daemon.setup.config.probe_bytes);
	require(order->session.gap_ns >= 0 && order->session.gap_ns <= GAP_MAX_NS);
	for (struct staged_run *slot = stage.runs; slot < stage.runs + RUNS_MAX; slot++)
		if (slot->run == NULL) {
			*slot = (struct staged_run){run, order->session.limit > 0};
			return slot;
		}
	error_set(err, ENOSPC, "too many edges");
	return NULL;
}

static void
stop_edge(UNUSED void *context, void *handle)
{
	struct staged_run *slot = handle;

	require(slot->run != NULL && !slot->stopped);
	slot->stopped = true;
}

static void
set_cadence(UNUSED void *context, void *handle, int64_t cadence_ns)
{
	require(!((struct staged_run *)handle)->stopped && cadence_ns > 0);
}

static void
pass_question(UNUSED void *context, void *handle, const struct question *question)
{
	require(!((struct staged_run *)handle)->stopped && question->count <= FATES_PER_RECEIPT);
}

static void
pass_receipt(void *context, void *handle, const struct receipt *receipt)
{
	pass_question(context, handle, &receipt->about);
}

static uint64_t
count_round_trips(UNUSED void *context, void *handle)
{
	require(!((struct staged_run *)handle)->stopped);
	return 0;
}

static void
solve(UNUSED void *context, struct solve_job *job)
{
	require(stage.job == NULL);
	stage.job = job;
}

static void
publish(UNUSED void *context, const struct node_time *time)
{
	const struct offset *cluster = &time->cluster;

	require(time->state == TIME_NONE ||
		(cluster->lo_ns <= cluster->ns && cluster->ns <= cluster->hi_ns));
}

/* What it stores must be readable at the next start. */
static void
store_fleet(UNUSED void *context, GBytes *packed, uint64_t electorate_id)
{
	json_auto_t *json = through_text(stored_fleet_to_json(blob_of(packed)));
	g_autoptr(GBytes) again = stored_fleet_from_json(json);

	require(again != NULL && g_bytes_equal(again, packed));
	g_bytes_unref(packed);
	stage.stored_id = electorate_id;
}

static void
receive(json_t *message)
{
	if (node_receive(stage.daemon.node, message, local_now(&stage.daemon.setup)) ==
	    MESSAGE_UNKNOWN_TYPE)
		services_on_message(&stage.daemon.services, message);
	json_decref(message);
}

static void
finish_work(void)
{
	struct solve_job *job = stage.job;

	node_fleet_stored(stage.daemon.node, stage.stored_id);
	stage.job = NULL;
	if (job != NULL) {
		job->rc = solver_solve(stage.daemon.solver, &job->problem, job->nodes);
		node_solved(stage.daemon.node, local_now(&stage.daemon.setup));
	}
	for (struct staged_run *slot = stage.runs; slot < stage.runs + RUNS_MAX; slot++) {
		if (slot->measures)
			node_session_finished(slot->run);
		if (slot->stopped) {
			node_session_stopped(slot->run);
			*slot = (struct staged_run){0};
		}
	}
	loop_worker_stop(NULL);
}

void
stage_settle(void)
{
	for (int turn = 0; turn < TURNS_MAX; turn++) {
		json_t *message;
		bool busy;

		node_tick(stage.daemon.node, local_now(&stage.daemon.setup));
		finish_work();
		busy = sd_event_run(stage.daemon.setup.loop, 0) > 0;
		message = json_incref(json_array_get(stage.inbox, 0));
		if (json_array_remove(stage.inbox, 0) == 0)
			receive(message);
		else if (!busy)
			return;
	}
}

void
stage_wait(int64_t duration_ms)
{
	struct daemon *daemon = &stage.daemon;

	for (int64_t left_ms = MIN(duration_ms, WAIT_MAX_MS); left_ms > 0; left_ms -= STEP_MS) {
		daemon->setup.config.clock.offset_ns += MIN(left_ms, STEP_MS) * NS_PER_MS;
		services_tick(&daemon->services, local_now(&daemon->setup));
		stage_settle();
	}
}

void
stage_deliver(json_t *message)
{
	json_int_t place = json_integer_value(json_object_get(message, "serial"));
	json_t *serial = json_array_get(stage.ask_serials, place);
	struct envelope envelope;

	if (!envelope_read(message, &envelope) ||
	    validator_check(&stage.validator, &envelope) != CHANNEL_RECEIVED) {
		json_decref(message);
		return;
	}
	if (json_object_get(message, "reply") != NULL && serial != NULL)
		json_object_set(message, "serial", serial);
	receive(message);
	stage_settle();
}

static void
check_reply(struct query_client *client, json_t *reply)
{
	struct stage_client *own = CONTAINER_OF(client, struct stage_client, client);
	bool is_news = client->streams && json_object_get(reply, "v") != NULL;

	require(json_is_object(reply) && (is_news || own->unanswered-- > 0));
	/* Another member's reply is passed on as it is. */
	if (stage.mirrored && !is_news && reply_is_error(reply))
		require(json_string_length(json_object_get(reply, "code")) > 0 &&
			json_string_length(json_object_get(reply, "error")) > 0);
	json_decref(through_text(reply));
}

struct stage_client
stage_client(uid_t uid)
{
	return (struct stage_client){.client = {.send = check_reply,
						.uid = uid,
						.lasting = uid != QUERY_NO_UID,
						.can_stream = uid != QUERY_NO_UID}};
}

void
stage_ask(struct stage_client *client, const char *text, size_t bytes)
{
	client->unanswered++;
	query_submit_text(&stage.daemon.services.queries, &client->client, text, bytes);
	stage_settle();
	require((client->unanswered == 0) == LIST_EMPTY(&client->client.pending));
}

void
stage_play(const uint8_t *data, size_t size, void (*play)(const char *line, size_t bytes))
{
	const char *line = (const char *)data, *end = line + size;

	for (int count = 0; line < end && count < LINES_MAX; count++) {
		const char *stop = memchr(line, '\n', end - line) ?: end;

		if (stop > line)
			play(line, stop - line);
		line = MIN(stop, end - 1) + 1;
	}
}

static void
fill_with_seven(void *bytes, size_t size)
{
	memset(bytes, 0, size);
	*(uint8_t *)bytes = 7;
}

/* What no input changes: the settings, the files, and an open port that is never polled. */
static void
prepare(struct daemon *daemon)
{
	static randombytes_implementation sevens = {.buf = fill_with_seven};
	struct daemon_port *port = &daemon->plane.ports[0];
	struct port_settings settings = {.paths = 1, .payload_bytes = PROBE_BYTES_MIN};
	json_t *run = run_record_create("a", 1, false, NULL);
	struct error err;
	sigset_t hangup;

	/* The loop takes it through a signalfd. */
	sigemptyset(&hangup);
	sigaddset(&hangup, SIGHUP);
	sigprocmask(SIG_BLOCK, &hangup, NULL);
	randombytes_set_implementation(&sevens);
	/* Or else hwloc would scan this machine for every input. */
	setenv("HWLOC_XMLFILE", fuzz_file("host.xml", topology, strlen(topology)), true);
	setenv("HWLOC_PLUGINS_PATH", "/nonexistent", true);
	daemon->setup.flags = json_pack("{ss ss ss ss si}", "name", "a", "nodes",
					"a=127.0.0.1,b=127.0.0.1,c=127.0.0.1", "port", "udp:lo",
					"dir", fuzz_folder(), "tokens", 2);
	json_object_set_new(daemon->setup.flags, "chrony_socket",
			    json_sprintf("%s/none", fuzz_folder()));
	daemon_wire(daemon);
	require(setup_read(daemon->setup.flags, &daemon->setup, &err) == 0 &&
		ports_find(&daemon->plane, &err) == 0);
	settings.spec = port->spec;
	require(port_open(&settings, &port->polled.port, &err) == 0);
	port->polled.engine = engine_create(PROBE_BYTES_MIN, NULL);
	port->status.link_up = true;
	daemon->setup.boot_id = 1;
	daemon->setup.run_dir_fd = daemon->setup.state_dir_fd =
		open(fuzz_folder(), O_RDONLY | O_DIRECTORY);
	require(publisher_open(fuzz_folder(), &daemon->publisher, &err) == 0);
	require(journal_open(fuzz_folder(), &daemon->setup.config.journal, run, 0,
			     &daemon->journal.journal, &err) == 0);
	json_decref(run);
	/* This cancels the machine's clock, and leaves the offset. */
	daemon->setup.config.clock.rate_error = -1;
}

static struct wall_claim
read_wall(void *context)
{
	int64_t now_ns = local_now(&((struct daemon *)context)->setup);

	return (struct wall_claim){{now_ns, 1790000000 * NS_PER_S + now_ns}, true, NS_PER_MS};
}

struct daemon *
stage_open(bool mirrored)
{
	static const struct node_actions actions = {
		send_message, journal,           start_edge, stop_edge, set_cadence, pass_question,
		pass_receipt, count_round_trips, solve,      publish,   store_fleet, read_wall,
	};
	struct daemon *daemon = &stage.daemon;
	struct node_settings settings = {.boot_id = 1};
	struct error err;

	if (daemon->setup.flags == NULL)
		prepare(daemon);
	plan_free(&daemon->setup.plan);
	require(plan_create(&daemon->setup.config.plan, "a", NULL, &daemon->setup.plan, &err) == 0);
	stage.mirrored = mirrored;
	stage.stored_id = 0;
	validator_init(&stage.validator, &daemon->setup.plan.members, "a");
	stage.inbox = json_array();
	stage.ask_serials = json_array();
	daemon->setup.config.clock.offset_ns = START_NS;
	settings.cadence_ns = AUTO_CADENCE_MIN_NS;
	settings.keeps_to_budgets = true;
	settings.probe_budget_per_s = daemon->setup.config.probe_budget_per_s;
	settings.holdover_ns = NS_PER_S;
	settings.probe_bytes = daemon->setup.config.probe_bytes;
	settings.fit = daemon->setup.config.fit;
	daemon->journal.node = daemon->plane.node = daemon->node =
		node_create(&settings, &daemon->setup.plan, &actions, daemon, START_NS);
	daemon->solver = solver_create();
	node_wall_reading(daemon->node, &(struct wall_reading){START_NS, 1800000000 * NS_PER_S});
	node_set_port(daemon->node, 0, &(struct greeting_port){"udp:lo", "0", true, .paths = 1});
	require(sd_event_new(&daemon->setup.loop) == 0 && daemon_start_services(daemon, &err) == 0);
	stage_settle();
	return daemon;
}

void
stage_close(void)
{
	struct daemon *daemon = &stage.daemon;

	node_stop(daemon->node, local_now(&daemon->setup));
	finish_work();
	remote_abandon(daemon->remote);
	services_stop(&daemon->services);
	node_destroy(daemon->node);
	solver_destroy(daemon->solver);
	daemon->setup.loop = sd_event_unref(daemon->setup.loop);
	unlinkat(daemon->setup.state_dir_fd, "leases.jsonl", 0);
	validator_free(&stage.validator);
	json_decref(stage.inbox);
	json_decref(stage.ask_serials);
}
