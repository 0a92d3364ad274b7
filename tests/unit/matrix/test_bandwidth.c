/* SPDX-License-Identifier: BSD-3-Clause */
/* The real leader and verdict of a bandwidth test, with a model in place of the hosts. */
#include <criterion/criterion.h>
#include <glib.h>

#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "matrix/matrix.h"
#include "matrix/matrix_rows.h"
#include "matrix/saved_matrix.h"

#define HOSTS_MAX 32
#define RAILS_MAX 4
#define LINK_GBPS 400

/* Hosts are named 0, 1 and so on, and ports as their rails, which are not routed to each other. */
struct rack {
	int hosts, rails;
	const char *servers;
	double gbps[HOSTS_MAX][RAILS_MAX]
		   [ROLES];          /* that a port carries; 0: nearly its link's rate */
	double link_gbps[HOSTS_MAX]; /* 0: LINK_GBPS */
	double all_gbps, cpu_gbps;   /* limits on every pair; 0: none */
	double path_gbps;            /* from host 0 to host 1 */
	double incast_ratio;         /* of its rate, that a port keeps in an incast */
	bool first_attempts_collide;
	bool host_0_is_busy; /* so that what it receives looks CPU-bound */
	int refusing_host;   /* plus one */

	GQueue replies;
	size_t runs; /* orders to run, for host 0 */
	bool tried[HOSTS_MAX][HOSTS_MAX][RAILS_MAX], open[HOSTS_MAX];
	int senders[HOSTS_MAX][RAILS_MAX];
};

struct reply {
	uint32_t host;
	bool of_transfers;
	struct matrix_report probes;
	struct bandwidth_report transfers;
};

static const char *
name_of(int number)
{
	g_autofree char *text = g_strdup_printf("%d", number);

	return g_intern_string(text);
}

static bool
obey_probes(void *context, uint32_t host, UNUSED const char *node, const struct matrix_order *order,
	    UNUSED int64_t timeout_ns)
{
	struct reply *reply = g_new0(struct reply, 1);

	reply->host = host;
	for (size_t i = 0; i < order->probe_count; i++) {
		bool routed = strcmp(order->probes[i].port, order->probes[i].peer_port) == 0;

		APPEND(reply->probes.outcomes, reply->probes.outcome_count)->cell =
			(struct matrix_cell){order->pace.exchanges, routed * order->pace.exchanges,
					     .stamps = routed ? STAMP_NIC : STAMP_NONE,
					     .rtt_p50_ns = 4000};
	}
	g_queue_push_tail(&((struct rack *)context)->replies, reply);
	return true;
}

static double
capacity(const struct rack *rack, int host, int rail, enum role role)
{
	return rack->gbps[host][rail][role] ?: 0.95 * (rack->link_gbps[host] ?: LINK_GBPS);
}

static struct end_outcome
carry(struct rack *rack, int src, int dst, int rail)
{
	int senders = rack->senders[dst][rail];
	double gbps = capacity(rack, dst, rail, RECEIVER) / senders *
		      (senders > 1 ? rack->incast_ratio ?: 1 : 1);

	gbps = MIN(MIN(gbps, capacity(rack, src, rail, SENDER)), rack->all_gbps ?: gbps);
	if (src == 0 && dst == 1)
		gbps = MIN(gbps, rack->path_gbps ?: gbps);
	if (rack->first_attempts_collide && !rack->tried[src][dst][rail] && (src + dst) % 3 == 0)
		gbps /= 2;
	rack->tried[src][dst][rail] = true;
	if (rack->cpu_gbps > 0 && gbps > rack->cpu_gbps)
		return (struct end_outcome){.gbps = rack->cpu_gbps, .cpu_ratio = 1};
	return (struct end_outcome){.gbps = gbps,
				    .cpu_ratio = rack->host_0_is_busy && dst == 0 ? 1 : 0.1};
}

static bool
obey_transfers(void *context, uint32_t host, UNUSED const char *node,
	       const struct bandwidth_order *order, UNUSED int64_t timeout_ns)
{
	struct rack *rack = context;
	struct reply *reply = g_new0(struct reply, 1);
	int ends[RAILS_MAX][ROLES] = {0};

	*reply = (struct reply){host, true};
	g_queue_push_tail(&rack->replies, reply);
	if ((int)host + 1 == rack->refusing_host) {
		reply->transfers.error = "it does not allow it";
		return true;
	}
	rack->open[host] = order->step != STEP_CLOSE;
	rack->runs += host == 0 && order->step == STEP_RUN;
	for (size_t i = 0; i < order->end_count; i++) {
		const struct end_order *end = &order->ends[i];
		struct end_outcome *outcome =
			APPEND(reply->transfers.outcomes, reply->transfers.outcome_count);
		int rail = atoi(end->port), *counts = ends[rail];

		counts[end->sends ? SENDER : RECEIVER]++;
		if (counts[SENDER] > (counts[RECEIVER] == 0) ||
		    (counts[RECEIVER] > 1 && rack->servers == NULL))
			cr_assert_fail("a port has two parts in a round");
		rack->senders[host][rail] =
			order->step == STEP_OPEN ? counts[RECEIVER] : rack->senders[host][rail];
		if (order->step == STEP_OPEN)
			outcome->contact = name_of(host);
		else if (order->step == STEP_RUN && end->sends && end->contact != NULL)
			*outcome = carry(rack, host, atoi(end->contact), rail);
	}
	return true;
}

static json_t *
survey_of(const struct rack *rack, int host)
{
	g_autofree struct port_facts *ports = g_new0(struct port_facts, rack->rails);
	g_autofree struct nic_facts *nics = g_new0(struct nic_facts, rack->rails);
	struct survey survey = {.nics = nics,
				.from_daemon = true,
				.ports = ports,
				.nic_count = rack->rails,
				.port_count = rack->rails};

	snprintf(survey.serial.text, sizeof(survey.serial.text), "SN%d", host);
	for (int rail = 0; rail < rack->rails; rail++) {
		nics[rail] = (struct nic_facts){
			.firmware = "28.39",
			.has_device = true,
			.nic = {.link_up = true, .rate_gbps = rack->link_gbps[host] ?: LINK_GBPS}};
		ports[rail].link = PORT_LINK_UP;
		nics[rail].name[0] = nics[rail].port[0] = ports[rail].name[0] =
			ports[rail].rail[0] = '0' + rail;
	}
	return fields_write(reply_success(), survey_fields, &survey);
}

static json_t *
test_rack(struct rack *rack)
{
	struct matrix_settings settings = MATRIX_SETTINGS_DEFAULT;
	json_auto_t *surveys = json_object();
	struct check check = {0};
	struct matrix *matrix;
	struct error err;
	json_t *result;

	for (int host = 0; host < rack->hosts; host++)
		json_object_set_new(surveys, name_of(host), survey_of(rack, host));
	check_read(&check, surveys);
	settings.tests_bandwidth = true;
	settings.servers = rack->servers;
	cr_assert_eq(matrix_settings_check(&settings, &err), 0);
	cr_assert_eq(matrix_create(&settings, &check, 1, &matrix, &err), 0, "%s", err.text);
	check_free(&check);
	matrix_start(matrix,
		     &(struct matrix_leader){obey_probes, rack, .order_transfers = obey_transfers},
		     0);
	for (struct reply *reply; (reply = g_queue_pop_head(&rack->replies)) != NULL;
	     g_free(reply)) {
		if (reply->of_transfers)
			matrix_take_transfers(matrix, reply->host, &reply->transfers, 0);
		else
			matrix_take_report(matrix, reply->host, &reply->probes, 0);
		g_free(reply->transfers.outcomes);
	}
	result = matrix_page(matrix, 0, SIZE_MAX, 0);
	matrix_destroy(matrix);
	matrix_add_verdict(result);
	cr_assert(text_is(result, "state", "completed"));
	for (int host = 0; host < rack->hosts; host++)
		cr_assert_not(rack->open[host]);
	return result;
}

/* The faults' summaries, each with a question mark if it is uncertain. */
static void
expect(struct rack *rack, bool passes, const char *faults)
{
	json_auto_t *result = test_rack(rack);
	g_autoptr(GString) found = g_string_new(NULL);
	const json_t *fault;
	size_t i;

	json_array_foreach(json_object_get(result, "faults"), i, fault)
		g_string_append_printf(found, "%s%s%s", i > 0 ? "; " : "",
				       text_of(fault, "summary"),
				       flag_of(fault, "certain") ? "" : "?");
	cr_expect_str_eq(found->str, faults);
	cr_expect_eq(flag_of(result, "passed"), passes, "with \"%s\"", faults);
}

Test(bandwidth, a_sound_rack_passes_within_the_default_timeout)
{
	struct rack rack = {HOSTS_MAX, RAILS_MAX};

	expect(&rack, true, "");
	cr_assert_leq(rack.runs, 48, "%zu rounds", rack.runs);
	expect(&(struct rack){8, 1, .first_attempts_collide = true}, true, "");
}

Test(bandwidth, slow_ports_are_blamed_worst_first_and_their_partners_are_not)
{
	expect(&(struct rack){3, 1, .gbps[1][0] = {0.02}}, false, "1 0, outbound");
	expect(&(struct rack){HOSTS_MAX, RAILS_MAX, .gbps[3][1] = {230, 230}, .gbps[9][1] = {0, 20},
			      .gbps[20][2] = {100}},
	       false, "9 1, inbound; 20 2, outbound; 3 1, both ways");
	/* It fills its link, which has trained to a quarter of the others' rate. */
	expect(&(struct rack){6, 1, .link_gbps[4] = 100}, false, "4 0, both ways");
}

Test(bandwidth, what_no_port_explains_is_laid_on_a_pair_or_a_rail)
{
	expect(&(struct rack){4, 1, .path_gbps = 50}, false, "0 0 -> 1 0");
	expect(&(struct rack){2, 1, .gbps[1][0] = {1, 1}}, false, "0 0 <-> 1 0?");
	expect(&(struct rack){5, 1, .all_gbps = 100}, false, "the whole rail of 0 0?");
	expect(&(struct rack){5, 1, .all_gbps = 100, .gbps[2][0] = {10}}, false,
	       "2 0, outbound; the whole rail of 0 0?");
}

Test(bandwidth, slow_cpus_accuse_no_port_and_pass_none)
{
	expect(&(struct rack){4, 1, .cpu_gbps = 100}, false, "");
	expect(&(struct rack){4, 1, .cpu_gbps = 100, .gbps[2][0] = {10}}, false, "2 0, outbound");
	expect(&(struct rack){4, 1, .host_0_is_busy = true, .gbps[2][0] = {10}}, false,
	       "2 0, outbound");
	expect(&(struct rack){4, 1, .cpu_gbps = 250}, true, "");
}

Test(bandwidth, an_incast_shares_the_server_and_judges_each_port)
{
	struct rack rack = {9, 1, "0"};
	json_auto_t *result = test_rack(&rack);
	const json_t *cell = json_array_get(json_object_get(result, "cells"), 0);

	cr_assert(flag_of(result, "passed"));
	cr_assert_float_eq(number_of(cell, "gbps"), 380.0 / 8, 1e-6);
	cr_assert_float_eq(number_of(cell, "alone_gbps"), 380, 1e-6);
	expect(&(struct rack){9, 1, "0", .gbps[5][0] = {100}}, false, "5 0, outbound?");
	expect(&(struct rack){9, 1, "0", .gbps[0][0] = {0, 100}}, false, "0 0, inbound");
	expect(&(struct rack){9, 1, "0", .incast_ratio = 0.3}, false, "0 0, inbound");
}

Test(bandwidth, a_host_that_refuses_is_untested_and_no_fault)
{
	struct rack rack = {4, 2, .refusing_host = 3};
	json_auto_t *result = test_rack(&rack);
	const json_t *port;
	size_t i;

	cr_assert_not(flag_of(result, "passed"));
	cr_assert_eq(json_array_size(json_object_get(result, "faults")), 0);
	json_array_foreach(json_object_get(result, "ports"), i, port) {
		cr_assert_eq(strstr(text_of(port, "untested"), "allow") != NULL,
			     text_is(port, "node", "2"));
		cr_assert_eq(number_of(port, "sent_gbps") > 0, !text_is(port, "node", "2"));
		cr_assert(text_is(port, "firmware", "28.39"));
	}
	cr_assert(text_is(json_array_get(json_object_get(result, "hosts"), 1), "serial", "SN1"));
}
