/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/demo/network.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/filter.h>
#include <linux/pkt_cls.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

/* Host N is 10.1.N.2. The cable from leaf L to spine S is 10.2.L.2S/31, with the spine first. */
#define FABRIC_PREFIX "10.1.0.0/16"
#define MEMORY_FOLDER "/dev/shm"
#define IN_A_CONTAINER "a container must be privileged"

/* Steps in a network. After the first that fails, the others do nothing. */
struct builder {
	const struct network *network;
	struct error *err;
	int rc;
};

struct link_end
link_from(struct link link)
{
	struct link_end end;

	snprintf(end.name, sizeof(end.name), "%s%u", link.up ? "leaf" : "spine",
		 link.up ? link.leaf : link.spine);
	snprintf(end.address, sizeof(end.address), "10.2.%u.%u", link.leaf,
		 2 * link.spine + link.up);
	return end;
}

struct link_end
link_to(struct link link)
{
	link.up = !link.up;
	return link_from(link);
}

static bool
write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool written = fd >= 0 && write(fd, text, strlen(text)) >= 0;

	if (fd >= 0)
		close(fd);
	return written;
}

/* An ordinary user's PATH often lacks sbin. */
static char *
find_program(const char *name)
{
	g_autofree char *in_sbin = g_build_filename("/sbin", name, NULL);

	return g_find_program_in_path(name) ?: g_find_program_in_path(in_sbin);
}

/* Whoever may not do so as they are becomes root of a user namespace, and of nothing else. */
static int
leave_host(struct error *err)
{
	g_autofree char *users = g_strdup_printf("0 %u 1", geteuid());
	g_autofree char *groups = g_strdup_printf("0 %u 1", getegid());

	if (unshare(CLONE_NEWNET | CLONE_NEWNS) < 0 &&
	    (unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS) < 0 ||
	     !write_text("/proc/self/setgroups", "deny") ||
	     !write_text("/proc/self/uid_map", users) || !write_text("/proc/self/gid_map", groups)))
		return error_set(
			err, EPERM,
			"cannot make network namespaces: %s; this system gives you no user "
			"namespace, so run the demo with sudo (" IN_A_CONTAINER ")",
			strerror(errno));
	if (mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) < 0)
		return error_set(err, EPERM,
				 "cannot keep the demo's mounts private: %s; run it with sudo "
				 "and outside a chroot (" IN_A_CONTAINER ")",
				 strerror(errno));
	return 0;
}

static bool
enter(struct builder *builder, int namespace)
{
	if (builder->rc == 0 && setns(namespace, CLONE_NEWNET) < 0)
		builder->rc = error_errno(builder->err, errno, "cannot enter a network namespace");
	return builder->rc == 0;
}

/* The command begins with "ip" or "tc". */
static void PRINTF_LIKE(3) run(struct builder *builder, int namespace, const char *format, ...)
{
	g_autofree char *command = NULL, *complaint = NULL;
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) words = NULL;
	va_list arguments;
	int status;

	if (!enter(builder, namespace))
		return;
	va_start(arguments, format);
	command = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_shell_parse_argv(command, NULL, &words, NULL);
	g_free(words[0]);
	words[0] = g_strdup(command[0] == 'i' ? builder->network->ip : builder->network->tc);
	if (!g_spawn_sync(NULL, words, NULL, G_SPAWN_LEAVE_DESCRIPTORS_OPEN, NULL, NULL, NULL,
			  &complaint, &status, &error) ||
	    status != 0)
		builder->rc =
			error_set(builder->err, EIO,
				  "`%s` failed: %s; the demo needs the kernel's modules veth, "
				  "bridge, sch_ingress and cls_bpf",
				  command, error != NULL ? error->message : g_strchomp(complaint));
}

static void
set(struct builder *builder, const char *name, const char *value)
{
	g_autofree char *path = g_build_filename("/proc/sys/net/ipv4", name, NULL);

	if (builder->rc == 0 && !write_text(path, value))
		builder->rc = error_set(builder->err, EIO,
					"cannot set %s in the demo's own namespace: %s; it needs "
					"Linux 5.14 or later, and " IN_A_CONTAINER,
					path, strerror(errno));
}

/* The descriptor stays open across exec, so that `ip` can name the namespace by it. */
static int
add_namespace(struct builder *builder)
{
	int fd = -1;

	if (builder->rc == 0 &&
	    (unshare(CLONE_NEWNET) < 0 || (fd = open("/proc/self/ns/net", O_RDONLY)) < 0))
		builder->rc = error_set(builder->err, EIO,
					"cannot make another network namespace: %s; see the sysctl "
					"user.max_net_namespaces",
					strerror(errno));
	/* A new namespace inherits these from the host. */
	set(builder, "conf/all/rp_filter", "0");
	set(builder, "conf/default/rp_filter", "0");
	run(builder, fd, "ip link set dev lo up");
	return fd;
}

static int
add_router(struct builder *builder)
{
	int fd = add_namespace(builder);

	set(builder, "ip_forward", "1");
	/* As a switch does: hash the 5-tuple, and answer from where the packet came in. */
	set(builder, "fib_multipath_hash_fields", "0x37");
	set(builder, "fib_multipath_hash_policy", "3");
	set(builder, "icmp_errors_use_inbound_ifaddr", "1");
	/* At Linux's usual one answer a second, the map would keep the viewer waiting. */
	set(builder, "icmp_ratemask", "0");
	return fd;
}

static void
add_cable(struct builder *builder, int a, const char *a_interface, int b, const char *b_interface)
{
	run(builder, a, "ip link add name %s up type veth peer name %s netns /proc/self/fd/%d",
	    a_interface, b_interface, b);
	run(builder, b, "ip link set dev %s up", b_interface);
}

/* A router's interfaces are named after what they lead to. */
static void
join_host(struct builder *builder, unsigned int index)
{
	const struct network *network = builder->network;
	int host = network->hosts[index], leaf = network->leaves[index / HOSTS_PER_LEAF];
	g_autofree char *name = g_strdup_printf("n%u", index);

	add_cable(builder, network->own, name, host, "eth0");
	run(builder, network->own, "ip link set dev %s master control", name);
	run(builder, host, "ip address add " CONTROL_ADDRESS "/24 dev eth0", index + 1);

	add_cable(builder, leaf, name, host, "eth1");
	run(builder, leaf, "ip address add 10.1.%u.1/24 dev %s", index, name);
	run(builder, host, "ip address add 10.1.%u.2/24 dev eth1", index);
	run(builder, host, "ip route add " FABRIC_PREFIX " via 10.1.%u.1", index);
}

static void
join_leaf(struct builder *builder, unsigned int index)
{
	g_autoptr(GString) uplinks = g_string_new(NULL);
	int leaf = builder->network->leaves[index];

	for (struct link link = {index, 0, true}; link.spine < SPINES; link.spine++) {
		struct link_end lower = link_from(link), upper = link_to(link);
		int spine = builder->network->spines[link.spine];

		add_cable(builder, leaf, upper.name, spine, lower.name);
		run(builder, leaf, "ip address add %s/31 dev %s", lower.address, upper.name);
		run(builder, spine, "ip address add %s/31 dev %s", upper.address, lower.name);
		for (unsigned int i = 0; i < HOSTS_PER_LEAF; i++)
			run(builder, spine, "ip route add 10.1.%u.0/24 via %s",
			    index * HOSTS_PER_LEAF + i, lower.address);
		g_string_append_printf(uplinks, " nexthop via %s", upper.address);
	}
	run(builder, leaf, "ip route add " FABRIC_PREFIX "%s", uplinks->str);
}

int
network_build(struct network *network, struct error *err)
{
	struct builder builder = {network, err};

	network->ip = find_program("ip");
	network->tc = find_program("tc");
	if (network->ip == NULL || network->tc == NULL)
		return error_set(err, ENOENT, "the demo needs the program %s: install iproute2",
				 network->ip == NULL ? "ip" : "tc");
	builder.rc = leave_host(err);
	network->own = add_namespace(&builder);
	run(&builder, network->own, "ip link add name control up type bridge");
	for (unsigned int i = 0; i < SPINES; i++)
		network->spines[i] = add_router(&builder);
	for (unsigned int i = 0; i < LEAVES; i++) {
		network->leaves[i] = add_router(&builder);
		join_leaf(&builder, i);
	}
	for (unsigned int i = 0; i < HOSTS; i++) {
		network->hosts[i] = add_namespace(&builder);
		join_host(&builder, i);
	}
	return builder.rc;
}

void
network_free(struct network *network)
{
	g_free(network->ip);
	g_free(network->tc);
}

int
network_hold_temporary_files(struct error *err)
{
	if (mount("demo", MEMORY_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV, NULL) < 0)
		return error_set(err, EIO,
				 "cannot mount a private " MEMORY_FOLDER
				 ": %s; name a folder with --dir",
				 strerror(errno));
	setenv("TMPDIR", MEMORY_FOLDER, true);
	return 0;
}

int
network_enter_host(void *network, unsigned int host, struct error *err)
{
	struct builder builder = {network, err};

	/* A sysfs lists the interfaces of the namespace in which it was mounted. */
	if (enter(&builder, builder.network->hosts[host]) &&
	    (unshare(CLONE_NEWNS) < 0 ||
	     mount("sysfs", "/sys", "sysfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) <
		     0))
		return error_set(err, EPERM,
				 "cannot mount the host's own /sys: %s; run the demo with sudo "
				 "(" IN_A_CONTAINER ")",
				 strerror(errno));
	return builder.rc;
}

/* Classic BPF needs no privilege and no package but iproute2, and many kernels lack netem. */
int
network_break(const struct network *network, struct link link, double ratio, struct error *err)
{
	const struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_RANDOM),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, (uint32_t)(ratio * UINT32_MAX), 1, 0),
		BPF_STMT(BPF_RET | BPF_K, TC_ACT_SHOT),
		BPF_STMT(BPF_RET | BPF_K, TC_ACT_OK),
	};
	int router = link.up ? network->leaves[link.leaf] : network->spines[link.spine];
	g_autoptr(GString) code = g_string_new(NULL);
	struct builder builder = {network, err};

	for (size_t i = 0; i < ARRAY_SIZE(program); i++)
		g_string_append_printf(code, ",%u %u %u %u", program[i].code, program[i].jt,
				       program[i].jf, program[i].k);
	run(&builder, router, "tc qdisc add dev %s clsact", link_to(link).name);
	run(&builder, router, "tc filter add dev %s egress protocol ip bpf da bytecode '%zu%s'",
	    link_to(link).name, ARRAY_SIZE(program), code->str);
	return builder.rc;
}
