/* SPDX-License-Identifier: BSD-3-Clause */
#include "setup.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clock_io.h"
#include "folders.h"
#include "log.h"

static int
read_plan(const struct config *config, const char *key_file, struct plan *plan, struct error *err)
{
	int rc = plan_create(&config->plan, config->name, plan, err);

	for (uint32_t i = 0; rc == 0 && key_file == NULL && i < plan->members.count; i++)
		if (!member_on_loopback(&plan->members.list[i]))
			rc = error_set(
				err, EINVAL,
				"node %s is not on loopback, so a key is needed: make one with "
				"`sonde keygen FILE`, and give each node a copy with --key-file",
				plan->members.list[i].name);
	if (rc < 0)
		plan_free(plan);
	return rc;
}

int
setup_read(struct daemon *daemon, struct error *err)
{
	struct config *config = &daemon->config;
	int rc = config_load(daemon->flags, config, err);

	if (rc == 0)
		rc = cluster_key_load(config->key_file, &daemon->key, err);
	if (rc == 0)
		rc = read_plan(config, config->key_file, &daemon->plan, err);
	if (rc == 0)
		rc = clock_identify(&config->clock, &daemon->boot_id, err);
	return rc;
}

static int
open_folder(const char *path, int *fd, struct error *err)
{
	int rc = folder_create(path);

	if (rc == 0 && ((*fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
			faccessat(*fd, ".", W_OK, AT_EACCESS) < 0))
		rc = -errno;
	if (rc < 0)
		return error_set(err, -rc, "cannot use the folder %s: %s; name another with --dir",
				 path, strerror(-rc));
	return 0;
}

static int
lock_folder(const char *path, int fd, struct error *err)
{
	if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return error_set(err, EBUSY,
				 "another daemon uses the folder %s: stop it, or give this "
				 "one another --dir",
				 path);
	return 0;
}

int
setup_folders(struct daemon *daemon, struct error *err)
{
	const struct config *config = &daemon->config;
	struct stat run, state;
	int rc;

	if ((rc = open_folder(config->run_dir, &daemon->run_dir_fd, err)) < 0 ||
	    (rc = open_folder(config->state_dir, &daemon->state_dir_fd, err)) < 0 ||
	    (rc = lock_folder(config->run_dir, daemon->run_dir_fd, err)) < 0)
		return rc;
	fstat(daemon->run_dir_fd, &run);
	fstat(daemon->state_dir_fd, &state);
	if (run.st_dev == state.st_dev && run.st_ino == state.st_ino)
		return 0;
	return lock_folder(config->state_dir, daemon->state_dir_fd, err);
}

static int
read_new_plan(const struct daemon *daemon, struct plan *plan, struct error *err)
{
	const struct member *self = &daemon->plan.members.list[daemon->plan.self];
	struct config config;
	int rc = config_load(daemon->flags, &config, err);

	if (rc < 0)
		return rc;
	config.name = daemon->config.name;
	rc = read_plan(&config, daemon->config.key_file, plan, err);
	config_free(&config);
	if (rc == 0 && (plan->members.list[plan->self].port != self->port ||
			strcmp(plan->members.list[plan->self].host, self->host) != 0)) {
		plan_free(plan);
		return error_set(err, EINVAL,
				 "this node's own address has changed, which needs a restart");
	}
	return rc;
}

void
setup_reload(struct daemon *daemon)
{
	struct plan before = daemon->plan, fresh;
	struct error err;

	if (read_new_plan(daemon, &fresh, &err) < 0) {
		log_error("%s; keeping the old member list", err.text);
		return;
	}
	daemon->plan = fresh;
	if (node_replan(daemon->node, &before) < 0) {
		log_error("out of memory");
		abort();
	}
	plan_free(&before);
	log_info("reloaded the member list: %u nodes", daemon->plan.members.count);
}
