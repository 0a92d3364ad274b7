/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * time_cadence EDGES APART_NS CPU CPU: two of sonded's poll cores run that many edges over memif,
 * which together begin an exchange every APART_NS. With 0 edges, two bare loops spin there instead.
 */
#include <glib.h>
#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

#include "../../support/fit_defaults.h"
#include "base/histogram.h"
#include "base/vector.h"
#include "link.h"
#include "sonded/dataplane/poller.h"

#define LEAD_NS (300 * NS_PER_MS) /* to set up in */
#define RUN_NS NS_PER_S
#define VISIT_US 50000
#define CATCH_UP_NS NS_PER_MS /* as the prober's */
#define GAP_NS 2000           /* sonded's default, unless a quarter of the cadence is less */

static struct run {
	int64_t edges, apart_ns, start_ns;
	int cpus[DIRECTIONS];
	/* The probing core's. */
	uint64_t completed;
	struct histogram late_ns;
} run;

struct edge {
	struct polled_session session;
	int64_t due_ns;
};

/* Returns when the next is due. What a long stall has missed is not made up for. */
static int64_t
note_lateness(int64_t due_ns, int64_t begun_ns, int64_t left_ns, int64_t cadence_ns)
{
	histogram_add(&run.late_ns, left_ns - due_ns);
	return MAX(due_ns, begun_ns - CATCH_UP_NS) + cadence_ns;
}

static void
on_exchange(void *context, const struct exchange *exchange)
{
	struct edge *edge = context;

	session_on_exchange(&edge->session, exchange);
	if (exchange->stage != EXCHANGE_PROMPT || exchange->sent_ns >= run.start_ns + RUN_NS)
		return;
	run.completed++;
	edge->due_ns = note_lateness(edge->due_ns, exchange->sent_ns,
				     exchange->passages[FORWARD][PART_FIRST].tx.ns,
				     run.edges * run.apart_ns);
}

static void
attach(struct poller *poller, struct polled_port *port, struct port *const ports[DIRECTIONS],
       enum direction way, unsigned int number)
{
	struct session_settings settings = link_edge(ports, way, number);
	struct fit_settings fit = fit_settings_default();
	struct edge *edge = g_new0(struct edge, 1);

	settings.gap_ns = MIN(GAP_NS, run.edges * run.apart_ns / 4);
	if (way == FORWARD) {
		settings.cadence_ns = run.edges * run.apart_ns;
		settings.start_ns = edge->due_ns = run.start_ns + number * run.apart_ns;
		settings.on_exchange = on_exchange;
		settings.context = edge;
		edge->session.reducer = reducer_create(&fit);
	}
	edge->session.poller = poller;
	edge->session.port = port;
	edge->session.end = session_create(&settings);
	poller_order(poller, &(struct order){ORDER_ATTACH, .session = &edge->session});
}

static void
run_pollers(void)
{
	static struct polled_port polled[DIRECTIONS];
	struct poller *pollers[DIRECTIONS];
	struct port *ports[DIRECTIONS];
	struct polled_session *session;
	struct error err;

	link_open(ports);
	run.start_ns = clock_ns(CLOCK_MONOTONIC_RAW) + LEAD_NS;
	for (int way = 0; way < DIRECTIONS; way++) {
		polled[way] = (struct polled_port){
			ports[way], engine_create(PROBE_BYTES_MIN, port_send_buffers(ports[way]))};
		require_success(poller_start(&(struct poller_settings){.cpu = run.cpus[way]},
					     &pollers[way], &err),
				&err);
		poller_order(pollers[way], &(struct order){ORDER_ADD_PORT, &polled[way]});
		for (unsigned int edge = 0; edge < run.edges; edge++)
			attach(pollers[way], &polled[way], ports, way, edge);
	}
	while (clock_ns(CLOCK_MONOTONIC_RAW) < run.start_ns + RUN_NS + VISIT_US * NS_PER_US) {
		usleep(VISIT_US);
		while (poller_take_slice(pollers[FORWARD], &session) != NULL)
			continue;
	}
	for (int way = 0; way < DIRECTIONS; way++)
		poller_stop(pollers[way]);
}

static void *
spin(void *cpu)
{
	int64_t due_ns = run.start_ns, now_ns;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(*(int *)cpu, &cpus);
	pthread_setaffinity_np(pthread_self(), sizeof(cpus), &cpus);
	while ((now_ns = clock_ns(CLOCK_MONOTONIC_RAW)) < run.start_ns + RUN_NS) {
		if (cpu == &run.cpus[FORWARD] && now_ns >= due_ns) {
			run.completed++;
			due_ns = note_lateness(due_ns, now_ns, now_ns, run.apart_ns);
		}
	}
	return NULL;
}

static void
run_bare_loops(void)
{
	pthread_t threads[DIRECTIONS];

	run.start_ns = clock_ns(CLOCK_MONOTONIC_RAW) + LEAD_NS;
	for (int way = 0; way < DIRECTIONS; way++)
		pthread_create(&threads[way], NULL, spin, &run.cpus[way]);
	while (clock_ns(CLOCK_MONOTONIC_RAW) < run.start_ns + RUN_NS)
		usleep(VISIT_US);
	for (int way = 0; way < DIRECTIONS; way++)
		pthread_join(threads[way], NULL);
}

int
main(int argc, char **argv)
{
	static const int percents[] = {50, 98, 99};

	if (argc != 5)
		return EXIT_BAD_INPUT;
	run.edges = strtol(argv[1], NULL, 10);
	run.apart_ns = strtol(argv[2], NULL, 10);
	for (int way = 0; way < DIRECTIONS; way++)
		run.cpus[way] = (int)strtol(argv[3 + way], NULL, 10);
	if (run.edges > 0)
		run_pollers();
	else
		run_bare_loops();
	if (run.completed == 0)
		return EXIT_FAILED;
	printf("{\"completed_ratio\": %f", (double)run.completed * (double)run.apart_ns / RUN_NS);
	FOR_EACH(percent, percents, ARRAY_SIZE(percents))
		printf(", \"late_p%d_ns\": %" PRId64, *percent,
		       histogram_quantile(&run.late_ns, *percent / 100.0));
	puts("}");
	return EXIT_FINE;
}
