/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/demo_fleet.h"

#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/log.h"

#define LOG_NAME "sonded.log"
#define JOURNAL_NAME "journal.jsonl"
#define OFFSET_MAX_US 5000000
#define DRIFT_MAX_PPB 30000

#define ADD_WORD(words, ...) g_ptr_array_add(words, g_strdup_printf(__VA_ARGS__))

static int
open_in(const char *dir, const char *name, int flags)
{
	g_autofree char *path = g_build_filename(dir, name, NULL);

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
add_memif_ports(GPtrArray *words, unsigned int index, unsigned int count)
{
	for (unsigned int end = 0; end < 2; end++) {
		unsigned int link = (index + count - end) % count;

		if (count > 2 || link == 0)
			ADD_WORD(words,
				 "--port=dpdk:net_memif%u,role=%s,socket=sonde-demo-%d-%u,rail=%u",
				 link, end == 0 ? "server" : "client", getppid(), link, link);
	}
	ADD_WORD(words, "--graph=ring");
}

static void
become_daemon(const struct demo_settings *settings, const struct demo_node *node,
	      unsigned int index, const char *members)
{
	int log = open_in(node->dir, LOG_NAME, O_WRONLY | O_CREAT | O_TRUNC);
	const char *self = g_file_read_link("/proc/self/exe", NULL);
	GPtrArray *words = g_ptr_array_new();
	sigset_t none;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (dup2(log, STDERR_FILENO) < 0 || self == NULL)
		_exit(EXIT_FAILED);
	ADD_WORD(words, "%s/sonded", g_path_get_dirname(self));
	ADD_WORD(words, "--name=%s", node->name);
	ADD_WORD(words, "--nodes=%s", members);
	ADD_WORD(words, "--reference=n0");
	ADD_WORD(words, "--dir=%s", node->dir);
	ADD_WORD(words, "--cadence=%s", duration_text(settings->cadence_ns).text);
	ADD_WORD(words, "--window=%s", duration_text(settings->window_ns).text);
	ADD_WORD(words, "--simulate-clock=%s,%.3f", duration_text(node->clock.offset_ns).text,
		 node->clock.rate_error * 1e6);
	if (settings->transport == DEMO_DPDK)
		add_memif_ports(words, index, settings->nodes);
	else
		ADD_WORD(words, "--port=udp:lo");
	if (!demo_can_spin(settings))
		ADD_WORD(words, "--poll=sleep");
	g_ptr_array_add(words, NULL);
	execv(words->pdata[0], (char **)words->pdata);
	log_error("cannot run %s: %s", (char *)words->pdata[0], strerror(errno));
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
	node->dir = g_build_filename(parent, node->name, NULL);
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
	    (fleet->temporary_dir = g_dir_make_tmp("sonde-demo-XXXXXX", NULL)) == NULL)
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
		g_free(fleet->nodes[i].dir);
		close(fleet->reserved_ports[i]);
	}
	if (fleet->temporary_dir != NULL)
		nftw(fleet->temporary_dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	g_free(fleet->temporary_dir);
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
