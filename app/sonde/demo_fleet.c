/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/demo_fleet.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/log.h"

#define WORDS_MAX 32
#define LOG_NAME "sonded.log"
#define JOURNAL_NAME "journal.jsonl"
#define OFFSET_MAX_US 5000000
#define DRIFT_MAX_PPB 30000

struct words {
	char *list[WORDS_MAX + 1];
	unsigned int count;
};

/* For the child, which has nothing to free. */
static void PRINTF_LIKE(2) add_word(struct words *words, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (vasprintf(&words->list[words->count++], format, args) < 0)
		_exit(EXIT_FAILED);
	va_end(args);
}

static int
open_in(const char *dir, const char *name, int flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	return open(path, flags | O_CLOEXEC, 0644);
}

bool
demo_can_spin(const struct demo_settings *settings)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) < 0 || CPU_COUNT(&cpus) >= settings->nodes;
}

/* memif joins two ports, so more than two nodes form a ring, with a rail for each link. */
static void
add_memif_ports(struct words *words, unsigned int index, unsigned int count)
{
	for (unsigned int end = 0; end < 2; end++) {
		unsigned int link = (index + count - end) % count;

		if (count > 2 || link == 0)
			add_word(words,
				 "--port=dpdk:net_memif%u,role=%s,socket=sonde-demo-%d-%u,rail=%u",
				 link, end == 0 ? "server" : "client", getppid(), link, link);
	}
	add_word(words, "--graph=ring");
}

static void
become_daemon(const struct demo_settings *settings, const struct demo_node *node,
	      unsigned int index, const char *members)
{
	int log = open_in(node->dir, LOG_NAME, O_WRONLY | O_CREAT | O_TRUNC);
	char self[PATH_MAX] = "";
	struct words words = {0};
	sigset_t none;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (dup2(log, STDERR_FILENO) < 0 || readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		_exit(EXIT_FAILED);
	add_word(&words, "%.*s/sonded", (int)(strrchr(self, '/') - self), self);
	add_word(&words, "--name=%s", node->name);
	add_word(&words, "--nodes=%s", members);
	add_word(&words, "--reference=n0");
	add_word(&words, "--dir=%s", node->dir);
	add_word(&words, "--cadence=%s", duration_text(settings->cadence_ns).text);
	add_word(&words, "--window=%s", duration_text(settings->window_ns).text);
	add_word(&words, "--simulate-clock=%s,%.3f", duration_text(node->clock.offset_ns).text,
		 node->clock.rate_error * 1e6);
	if (settings->transport == DEMO_DPDK)
		add_memif_ports(&words, index, settings->nodes);
	else
		add_word(&words, "--port=udp:lo");
	if (!demo_can_spin(settings))
		add_word(&words, "--poll=sleep");
	execv(words.list[0], words.list);
	log_error("cannot run %s: %s", words.list[0], strerror(errno));
	_exit(EXIT_FAILED);
}

/*
 * The sockets stay bound while the daemons start, so that no outgoing connection takes their
 * ports. Linux lets a listener share a port with a socket that does not listen.
 */
static int
reserve_ports(unsigned int count, int *sockets, char *members, struct error *err)
{
	const int on = 1;

	for (unsigned int i = 0; i < count; i++) {
		struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
		socklen_t size = sizeof(address);

		sockets[i] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
		if (bind(sockets[i], (struct sockaddr *)&address, size) < 0 ||
		    setsockopt(sockets[i], SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
		    getsockname(sockets[i], (struct sockaddr *)&address, &size) < 0)
			return error_errno(err, errno, "cannot find a free port on loopback");
		members += sprintf(members, "%sn%u=127.0.0.1:%u", i > 0 ? "," : "", i,
				   ntohs(address.sin_port));
	}
	return 0;
}

static int64_t
random_within(uint32_t most)
{
	return (int64_t)randombytes_uniform(2 * most + 1) - most;
}

static int
prepare_node(const char *parent, unsigned int index, struct demo_node *node, struct error *err)
{
	struct stat journal = {0};
	int rc, fd;

	snprintf(node->name, sizeof(node->name), "n%u", index);
	if (asprintf(&node->dir, "%s/%s", parent, node->name) < 0)
		return error_no_memory(err);
	if ((rc = folder_create(node->dir)) < 0)
		return error_errno(err, -rc, "cannot make %s", node->dir);
	node->clock = (struct local_clock){random_within(OFFSET_MAX_US) * NS_PER_US,
					   (double)random_within(DRIFT_MAX_PPB) / 1e3 / 1e6};
	/* What an earlier demonstration left there was on other clocks. */
	fd = open_in(node->dir, JOURNAL_NAME, O_RDONLY);
	fstat(fd, &journal);
	close(fd);
	node->journal_read = journal.st_size;
	return 0;
}

int
demo_fleet_start(const struct demo_settings *settings, struct demo_fleet *fleet, struct error *err)
{
	char members[DEMO_NODES_MAX * sizeof("n63=127.0.0.1:65535,")];
	int rc = reserve_ports(settings->nodes, fleet->reserved_ports, members, err);

	if (rc == 0 && sodium_init() < 0)
		return error_set(err, EIO, "libsodium cannot start");
	if (rc == 0 && settings->dir == NULL &&
	    (asprintf(&fleet->temporary_dir, "%s/sonde-demo-XXXXXX", getenv("TMPDIR") ?: "/tmp") <
		     0 ||
	     mkdtemp(fleet->temporary_dir) == NULL))
		return error_errno(err, errno,
				   "cannot make a temporary folder; name one with --dir");
	while (rc == 0 && fleet->count < settings->nodes) {
		unsigned int index = fleet->count++;
		struct demo_node *node = &fleet->nodes[index];

		rc = prepare_node(settings->dir ?: fleet->temporary_dir, index, node, err);
		if (rc == 0 && (node->pid = fork()) == 0)
			become_daemon(settings, node, index, members);
		if (node->pid < 0) {
			node->pid = 0;
			rc = error_errno(err, errno, "cannot start a daemon");
		}
	}
	return rc;
}

static void
reap(struct demo_node *node, int options)
{
	int status;

	if (node->pid > 0 && waitpid(node->pid, &status, options) == node->pid) {
		node->pid = 0;
		node->failed = status != 0;
	}
}

bool
demo_fleet_running(struct demo_fleet *fleet)
{
	for (unsigned int i = 0; i < fleet->count; i++) {
		reap(&fleet->nodes[i], WNOHANG);
		if (fleet->nodes[i].pid == 0)
			return false;
	}
	return true;
}

static void
show_log(const struct demo_node *node)
{
	FILE *log = fdopen(open_in(node->dir, LOG_NAME, O_RDONLY), "r");
	char line[1024];

	log_error("the daemon of %s failed:", node->name);
	if (log == NULL)
		return;
	while (fgets(line, sizeof(line), log) != NULL)
		fprintf(stderr, "  %s", line);
	fclose(log);
}

bool
demo_fleet_stop(struct demo_fleet *fleet)
{
	bool fine = true;

	for (unsigned int i = 0; i < fleet->count; i++)
		if (fleet->nodes[i].pid > 0)
			kill(fleet->nodes[i].pid, SIGTERM);
	for (unsigned int i = 0; i < fleet->count; i++) {
		reap(&fleet->nodes[i], 0);
		if (fleet->nodes[i].failed && fine)
			show_log(&fleet->nodes[i]);
		fine &= !fleet->nodes[i].failed;
	}
	return fine;
}

static int
remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
	     UNUSED struct FTW *place)
{
	return remove(path);
}

void
demo_fleet_free(struct demo_fleet *fleet)
{
	for (unsigned int i = 0; i < fleet->count; i++) {
		free(fleet->nodes[i].dir);
		close(fleet->reserved_ports[i]);
	}
	if (fleet->temporary_dir != NULL)
		nftw(fleet->temporary_dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	free(fleet->temporary_dir);
}

void
demo_node_read(struct demo_node *node, json_t *records)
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
