/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * sonde.sock: a JSON object a line. A connection's queries are answered one by one, in order.
 * Each user is one source of the event loop, and its connections take turns within that. So however
 * many it opens, it delays the daemon's own work and other users by no more than one turn.
 */
#include "sonded/services/query_socket.h"

#include <ctype.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/folders.h"
#include "base/json_writer.h"

#define CONNECTIONS_MAX 4096
#define CONNECTIONS_PER_USER 1024
#define CONNECTIONS_FOR_TRUSTED 512 /* the last ones */
#define READ_BYTES 4096
/* Only a stream can pile up this much, since no query is read while a reply waits. */
#define UNREAD_BYTES_MAX (4 << 20)
/* A buffer that has grown beyond this gives its memory back when it runs empty. */
#define BUFFER_SMALL_BYTES ((size_t)16384)
/* Of all buffers. Beyond these, a connection that needs more than small ones is closed. */
#define BUFFER_BYTES_PER_USER (64 << 20)
#define BUFFER_BYTES_MAX (256 << 20)

struct user {
	struct server *server;
	uid_t uid;
	bool trusted;
	int epoll_fd;
	sd_event_source *source;
	unsigned int connection_count;
	size_t buffer_bytes;
	LIST_ENTRY(user) entry;
};

struct connection {
	struct query_client client;
	struct user *user;
	int fd;
	uint32_t events;
	GString *in, *out;
	size_t sent_bytes;   /* of `out` */
	size_t buffer_bytes; /* as last counted */
	bool skipping;       /* the rest of a line that was too long */
	bool ended;          /* it will send no more */
	bool broken;
	bool serving;
	LIST_ENTRY(connection) entry;
};

struct server {
	const struct setup *setup;
	struct queries *queries;
	int fd;
	sd_event_source *source;
	unsigned int connection_count, untrusted_count;
	size_t buffer_bytes;
	json_t *news; /* the last that was streamed, which other subscribers will want too */
	GString *news_text;
	LIST_HEAD(, user) users;
	LIST_HEAD(, connection) connections;
};

static void
watch(struct connection *connection, uint32_t events)
{
	struct epoll_event event = {.events = events, .data.ptr = connection};

	if (events != connection->events)
		epoll_ctl(connection->user->epoll_fd, EPOLL_CTL_MOD, connection->fd, &event);
	connection->events = events;
}

static void
consume(GString **buffer, size_t bytes)
{
	g_string_erase(*buffer, 0, (gssize)bytes);
	if ((*buffer)->len == 0 && (*buffer)->allocated_len > BUFFER_SMALL_BYTES) {
		g_string_free(*buffer, true);
		*buffer = g_string_new(NULL);
	}
}

static void
count_buffers(struct connection *connection)
{
	size_t bytes = connection->in->allocated_len + connection->out->allocated_len;
	struct user *user = connection->user;

	user->buffer_bytes += bytes - connection->buffer_bytes;
	user->server->buffer_bytes += bytes - connection->buffer_bytes;
	connection->buffer_bytes = bytes;
	connection->broken |= !user->trusted && bytes > 2 * BUFFER_SMALL_BYTES &&
			      (user->buffer_bytes > BUFFER_BYTES_PER_USER ||
			       user->server->buffer_bytes > BUFFER_BYTES_MAX);
}

static void
flush(struct connection *connection)
{
	const GString *out = connection->out;
	ssize_t sent;

	if (out->len == 0)
		return;
	sent = send(connection->fd, out->str + connection->sent_bytes,
		    out->len - connection->sent_bytes, MSG_NOSIGNAL);
	if (sent > 0)
		connection->sent_bytes += sent;
	else if (errno != EAGAIN)
		connection->broken = true;
	/* Not after every send, which would move a long reply a hundred times. */
	if (2 * connection->sent_bytes >= out->len) {
		consume(&connection->out, connection->sent_bytes);
		connection->sent_bytes = 0;
	}
}

/* False if the object cannot be written as JSON. */
static bool
append_line(struct connection *connection, json_t *object)
{
	struct server *server = connection->user->server;

	if (!connection->client.streams) {
		if (!reply_append(connection->out, object, RECORD_DUMP_FLAGS))
			return false;
	} else {
		if (object != server->news) {
			g_clear_pointer(&server->news, json_decref);
			if (!reply_append(g_string_truncate(server->news_text, 0), object,
					  RECORD_DUMP_FLAGS))
				return false;
			server->news = json_incref(object);
		}
		g_string_append(connection->out, server->news_text->str);
	}
	g_string_append_c(connection->out, '\n');
	return true;
}

static void
send_object(struct query_client *client, json_t *object)
{
	struct connection *connection = CONTAINER_OF(client, struct connection, client);

	if (!connection->broken) {
		connection->broken =
			connection->out->len - connection->sent_bytes > UNREAD_BYTES_MAX ||
			!append_line(connection, object);
		count_buffers(connection);
		if (connection->broken) {
			/* This wakes the event loop even if the client never reads. */
			shutdown(connection->fd, SHUT_RDWR);
			consume(&connection->out, connection->out->len);
			connection->sent_bytes = 0;
			count_buffers(connection);
		} else if (connection->serving) {
			flush(connection);
		} else {
			watch(connection, EPOLLOUT);
		}
	}
	json_decref(object);
}

static void
close_connection(struct connection *connection)
{
	struct user *user = connection->user;

	query_client_close(user->server->queries, &connection->client);
	/* Closing is not enough while a child that is being started has a copy of the socket. */
	epoll_ctl(user->epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
	close(connection->fd);
	LIST_REMOVE(connection, entry);
	user->connection_count--;
	user->server->connection_count--;
	user->server->untrusted_count -= !user->trusted;
	user->buffer_bytes -= connection->buffer_bytes;
	user->server->buffer_bytes -= connection->buffer_bytes;
	g_string_free(connection->in, true);
	g_string_free(connection->out, true);
	g_free(connection);
}

static bool
busy(const struct connection *connection)
{
	return connection->broken || connection->out->len > 0 ||
	       !LIST_EMPTY(&connection->client.pending);
}

static bool
blank(const char *line, size_t length)
{
	while (length > 0 && isspace((unsigned char)line[length - 1]))
		length--;
	return length == 0;
}

/* False if no whole line is waiting. */
static bool
serve_line(struct connection *connection)
{
	const GString *in = connection->in;
	const char *newline = memchr(in->str, '\n', in->len);
	size_t length = newline != NULL ? (size_t)(newline - in->str) : in->len;

	if (in->len == 0 || (newline == NULL && !connection->ended && !connection->skipping &&
			     length <= QUERY_BYTES_MAX))
		return false;
	if (!connection->skipping && !blank(in->str, length))
		query_submit_text(connection->user->server->queries, &connection->client, in->str,
				  length);
	connection->skipping = newline == NULL;
	consume(&connection->in, length + (newline != NULL));
	return true;
}

static void
take_turn(struct connection *connection, uint32_t events)
{
	int64_t end_ns = clock_ns(CLOCK_MONOTONIC) + QUERY_TURN_NS;
	bool out_of_time = false;

	connection->serving = true;
	flush(connection);
	if (events & EPOLLIN && !busy(connection)) {
		char text[READ_BYTES];
		ssize_t got = read(connection->fd, text, sizeof(text));

		if (got > 0)
			g_string_append_len(connection->in, text, got);
		connection->ended |= got == 0;
		connection->broken |= got < 0 && errno != EAGAIN;
	}
	while (!out_of_time && !busy(connection) && serve_line(connection))
		out_of_time = connection->in->len > 0 && clock_ns(CLOCK_MONOTONIC) >= end_ns;
	connection->serving = false;
	count_buffers(connection);
	if (connection->broken || (events & (EPOLLHUP | EPOLLERR) && !(events & EPOLLIN)) ||
	    (connection->ended && !out_of_time && !busy(connection) && !connection->client.streams))
		close_connection(connection);
	else if (connection->out->len > 0 || out_of_time)
		watch(connection, EPOLLOUT);
	else
		watch(connection, busy(connection) || connection->ended ? 0 : EPOLLIN);
}

/* The kernel moves a connection that it has reported to the back of the queue. */
static int
on_user(UNUSED sd_event_source *source, int epoll_fd, UNUSED uint32_t events, UNUSED void *user)
{
	struct epoll_event event;

	if (epoll_wait(epoll_fd, &event, 1, 0) == 1)
		take_turn(event.data.ptr, event.events);
	return 0;
}

static struct user *
user_of(struct server *server, uid_t uid)
{
	struct user *user;

	LIST_FOREACH(user, &server->users, entry)
		if (user->uid == uid)
			return user;
	user = g_new(struct user, 1);
	*user = (struct user){server, uid, query_trusts(uid), epoll_create1(EPOLL_CLOEXEC)};
	LIST_INSERT_HEAD(&server->users, user, entry);
	sd_event_add_io(server->setup->loop, &user->source, user->epoll_fd, EPOLLIN, on_user, user);
	return user;
}

static void
forget_idle_users(struct server *server)
{
	for (struct user *next, *user = LIST_FIRST(&server->users); user != NULL; user = next) {
		next = LIST_NEXT(user, entry);
		if (user->connection_count > 0)
			continue;
		sd_event_source_disable_unref(user->source);
		close(user->epoll_fd);
		LIST_REMOVE(user, entry);
		g_free(user);
	}
}

/* Under a low limit on open files, users leave most descriptors to members. */
static bool
has_descriptors(const struct user *user, int fd)
{
	if (user->trusted)
		return descriptors_allow(CLAIM_ROOT, fd);
	return descriptors_allow(CLAIM_CLIENT, MAX(fd, user->epoll_fd)) &&
	       user->connection_count < descriptors_limit() / 8 &&
	       user->server->untrusted_count < descriptors_limit() / 4;
}

static bool
has_room(const struct user *user)
{
	if (user->trusted)
		return user->server->connection_count < CONNECTIONS_MAX;
	return user->connection_count < CONNECTIONS_PER_USER &&
	       user->server->connection_count < CONNECTIONS_MAX - CONNECTIONS_FOR_TRUSTED;
}

static bool
admit(struct user *user, int fd)
{
	struct connection *connection = g_new(struct connection, 1);
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};

	if (epoll_ctl(user->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0) {
		g_free(connection);
		return false;
	}
	*connection = (struct connection){.client = {.send = send_object,
						     .uid = user->uid,
						     .lasting = true,
						     .can_stream = true},
					  .user = user,
					  .fd = fd,
					  .events = event.events,
					  .in = g_string_new(NULL),
					  .out = g_string_new(NULL)};
	LIST_INSERT_HEAD(&user->server->connections, connection, entry);
	user->connection_count++;
	user->server->connection_count++;
	user->server->untrusted_count += !user->trusted;
	return true;
}

static void
turn_away(int fd, json_t *reply)
{
	char line[256];
	size_t length = json_dumpb(reply, line, sizeof(line) - 1, JSON_COMPACT);

	line[length] = '\n';
	send(fd, line, length + 1, MSG_NOSIGNAL);
	json_decref(reply);
	close(fd);
}

static int
on_caller(sd_event_source *source, int listener, UNUSED uint32_t events, void *server)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred caller = {.uid = QUERY_NO_UID};
	socklen_t size = sizeof(caller);
	struct user *user;

	/* Out of descriptors, the listener would stay readable. The next tick tries again. */
	if (fd < 0)
		return errno == EMFILE || errno == ENFILE
			       ? sd_event_source_set_enabled(source, SD_EVENT_OFF)
			       : 0;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &size);
	user = user_of(server, caller.uid);
	if (!has_room(user))
		turn_away(fd,
			  reply_error("busy", "the daemon takes %d connections, and %d of one user",
				      CONNECTIONS_MAX, CONNECTIONS_PER_USER));
	else if (user->source == NULL || !has_descriptors(user, fd) || !admit(user, fd))
		turn_away(fd, reply_error("busy",
					  "the daemon takes no more connections under its limit of "
					  "%u open files",
					  descriptors_limit()));
	return 0;
}

static void
stop(void *state)
{
	struct server *server = state;

	for (struct connection *next, *each = LIST_FIRST(&server->connections); each; each = next) {
		next = LIST_NEXT(each, entry);
		flush(each);
		close_connection(each);
	}
	forget_idle_users(server);
	json_decref(server->news);
	g_string_free(server->news_text, true);
	sd_event_source_disable_unref(server->source);
	close(server->fd);
	unlinkat(server->setup->run_dir_fd, QUERY_SOCKET_NAME, 0);
	g_free(server);
}

static void
tick(void *state, UNUSED int64_t now_ns)
{
	forget_idle_users(state);
	sd_event_source_set_enabled(((struct server *)state)->source, SD_EVENT_ON);
}

int
query_socket_start(struct services *services, struct error *err)
{
	struct server *server = g_new(struct server, 1);
	const struct config *config = &services->setup->config;
	int folder = services->setup->run_dir_fd;
	struct sockaddr_un address = query_socket_address(folder);

	*server = (struct server){services->setup, &services->queries,
				  .news_text = g_string_new(NULL)};
	server->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	services_add(services, &(struct service){server, stop, tick});

	/* We hold the folder's lock, so a socket there is a dead daemon's. */
	unlinkat(folder, QUERY_SOCKET_NAME, 0);
	if (server->fd < 0 || bind(server->fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fchownat(folder, QUERY_SOCKET_NAME, -1, config->socket_gid, 0) < 0 ||
	    fchmodat(folder, QUERY_SOCKET_NAME, strtoul(config->socket_mode, NULL, 8), 0) < 0 ||
	    listen(server->fd, SOMAXCONN) < 0)
		return error_errno(err, errno, "cannot listen at %s/" QUERY_SOCKET_NAME,
				   config->run_dir);
	if (sd_event_add_io(server->setup->loop, &server->source, server->fd, EPOLLIN, on_caller,
			    server) < 0)
		return error_no_memory(err);
	return 0;
}
