/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/local_fleet.h"

#include <fcntl.h>
#include <ftw.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "probe/cluster_key.h"

#define LOG_NAME "sonded.log"
#define JOURNAL_NAME "journal.jsonl"
#define PAUSE_NS (200 * NS_PER_MS)
#define STOP_PATIENCE_NS (20 * NS_PER_S)

static int
open_in(const char *dir, const char *name, int flags)
{
	g_autofree char *path = g_build_filename(dir, name, NULL);

	return open(path, flags | O_CLOEXEC, 0644);
}

static sigset_t
interruptions(void)
{
	struct sigaction hang_up;
	sigset_t signals;

	sigemptyset(&signals);
	/* A blocked signal comes even if it is ignored, as under nohup. */
	if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGPIPE);
	return signals;
}

static int
create_node(const char *parent, unsigned int index, struct local_node *node, struct error *err)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *programs = g_path_get_dirname(self ?: "");
	struct stat journal = {0};
	int rc, fd;

	snprintf(node->name, sizeof(node->name), "n%u", index);
	node->dir = g_build_filename(parent, node->name, NULL);
	node->reserved_port = -1;
	node->words = g_ptr_array_new_with_free_func(g_free);
	ADD_WORD(node->words, "%s/sonded", programs);
	ADD_WORD(node->words, "--name=%s", node->name);
	ADD_WORD(node->words, "--dir=%s", node->dir);
	if ((rc = folder_create(node->dir)) < 0)
		return error_errno(err, -rc, "cannot make %s", node->dir);
	/* What is there already is from an earlier run. */
	fd = open_in(node->dir, JOURNAL_NAME, O_RDONLY);
	fstat(fd, &journal);
	close(fd);
	node->journal_read = journal.st_size;
	return 0;
}

int
local_fleet_create(unsigned int count, const char *dir, struct local_fleet *fleet,
		   struct error *err)
{
	sigset_t signals = interruptions();
	int rc = 0;

	sigprocmask(SIG_BLOCK, &signals, NULL);
	if (dir == NULL &&
	    (dir = fleet->temporary_dir = g_dir_make_tmp("sonde-XXXXXX", NULL)) == NULL)
		return error_set(err, EIO,
				 "cannot make a folder in %s: %s; name another with TMPDIR",
				 g_get_tmp_dir(), strerror(errno));
	for (; rc == 0 && fleet->count < count; fleet->count++)
		rc = create_node(dir, fleet->count, &fleet->nodes[fleet->count], err);
	if (rc < 0)
		return rc;
	fleet->key_file = g_build_filename(fleet->nodes[0].dir, "temporary.key", NULL);
	unlink(fleet->key_file);
	FOR_EACH(node, fleet->nodes, fleet->count)
		ADD_WORD(node->words, "--key-file=%s", fleet->key_file);
	return cluster_key_generate(fleet->key_file, err);
}

/*
 * The sockets stay bound while the daemons start, so that no outgoing connection takes their
 * ports. Linux lets a listener share a port with a socket that does not listen.
 */
int
local_fleet_use_loopback(struct local_fleet *fleet, struct error *err)
{
	g_autoptr(GString) members = g_string_new(NULL);
	const int on = 1;

	FOR_EACH(node, fleet->nodes, fleet->count) {
		struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
		socklen_t size = sizeof(address);
		int fd = node->reserved_port = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

		if (bind(fd, (struct sockaddr *)&address, size) < 0 ||
		    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
		    getsockname(fd, (struct sockaddr *)&address, &size) < 0)
			return error_errno(err, errno, "cannot find a free port on loopback");
		g_string_append_printf(members, ",%s=127.0.0.1:%u", node->name,
				       ntohs(address.sin_port));
	}
	FOR_EACH(node, fleet->nodes, fleet->count)
		ADD_WORD(node->words, "--nodes=%s", members->str + 1);
	return 0;
}

static void
become_daemon(struct local_node *node, unsigned int index, pid_t parent)
{
	int log = open_in(node->dir, LOG_NAME, O_WRONLY | O_CREAT | O_TRUNC);
	struct error err;
	sigset_t none;

	/* Ctrl-C is for the command, which may want a last word with its daemons. */
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (getppid() != parent || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
		_exit(EXIT_FAILED);
	if (node->prepare != NULL && node->prepare(node->context, index, &err) < 0)
		_exit(log_failure(-EIO, &err));
	g_ptr_array_add(node->words, NULL);
	execv(node->words->pdata[0], (char **)node->words->pdata);
	log_error("cannot run %s: %s", (char *)node->words->pdata[0], strerror(errno));
	_exit(EXIT_FAILED);
}

int
local_fleet_start(struct local_fleet *fleet, struct error *err)
{
	pid_t self = getpid();

	FOR_EACH(node, fleet->nodes, fleet->count) {
		pid_t pid = fork();

		if (pid < 0)
			return error_errno(err, errno, "cannot start a daemon");
		if (pid == 0)
			become_daemon(node, node - fleet->nodes, self);
		node->pid = pid;
	}
	return 0;
}

static bool
is_running(struct local_node *node, int stop_signal)
{
	int status;

	if (node->pid == 0 || waitpid(node->pid, &status, WNOHANG) == 0)
		return node->pid != 0;
	node->pid = 0;
	/* A daemon that has only just started has no handler for our signal yet. */
	if (WIFSIGNALED(status) && WTERMSIG(status) != stop_signal)
		snprintf(node->failure, sizeof(node->failure), "was ended by a signal (%s)",
			 strsignal(WTERMSIG(status)));
	else if (WIFEXITED(status) && status != 0)
		snprintf(node->failure, sizeof(node->failure), "failed with status %d",
			 WEXITSTATUS(status));
	else if (stop_signal == 0)
		strcpy(node->failure, "stopped early");
	return false;
}

bool
local_fleet_pause(struct local_fleet *fleet)
{
	const struct timespec pause = ns_timespec(PAUSE_NS);
	sigset_t signals = interruptions();
	bool running = true;

	fleet->interrupted |= sigtimedwait(&signals, NULL, &pause) > 0;
	FOR_EACH(node, fleet->nodes, fleet->count)
		running &= is_running(node, 0);
	return running && !fleet->interrupted;
}

const struct local_node *
local_fleet_stop(struct local_fleet *fleet)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + STOP_PATIENCE_NS;
	const struct local_node *failed = NULL;

	FOR_EACH(node, fleet->nodes, fleet->count)
		if (node->pid > 0)
			kill(node->pid, SIGTERM);
	FOR_EACH(node, fleet->nodes, fleet->count) {
		while (is_running(node, SIGTERM) && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
			usleep(10000);
		/* One that hangs in a driver may outlast even this, so it is not waited for. */
		if (node->pid > 0) {
			kill(node->pid, SIGKILL);
			strcpy(node->failure, "did not stop, and was killed");
		}
		if (failed == NULL && node->failure[0] != '\0')
			failed = node;
	}
	return failed;
}

static int
remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
	     UNUSED struct FTW *place)
{
	return remove(path);
}

void
local_fleet_free(struct local_fleet *fleet)
{
	FOR_EACH(node, fleet->nodes, fleet->count) {
		g_free(node->dir);
		g_ptr_array_unref(node->words);
		close(node->reserved_port);
	}
	if (fleet->key_file != NULL)
		unlink(fleet->key_file);
	if (fleet->temporary_dir != NULL)
		nftw(fleet->temporary_dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	g_free(fleet->key_file);
	g_free(fleet->temporary_dir);
}

void
local_node_read(struct local_node *node, json_t *records)
{
	FILE *journal = fdopen(open_in(node->dir, JOURNAL_NAME, O_RDONLY), "r");
	char *line = NULL;
	size_t capacity = 0;
	ssize_t length;

	if (journal == NULL)
		return;
	/* It has rotated if it has shrunk. */
	if (fseek(journal, 0, SEEK_END) == 0 && ftell(journal) < node->journal_read)
		node->journal_read = 0;
	fseek(journal, node->journal_read, SEEK_SET);
	while ((length = getline(&line, &capacity, journal)) > 0 && line[length - 1] == '\n') {
		node->journal_read += length;
		json_array_append_new(records, json_loads(line, 0, NULL));
	}
	free(line);
	fclose(journal);
}

json_t *
local_node_log(const struct local_node *node)
{
	FILE *log = fdopen(open_in(node->dir, LOG_NAME, O_RDONLY), "r");
	json_t *lines = json_array();
	char line[2048];

	if (log == NULL)
		return lines;
	while (fgets(line, sizeof(line), log) != NULL)
		if (g_strchomp(line)[0] != '\0')
			json_array_append_new(lines, text_or_null(line));
	fclose(log);
	return lines;
}

void
local_node_complain(const struct local_node *node)
{
	json_auto_t *lines = local_node_log(node);
	json_t *line;
	size_t i;

	log_error("the daemon of %s %s:", node->name, node->failure);
	json_array_foreach(lines, i, line)
		fprintf(stderr, "  %s\n", json_string_value(line));
}
