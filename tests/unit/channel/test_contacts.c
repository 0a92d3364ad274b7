/* SPDX-License-Identifier: BSD-3-Clause */
/* Real channels on loopback, each with a table and keys of its own. */
#include <criterion/criterion.h>
#include <dirent.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "base/pack.h"
#include "channel/channel.h"
#include "scratch.h"

#define ENDS 3
#define DEADLINE_NS (20 * NS_PER_S)

static struct end {
	const char *name;
	uint16_t port;
	int reservation;
	struct members members;
	struct channel *channel;
	json_t *inbox;
} ends[ENDS], *const a = &ends[0], *const b = &ends[1], *const c = &ends[2];

static int64_t deadline_ns, tidy_ns;
static struct error err;

static void
prepare(void)
{
	scratch_create();
	for (const char *name = "xyz"; *name != '\0'; name++)
		cr_assert_eq(cluster_key_generate(scratch_path((char[]){*name, 0}).text, &err), 0);
	for (struct end *end = ends; end < ends + ENDS; end++) {
		struct sockaddr_in address = {AF_INET};
		socklen_t size = sizeof(address);

		end->reservation = socket(AF_INET, SOCK_STREAM, 0);
		cr_assert_eq(bind(end->reservation, (struct sockaddr *)&address, size), 0);
		setsockopt(end->reservation, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
		getsockname(end->reservation, (struct sockaddr *)&address, &size);
		end->port = ntohs(address.sin_port);
		end->inbox = json_array();
	}
	deadline_ns = clock_ns(CLOCK_MONOTONIC) + DEADLINE_NS;
}

static void
stop(struct end *end)
{
	g_clear_pointer(&end->channel, channel_close);
	members_free(&end->members);
}

static void
finish(void)
{
	for (struct end *end = ends; end < ends + ENDS; end++) {
		stop(end);
		close(end->reservation);
		json_decref(end->inbox);
	}
	scratch_remove();
}

TestSuite(contacts, .init = prepare, .fini = finish, .timeout = 60);

/* "xy" is the keys in the files x and y. */
static struct keyring
keys_of(const char *files)
{
	struct keyring keys;

	if (files[0] == '\0')
		cr_assert_eq(keyring_load(NULL, NULL, &keys, &err), 0);
	else
		cr_assert_eq(keyring_load(scratch_path((char[]){files[0], 0}).text,
					  scratch_path((char[]){files[1] ?: files[0], 0}).text,
					  &keys, &err),
			     0);
	return keys;
}

static struct member *
list(struct end *end, const char *name, const char *host, uint16_t port)
{
	uint32_t number = members_add(&end->members, name);
	struct member *member = &end->members.list[number];

	endpoint_set(&member->address, host, port);
	endpoint_set(&member->listed, host, port);
	return member;
}

static void
start_at(struct end *end, const char *name, const char *host, const char *key_files)
{
	struct keyring keys = keys_of(key_files);

	end->name = name;
	list(end, name, host, end->port);
	cr_assert_eq(channel_open(&end->members, name, &keys, -1, &end->channel, &err), 0, "%s",
		     err.text);
}

static void
start(struct end *end, const char *name, const char *key_files)
{
	start_at(end, name, "127.0.0.1", key_files);
}

static void
set_keys(struct end *end, const char *key_files)
{
	struct keyring keys = keys_of(key_files);

	cr_assert_eq(channel_set_keys(end->channel, &keys, &err), 0, "%s", err.text);
}

/* One turn of every end's loop. */
static void
turn(void)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	bool tidies = now_ns > tidy_ns;
	json_t *message;

	cr_assert_lt(now_ns, deadline_ns, "what was awaited did not happen");
	poll(NULL, 0, 2);
	for (struct end *end = ends; end < ends + ENDS; end++) {
		while (end->channel != NULL && (message = channel_receive(end->channel)) != NULL)
			json_array_append_new(end->inbox, message);
		if (end->channel != NULL && tidies)
			channel_tidy(end->channel);
	}
	tidy_ns = tidies ? now_ns + NS_PER_S : tidy_ns;
}

static bool
send_to(struct end *end, const char *to, const char *type)
{
	return channel_send(end->channel, to, json_pack("{ss}", "type", type));
}

static const char *
text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static const json_t *
find(const struct end *end, const char *type)
{
	json_t *message;
	size_t i;

	json_array_foreach(end->inbox, i, message)
		if (strcmp(text(message, "type"), type) == 0)
			return message;
	return NULL;
}

static const json_t *
await(const struct end *end, const char *type)
{
	while (find(end, type) == NULL)
		turn();
	return find(end, type);
}

/* Repeats a message until it arrives, as the daemon does. */
static const json_t *
deliver(struct end *from, const char *to, struct end *receiver, const char *type)
{
	for (; find(receiver, type) == NULL; turn())
		send_to(from, to, type);
	return find(receiver, type);
}

static const char *
await_complaint(struct end *end, const char *to, const char *about)
{
	for (; text(channel_complaints(end->channel), about) == NULL; turn())
		send_to(end, to, "in vain");
	return text(channel_complaints(end->channel), about);
}

Test(contacts, an_outsider_is_heard_and_answered_on_its_own_connection)
{
	start(a, "a", "x");
	start(b, "b", "x");
	cr_assert_not(send_to(a, "b", "early"));
	list(b, "a", "127.0.0.1", a->port);
	cr_assert_str_eq(text(deliver(b, "a", a, "join"), "from"), "b");
	cr_assert(channel_has_heard(a->channel, "b") && !channel_has_heard(b->channel, "a"));
	cr_assert(send_to(a, "b", "welcome"));
	await(b, "welcome");

	/* And still when the table has it under its full name, with no address. */
	list(a, "b.example.org", NULL, 0);
	cr_assert(send_to(a, "b.example.org", "roster"));
	cr_assert_str_eq(text(await(b, "roster"), "to"), "b.example.org");
	cr_assert_eq(json_object_size(channel_complaints(a->channel)), 0);
}

Test(contacts, an_address_is_called_without_a_name_and_its_call_passes_to_whoever_answers)
{
	start(a, "a", "x");
	start(b, "b", "x");
	list(a, "127.0.0.1:1", "127.0.0.1", b->port)->unnamed = true;
	cr_assert_null(text(deliver(a, "127.0.0.1:1", b, "join"), "to"));
	cr_assert(send_to(b, "a", "welcome"));
	cr_assert_str_eq(text(await(a, "welcome"), "called_as"), "127.0.0.1:1");

	/* The address that it gives is of no use from here, and the call must outlast that. */
	members_rename(&a->members, 1, "b");
	endpoint_set(&a->members.list[1].address, "127.0.0.1", c->port);
	cr_assert(send_to(a, "b", "report"));
	await(b, "report");
}

Test(contacts, our_name_is_a_complaint_at_another_daemon_but_not_at_our_own_address)
{
	start(a, "a", "x");
	list(a, "127.0.0.1:1", "127.0.0.1", a->port)->unnamed = true;
	for (; channel_count(a->channel, CHANNEL_RECEIVED_BYTES) == 0; turn())
		send_to(a, "127.0.0.1:1", "join");
	cr_assert_eq(json_object_size(channel_complaints(a->channel)) + json_array_size(a->inbox),
		     0);

	start(b, "a.example.org", "x");
	list(a, "127.0.0.1:2", "127.0.0.1", b->port)->unnamed = true;
	cr_assert_not_null(strstr(await_complaint(a, "127.0.0.1:2", "a"), "also calls itself a"));
	cr_assert_not_null(text(channel_complaints(b->channel), "a.example.org"));
	cr_assert_eq(json_array_size(b->inbox), 0);
}

Test(contacts, a_call_follows_the_table_at_once)
{
	start(a, "a", "x");
	start(b, "b", "x");
	start(c, "b", "x");
	endpoint_set(&list(a, "b", "127.0.0.1", b->port)->listed, NULL, 0);
	deliver(a, "b", b, "here");
	cr_assert(send_to(b, "a", "yes"));
	await(a, "yes");
	a->members.list[1].address.port = c->port;
	deliver(a, "b", c, "there");
	cr_assert_null(find(b, "there"));
}

Test(contacts, the_listed_address_takes_turns_with_one_that_leads_to_another_daemon)
{
	start(a, "a", "x");
	start(b, "b", "x");
	start(c, "c", "x");
	list(a, "b", "127.0.0.1", b->port)->address.port = c->port;
	cr_assert_not_null(strstr(await_complaint(a, "b", "b"), "calls itself c"));
	deliver(a, "b", b, "at the listed");

	stop(b);
	stop(c);
	start(c, "b", "x");
	deliver(a, "b", c, "at its own");
}

Test(contacts, with_no_host_it_listens_everywhere_or_without_a_key_on_one_address)
{
	struct sockaddr_in other = {AF_INET, htons(c->port), {htonl(INADDR_LOOPBACK + 1)}};
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	start(a, "a", "x");
	start_at(b, "b", NULL, "x");
	list(a, "b", "127.0.0.2", b->port);
	deliver(a, "b", b, "anywhere");

	start_at(c, "c", NULL, "");
	cr_assert_lt(connect(fd, (struct sockaddr *)&other, sizeof(other)), 0);
	close(fd);
}

/* 0.0.0.0 is not on loopback by its number, yet leads nowhere else. */
Test(contacts, without_a_key_it_neither_calls_nor_listens_beyond_loopback)
{
	struct keyring none = keys_of(""), real = keys_of("x");

	start(a, "a", "");
	start(b, "b", "");
	list(a, "b", "0.0.0.0", b->port);
	cr_assert_not_null(strstr(await_complaint(a, "b", "b"), "--key-file"));
	cr_assert_eq(channel_count(b->channel, CHANNEL_RECEIVED_BYTES), 0);
	cr_assert_eq(channel_set_keys(a->channel, &real, &err), -EINVAL);

	list(c, "c", "0.0.0.0", c->port);
	cr_assert_eq(channel_open(&c->members, "c", &none, -1, &c->channel, &err), -EINVAL);
}

static void *
close_channel(void *channel)
{
	channel_close(channel);
	return NULL;
}

Test(contacts, the_last_messages_reach_a_busy_node_by_either_kind_of_connection)
{
	static const uint8_t bytes[100000] = {1, 0, 2};
	struct end *const others[] = {b, c};
	GThread *closing;

	start(a, "a", "x");
	start(b, "b", "x");
	start(c, "c", "x");
	list(a, "b", "127.0.0.1", b->port);
	list(c, "a", "127.0.0.1", a->port);
	deliver(a, "b", b, "called");
	deliver(c, "a", a, "calling");
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		json_t *message = json_pack("{ss}", "type", "leave");

		payload_set(message, (struct blob){bytes, sizeof(bytes)});
		cr_assert(send_to(others[i], "a", "unread"));
		cr_assert(channel_send(a->channel, others[i]->name, message));
	}
	closing = g_thread_new("closing", close_channel, g_steal_pointer(&a->channel));
	poll(NULL, 0, 20);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		struct blob payload = payload_of(await(others[i], "leave"));

		cr_assert_eq(payload.bytes, sizeof(bytes));
		cr_assert_arr_eq(payload.start, bytes, sizeof(bytes));
	}
	g_thread_join(closing);
}

Test(contacts, two_that_share_any_one_key_talk_whichever_calls)
{
	static const char *const pairs[][2] = {{"x", "xy"},  {"y", "xy"},  {"xy", "x"},
					       {"xy", "y"},  {"xy", "yx"}, {"xy", "zy"},
					       {"xy", "zx"}, {"xy", "yz"}};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		g_autofree char *type = g_strdup_printf("%s to %s", pairs[i][0], pairs[i][1]);

		start(a, "a", pairs[i][0]);
		start(b, "b", pairs[i][1]);
		list(a, "b", "127.0.0.1", b->port);
		deliver(a, "b", b, type);
		cr_assert_eq(json_object_size(channel_complaints(a->channel)), 0, "%s", type);
		stop(a);
		stop(b);
	}
}

/* Only a calls, so b can send only while that connection stands. */
Test(contacts, a_connection_lasts_as_long_as_its_key)
{
	start(a, "a", "x");
	start(b, "b", "x");
	list(a, "b", "127.0.0.1", b->port);
	deliver(a, "b", b, "first");
	set_keys(a, "xy");
	set_keys(b, "yx");
	cr_assert(send_to(a, "b", "kept") && send_to(b, "a", "kept"));
	await(a, "kept");
	await(b, "kept");

	set_keys(a, "yx");
	deliver(a, "b", b, "moved");
	set_keys(b, "y");
	set_keys(a, "yz");
	cr_assert(send_to(a, "b", "still") && send_to(b, "a", "still"));
	await(a, "still");
	await(b, "still");
	cr_assert_eq(channel_count(b->channel, CHANNEL_WRONG_KEY), 0);

	set_keys(b, "x");
	cr_assert_not(send_to(b, "a", "in vain"));
	cr_assert_not_null(strstr(await_complaint(a, "b", "b"), "refuses our key"));
	cr_assert_null(find(b, "in vain"));
	set_keys(b, "z");
	deliver(a, "b", b, "again");
}

Test(contacts, a_caller_that_drops_its_key_ends_its_call)
{
	start(a, "a", "x");
	start(b, "b", "x");
	list(a, "b", "127.0.0.1", b->port);
	deliver(a, "b", b, "first");
	set_keys(a, "y");
	while (send_to(b, "a", "in vain"))
		turn();
	await_complaint(a, "b", "b");
	cr_assert_eq(json_array_size(a->inbox), 0);
}

static unsigned int
count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	unsigned int count = 0;

	while (readdir(folder) != NULL)
		count++;
	closedir(folder);
	return count;
}

Test(contacts, thousands_that_are_absent_take_few_sockets_and_hold_up_no_active_member)
{
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	if (files.rlim_max < 4096)
		cr_skip_test("the hard limit on open files is below 4,096");
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	start(a, "a", "x");
	start(b, "b", "x");
	for (int i = 0; i < 4000; i++) {
		g_autofree char *name = g_strdup_printf("absent%d", i);

		list(a, name, "127.0.0.1", c->port)->state = MEMBER_ABSENT;
		cr_assert_not(send_to(a, name, "in vain"));
	}
	cr_assert_lt(count_descriptors(), 1500);
	list(a, "b", "127.0.0.1", b->port)->state = MEMBER_ACTIVE;
	cr_assert_not(send_to(a, "b", "first"));
	while (!send_to(a, "b", "through")) {
		/* With no tidy, which would make room. */
		tidy_ns = TIME_NEVER;
		turn();
	}
	await(b, "through");
}
