/* SPDX-License-Identifier: BSD-3-Clause */
#include <glob.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model_host.h"
#include "quoted_json.h"
#include "sched/lease/lease_store.h"
#include "scratch.h"

#define ALICE 1000
#define BOB 1001

/* Two GPUs on a switch with mlx5_0 and mlx5_1, and mlx5_2 on the other socket. */
static struct model_host host;
static struct allocator_settings settings = {.lease_ttl_ns = 60 * NS_PER_S};
static struct allocator allocator;
static struct lease_store *store;
static struct store_time time_now;
static json_t *replies;
static uint64_t last_serial, boot_id, seed;

static void
on_lease(UNUSED void *context, const struct lease *lease, enum lease_event event)
{
	allocator_note_lease(&allocator, lease, event);
	if (store != NULL)
		last_serial = lease_store_put(store, lease, event);
}

static void
stop(void)
{
	lease_store_close(store);
	store = NULL;
	g_clear_pointer(&allocator.leases, leases_destroy);
}

static int
start(int64_t now_ns, struct error *err)
{
	time_now = (struct store_time){now_ns, boot_id};
	allocator = (struct allocator){.settings = &settings,
				       .topology = &host.topology,
				       .leases = leases_create(++seed, on_lease, NULL)};
	return lease_store_open(scratch_path(".").text, allocator.leases, time_now, &store, err);
}

static void
restart(int64_t now_ns)
{
	struct error err;

	stop();
	cr_assert_eq(start(now_ns, &err), 0, "%s", err.text);
}

static void
set_up(void)
{
	scratch_create();
	for (int i = 0; i < 4; i++)
		model_add(&host, i < 2 ? ROLE_GPU : ROLE_FABRIC_NIC, 0, 0, 1);
	model_add(&host, ROLE_FABRIC_NIC, 1, 0, 0);
	replies = json_array();
	restart(0);
}

static void
tear_down(void)
{
	stop();
	json_decref(replies);
	scratch_remove();
}

TestSuite(allocator, .init = set_up, .fini = tear_down);

/* The request is JSON with ' for ". The reply lasts until the test ends. */
static json_t *
ask(uid_t uid, const char *type, const char *text)
{
	json_t *request = quoted_json(text), *reply;

	if (strcmp(type, "allocate") == 0)
		reply = allocator_answer(&allocator, request, NULL, uid, time_now.now_ns);
	else if (strcmp(type, "renew") == 0)
		reply = leases_answer_renew(allocator.leases, request, uid, time_now.now_ns);
	else
		reply = leases_answer_release(allocator.leases, request, uid);
	json_decref(request);
	json_array_append_new(replies, reply);
	return reply;
}

static size_t
held(void)
{
	return leases_count(allocator.leases, LEASE_ALLOCATION);
}

static bool
gives_reason(const json_t *reply, const char *part)
{
	const json_t *reason;
	size_t i;

	json_array_foreach(json_object_get(reply, "reasons"), i, reason)
		if (strstr(json_string_value(reason), part) != NULL)
			return true;
	return false;
}

Test(allocator, a_lease_counts_against_later_ones_and_a_dry_run_does_not)
{
	cr_assert_eq(channels_on(ask(0, "allocate", "{'gpus':[0],'channels':1,'dry_run':true}"),
				 "mlx5_0"),
		     1);
	cr_assert_eq(channels_on(ask(0, "allocate", "{'gpus':[0],'channels':1}"), "mlx5_0"), 1);
	cr_assert_eq(channels_on(ask(0, "allocate", "{'gpus':[1],'channels':1}"), "mlx5_1"), 1);
	cr_assert_str_eq(
		text_of(ask(0, "allocate", "{'channels':3,'max_per_nic':2}"), "error"),
		"2 GPUs (0,1) x 3 channels = 6 needed, but 3 NICs in reach x a cap of 2 - 2 "
		"leased = 4 free; raise the cap or ask for fewer channels");
	cr_assert_eq(held(), 2);
}

Test(allocator, the_cap_of_the_host_binds_every_request)
{
	settings.max_per_nic = 3;
	cr_assert_eq(channels_on(ask(0, "allocate", "{'channels':4,'max_per_nic':9}"), "mlx5_2"),
		     2);
	cr_assert_eq(allocator_free_channels(&allocator, 0), 0);
	cr_assert_eq(allocator_free_channels(&allocator, 2), 1);
}

Test(allocator, goes_round_unfit_and_busy_nics_and_says_why)
{
	json_t *reply;

	allocator.states[0].utilization = 0.9;
	reply = ask(0, "allocate", "{'channels':2,'dry_run':true}");
	cr_assert(channels_on(reply, "mlx5_1") == 4 && gives_reason(reply, "mlx5_0 is 90% busy"));

	allocator.states[0] = (struct nic_state){.fitness = NIC_DOWN, .evidence = "no link"};
	allocator.states[1] = (struct nic_state){.fitness = NIC_DEGRADED, .evidence = "5% loss"};
	reply = ask(0, "allocate", "{'channels':2,'dry_run':true}");
	cr_assert_eq(channels_on(reply, "mlx5_2"), 4);
	cr_assert(gives_reason(reply, "mlx5_1 is degraded (5% loss), so it is avoided"));
	cr_assert(
		gives_reason(reply, "GPU 1 has 2 channels beyond PIX: its nearest NICs are unfit"));

	reply = ask(0, "allocate", "{'channels':2,'reach':'numa','dry_run':true}");
	cr_assert(channels_on(reply, "mlx5_1") == 4 && gives_reason(reply, "no fit NIC in reach"));

	allocator.states[1].fitness = NIC_DOWN;
	cr_assert_str_eq(text_of(ask(0, "allocate", "{'reach':'numa'}"), "code"), "no_capacity");
}

Test(allocator, a_retry_gives_the_same_lease_unless_it_asks_for_something_else)
{
	json_t *first = ask(0, "allocate", "{'owner':'job7','channels':2}");

	cr_assert(json_equal(first, ask(0, "allocate", "{'owner':'job7','channels':2}")));
	cr_assert(json_equal(first, ask(ALICE, "allocate", "{'owner':'job7'}")));
	cr_assert_str_eq(text_of(ask(0, "allocate", "{'owner':'job7','channels':3}"), "code"),
			 "owner_in_use");
	cr_assert_eq(held(), 1);
}

Test(allocator, a_user_cannot_plant_a_lease_for_somebody_else)
{
	json_t *planted = ask(ALICE, "allocate", "{'owner':'job8'}");

	cr_assert_str_neq(text_of(planted, "lease"),
			  text_of(ask(0, "allocate", "{'owner':'job8'}"), "lease"));
	cr_assert_eq(held(), 2);
}

Test(allocator, only_its_holder_or_root_changes_a_lease)
{
	ask(ALICE, "allocate", "{'owner':'a'}");
	ask(ALICE, "allocate", "{'owner':'b'}");
	cr_assert_str_eq(text_of(ask(BOB, "release", "{'owner':'a'}"), "code"), "forbidden");
	cr_assert_str_eq(text_of(ask(UID_REMOTE, "renew", "{'owner':'a'}"), "code"), "forbidden");
	cr_assert_str_eq(text_of(ask(0, "release", "{}"), "code"), "bad_request");
	cr_assert_eq(held(), 2);
	ask(ALICE, "release", "{'owner':'a'}");
	ask(0, "release", "{'owner':'b'}");
	cr_assert_eq(held(), 0);
	cr_assert_eq(allocator.states[0].leased_channels, 0);
	cr_assert_not(reply_is_error(ask(0, "release", "{'owner':'b'}")));
	cr_assert_str_eq(text_of(ask(0, "release", "{'lease':'0123'}"), "code"), "unknown_lease");
}

Test(allocator, a_lease_expires_unless_renewed)
{
	ask(0, "allocate", "{'owner':'a','ttl_ms':1000}");
	ask(0, "allocate", "{'owner':'b','ttl_ms':1000}");
	time_now.now_ns = 900 * NS_PER_MS;
	ask(0, "renew", "{'owner':'b'}");
	cr_assert_eq(leases_expire(allocator.leases, NS_PER_S), 1900 * NS_PER_MS);
	cr_assert_eq(held(), 1);
	cr_assert_str_eq(text_of(ask(0, "renew", "{'owner':'a'}"), "code"), "unknown_lease");
}

Test(allocator, leases_survive_a_restart_with_what_is_left_of_their_time)
{
	json_t *first = ask(ALICE, "allocate", "{'owner':'kept'}");

	ask(0, "allocate", "{'owner':'brief','ttl_ms':5000}");
	ask(0, "allocate", "{'owner':'gone'}");
	ask(0, "release", "{'owner':'gone'}");
	restart(10 * NS_PER_S);
	cr_assert_eq(held(), 1);
	cr_assert_eq(allocator.states[0].leased_channels, 4);
	cr_assert_eq(leases_expire(allocator.leases, 0), 60 * NS_PER_S);
	cr_assert(json_equal(first, ask(ALICE, "allocate", "{'owner':'kept'}")));

	boot_id++;
	restart(0);
	cr_assert_eq(held(), 0, "a reboot ends every job");
}

static struct store_progress
await_writer(void)
{
	struct pollfd wakeup = {.fd = lease_store_fd(store), .events = POLLIN};
	struct store_progress progress;

	while ((progress = lease_store_progress(store)).tried < last_serial) {
		lease_store_flush(store, time_now.now_ns);
		cr_assert_eq(poll(&wakeup, 1, 60000), 1);
	}
	return progress;
}

Test(allocator, the_file_stays_small_however_often_leases_are_renewed)
{
	struct stat one, many;

	ask(0, "allocate", "{'owner':'a'}");
	await_writer();
	cr_assert_eq(stat(scratch_path(LEASE_STORE_NAME).text, &one), 0);
	for (int i = 0; i < 1200; i++) {
		ask(0, "renew", "{'owner':'a'}");
		await_writer();
	}
	cr_assert_eq(stat(scratch_path(LEASE_STORE_NAME).text, &many), 0);
	cr_assert_lt(many.st_size, 300 * one.st_size);
}

Test(allocator, a_failed_write_is_told_and_made_good_by_the_next)
{
	cr_assert_eq(mkdir(scratch_path(LEASE_STORE_NAME ".new").text, 0700), 0);
	ask(0, "allocate", "{'owner':'a'}");
	cr_assert_eq(await_writer().written, 0);
	cr_assert_eq(rmdir(scratch_path(LEASE_STORE_NAME ".new").text), 0);
	ask(0, "allocate", "{'owner':'b'}");
	cr_assert_eq(await_writer().written, last_serial);
	restart(0);
	cr_assert_eq(held(), 2);
}

Test(allocator, a_failed_write_is_tried_again_after_a_second)
{
	cr_assert_eq(mkdir(scratch_path(LEASE_STORE_NAME ".new").text, 0700), 0);
	ask(0, "allocate", "{'owner':'a'}");
	await_writer();
	cr_assert_eq(rmdir(scratch_path(LEASE_STORE_NAME ".new").text), 0);
	cr_assert_eq(lease_store_flush(store, 0), NS_PER_S);
	lease_store_flush(store, NS_PER_S);
	cr_assert_eq(poll(&(struct pollfd){lease_store_fd(store), POLLIN}, 1, 60000), 1);
	cr_assert_eq(lease_store_progress(store).written, last_serial);
}

Test(allocator, a_retry_after_a_restart_is_held_against_all_that_was_asked)
{
	static const char *const others[] = {"{'owner':'a','gpus':0}", "{'owner':'a','gpus':'0-1'}",
					     "{'owner':'a','policy':'nearest'}",
					     "{'owner':'a','reach':'any'}",
					     "{'owner':'a','max_per_nic':8}"};
	const char *first =
		"{'owner':'a','gpus':1,'policy':'round-robin','reach':'numa','max_per_nic':9}";

	ask(0, "allocate", first);
	restart(0);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		cr_assert_str_eq(text_of(ask(0, "allocate", others[i]), "code"), "owner_in_use",
				 "%s", others[i]);
	cr_assert_not(reply_is_error(ask(0, "allocate", first)));
}

static size_t
restart_after_appending(const char *text)
{
	FILE *file;
	glob_t copies = {0};

	restart(0);
	file = fopen(scratch_path(LEASE_STORE_NAME).text, "a");
	fputs(text, file);
	fclose(file);
	restart(0);
	glob(scratch_path(LEASE_STORE_NAME ".damaged-*").text, 0, NULL, &copies);

	size_t count = copies.gl_pathc;

	globfree(&copies);
	return count;
}

Test(allocator, damage_costs_only_its_own_lines_and_the_file_is_kept)
{
	ask(0, "allocate", "{}");
	cr_assert_eq(restart_after_appending("{\"type\":\"lea"), 0, "a torn end is no damage");
	cr_assert_eq(restart_after_appending("\n{\"v\":1,\"type\":\"lease\"}\n"), 1);
	cr_assert_eq(restart_after_appending("\r\n\n"), 1,
		     "it is mended, and blanks are no damage");
	cr_assert_eq(held(), 1);
}

Test(allocator, a_lease_whose_type_is_damaged_is_not_dropped_in_silence)
{
	cr_assert_eq(restart_after_appending("{\"v\":1,\"type\":\"leasd\",\"lease\":\"ab\"}\n"), 1);
}

Test(allocator, leases_hold_only_so_many_channels_and_the_last_are_for_root)
{
	const int each = 2 * CHANNELS_MAX;

	while (!reply_is_error(ask(ALICE, "allocate", "{'channels':256}")))
		cr_assert_leq(held(), LEASED_CHANNELS_MAX / each);
	cr_assert_eq(held(), (LEASED_CHANNELS_MAX - LEASED_CHANNELS_FOR_ROOT) / each);
	cr_assert_not(reply_is_error(ask(0, "allocate", "{'channels':256}")));
}

Test(allocator, reads_format_1_and_refuses_a_later_one)
{
	struct error err;

	scratch_write(
		LEASE_STORE_NAME,
		"{\"type\":\"lease\",\"v\":1,\"lease\":\"00000000000000ab\",\"owner\":\"\",\"uid\":"
		"0,"
		"\"ttl_ns\":9000,\"expires_monotonic_ns\":5000,"
		"\"boot_id\":\"0000000000000000\",\"summary\":{\"nics\":"
		"[{\"nic\":\"mlx5_2\",\"channels\":3}]},\"terms\":{\"request\":{},\"grant\":"
		"{\"status\":\"success\"}}}\n"
		"{\"type\":\"yet to be invented\",\"v\":1}\n");
	restart(0);
	cr_assert_eq(allocator.states[2].leased_channels, 3);
	stop();
	scratch_write(LEASE_STORE_NAME, "{\"v\":2}\n");
	cr_assert_eq(start(0, &err), -EINVAL);
	cr_assert_not_null(strstr(err.text, "a later Sonde wrote"), "%s", err.text);
}

Test(allocator, every_field_that_release_0_1_0_stored_is_read_and_written_again)
{
	static const char *const lines[] = {
		"{'type':'lease','v':1,'lease':'f000000000000001','kind':'allocation','owner':'job'"
		","
		"'uid':1000,'ttl_ns':31536000000000000,'boot_id':'0000000000000000',"
		"'expires_monotonic_ns':5000,'summary':{'gpus':['0000:02:00.0'],'nics':["
		"{'nic':'mlx5_0','pci':null,'netdev':null,'rdma':'mlx5_0','channels':3}]},"
		"'terms':{'request':{'gpus':['0000:02:00.0'],'channels':3,'policy':'round-robin',"
		"'reach':'numa','max_per_nic':9},'grant':{'status':'success','lease':null}}}",
		"{'type':'lease','v':1,'lease':'0000000000000002','kind':'token','owner':'',"
		"'uid':4294967295,'ttl_ns':9000,'boot_id':'0000000000000000',"
		"'expires_monotonic_ns':5000,'summary':{'operation':'expert_ffn'}}"};
	g_autofree char *old = g_strdelimit(g_strjoin("\n", lines[0], lines[1], NULL), "'", '"');
	g_autofree char *new = NULL;
	g_auto(GStrv) before = g_strsplit(old, "\n", 0), after = NULL;

	/* Its last line has no newline, so the next change writes the whole file anew. */
	scratch_write(LEASE_STORE_NAME, old);
	restart(0);
	cr_assert_eq(allocator.states[0].leased_channels, 3);
	ask(0, "allocate", "{}");
	cr_assert_eq(await_writer().written, last_serial);

	cr_assert(g_file_get_contents(scratch_path(LEASE_STORE_NAME).text, &new, NULL, NULL));
	after = g_strsplit(new, "\n", 0);
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		json_auto_t *read = json_loads(before[i], 0, NULL);
		json_auto_t *written = json_loads(after[i], 0, NULL);

		cr_assert(json_equal(read, written), "%s", after[i]);
	}
}

Test(allocator, a_jobs_rails_are_all_named_and_its_lease_keeps_them_over_a_restart)
{
	struct job_rail rails[] = {
		{"0", "mlx5_0", "it is down on n1"}, {"1", "mlx5_1"}, {"2", "mlx5_2"}};
	struct job_share job = {job_id("job", 5, true), 5, {rails, ARRAY_SIZE(rails)}};
	struct job_pledge pledge = job_pledge_of(job.id, &job.rails);
	json_auto_t *request = json_pack("{ss}", "owner", "job");
	json_t *reply;

	allocator.states[1].fitness = NIC_DOWN;
	json_array_append_new(replies,
			      allocator_answer(&allocator, request, &job, 0, time_now.now_ns));
	restart(0);
	reply = ask(0, "allocate", "{'owner':'job'}");
	cr_assert_str_eq(text_of(json_object_get(reply, "env"), "NCCL_IB_HCA"),
			 "=mlx5_1:1,mlx5_2:1");
	cr_assert_eq(channels_on(reply, "mlx5_2"), 8);
	cr_assert_str_eq(json_string_value(json_array_get(json_object_get(reply, "warnings"), 1)),
			 "mlx5_0 (rail 0) is left out: it is down on n1");
	cr_assert_eq(leases_at(allocator.leases, 0)->nodes_id, 5);
	cr_assert_eq(leases_at(allocator.leases, 0)->pledge.job, job.id);
	cr_assert_arr_eq(leases_at(allocator.leases, 0)->pledge.rails, pledge.rails,
			 sizeof(pledge.rails));
	cr_assert_eq(allocator.gpu_leases[0], 1);
}
