/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/ask.h"

#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/reply.h"
#include "render/table.h"

const struct field ask_dir_options[] = {
	{FIELD_OF("dir", TEXT, struct ask_settings, dir), "DIR",
	 "the daemon's run folder [$SONDE_DIR, or " RUN_DIR_DEFAULT "]"},
	{0},
};

const struct field ask_options[] = {
	{TABLE_OF(ask_dir_options, struct ask_settings, dir)},
	{FIELD_OF("json", FLAG, struct ask_settings, json), NULL, "print JSON, not a table"},
	{0},
};

/* A read with a timeout is never restarted, not even after Ctrl-Z or a resized terminal. */
static ssize_t
read_through_signals(void *fd, char *buffer, size_t size)
{
	return TEMP_FAILURE_RETRY(read((intptr_t)fd, buffer, size));
}

int
asker_open(const char *dir, struct asker *asker, struct error *err)
{
	const char *path = folder_choose(dir, RUN_DIR_DEFAULT);
	int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct sockaddr_un address = query_socket_address(folder);
	/* Connecting waits while a stopped daemon's backlog is full. */
	const struct timeval patience = {.tv_sec = ASK_TIMEOUT_NS / NS_PER_S};
	int code;

	*asker = (struct asker){.fd = -1};
	if (folder >= 0 && (asker->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) >= 0 &&
	    setsockopt(asker->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
	    connect(asker->fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		asker->replies = fopencookie((void *)(intptr_t)asker->fd, "r",
					     (cookie_io_functions_t){.read = read_through_signals});
	code = errno;
	close(folder);
	if (asker->replies != NULL)
		return 0;
	close(asker->fd);
	if (code == ENOENT || code == ECONNREFUSED)
		return error_set(
			err, ECONNREFUSED,
			"no daemon is running in %s: start sonded, or name its folder with --dir",
			path);
	return error_set(
		err, code, "cannot reach %s/" QUERY_SOCKET_NAME ": %s%s", path, strerror(code),
		code == EACCES ? "; see the daemon's --socket-mode and --socket-group" : "");
}

void
asker_close(struct asker *asker)
{
	if (asker->replies != NULL) {
		fclose(asker->replies);
		close(asker->fd);
	}
	asker->replies = NULL;
}

static bool
send_line(int fd, const json_t *request)
{
	g_autofree char *text = json_dumps(request, JSON_COMPACT | JSON_ENCODE_ANY);
	size_t length = strlen(text) + 1;

	text[length - 1] = '\n';
	return send(fd, text, length, MSG_NOSIGNAL) == (ssize_t)length;
}

json_t *
asker_ask(struct asker *asker, json_t *request, int64_t timeout_ns, struct error *err)
{
	struct timeval timeout = {timeout_ns / NS_PER_S, timeout_ns % NS_PER_S / NS_PER_US};
	json_t *reply = NULL;
	char *line = NULL;
	size_t capacity = 0;

	setsockopt(asker->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	errno = 0;
	/* A daemon that turns a connection away has said why. */
	if ((request == NULL || send_line(asker->fd, request) || errno == EPIPE) &&
	    getline(&line, &capacity, asker->replies) > 0)
		reply = json_loads(line, 0, NULL);
	if (reply == NULL && errno == EAGAIN)
		error_set(err, ETIMEDOUT, "the daemon did not answer within %s: is it stopped?",
			  duration_text(timeout_ns).text);
	else if (reply == NULL)
		error_set(err, ECONNRESET, "the daemon closed the connection");
	free(line);
	json_decref(request);
	return reply;
}

json_t *
ask_once(const char *dir, json_t *request, int64_t timeout_ns, struct error *err)
{
	struct asker asker;
	json_t *reply;

	if (asker_open(dir, &asker, err) < 0) {
		json_decref(request);
		return NULL;
	}
	reply = asker_ask(&asker, request, timeout_ns, err);
	asker_close(&asker);
	return reply;
}

enum exit_status
reply_exit_status(const json_t *reply)
{
	static const char *const blaming[] = {"bad_request", "bad_json", "too_large",
					      "unknown_type", "unknown_node"};

	if (!reply_is_error(reply))
		return EXIT_FINE;
	for (size_t i = 0; i < ARRAY_SIZE(blaming); i++)
		if (strcmp(reply_text(reply, "code"), blaming[i]) == 0)
			return EXIT_BAD_INPUT;
	return EXIT_FAILED;
}

json_t *
ask_or_complain(const char *dir, json_t *request)
{
	struct error err;
	json_t *reply = ask_once(dir, request, ASK_TIMEOUT_NS, &err);

	if (reply == NULL)
		log_error("%s", err.text);
	return reply;
}

enum exit_status
reply_show(const struct ask_settings *settings, json_t *reply, void (*show)(const json_t *reply))
{
	enum exit_status status = reply_exit_status(reply);

	if (reply == NULL)
		return status;
	if (settings->json)
		reply_print_json(stdout, reply);
	else if (reply_is_error(reply))
		log_error("%s", reply_text(reply, "error"));
	else
		show(reply);
	json_decref(reply);
	return status;
}

enum exit_status
ask_and_show(const struct ask_settings *settings, json_t *request,
	     void (*show)(const json_t *reply))
{
	return reply_show(settings, ask_or_complain(settings->dir, request), show);
}
