/* SPDX-License-Identifier: BSD-3-Clause */
#include "model_fleet.h"
#include "sched/place/job_memory.h"
#include "sched/place/rail_choice.h"

#define JOB 7

static struct model_fleet fleet;
static json_t *reply;
static struct job_rails rails;

static void
forget_choice(void)
{
	json_decref(reply);
	g_free(rails.rails);
	rails = (struct job_rails){0};
}

static void
tear_down(void)
{
	model_clear(&fleet);
	forget_choice();
}

TestSuite(job_rails, .fini = tear_down);

/* The names of the rails that are used, "unsteered", or the error's code. */
static const char *
choose(bool keep_degraded)
{
	struct fleet_facts facts = model_facts(&fleet);
	g_autoptr(GString) names = g_string_new(NULL);
	struct error err;

	forget_choice();
	reply = choose_rails(&facts, JOB, keep_degraded);
	if (reply_is_error(reply))
		return text_of(reply, "code");
	cr_assert_eq(fields_read(reply, job_rails_fields, &rails, &err), 0);
	for (size_t i = 0; i < rails.count; i++)
		if (rails.rails[i].left_out == NULL)
			g_string_append(names, rails.rails[i].name);
	return rails.obstacle != NULL ? "unsteered" : g_intern_string(names->str);
}

Test(job_rails, a_rail_must_work_on_every_host_and_between_them)
{
	model_start(&fleet, 3, 4, 4);
	fleet.hosts[0].health[0] = PORT_DOWN;
	fleet.hosts[0].health[1] = PORT_UNKNOWN;
	fleet.hosts[1].rail_count = 3;
	model_part(&fleet, 1, 2, 2);
	model_part(&fleet, 1, 99, 1);
	cr_assert_str_eq(choose(true), "1");
	cr_assert_str_eq(rails.rails[0].left_out, "it is down on n0 (it says so)");
	cr_assert_str_eq(rails.rails[2].left_out, "a fault parts the job's hosts (dead: fault 0)");
	cr_assert_str_eq(rails.rails[3].left_out, "it is missing on n1");
	fleet.hosts[2].health[1] = PORT_DOWN;
	cr_assert_str_eq(choose(true), "no_common_rail");
}

Test(job_rails, degraded_rails_are_left_out_unless_they_are_most)
{
	model_start(&fleet, 3, 4, 4);
	fleet.hosts[0].health[0] = fleet.hosts[1].health[1] = PORT_DEGRADED;
	cr_assert_str_eq(choose(false), "23");
	cr_assert_str_eq(choose(true), "0123");
	fleet.hosts[2].health[2] = PORT_DEGRADED;
	cr_assert_str_eq(choose(false), "0123");
}

Test(job_rails, a_rail_on_which_a_leaf_is_cut_off_is_never_kept)
{
	model_start(&fleet, 4, 2, 2);
	model_cut_off(&fleet, 0, 0);
	cr_assert_str_eq(choose(true), "1");
	model_cut_off(&fleet, 1, 1);
	cr_assert_str_eq(choose(false), "no_common_rail");
}

Test(job_rails, a_dead_link_or_spine_counts_only_between_the_jobs_leaves)
{
	model_start(&fleet, 4, 3, 2);
	model_kill_uplink(&fleet, 1, 0);
	model_kill_uplink(&fleet, 2, 1);
	cr_assert_str_eq(choose(true), "12");
	model_fault(&fleet, "dead", "switch",
		    OBJECT({"switch", phrase("s%u", model_spine(&fleet, 0, 2))}));
	cr_assert_str_eq(choose(true), "1");
	fleet.host_count = 2;
	cr_assert_str_eq(choose(false), "012");
}

Test(job_rails, one_dead_uplink_of_two_degrades_the_rail)
{
	model_start(&fleet, 4, 2, 2);
	fleet.has_twin_uplinks = true;
	model_kill_uplink(&fleet, 1, 0);
	cr_assert_str_eq(choose(false), "1");
	cr_assert_str_eq(choose(true), "01");
}

Test(job_rails, a_lossy_uplink_degrades_the_rail_between_the_jobs_leaves)
{
	model_start(&fleet, 4, 4, 2);
	model_spoil_uplink(&fleet, 1, 0);
	cr_assert_str_eq(choose(false), "123");
	model_fault(&fleet, "slow", "switch",
		    OBJECT({"direction", json_string("out")},
			   {"members", json_pack("[oo]", model_port(0, 2), model_port(1, 2))}));
	cr_assert_str_eq(choose(false), "13");
	cr_assert_str_eq(choose(true), "0123");
	fleet.host_count = 2;
	cr_assert_str_eq(choose(false), "0123");
}

Test(job_rails, a_nic_that_one_host_does_not_probe_is_known_by_its_name)
{
	model_start(&fleet, 2, 2, 4);
	fleet.hosts[0].rail_count = 1;
	fleet.hosts[0].unprobed.name = "mlx5_1";
	cr_assert_str_eq(choose(false), "01");
	fleet.hosts[0].unprobed.why_down = "it has no link";
	cr_assert_str_eq(choose(false), "0");
}

Test(job_rails, a_new_reference_waits_for_every_host_and_follows_their_leases)
{
	model_start(&fleet, 3, 3, 4);
	fleet.hosts[0].health[0] = PORT_DOWN;
	cr_assert_str_eq(choose(false), "12");
	fleet.hosts[1].pledge = job_pledge_of(JOB, &rails);
	fleet.hosts[0].health[0] = PORT_HEALTHY;
	fleet.hosts[0].health[1] = PORT_DOWN;
	fleet.hosts[1].is_silent = fleet.hosts[1].is_late = true;
	cr_assert_str_eq(choose(false), "busy");
	fleet.hosts[1].is_late = false;
	cr_assert_str_eq(choose(false), "unsteered");
	fleet.hosts[1].is_silent = false;
	cr_assert_str_eq(choose(false), "12");
	fleet.hosts[1].pledge.rail_count = 0;
	cr_assert_str_eq(choose(false), "unsteered");
	fleet.hosts[1].pledge.job++;
	cr_assert_str_eq(choose(false), "02");
}

static bool
recalls(struct job_memory *memory, uint64_t job, int64_t now_ns)
{
	json_auto_t *recalled = job_memory_recall(memory, job, now_ns);

	return json_equal(recalled, reply);
}

Test(job_rails, they_are_remembered_for_ten_minutes_and_in_bounded_memory)
{
	struct job_memory *memory = job_memory_create();
	const uint64_t jobs = JOB_MEMORY_BYTES / 4096;

	reply = OBJECT({"obstacle", json_sprintf("%4096s", "")});
	job_memory_add(memory, JOB, reply, 0);
	cr_assert(recalls(memory, JOB, 599 * NS_PER_S));
	cr_assert_not(recalls(memory, JOB + 1, 599 * NS_PER_S));
	cr_assert_not(recalls(memory, JOB, 600 * NS_PER_S));
	for (uint64_t job = 0; job <= jobs; job++)
		job_memory_add(memory, job, reply, 0);
	cr_assert_not(recalls(memory, 0, 0));
	cr_assert(recalls(memory, jobs / 10, 0) && recalls(memory, jobs, 0));
	job_memory_destroy(memory);
}
