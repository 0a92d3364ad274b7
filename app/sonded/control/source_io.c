/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/source_io.h"

#include <fcntl.h>
#include <netdb.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/input.h"
#include "base/nanotime.h"

#define ANSWER_MAX_BYTES ((size_t)SOURCE_ANSWER_MAX_MIB << 20)
#define BRIEF_S 3
/* sinfo tries a controller that is down for about 20 s, and then says so better than we could. */
#define SINFO_S 45
#define CHILD_POLL_MAX_US 50000
/* A file that is written in place would otherwise be taken half done. */
#define REST_US 200000
#define REST_TRIES 10

/* Files */

static int
read_file(const char *path, char **answer, struct error *err)
{
	g_autoptr(GString) text = g_string_new(NULL);
	/* "-" is a file like any other here. */
	const char *name = strcmp(path, "-") == 0 ? "./-" : path;
	char buffer[16384];
	struct input *input;
	struct stat status;
	ssize_t bytes;

	if (stat(name, &status) < 0 || faccessat(AT_FDCWD, name, R_OK, AT_EACCESS) < 0)
		return error_set(err, errno, "cannot read %s: %s", path, strerror(errno));
	if (!S_ISREG(status.st_mode))
		return error_set(err, EINVAL, "%s is no plain file, and must be read many times",
				 path);
	if ((bytes = input_open(name, &input, err)) < 0)
		return (int)bytes;
	while (text->len <= ANSWER_MAX_BYTES &&
	       (bytes = input_read(input, buffer, sizeof(buffer), err)) > 0)
		g_string_append_len(text, buffer, bytes);
	input_close(input);
	if (bytes < 0)
		return (int)bytes;
	if (text->len > ANSWER_MAX_BYTES)
		return error_set(err, EINVAL, "%s is larger than %d MiB: is it the right file?",
				 path, SOURCE_ANSWER_MAX_MIB);
	if (strlen(text->str) != text->len)
		return error_set(err, EINVAL, "%s holds a zero byte: write it anew, as text", path);
	*answer = g_string_free(g_steal_pointer(&text), false);
	return 0;
}

static int
read_file_at_rest(const char *path, const char *known, char **answer, struct error *err)
{
	g_autofree char *before = NULL;

	for (int i = 0; i < REST_TRIES; i++) {
		int rc = read_file(path, answer, err);

		if (rc < 0 || known == NULL || strcmp(*answer, before ?: known) == 0)
			return rc;
		g_free(before);
		before = g_steal_pointer(answer);
		g_usleep(REST_US);
	}
	return error_set(err, EAGAIN, "%s keeps changing: write a new file and rename it", path);
}

/* DNS */

static int
compare_lines(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* The C library asks again over TCP when an answer does not fit a datagram. */
static int
look_up(const char *name, char **answer, struct error *err)
{
	struct addrinfo *found, hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
	int code = getaddrinfo(name, NULL, &hints, &found);

	/* One family only, or a host with both would count twice. A timeout must not change it. */
	if (code == EAI_NONAME || code == EAI_NODATA || code == EAI_ADDRFAMILY) {
		hints.ai_family = AF_INET6;
		code = getaddrinfo(name, NULL, &hints, &found);
	}
	if (code != 0)
		return error_set(err, EHOSTUNREACH, "cannot resolve %s: %s", name,
				 code == EAI_AGAIN ? "the resolver does not answer"
						   : gai_strerror(code));
	for (const struct addrinfo *one = found; one != NULL; one = one->ai_next) {
		char text[NI_MAXHOST];

		if (getnameinfo(one->ai_addr, one->ai_addrlen, text, sizeof(text), NULL, 0,
				NI_NUMERICHOST) == 0)
			g_ptr_array_add(lines, g_strdup(text));
	}
	freeaddrinfo(found);
	/* Servers shuffle them, which is no change. */
	g_ptr_array_sort(lines, compare_lines);
	g_ptr_array_add(lines, NULL);
	*answer = g_strjoinv("\n", (char **)lines->pdata);
	return 0;
}

/* Children, which lead a process group and write to files in memory, so that they never wait. */

struct child {
	pid_t pid;
	int out_fd, err_fd;
};

static int
child_open_files(struct child *child, struct error *err)
{
	child->out_fd = memfd_create("answer", MFD_CLOEXEC);
	child->err_fd = memfd_create("complaint", MFD_CLOEXEC);
	if (child->out_fd < 0 || child->err_fd < 0)
		return error_errno(err, errno, "cannot make a file for a child process");
	return 0;
}

static void
child_close_files(const struct child *child)
{
	close(child->out_fd);
	close(child->err_fd);
}

static size_t
size_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 ? status.st_size : 0;
}

static char *
text_in(int fd)
{
	size_t bytes = MIN(size_of(fd), ANSWER_MAX_BYTES);
	char *text = g_malloc(bytes + 1);
	ssize_t read_bytes = pread(fd, text, bytes, 0);

	text[MAX(read_bytes, 0)] = '\0';
	return text;
}

static bool
says_too_much(const struct child *child)
{
	return size_of(child->out_fd) + size_of(child->err_fd) > ANSWER_MAX_BYTES;
}

/* Returns its exit status, having set *answer if that is 0, and else `err` to what it said. */
static int
child_await(const struct child *child, const char *what, int timeout_s, char **answer,
	    struct error *err)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + timeout_s * NS_PER_S;
	g_autofree char *complaint = NULL;
	int status, pause_us = 1000;
	pid_t ended;

	while ((ended = waitpid(child->pid, &status, WNOHANG)) == 0 &&
	       clock_ns(CLOCK_MONOTONIC) < deadline_ns && !says_too_much(child)) {
		g_usleep(pause_us);
		pause_us = MIN(2 * pause_us, CHILD_POLL_MAX_US);
	}
	if (ended < 0)
		return error_errno(err, errno, "cannot wait for %s", what);
	if (ended == 0) {
		kill(-child->pid, SIGKILL);
		waitpid(child->pid, &status, 0);
	}
	if (says_too_much(child))
		return error_set(err, EMSGSIZE, "%s gave more than %d MiB", what,
				 SOURCE_ANSWER_MAX_MIB);
	if (ended == 0)
		return error_set(err, ETIMEDOUT, "%s gave no answer within %d s", what, timeout_s);
	if (WIFSIGNALED(status))
		return error_set(err, EIO, "%s was ended by signal %d", what, WTERMSIG(status));
	if (WEXITSTATUS(status) == 0) {
		*answer = text_in(child->out_fd);
		return 0;
	}
	complaint = text_in(child->err_fd);
	error_set(err, EIO, "%s", g_strdelimit(g_strstrip(complaint), "\n", ' '));
	return WEXITSTATUS(status);
}

/* Slurm */

/* Not fork(), which would make the pages that a NIC writes to copy-on-write. */
static int
spawn_sinfo(const char *partitions, struct child *child)
{
	g_autofree char *choice = partitions != NULL ? g_strconcat("--partition=", partitions, NULL)
						     : g_strdup("--all");
	char format[] = "--format=" SOURCE_SINFO_FORMAT;
	char *words[] = {"sinfo", "--noheader", "--Node", format, choice, NULL};
	g_autoptr(GPtrArray) variables = g_ptr_array_new();
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	int code;

	/* A user's preferences for sinfo would choose other nodes on this host than on the rest. */
	for (char **variable = environ; *variable != NULL; variable++)
		if (!g_str_has_prefix(*variable, "SINFO_"))
			g_ptr_array_add(variables, *variable);
	g_ptr_array_add(variables, NULL);

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETPGROUP);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, child->out_fd, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&files, child->err_fd, STDERR_FILENO);
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
	code = posix_spawnp(&child->pid, words[0], &files, &attributes, words,
			    (char **)variables->pdata);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return -code;
}

static int
ask_slurm(const char *partitions, int timeout_s, char **answer, struct error *err)
{
	g_autofree char *printed = NULL;
	struct child child;
	int rc = child_open_files(&child, err);

	if (rc == 0 && (rc = spawn_sinfo(partitions, &child)) < 0)
		error_set(err, -rc,
			  "cannot run sinfo: %s; put Slurm's commands on the daemon's PATH",
			  strerror(-rc));
	if (rc == 0)
		rc = child_await(&child, "sinfo", timeout_s, &printed, err);
	child_close_files(&child);
	if (rc > 0)
		return error_set(err, EHOSTUNREACH, "sinfo failed with status %d: %.400s", rc,
				 err->text);
	return rc < 0 ? rc : source_answer_of_sinfo(printed, answer, err);
}

int
source_ask(const struct member_source *source, const char *known, char **answer, struct error *err)
{
	*answer = NULL;
	switch (source->kind) {
	case SOURCE_FILE:
		return read_file_at_rest(source->argument, known, answer, err);
	case SOURCE_DNS:
		return look_up(source->argument, answer, err);
	default:
		return ask_slurm(source->argument, SINFO_S, answer, err);
	}
}

/* A thread that hung would keep the privileges that the daemon is about to give up. */
int
source_ask_briefly(const struct member_source *source, char **answer, struct error *err)
{
	struct child child;
	int rc;

	*answer = NULL;
	/* Whoever started the daemon may have ignored it, and then no child can be waited for. */
	signal(SIGCHLD, SIG_DFL);
	if (source->kind == SOURCE_SLURM)
		return ask_slurm(source->argument, BRIEF_S, answer, err);
	rc = child_open_files(&child, err);
	if (rc == 0 && (child.pid = fork()) < 0)
		rc = error_errno(err, errno, "cannot start a child process");
	if (rc == 0 && child.pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		rc = source_ask(source, NULL, answer, err);
		dprintf(rc < 0 ? child.err_fd : child.out_fd, "%s", rc < 0 ? err->text : *answer);
		_exit(-rc);
	}
	if (rc == 0) {
		setpgid(child.pid, child.pid);
		rc = child_await(&child, source->text, BRIEF_S, answer, err);
	}
	child_close_files(&child);
	return rc > 0 ? -rc : rc;
}
