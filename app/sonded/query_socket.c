/* SPDX-License-Identifier: BSD-3-Clause */
/* sonde.sock: a JSON object a line. A connection's queries are answered one by one, in order. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "feature.h"
#include "folders.h"
#include "query.h"

#define CONNECTIONS_MAX 4096
#define READ_BYTES 4096
/* Only a stream can pile up this much, since no query is read while a reply waits. */
#define UNREAD_BYTES_MAX (4 << 20)

struct buffer {
	char *bytes;
	size_t used, capacity;
};

struct connection {
	struct query_client client;
	struct server *server;
	int fd;
	sd_event_source *source;
	uint32_t events;
	struct buffer in, out;
	bool skipping; /* the rest of a line that was too long */
	bool ended;    /* it will send no more */
	bool broken;
	bool serving;
	LIST_ENTRY(connection) entry;
};

struct server {
	struct daemon *daemon;
	int fd;
	sd_event_source *source;
	unsigned int connection_count;
	LIST_HEAD(, connection) connections;
};

static bool
reserve(struct buffer *buffer, size_t more)
{
	if (buffer->used + more <= buffer->capacity)
		return true;

	size_t capacity = MAX(buffer->used + more, 2 * buffer->capacity);
	char *bytes = realloc(buffer->bytes, capacity);

	if (bytes != NULL)
		*buffer = (struct buffer){bytes, buffer->used, capacity};
	return bytes != NULL;
}

static void
consume(struct buffer *buffer, size_t count)
{
	buffer->used -= count;
	memmove(buffer->bytes, buffer->bytes + count, buffer->used);
}

static int
append(const char *text, size_t length, void *context)
{
	struct buffer *buffer = context;

	if (!reserve(buffer, length))
		return -1;
	memcpy(buffer->bytes + buffer->used, text, length);
	buffer->used += length;
	return 0;
}

static void
watch(struct connection *connection, uint32_t events)
{
	if (events != connection->events)
		sd_event_source_set_io_events(connection->source, events);
	connection->events = events;
}

static void
flush(struct connection *connection)
{
	if (connection->out.used == 0)
		return;

	ssize_t sent =
		send(connection->fd, connection->out.bytes, connection->out.used, MSG_NOSIGNAL);

	if (sent > 0)
		consume(&connection->out, sent);
	else if (errno != EAGAIN)
		connection->broken = true;
}

static void
send_object(struct query_client *client, json_t *object)
{
	struct connection *connection = CONTAINER_OF(client, struct connection, client);
	struct buffer *out = &connection->out;

	connection->broken |= out->used > UNREAD_BYTES_MAX ||
			      json_dump_callback(object, append, out, RECORD_DUMP_FLAGS) < 0 ||
			      append("\n", 1, out) < 0;
	json_decref(object);
	/* A hang-up wakes the event loop even if the client never reads. */
	if (connection->broken)
		shutdown(connection->fd, SHUT_RDWR);
	else if (connection->serving)
		flush(connection);
	else
		watch(connection, EPOLLOUT);
}

static void
close_connection(struct connection *connection)
{
	struct server *server = connection->server;

	query_client_close(server->daemon, &connection->client);
	sd_event_source_disable_unref(connection->source);
	close(connection->fd);
	LIST_REMOVE(connection, entry);
	server->connection_count--;
	free(connection->in.bytes);
	free(connection->out.bytes);
	free(connection);
}

static bool
busy(const struct connection *connection)
{
	return connection->broken || connection->out.used > 0 ||
	       !LIST_EMPTY(&connection->client.pending);
}

static bool
blank(const char *line, size_t length)
{
	while (length > 0 && strchr(" \t\r", line[length - 1]) != NULL)
		length--;
	return length == 0;
}

/* False if no whole line is waiting. */
static bool
serve_line(struct connection *connection)
{
	struct buffer *in = &connection->in;
	const char *newline = in->used > 0 ? memchr(in->bytes, '\n', in->used) : NULL;
	size_t length = newline != NULL ? (size_t)(newline - in->bytes) : in->used;

	if (in->used == 0 || (newline == NULL && !connection->ended && !connection->skipping &&
			      length <= QUERY_BYTES_MAX))
		return false;
	if (!connection->skipping && !blank(in->bytes, length))
		query_submit_text(connection->server->daemon, &connection->client, in->bytes,
				  length);
	connection->skipping = newline == NULL;
	consume(in, length + (newline != NULL));
	return true;
}

static void
receive(struct connection *connection)
{
	struct buffer *in = &connection->in;
	ssize_t got = reserve(in, READ_BYTES)
			      ? read(connection->fd, in->bytes + in->used, READ_BYTES)
			      : -1;

	if (got > 0)
		in->used += got;
	connection->ended |= got == 0;
	connection->broken |= got < 0 && errno != EAGAIN;
}

static int
on_connection(UNUSED sd_event_source *source, UNUSED int fd, uint32_t events, void *context)
{
	struct connection *connection = context;

	connection->serving = true;
	flush(connection);
	if (events & EPOLLIN && !busy(connection))
		receive(connection);
	while (!busy(connection) && serve_line(connection))
		;
	connection->serving = false;
	if (connection->broken || (events & (EPOLLHUP | EPOLLERR) && !(events & EPOLLIN)) ||
	    (connection->ended && !busy(connection) && !connection->client.streams))
		close_connection(connection);
	else if (connection->out.used > 0)
		watch(connection, EPOLLOUT);
	else
		watch(connection, busy(connection) || connection->ended ? 0 : EPOLLIN);
	return 0;
}

static void
turn_away(int fd)
{
	json_t *reply =
		reply_error("busy", "the daemon has its limit of %d connections", CONNECTIONS_MAX);

	json_dumpfd(reply, fd, JSON_COMPACT);
	send(fd, "\n", 1, MSG_NOSIGNAL);
	json_decref(reply);
	close(fd);
}

static int
on_caller(sd_event_source *source, int listener, UNUSED uint32_t events, void *context)
{
	struct server *server = context;
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred caller = {.uid = QUERY_NO_UID};
	struct connection *connection = NULL;
	socklen_t size = sizeof(caller);

	/* Out of descriptors, the listener would stay readable. The next tick tries again. */
	if (fd < 0)
		return errno == EMFILE || errno == ENFILE
			       ? sd_event_source_set_enabled(source, SD_EVENT_OFF)
			       : 0;
	if (server->connection_count < CONNECTIONS_MAX)
		connection = calloc(1, sizeof(*connection));
	if (connection == NULL || sd_event_add_io(server->daemon->loop, &connection->source, fd,
						  EPOLLIN, on_connection, connection) < 0) {
		free(connection);
		turn_away(fd);
		return 0;
	}
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &size);
	connection->client =
		(struct query_client){.send = send_object, .uid = caller.uid, .lasting = true};
	connection->server = server;
	connection->fd = fd;
	connection->events = EPOLLIN;
	LIST_INSERT_HEAD(&server->connections, connection, entry);
	server->connection_count++;
	return 0;
}

static int
listen_in_run_dir(struct server *server, struct error *err)
{
	const struct config *config = &server->daemon->config;
	int folder = server->daemon->run_dir_fd;
	struct sockaddr_un address = query_socket_address(folder);

	/* We hold the folder's lock, so a socket there is a dead daemon's. */
	unlinkat(folder, QUERY_SOCKET_NAME, 0);
	if (server->fd < 0 || bind(server->fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fchownat(folder, QUERY_SOCKET_NAME, -1, config->socket_gid, 0) < 0 ||
	    fchmodat(folder, QUERY_SOCKET_NAME, strtoul(config->socket_mode, NULL, 8), 0) < 0 ||
	    listen(server->fd, SOMAXCONN) < 0)
		return error_errno(err, errno, "cannot listen at %s/" QUERY_SOCKET_NAME,
				   config->run_dir);
	if (sd_event_add_io(server->daemon->loop, &server->source, server->fd, EPOLLIN, on_caller,
			    server) < 0)
		return error_no_memory(err);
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
	sd_event_source_disable_unref(server->source);
	close(server->fd);
	unlinkat(server->daemon->run_dir_fd, QUERY_SOCKET_NAME, 0);
	free(server);
}

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	struct server *server = calloc(1, sizeof(*server));
	int rc;

	if (server == NULL)
		return error_no_memory(err);
	server->daemon = daemon;
	server->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	rc = listen_in_run_dir(server, err);
	if (rc < 0)
		stop(server);
	else
		*state = server;
	return rc;
}

static void
tick(void *state, UNUSED int64_t now_ns)
{
	sd_event_source_set_enabled(((struct server *)state)->source, SD_EVENT_ON);
}

const struct feature query_socket_feature = {.start = start, .stop = stop, .tick = tick};
