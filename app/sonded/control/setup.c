/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/setup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/if_ether.h>
#include <netdb.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folders.h"
#include "client/kernel_view.h"
#include "fabric/fabric_file.h"
#include "sonded/control/key_files.h"
#include "sonded/control/listing.h"
#include "sonded/control/privileges.h"
#include "sonded/control/source_io.h"

#define LOCK_FILE "sonded.lock"

static void
take_first_look(const struct config *config, bool offline, struct first_look *look)
{
	enum source_kind kind = config->source.kind;
	struct members members;

	g_free(look->answer);
	*look = (struct first_look){0};
	if (kind == SOURCE_NONE || (offline && kind != SOURCE_FILE) ||
	    source_ask_briefly(&config->source, &look->answer, &look->trouble) < 0)
		return;
	look->is_wrong = source_members(&config->source, look->answer, config->plan.control_port,
					&members, &look->trouble) < 0;
	look->count = members.count;
	members_free(&members);
	if (look->is_wrong)
		g_clear_pointer(&look->answer, g_free);
}

/* As `hostname --fqdn` does. False if that tells nothing new. */
static bool
add_domain(struct config *config)
{
	struct addrinfo *found, hints = {.ai_flags = AI_CANONNAME};

	if (config->host_name[0] == '\0' || strchr(config->host_name, '.') != NULL ||
	    getaddrinfo(config->host_name, NULL, &hints, &found) != 0)
		return false;
	g_strlcpy(config->host_name, found->ai_canonname, sizeof(config->host_name));
	freeaddrinfo(found);
	return true;
}

/* The node takes the name that its list gives it, under which other overrides may apply. */
static int
read_config(struct setup *setup, bool offline, struct error *err)
{
	struct config *config = &setup->config;
	g_autofree char *name = NULL, *source = NULL;
	int rc = config_load(setup->flags, config, err);

	if (rc < 0)
		return rc;
	take_first_look(config, offline, &setup->first_look);
	rc = listing_find_name(config, setup->first_look.answer, &name, err);
	if (rc == -ENOTUNIQ && add_domain(config))
		rc = listing_find_name(config, setup->first_look.answer, &name, err);
	if (rc < 0)
		return -EINVAL;
	if (name == NULL || strcmp(name, config->name) == 0)
		return 0;

	source = g_strdup(config->discover);
	json_object_set_new(setup->flags, "name", json_string(name));
	config_free(config);
	rc = config_load(setup->flags, config, err);
	if (rc == 0 && g_strcmp0(source, config->discover) != 0)
		take_first_look(config, offline, &setup->first_look);
	return rc;
}

static int
make_plan(struct setup *setup, struct error *err)
{
	struct listing_rules *rules =
		listing_rules_create(&setup->config, !setup->keys.keyless, NULL);
	struct listing listing;
	int rc = listing_create(rules, setup->first_look.answer, &listing, err);

	setup->plan = listing.plan;
	setup->own_host = listing.own_host;
	g_free(listing.remark);
	listing_rules_unref(rules);
	return rc;
}

static int
read_keys(struct setup *setup, struct error *err)
{
	const char *client_path = setup->config.scheduler.zmq_key_file;
	int rc;

	if (setup->config.key_files != NULL || client_path != NULL)
		privileges_hide_memory();
	rc = key_files_read(setup->config.key_files, &setup->keys, err);
	if (rc == 0 && client_path != NULL)
		rc = cluster_key_load(client_path, &setup->client_key, err);
	return rc < 0 ? rc
		      : key_files_check_client(&setup->keys, &setup->client_key, client_path, err);
}

/* It differs whenever the local clock is another one: after a reboot, or if it is shifted anew. */
static int
clock_identify(const struct local_clock *clock, uint64_t *boot_id, struct error *err)
{
	uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
	char kernel_id[BOOT_ID_SIZE], text[256];
	int64_t namespace_ns;

	if (kernel_boot_id(kernel_id) < 0 || kernel_namespace_offset(&namespace_ns) < 0)
		return error_set(err, ENOENT, "cannot read the kernel's boot id: mount /proc");
	snprintf(text, sizeof(text), "%s %" PRId64 " %" PRId64 " %a", kernel_id, namespace_ns,
		 clock->offset_ns, clock->rate_error);
	crypto_generichash((uint8_t *)digest, sizeof(digest), (uint8_t *)text, strlen(text), NULL,
			   0);
	*boot_id = digest[0] | 1;
	return 0;
}

static int
read_all(json_t *flags, bool offline, struct setup *setup, struct error *err)
{
	int rc;

	setup->flags = flags;
	setup->run_dir_fd = setup->state_dir_fd = -1;
	setup->run_lock_fd = setup->state_lock_fd = -1;
	setup->lldp_fd =
		socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, htons(ETH_P_LLDP));
	rc = read_config(setup, offline, err);
	setup->serial = sysfs_line("/sys/class/dmi/id", "product_serial");
	/* The systemd unit never runs the daemon as root, and leaves it a copy. */
	if (rc == 0 && setup->serial.text[0] == '\0')
		setup->serial = sysfs_line(setup->config.run_dir, "serial");
	if (rc == 0)
		rc = read_keys(setup, err);
	if (rc == 0)
		rc = make_plan(setup, err);
	if (rc == 0 && setup->config.fabric_file != NULL &&
	    (rc = fabric_file_read(setup->config.fabric_file, &setup->fabric, err)) < 0)
		rc = error_set(err, -rc, "--fabric: %s", err->text);
	if (rc == 0)
		rc = clock_identify(&setup->config.clock, &setup->boot_id, err);
	return rc;
}

int
setup_read(json_t *flags, struct setup *setup, struct error *err)
{
	return read_all(flags, false, setup, err);
}

int
setup_read_offline(json_t *flags, struct setup *setup, struct error *err)
{
	return read_all(flags, true, setup, err);
}

/* Whoever can write in a folder could plant links there, and so steer the daemon's writes. */
static int
open_folder(const struct config *config, const char *path, bool hands_over, int *fd,
	    struct error *err)
{
	struct stat status;

	errno = -folder_create(path);
	if (errno != 0 || (hands_over && lchown(path, config->uid, config->gid) < 0) ||
	    (*fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 || fstat(*fd, &status) < 0)
		return error_set(err, errno,
				 "cannot use the folder %s: %s; name another with --dir", path,
				 strerror(errno));
	if (status.st_mode & S_IWOTH)
		return error_set(err, EINVAL,
				 "every user can write in the folder %s: run chmod o-w on it, or "
				 "name a new one with --dir",
				 path);
	if (status.st_uid != 0 && status.st_uid != config->uid)
		return error_set(err, EINVAL,
				 "the folder %s belongs to another user (uid %u): run as that one "
				 "with --user, or name a new folder with --dir",
				 path, status.st_uid);
	return 0;
}

int
setup_folders(struct setup *setup, struct error *err)
{
	const struct config *config = &setup->config;
	bool leaves_root = geteuid() == 0 && config->uid != 0;
	/* Before either is made, as one may lie inside the other. */
	bool hands_over_run = leaves_root && access(config->run_dir, F_OK) < 0;
	bool hands_over_state = leaves_root && access(config->state_dir, F_OK) < 0;
	int rc = open_folder(config, config->run_dir, hands_over_run, &setup->run_dir_fd, err);

	if (rc < 0)
		return rc;
	return open_folder(config, config->state_dir, hands_over_state, &setup->state_dir_fd, err);
}

/* Not the folder itself, which any user can open and lock. */
static int
lock_folder(const char *path, int folder_fd, int *fd, struct error *err)
{
	*fd = openat(folder_fd, LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (*fd >= 0 && flock(*fd, LOCK_EX | LOCK_NB) == 0)
		return 0;
	if (errno == EWOULDBLOCK)
		return error_set(err, EBUSY,
				 "another daemon uses the folder %s: stop it, or give this "
				 "one another --dir",
				 path);
	return error_set(err, errno,
			 "cannot use the folder %s: " LOCK_FILE
			 ": %s; give it to the daemon's user (uid %u), or name another with --dir",
			 path, strerror(errno), geteuid());
}

int
setup_lock(struct setup *setup, struct error *err)
{
	const struct config *config = &setup->config;
	int rc = lock_folder(config->run_dir, setup->run_dir_fd, &setup->run_lock_fd, err);
	struct stat run, state;

	fstat(setup->run_dir_fd, &run);
	fstat(setup->state_dir_fd, &state);
	if (rc < 0 || (run.st_dev == state.st_dev && run.st_ino == state.st_ino))
		return rc;
	return lock_folder(config->state_dir, setup->state_dir_fd, &setup->state_lock_fd, err);
}

void
setup_release(struct setup *setup)
{
	close(setup->run_lock_fd);
	close(setup->state_lock_fd);
	close(setup->run_dir_fd);
	close(setup->state_dir_fd);
	close(setup->lldp_fd);
	fabric_file_unref(setup->fabric);
	plan_free(&setup->plan);
	g_free(setup->own_host);
	g_free(setup->first_look.answer);
	config_free(&setup->config);
	sodium_memzero(&setup->keys, sizeof(setup->keys));
	sodium_memzero(&setup->client_key, sizeof(setup->client_key));
}
