/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/gate.h"

#include <glib.h>
#include <netinet/in.h>
#include <sodium.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/thread.h"
#include "channel/curve_hello.h"
#include "channel/gate_sockets.h"

#define PLACES_MAX 256
/* A CURVE caller needs about 600. */
#define HANDSHAKE_BYTES_MAX 4096
#define HANDSHAKE_NS_MAX (10 * NS_PER_S)
/* How long a caller keeps its place while others wait, by how far it has come. */
#define GRACE_SILENT_NS (10 * NS_PER_MS)
#define GRACE_CROWDING_NS (25 * NS_PER_MS)
#define GRACE_GREETING_NS (250 * NS_PER_MS)
#define GRACE_WELCOMED_NS (2 * NS_PER_S)
#define PAUSE_NS (2 * NS_PER_MS)
/* It is busy after a period with this many events. */
#define BUSY_PERIOD_NS (250 * NS_PER_MS)
#define BUSY_EVENTS 125
#define WARNING_PERIOD_NS (60 * NS_PER_S)
#define RELAY_BYTES 131072
/* More than a Unix socket holds. */
#define LAST_RELAYS_MAX 16

struct end {
	struct caller *caller;
	int fd;
	bool stalled; /* what it has sent waits for room at the other end */
	struct zmtp_stream sent;
};

struct caller {
	struct end outside, inside; /* the second is opened once its door is known */
	struct in6_addr address;
	bool crowding; /* its address had many places already */
	bool admitted, gone;
	int64_t came_ns;
	size_t handshake_bytes;
	uint8_t opening[CURVE_OPENING_BYTES];
	TAILQ_ENTRY(caller) entry;
};

TAILQ_HEAD(callers, caller);

struct gate_door {
	struct inside inside;
	bool open;
	uint8_t secret_key[crypto_box_SECRETKEYBYTES];
};

struct gate {
	struct gate_settings settings;
	bool sorts_by_key; /* if not, every caller goes through the first door */
	GMutex doors_lock; /* for `open` and `secret_key` */
	struct gate_door doors[GATE_DOORS];
	int listener, epoll_fd, stop_fd;
	pthread_t thread;
	bool running;
	struct callers newcomers, admitted, gone; /* newcomers are in the order of their coming */
	atomic_uint places, admitted_count;
	unsigned int newcomer_count;
	int64_t paused_until_ns; /* 0 while it listens */
	int64_t warn_after_ns;
	int64_t period_began_ns;
	unsigned int period_events;
	bool busy;
	atomic_uint_fast64_t refused, turned_away;
	uint8_t bytes[RELAY_BYTES];
};

static struct end *
other_end(struct end *end)
{
	return end == &end->caller->outside ? &end->caller->inside : &end->caller->outside;
}

static int
watch(struct gate *gate, int operation, struct end *end)
{
	struct epoll_event event = {.events = (end->stalled ? 0 : EPOLLIN) |
					      (other_end(end)->stalled ? EPOLLOUT : 0),
				    .data.ptr = end};

	return epoll_ctl(gate->epoll_fd, operation, end->fd, &event);
}

static void
pause_until(struct gate *gate, int64_t until_ns)
{
	gate->paused_until_ns = until_ns;
	epoll_ctl(gate->epoll_fd, EPOLL_CTL_MOD, gate->listener,
		  &(struct epoll_event){.events = until_ns == 0 ? EPOLLIN : 0, .data.ptr = gate});
}

static void
leave_place(struct gate *gate, struct caller *caller)
{
	TAILQ_REMOVE(&gate->newcomers, caller, entry);
	if (gate->newcomer_count-- >= gate->places && gate->paused_until_ns != 0)
		pause_until(gate, 0);
}

/* Closing alone leaves it watched while a child that is being started has a copy of the socket. */
static void
close_end(struct gate *gate, const struct end *end)
{
	epoll_ctl(gate->epoll_fd, EPOLL_CTL_DEL, end->fd, NULL);
	close(end->fd);
}

/* It is freed later, for events of this turn may still point to it. */
static void
hang_up(struct gate *gate, struct caller *caller)
{
	close_end(gate, &caller->outside);
	if (caller->inside.fd >= 0)
		close_end(gate, &caller->inside);
	if (caller->admitted) {
		TAILQ_REMOVE(&gate->admitted, caller, entry);
		gate->admitted_count--;
	} else {
		leave_place(gate, caller);
	}
	caller->gone = true;
	TAILQ_INSERT_TAIL(&gate->gone, caller, entry);
}

/* Sends a TCP reset, since a member takes an orderly close in mid-handshake for a wrong key. */
static void
reset(struct gate *gate, struct caller *caller)
{
	const struct linger at_once = {.l_onoff = 1};

	setsockopt(caller->outside.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	hang_up(gate, caller);
}

static void
turn_away(struct gate *gate, struct caller *caller, const char *why)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	reset(gate, caller);
	gate->turned_away++;
	if (now_ns < gate->warn_after_ns)
		return;
	gate->warn_after_ns = now_ns + WARNING_PERIOD_NS;
	log_warning("the %s port %u turns callers away: %s", gate->settings.name,
		    gate->settings.port, why);
}

/*
 * ZeroMQ aborts if it has no descriptor with which to accept a Unix connection, so this is asked
 * before each is made, with room for those that it has yet to accept.
 */
static bool
keep_within_descriptors(struct gate *gate, struct caller *caller)
{
	int next = dup(gate->stop_fd);
	bool allowed = descriptors_allow(gate->settings.claim, MAX(next, caller->outside.fd) +
								       (int)gate->newcomer_count) &&
		       next >= 0 && descriptors_reserve_is_free();

	if (next >= 0)
		close(next);
	if (!allowed)
		turn_away(gate, caller,
			  "descriptors are short; raise the hard limit on open files");
	return allowed;
}

static bool
connect_inside(struct gate *gate, struct caller *caller, const struct gate_door *door)
{
	if (!keep_within_descriptors(gate, caller))
		return false;
	caller->inside.fd = inside_connect(&door->inside);
	if (caller->inside.fd >= 0 && watch(gate, EPOLL_CTL_ADD, &caller->inside) == 0)
		return true;
	turn_away(gate, caller, strerror(errno));
	return false;
}

static void
refuse(struct gate *gate, struct caller *caller)
{
	gate->refused++;
	hang_up(gate, caller);
}

static const struct gate_door *
find_door(struct gate *gate, const uint8_t *opening)
{
	const struct gate_door *found = NULL;

	g_mutex_lock(&gate->doors_lock);
	for (int i = 0; i < GATE_DOORS && found == NULL; i++)
		if (gate->doors[i].open && curve_opening_is_for(opening, gate->doors[i].secret_key))
			found = &gate->doors[i];
	g_mutex_unlock(&gate->doors_lock);
	return found;
}

/* Greets in the servers' place, reads up to the caller's HELLO, and passes all that to its door. */
static void
read_opening(struct gate *gate, struct caller *caller)
{
	size_t before = caller->handshake_bytes;
	ssize_t got =
		recv(caller->outside.fd, caller->opening + before, CURVE_OPENING_BYTES - before, 0);
	const struct gate_door *door;

	if (got < 0 && errno == EAGAIN)
		return;
	if (got <= 0) {
		hang_up(gate, caller);
		return;
	}
	caller->handshake_bytes += got;
	if (!curve_opening_is_plausible(caller->opening, caller->handshake_bytes)) {
		refuse(gate, caller);
		return;
	}
	if (before == 0)
		send(caller->outside.fd, curve_greeting, sizeof(curve_greeting), MSG_NOSIGNAL);
	if (caller->handshake_bytes < CURVE_OPENING_BYTES)
		return;

	door = find_door(gate, caller->opening);
	if (door == NULL) {
		refuse(gate, caller);
	} else if (connect_inside(gate, caller, door)) {
		send(caller->inside.fd, caller->opening, CURVE_OPENING_BYTES, MSG_NOSIGNAL);
		zmtp_read(&caller->outside.sent, caller->opening, CURVE_OPENING_BYTES);
	}
}

/* Bytes stay in the kernel until the other end has taken them, so the gate needs no buffers. */
static void
relay(struct gate *gate, struct end *from)
{
	struct caller *caller = from->caller;
	struct end *to = other_end(from);
	bool inward = from == &caller->outside;
	ssize_t sent, got;

	if (to->fd < 0 && gate->sorts_by_key) {
		read_opening(gate, caller);
		return;
	}
	got = recv(from->fd, gate->bytes, sizeof(gate->bytes), MSG_PEEK);
	if (got < 0 && errno == EAGAIN)
		return;
	if (got <= 0) {
		gate->refused += !inward && !caller->admitted;
		hang_up(gate, caller);
		return;
	}
	if (inward && !caller->admitted && (caller->handshake_bytes += got) > HANDSHAKE_BYTES_MAX) {
		turn_away(gate, caller, "a handshake is too long");
		return;
	}
	if (to->fd < 0 && !connect_inside(gate, caller, &gate->doors[0]))
		return;

	/* The caller has had the gate's greeting, and must not get the server's as well. */
	if (gate->sorts_by_key && from->sent.greeting_bytes < ZMTP_GREETING_BYTES)
		sent = got = MIN((size_t)got, ZMTP_GREETING_BYTES - from->sent.greeting_bytes);
	else
		sent = send(to->fd, gate->bytes, got, MSG_NOSIGNAL);
	/* That end has gone, which reading from it will show, but only after its last messages. */
	if (sent < 0 && errno != EAGAIN)
		sent = got;
	/* TCP discards without a second copy. */
	if (sent > 0 && recv(from->fd, gate->bytes, sent, inward ? MSG_TRUNC : 0) == sent)
		zmtp_read(&from->sent, gate->bytes, sent);
	if (from->stalled != (sent < got)) {
		from->stalled = sent < got;
		watch(gate, EPOLL_CTL_MOD, from);
		watch(gate, EPOLL_CTL_MOD, to);
	}

	/* What has passed shows how the handshake stands. */
	if (!caller->admitted && caller->inside.sent.stage == ZMTP_READY) {
		leave_place(gate, caller);
		caller->admitted = true;
		TAILQ_INSERT_TAIL(&gate->admitted, caller, entry);
		gate->admitted_count++;
	}
	if (caller->inside.sent.stage == ZMTP_REFUSED)
		refuse(gate, caller);
	else if (caller->outside.sent.largest_message_bytes > gate->settings.message_bytes_max)
		turn_away(gate, caller, "a message is too long");
}

static void
serve(struct gate *gate, struct end *end, uint32_t events)
{
	if (!end->caller->gone && events & EPOLLOUT)
		relay(gate, other_end(end));
	if (end->caller->gone)
		return;
	if (events & EPOLLIN)
		relay(gate, end);
	else if (events & (EPOLLHUP | EPOLLERR))
		hang_up(gate, end->caller);
}

static int64_t
grace_ends_ns(const struct caller *caller)
{
	if (caller->handshake_bytes == 0)
		return caller->came_ns + GRACE_SILENT_NS;
	if (caller->inside.sent.stage == ZMTP_WELCOMED)
		return caller->came_ns + GRACE_WELCOMED_NS;
	return caller->came_ns + (caller->crowding ? GRACE_CROWDING_NS : GRACE_GREETING_NS);
}

static void
take_caller(struct gate *gate, int64_t now_ns)
{
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} peer = {.ipv6 = {0}};
	socklen_t size = sizeof(peer);
	struct caller *caller, *each;
	unsigned int places_held = 0;
	int fd;

	/* While every newcomer is within its grace, the next caller waits in the kernel's queue. */
	if (gate->newcomer_count >= gate->places) {
		struct caller *weakest = TAILQ_FIRST(&gate->newcomers);

		TAILQ_FOREACH(each, &gate->newcomers, entry)
			if (grace_ends_ns(each) < grace_ends_ns(weakest))
				weakest = each;
		if (grace_ends_ns(weakest) > now_ns) {
			pause_until(gate, grace_ends_ns(weakest));
			return;
		}
		turn_away(gate, weakest,
			  "many do not finish their handshakes; let only its users reach it");
	}

	fd = accept4(gate->listener, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0) {
		pause_until(gate, now_ns + PAUSE_NS);
		return;
	}
	caller = g_new(struct caller, 1);
	*caller = (struct caller){{caller, fd}, {caller, -1}, .came_ns = now_ns};
	if (peer.any.sa_family == AF_INET6)
		caller->address = peer.ipv6.sin6_addr;
	else
		caller->address.s6_addr32[3] = peer.ipv4.sin_addr.s_addr;
	TAILQ_FOREACH(each, &gate->newcomers, entry)
		places_held += IN6_ARE_ADDR_EQUAL(&each->address, &caller->address);
	caller->crowding = places_held >= gate->places / 8;

	TAILQ_INSERT_TAIL(&gate->newcomers, caller, entry);
	gate->newcomer_count++;
	if (gate->admitted_count >= gate->settings.callers_max)
		turn_away(gate, caller, "it has as many as it takes");
	else if (watch(gate, EPOLL_CTL_ADD, &caller->outside) < 0)
		turn_away(gate, caller, strerror(errno));
	else if (keep_within_descriptors(gate, caller))
		relay(gate, &caller->outside);
}

static void
free_the_gone(struct gate *gate)
{
	for (struct caller *next, *each = TAILQ_FIRST(&gate->gone); each != NULL; each = next) {
		next = TAILQ_NEXT(each, entry);
		g_free(each);
	}
	TAILQ_INIT(&gate->gone);
}

/* Returns how many milliseconds there are until something else is due, or -1. */
static int
do_what_is_due(struct gate *gate)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC), due_ns;
	struct caller *oldest;

	while ((oldest = TAILQ_FIRST(&gate->newcomers)) != NULL &&
	       now_ns >= oldest->came_ns + HANDSHAKE_NS_MAX)
		turn_away(gate, oldest, "a handshake took too long");
	if (gate->paused_until_ns != 0 && now_ns >= gate->paused_until_ns)
		pause_until(gate, 0);
	free_the_gone(gate);
	due_ns = MIN(gate->paused_until_ns ?: TIME_NEVER,
		     oldest != NULL ? oldest->came_ns + HANDSHAKE_NS_MAX : TIME_NEVER);
	return due_ns == TIME_NEVER ? -1 : (int)((due_ns - now_ns) / NS_PER_MS) + 1;
}

/* Each wake-up here wakes ZeroMQ's thread and the reader too, which costs more than a message. */
static int
wait_for_events(struct gate *gate, struct epoll_event *events, int room)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC), period_ns = now_ns - gate->period_began_ns;
	int count = 0, due_ms = do_what_is_due(gate);

	if (period_ns >= BUSY_PERIOD_NS) {
		gate->busy = gate->period_events * BUSY_PERIOD_NS / period_ns >= BUSY_EVENTS;
		gate->period_began_ns = now_ns;
		gate->period_events = 0;
	}
	if (gate->busy && gate->settings.batch_us > 0 && gate->newcomer_count == 0 &&
	    (count = epoll_wait(gate->epoll_fd, events, room, 0)) == 0)
		g_usleep(gate->settings.batch_us);
	if (count == 0)
		count = epoll_wait(gate->epoll_fd, events, room, due_ms);
	gate->period_events += MAX(count, 0);
	return count;
}

static void *
run(void *context)
{
	struct gate *gate = context;
	struct epoll_event events[PLACES_MAX];

	for (bool stopped = false; !stopped;) {
		int count = wait_for_events(gate, events, ARRAY_SIZE(events));
		bool called = false;

		for (int i = 0; i < count; i++)
			if (events[i].data.ptr == NULL)
				stopped = true;
			else if (events[i].data.ptr == gate)
				called = true;
			else
				serve(gate, events[i].data.ptr, events[i].events);
		/* Last, so that nobody loses a place for bytes that we have yet to read. */
		if (called)
			take_caller(gate, clock_ns(CLOCK_MONOTONIC));
	}
	return NULL;
}

int
gate_start(struct gate *gate)
{
	struct error err;
	int rc = thread_start(&gate->thread, "sonde-gate", run, gate, &err);

	gate->running = rc == 0;
	return rc;
}

static int
open_sockets(struct gate *gate, void *socket)
{
	const struct gate_settings *settings = &gate->settings;
	int rc;

	gate->listener =
		gate_listen_outside(settings->address, settings->port, settings->unacked_ms_max);
	if (gate->listener < 0)
		return gate->listener;
	/* All now, since making their files may block, and may not be allowed later. */
	for (int i = 0; i < (gate->sorts_by_key ? GATE_DOORS : 1); i++)
		if ((rc = inside_open(&gate->doors[i].inside, settings->folder_fd)) < 0)
			return rc;
	if (socket != NULL && (rc = inside_bind(&gate->doors[0].inside, socket)) < 0)
		return rc;
	if ((gate->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
	    (gate->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
	    epoll_ctl(gate->epoll_fd, EPOLL_CTL_ADD, gate->stop_fd,
		      &(struct epoll_event){.events = EPOLLIN}) < 0 ||
	    epoll_ctl(gate->epoll_fd, EPOLL_CTL_ADD, gate->listener,
		      &(struct epoll_event){.events = EPOLLIN, .data.ptr = gate}) < 0)
		return error_code(errno);
	return 0;
}

int
gate_open(void *socket, const struct gate_settings *settings, struct gate **opened)
{
	struct gate *gate = g_new0(struct gate, 1);
	int rc;

	gate->settings = *settings;
	gate->sorts_by_key = socket == NULL;
	gate->listener = gate->epoll_fd = gate->stop_fd = -1;
	g_mutex_init(&gate->doors_lock);
	for (int i = 0; i < GATE_DOORS; i++)
		gate->doors[i].inside = (struct inside){-1, -1};
	gate_expect(gate, 0);
	TAILQ_INIT(&gate->newcomers);
	TAILQ_INIT(&gate->admitted);
	TAILQ_INIT(&gate->gone);
	rc = open_sockets(gate, socket);
	if (rc == 0 && socket != NULL)
		rc = gate_start(gate);
	if (rc < 0)
		gate_close(gate);
	else
		*opened = gate;
	return rc;
}

int
gate_open_door(struct gate *gate, unsigned int number, void *socket, const uint8_t *secret_key)
{
	struct gate_door *door = &gate->doors[number];
	int rc = inside_bind(&door->inside, socket);

	g_mutex_lock(&gate->doors_lock);
	door->open = rc == 0;
	memcpy(door->secret_key, secret_key, sizeof(door->secret_key));
	g_mutex_unlock(&gate->doors_lock);
	return rc;
}

void
gate_shut_door(struct gate *gate, unsigned int number)
{
	struct gate_door *door = &gate->doors[number];

	g_mutex_lock(&gate->doors_lock);
	door->open = false;
	sodium_memzero(door->secret_key, sizeof(door->secret_key));
	g_mutex_unlock(&gate->doors_lock);
}

void
gate_expect(struct gate *gate, unsigned int callers)
{
	gate->places = CLAMPED(descriptors_limit() / 24, 8, PLACES_MAX) +
		       MIN(callers, descriptors_limit() / 6);
}

void
gate_close(struct gate *gate)
{
	struct caller *caller;

	if (gate == NULL)
		return;
	if (gate->running) {
		eventfd_write(gate->stop_fd, 1);
		pthread_join(gate->thread, NULL);
	}
	close(gate->listener);
	while ((caller = TAILQ_FIRST(&gate->newcomers)) != NULL)
		reset(gate, caller);
	while ((caller = TAILQ_FIRST(&gate->admitted)) != NULL) {
		for (int i = 0; i < LAST_RELAYS_MAX && !caller->gone; i++)
			relay(gate, &caller->inside);
		if (!caller->gone)
			hang_up(gate, caller);
	}
	free_the_gone(gate);
	for (unsigned int i = 0; i < GATE_DOORS; i++) {
		gate_shut_door(gate, i);
		inside_close(&gate->doors[i].inside);
	}
	g_mutex_clear(&gate->doors_lock);
	close(gate->epoll_fd);
	close(gate->stop_fd);
	g_free(gate);
}

unsigned int
gate_callers(const struct gate *gate)
{
	return gate->admitted_count;
}

uint64_t
gate_refused(const struct gate *gate)
{
	return gate->refused;
}

uint64_t
gate_turned_away(const struct gate *gate)
{
	return gate->turned_away;
}
