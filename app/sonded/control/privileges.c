/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/privileges.h"

#include <grp.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "port/dpdk/eal.h"

#define MAY(name) (UINT64_C(1) << CAP_##name)

static uint64_t
needs_of_listener(int64_t port)
{
	return port > 0 && port < IPPORT_RESERVED ? MAY(NET_BIND_SERVICE) : 0;
}

static uint64_t
needs_of_dpdk(const char *device)
{
	/* A raw socket or queue, the neighbour table, and locked rings. */
	const uint64_t raw_frames = MAY(NET_RAW) | MAY(NET_ADMIN) | MAY(IPC_LOCK);

	/* Physical addresses for uio; mlx5's flow groups, and VFIO without an IOMMU. */
	if (dpdk_device_is_physical(device))
		return raw_frames | MAY(DAC_READ_SEARCH) | MAY(SYS_ADMIN) | MAY(SYS_RAWIO);
	if (strstr(device, "net_af_xdp") != NULL)
		return raw_frames | MAY(BPF) | MAY(SYS_ADMIN);
	return strncmp(device, "net_memif", strlen("net_memif")) == 0 ? 0 : raw_frames;
}

static uint64_t
needs_of_port(const struct port_spec *spec)
{
	switch (spec->transport) {
	case TRANSPORT_DPDK:
		return needs_of_dpdk(spec->device);
	case TRANSPORT_VERBS:
		return MAY(IPC_LOCK);
	default:
		/* The NIC's stamps and large buffers; binding to a device before Linux 5.7. */
		return MAY(NET_ADMIN) | MAY(NET_RAW) | needs_of_listener(spec->udp_port);
	}
}

/* Until `auto` or a glob has found a verbs port, its ports may yet be of either transport. */
static uint64_t
needs_of_late_ports(const struct config *config, const struct port_list *found,
		    const struct nic_list *nics)
{
	struct port_spec udp = {.transport = TRANSPORT_UDP, .udp_port = config->port.udp_port};
	bool settled = found->count > 0;

	for (size_t i = 0; i < found->count; i++) {
		const struct nic *nic = port_spec_nic(nics, &found->specs[i]);

		if (found->origins[i] == PORT_AUTO || found->origins[i] == PORT_FALLBACK)
			settled &= nic != NULL && nic->rdma_port > 0 && nic->fabric &&
				   !nic_is_efa(nic);
	}
	if (found->open_ended && (!settled || found->has_unmatched))
		return MAY(IPC_LOCK) | needs_of_port(&udp);
	return 0;
}

static uint64_t
needs_of_options(const struct config *config, const struct plan *plan)
{
	return (config->fifo_priority > 0 ? MAY(SYS_NICE) : 0) |
	       needs_of_listener(plan->members.list[plan->self].address.port) |
	       needs_of_listener(config->zmq.port);
}

static int
keep_only(uint64_t kept)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	if (syscall(SYS_capget, &header, sets) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
		sets[i].permitted &= kept >> 32 * i;
		sets[i].effective = sets[i].permitted;
		sets[i].inheritable = 0;
	}
	return syscall(SYS_capset, &header, sets);
}

void
privileges_hide_memory(void)
{
	prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L);
}

/* As a member of the socket's group, it needs no capability to give the socket to that. */
static int
change_user(const struct config *config, struct error *err)
{
	if (prctl(PR_SET_KEEPCAPS, 1L, 0L, 0L, 0L) < 0 ||
	    initgroups(config->user, config->socket_group ? config->socket_gid : config->gid) < 0 ||
	    setresgid(config->gid, config->gid, config->gid) < 0 ||
	    setresuid(config->uid, config->uid, config->uid) < 0)
		return error_set(err, errno, "--user: cannot become %s: %s; start as root or as %s",
				 config->user, strerror(errno), config->user);
	/* A change of user resets this. */
	privileges_hide_memory();
	return 0;
}

int
privileges_drop(const struct config *config, const struct plan *plan, const struct port_list *found,
		const struct nic_list *nics, struct error *err)
{
	uint64_t kept = needs_of_options(config, plan) | needs_of_late_ports(config, found, nics);
	int rc = 0;

	for (unsigned int i = 0; i < found->count; i++)
		kept |= needs_of_port(&found->specs[i]);
	/* Under sudo, devices and memif sockets are often the user's own. */
	if (config->uid == 0)
		kept |= MAY(DAC_OVERRIDE);
	if (config->uid != geteuid())
		rc = change_user(config, err);
	else if (config->socket_group != NULL)
		kept |= MAY(CHOWN);
	/* Otherwise root would get them all back with an exec. */
	if (rc == 0 && (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 || keep_only(kept) < 0))
		return error_errno(err, errno, "cannot give up capabilities");
	return rc;
}
