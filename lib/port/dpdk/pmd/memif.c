/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * net_memif, made to survive its peer.
 *
 * When the peer goes, the driver unmaps the rings on EAL's interrupt thread, even in the middle of
 * a burst. Its client never tries again, and its server's socket outlives the port. None of this
 * is fixed as of DPDK 26.07.
 *
 * So the driver is given a private socket, and a thread here relays the handshake between that and
 * the socket which the user named. The thread is the first to hear of a disconnection, and shuts
 * the poll core out before the driver is told. It also learns where the rings are.
 */

#include <glib.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"
#include "port/dpdk/device.h"
#include "port/dpdk/pmd/memif_packets.h"
#include "port/dpdk/pmd/unix_link.h"

#define DEFAULT_SOCKET "/run/memif.sock"
#define INNER_SUFFIX ".pmd"
#define SLOT_BYTES_LEAST 1984 /* not a power of two, so that frames spread over a cache's sets */
#define RETRY_MS 20
#define RETRY_REFUSED_MS 250
#define HANDSHAKE_MS 5000
#define FOR_EVER (-1)

struct relay {
	struct memif_link link;
	struct dpdk_device *device;
	bool serves;
	struct unix_name outer; /* where the peer is met */
	struct unix_name inner; /* where the driver is met */
	int listener;           /* the server's outer socket, or the client's inner one */
	int stop_fd;
	bool running;
	pthread_t thread;
	pthread_mutex_t lock;
	char refusal[MEMIF_REASON_BYTES + 1]; /* under the lock */
};

/* Returns whichever of the sockets turns readable, or a negative errno. Either may be -1. */
static int
await(const struct relay *relay, int first, int second, int timeout_ms)
{
	struct pollfd fds[] = {
		{relay->stop_fd, POLLIN, 0}, {first, POLLIN, 0}, {second, POLLIN, 0}};

	if (poll(fds, ARRAY_SIZE(fds), timeout_ms) <= 0)
		return -ETIMEDOUT;
	if (fds[0].revents != 0)
		return -ECANCELED;
	return fds[1].revents != 0 ? first : second;
}

static int
accept_from(const struct relay *relay, int timeout_ms)
{
	int rc = await(relay, relay->listener, -1, timeout_ms);

	return rc < 0 ? rc : accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC);
}

static int
meet_driver(const struct relay *relay)
{
	int fd;

	if (relay->serves)
		return unix_connect(&relay->inner);
	while ((fd = accept_from(relay, 0)) >= 0)
		close(fd);
	if (rte_eth_dev_start(relay->device->id) != 0)
		return -EIO;
	/* Anyone can reach an abstract socket, so only a caller from this process is taken. */
	while ((fd = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0) {
		struct ucred caller = {0};

		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){sizeof(caller)});
		if (caller.pid == getpid())
			break;
		close(fd);
	}
	return fd;
}

static void
note_refusal(struct relay *relay, const char *reason)
{
	pthread_mutex_lock(&relay->lock);
	snprintf(relay->refusal, sizeof(relay->refusal), "%.*s", MEMIF_REASON_BYTES, reason);
	pthread_mutex_unlock(&relay->lock);
}

static bool
shake_hands(struct relay *relay, int peer, int driver)
{
	struct rte_eth_link link;
	struct memif_message content;

	do {
		struct unix_message message = {0};
		int from = await(relay, peer, driver, HANDSHAKE_MS), rc;

		if (from < 0 || unix_receive(from, &message) < 0)
			return false;
		rc = unix_send(from == peer ? driver : peer, &message);
		memcpy(&content, message.bytes, sizeof(content));
		memif_rings_learn(&relay->link.rings, relay->serves, &content, message.fd);
		if (message.fd >= 0)
			close(message.fd);
		if (content.type == MEMIF_DISCONNECT)
			note_refusal(relay, content.disconnect.reason);
		if (rc < 0 || content.type == MEMIF_DISCONNECT)
			return false;
	} while (content.type != MEMIF_CONNECTED);
	/* A client's driver has yet to act on that message. */
	while (rte_eth_link_get_nowait(relay->device->id, &link) != 0 || !link.link_status)
		if (await(relay, peer, driver, 1) != -ETIMEDOUT)
			return false;
	if (!relay->link.zero_copy && !memif_rings_start(&relay->link.rings)) {
		note_refusal(relay, "its rings do not lie in the memory that it shares");
		return false;
	}
	note_refusal(relay, "");
	return true;
}

static bool
run_connection(struct relay *relay, int peer)
{
	int driver = meet_driver(relay);
	bool connected = driver >= 0 && shake_hands(relay, peer, driver);

	if (connected) {
		poll_gate_open(&relay->link.gate);
		/* All that can follow the handshake is an ending. */
		while (await(relay, peer, driver, FOR_EVER) == -ETIMEDOUT)
			continue;
		poll_gate_shut(&relay->link.gate);
	}
	memif_rings_forget(&relay->link.rings);
	if (driver >= 0) {
		/* The driver closes its end last of all, so then the interrupt thread is done. */
		shutdown(driver, SHUT_WR);
		poll(&(struct pollfd){.fd = driver, .events = POLLRDHUP}, 1, HANDSHAKE_MS);
		close(driver);
	}
	if (!relay->serves)
		rte_eth_dev_stop(relay->device->id);
	return connected;
}

static void *
run_relay(void *argument)
{
	struct relay *relay = argument;
	int pause_ms = 0;

	while (await(relay, -1, -1, pause_ms) != -ECANCELED) {
		int peer =
			relay->serves ? accept_from(relay, FOR_EVER) : unix_connect(&relay->outer);

		pause_ms = RETRY_MS;
		if (peer < 0) {
			note_refusal(relay, "");
			continue;
		}
		if (!run_connection(relay, peer) && !relay->serves)
			pause_ms = RETRY_REFUSED_MS;
		close(peer);
		/* Such a client closes the descriptor of EAL's memory when its link ends. */
		if (relay->link.zero_copy) {
			note_refusal(relay, "a zero-copy client has only one try, so restart");
			break;
		}
	}
	return NULL;
}

static int
name_sockets(struct relay *relay, const struct rte_kvargs *given, struct error *err)
{
	const char *path = rte_kvargs_get(given, "socket") ?: DEFAULT_SOCKET;
	const char *abstract = rte_kvargs_get(given, "socket-abstract") ?: "yes";
	size_t longest = sizeof(relay->outer.text) - sizeof(INNER_SUFFIX);

	if (strcmp(abstract, "yes") != 0 && strcmp(abstract, "no") != 0)
		return error_set(err, EINVAL, "socket-abstract is yes or no, not \"%s\"", abstract);
	if (strlen(path) > longest)
		return error_set(err, EINVAL, "the socket's name is over %zu bytes: shorten %s",
				 longest, path);
	relay->outer.abstract = strcmp(abstract, "yes") == 0;
	snprintf(relay->outer.text, sizeof(relay->outer.text), "%s", path);
	/* Anyone can reach an abstract socket, so a server that has a file keeps to files. */
	relay->inner.abstract = relay->outer.abstract || !relay->serves;
	if (relay->inner.abstract)
		snprintf(relay->inner.text, sizeof(relay->inner.text), "sonde-memif-%d-%" PRId64,
			 getpid(), clock_ns(CLOCK_REALTIME));
	else if (snprintf(relay->inner.text, sizeof(relay->inner.text), "%s%s" INNER_SUFFIX,
			  path[0] == '/' ? "" : "/proc/self/cwd/",
			  path) >= (int)sizeof(relay->inner.text))
		return error_set(err, EINVAL, "the socket's name is too long: shorten %s", path);
	return 0;
}

static void
rewrite_devargs(struct dpdk_device *device, const struct rte_kvargs *given)
{
	const struct relay *relay = device->driver_state;
	unsigned int frame_bytes = dpdk_device_frame_bytes(device);
	/*
	 * A client's bsize is the size of the slots. No frame should need two, since until DPDK
	 * 26.03 the driver of a peer leaves such a slot marked as chained.
	 */
	unsigned int bsize = RTE_CACHE_LINE_ROUNDUP(MAX(frame_bytes, SLOT_BYTES_LEAST));

	/* No switch lies between the ends, and the peer's slots may be short. */
	device->large_bytes = 0;
	device->devargs[strcspn(device->devargs, ",")] = '\0';
	for (unsigned int i = 0; i < given->count; i++)
		if (!g_str_has_prefix(given->pairs[i].key, "socket"))
			dpdk_device_add_devargs(device, ",%s=%s", given->pairs[i].key,
						given->pairs[i].value ?: "");
	if (rte_kvargs_count(given, "bsize") == 0)
		dpdk_device_add_devargs(device, ",bsize=%u", bsize);
	dpdk_device_add_devargs(device, ",socket=%s,socket-abstract=%s", relay->inner.text,
				relay->inner.abstract ? "yes" : "no");
}

static int
prepare(struct dpdk_device *device, const struct rte_kvargs *given, struct error *err)
{
	const char *role = rte_kvargs_get(given, "role") ?: "client";
	struct relay *relay;
	int rc;

	if (strcmp(role, "server") != 0 && strcmp(role, "client") != 0)
		return error_set(err, EINVAL, "memif's role is server or client, not \"%s\"", role);
	rc = poll_gate_setup();
	if (rc < 0)
		return error_errno(err, -rc, "memif needs the membarrier system call");
	relay = g_new(struct relay, 1);
	*relay = (struct relay){
		.device = device,
		.serves = strcmp(role, "server") == 0,
		.listener = -1,
		.stop_fd = eventfd(0, EFD_CLOEXEC),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	device->driver_state = relay;
	device->unfinished_checksums = false; /* no kernel handles its frames */
	relay->link.zero_copy =
		!relay->serves && strcmp(rte_kvargs_get(given, "zero-copy") ?: "no", "no") != 0;
	if (relay->stop_fd < 0)
		return error_errno(err, errno, "cannot make an eventfd");
	rc = name_sockets(relay, given, err);
	if (rc < 0)
		return rc;

	const struct unix_name *name = relay->serves ? &relay->outer : &relay->inner;

	unix_remove_stale(name);
	relay->listener = unix_listen(name);
	if (relay->listener == -EADDRINUSE)
		return error_set(err, EADDRINUSE,
				 "the socket %s is taken: give each link its own, with one server",
				 name->text);
	if (relay->listener < 0)
		return error_errno(err, -relay->listener,
				   "the socket %s needs a folder that this user can write to",
				   name->text);
	unix_remove_stale(&relay->inner);
	rewrite_devargs(device, given);
	return 0;
}

static int
start(struct dpdk_device *device, UNUSED const struct station *self, UNUSED bool arp,
      struct error *err)
{
	struct relay *relay = device->driver_state;
	int rc = dpdk_device_configure(device, err);

	if (rc < 0)
		return rc;
	if (relay->serves && rte_eth_dev_start(device->id) != 0)
		return error_set(err, EIO, "the memif server does not start");
	rc = thread_start(&relay->thread, "sonde-memif", run_relay, relay, err);
	relay->running = rc == 0;
	return rc;
}

static void
check(struct dpdk_device *device, struct port_status *status)
{
	struct relay *relay = device->driver_state;

	status->link_up = poll_gate_is_open(&relay->link.gate);
	if (status->link_up)
		return;
	pthread_mutex_lock(&relay->lock);
	if (relay->refusal[0] != '\0')
		snprintf(status->note, sizeof(status->note), "memif did not connect: %s",
			 relay->refusal);
	else
		snprintf(status->note, sizeof(status->note), "waiting for a memif %s at %s",
			 relay->serves ? "client" : "server", relay->outer.text);
	pthread_mutex_unlock(&relay->lock);
}

/* A full ring refuses its sender, so nothing is dropped. */
static struct dpdk_drops
count_drops(UNUSED struct dpdk_device *device)
{
	return (struct dpdk_drops){0};
}

static void
release(struct dpdk_device *device)
{
	struct relay *relay = device->driver_state;

	if (relay == NULL)
		return;
	if (relay->running) {
		eventfd_write(relay->stop_fd, 1);
		pthread_join(relay->thread, NULL);
	}
	if (relay->listener >= 0 && relay->serves && !relay->outer.abstract)
		unlink(relay->outer.text);
	if (relay->listener >= 0)
		close(relay->listener);
	if (relay->stop_fd >= 0)
		close(relay->stop_fd);
	g_free(relay);
}

const struct dpdk_driver dpdk_memif = {
	.prefix = "net_memif",
	.keys = (const char *const[]){"id", "role", "bsize", "rsize", "socket", "socket-abstract",
				      "mac", "zero-copy", "secret", NULL},
	.prepare = prepare,
	.start = start,
	.check = check,
	.release = release,
	.rx_burst = memif_rx_burst,
	.tx_burst = memif_tx_burst,
	.receive = memif_receive,
	.send = memif_send,
	.count_drops = count_drops,
	.copies = true,
	.owns_link = true,
};
