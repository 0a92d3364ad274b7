/* SPDX-License-Identifier: BSD-3-Clause */
#include "check/doctor.h"

#include <glib.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/phrase.h"
#include "base/reply.h"
#include "host/nic_stamps.h"
#include "host/nic_verbs.h"
#include "host/port_choice.h"
#include "host/rails.h"
#include "host/sysfs.h"

#define MIB (INT64_C(1) << 20)
#define HUGEPAGES_WANTED_BYTES (256 * MIB)
#define MEMLOCK_WANTED_BYTES (64 * MIB)
#define BOOT_WITH(words)                                                                           \
	"sed -i 's/^GRUB_CMDLINE_LINUX=\"/&" words " /' /etc/default/grub && update-grub && "      \
	"reboot"

struct examination {
	const char *root;
	uint64_t capabilities;
	json_t *checks;
	bool ready;
};

/* A NULL remedy means that nothing is lacking. */
static void
report(struct examination *exam, const char *check, const struct nic *nic, const char *needed_for,
       json_t *found, json_t *remedy)
{
	json_array_append_new(exam->checks,
			      OBJECT({"check", json_string(check)},
				     {"nic", text_or_null(nic != NULL ? nic->name : NULL)},
				     {"ok", json_boolean(remedy == NULL)}, {"found", found},
				     {"needed_for", json_string(needed_for)},
				     {"remedy", remedy ?: json_null()}));
}

static bool
capable(const struct examination *exam, int capability)
{
	return (exam->capabilities >> capability & 1) != 0;
}

static void
check_hugepages(struct examination *exam)
{
	struct sysfs_path folder = sysfs_path(exam->root, "/sys/kernel/mm/hugepages");
	struct sysfs_names sizes = sysfs_names_read(folder.text);
	int64_t free_bytes = 0, small_pages = 0;

	for (size_t i = 0; i < sizes.count; i++) {
		const char *name = sizes.entries[i]->d_name;
		struct sysfs_path pool = sysfs_path(folder.text, "/%s", name);
		int64_t page_bytes = strtoll(name + strcspn(name, "0123456789"), NULL, 10) * 1024;

		free_bytes += page_bytes * sysfs_integer(pool.text, "free_hugepages", 0);
		if (page_bytes == 2 * MIB)
			small_pages = sysfs_integer(pool.text, "nr_hugepages", 0);
	}
	sysfs_names_free(&sizes);
	report(exam, "hugepages", NULL, "dpdk on a PCI device",
	       phrase("%" PRId64 " MiB free", free_bytes / MIB),
	       free_bytes >= HUGEPAGES_WANTED_BYTES
		       ? NULL
		       : phrase("echo %" PRId64
				" > /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages",
				small_pages + HUGEPAGES_WANTED_BYTES / (2 * MIB)));
}

static void
check_iommu(struct examination *exam)
{
	struct sysfs_names groups =
		sysfs_names_read(sysfs_path(exam->root, "/sys/kernel/iommu_groups").text);

	report(exam, "iommu", NULL, "dpdk through vfio",
	       groups.count > 0 ? phrase("%zu groups", groups.count) : phrase("off"),
	       groups.count > 0 ? NULL : phrase(BOOT_WITH("intel_iommu=on iommu=pt")));
	sysfs_names_free(&groups);
}

static void
check_memlock(struct examination *exam)
{
	struct rlimit limit = {0};
	bool unlimited;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	unlimited = limit.rlim_cur == RLIM_INFINITY || capable(exam, CAP_IPC_LOCK);
	report(exam, "memlock", NULL, "verbs and dpdk",
	       unlimited ? phrase("unlimited")
			 : phrase("%ju KiB", (uintmax_t)limit.rlim_cur / 1024),
	       unlimited || limit.rlim_cur >= MEMLOCK_WANTED_BYTES
		       ? NULL
		       : phrase("echo '* - memlock unlimited' > "
				"/etc/security/limits.d/sonde.conf"));
}

static void
check_clock_source(struct examination *exam)
{
	/* The vDSO reads these. The others take a system call or a bus access for each reading. */
	static const char *const quick[] = {"tsc", "arch_sys_counter", "kvm-clock",
					    "hyperv_clocksource_tsc_page", NULL};
	static const char folder[] = "/sys/devices/system/clocksource/clocksource0";
	struct sysfs_path path = sysfs_path(exam->root, folder);
	struct sysfs_text source = sysfs_line(path.text, "current_clocksource");
	struct sysfs_text offered = sysfs_line(path.text, "available_clocksource");
	bool has_tsc = strstr(sysfs_path(" ", "%s ", offered.text).text, " tsc ") != NULL;
	json_t *remedy = NULL;

	if (!g_strv_contains(quick, source.text))
		remedy = has_tsc ? phrase("echo tsc > %s/current_clocksource", folder)
				 : phrase("dmesg | grep -i -e tsc -e clocksource");
	report(exam, "clock_source", NULL, "quick clock reads", text_or_null(source.text), remedy);
}

static void
check_isolated_cores(struct examination *exam)
{
	struct sysfs_path folder = sysfs_path(exam->root, "/sys/devices/system/cpu");
	struct sysfs_text isolated = sysfs_line(folder.text, "isolated");
	struct sysfs_text online = sysfs_line(folder.text, "online");
	const char *last = online.text + strlen(online.text);

	while (last > online.text && strchr(",-", last[-1]) == NULL)
		last--;
	report(exam, "isolated_cores", NULL, "--poll spin",
	       phrase("%s", isolated.text[0] != '\0' ? isolated.text : "none"),
	       isolated.text[0] != '\0'
		       ? NULL
		       : phrase(BOOT_WITH("isolcpus=%ld"), MAX(strtol(last, NULL, 10), 1)));
}

/* Not setcap: sonded loads the libraries that --eal-args names, for any user who can run it. */
static void
check_capability(struct examination *exam, const char *name, int capability, const char *needed_for)
{
	bool held = capable(exam, capability);

	report(exam, name, NULL, needed_for, phrase(held ? "held" : "not held by this user"),
	       held ? NULL : phrase("systemctl start sonded  # or run sonded as root"));
}

static bool
check_device_file(struct examination *exam, const struct nic *nic, const char *needed_for,
		  const char *file, int mode, const char *module)
{
	bool usable = access(sysfs_path(exam->root, "%s", file).text, mode) == 0;
	bool missing = !usable && errno == ENOENT;
	json_t *remedy = NULL;

	if (missing)
		remedy = phrase("modprobe %s", module);
	else if (!usable)
		remedy = phrase("setfacl -m u:%u:%s %s", getuid(), mode & W_OK ? "rw" : "r", file);
	report(exam, "device_file", nic, needed_for,
	       phrase("%s%s", file,
		      usable    ? ""
		      : missing ? " is missing"
				: " is forbidden"),
	       remedy);
	return usable;
}

/* Where the kernel hides the clock, a verbs port reads it through the function's PHC. */
static void
check_verbs_clock(struct examination *exam, const struct nic *nic)
{
	struct sysfs_names clocks;
	struct nic_verbs verbs;

	if (!nic_is_connectx(nic) || nic_verbs_query(nic, &verbs) < 0 || !verbs.completion_stamps ||
	    verbs.clock_readable)
		return;
	clocks = sysfs_names_read(
		sysfs_path(exam->root, "/sys/bus/pci/devices/%s/ptp", nic->pci).text);
	if (clocks.count == 1)
		check_device_file(exam, nic, "nic stamps over verbs",
				  sysfs_path(NULL, "/dev/%s", clocks.entries[0]->d_name).text, R_OK,
				  "ptp");
	else
		report(exam, "nic_clock", nic, "nic stamps over verbs", phrase("cannot be read"),
		       phrase("getconf PAGESIZE  # if over 4096, boot a kernel with 4 KiB pages"));
	sysfs_names_free(&clocks);
}

static void
check_vfio_access(struct examination *exam, const struct nic *nic)
{
	struct sysfs_path device = sysfs_path(exam->root, "/sys/bus/pci/devices/%s", nic->pci);
	struct sysfs_text group = sysfs_link_name(device.text, "iommu_group");
	bool no_iommu =
		strcmp(sysfs_line(device.text, "iommu_group/name").text, "vfio-noiommu") == 0;

	if (strcmp(nic->driver, "vfio-pci") == 0)
		check_device_file(
			exam, nic, "dpdk",
			sysfs_path(NULL, "/dev/vfio/%s%s", no_iommu ? "noiommu-" : "", group.text)
				.text,
			R_OK | W_OK, "vfio-pci");
	else if (nic->driver[0] == '\0')
		report(exam, "driver", nic, "dpdk", phrase("none"),
		       phrase("modprobe vfio-pci && dpdk-devbind.py --bind vfio-pci %s", nic->pci));
}

/* Returns whether probes can pass. */
static bool
check_link(struct examination *exam, const struct nic *nic)
{
	struct sysfs_path folder = sysfs_path(exam->root, "/sys/class/net/%s", nic->netdev);
	struct shell_word netdev = shell_word(nic->netdev), rdma = shell_word(nic->rdma);
	json_t *remedy;

	if (nic->link_up) {
		if (nic->link_layer != LINK_ETHERNET || nic->address[0] != '\0')
			return true;
		/* A member of a bond or a bridge must have no address of its own. */
		if (nic->pci[0] != '\0' && nic->netdev[0] != '\0' &&
		    !sysfs_exists(folder.text, "master"))
			report(exam, "address", nic, "udp and verbs", phrase("none"),
			       phrase("ip address add ADDRESS/PREFIX dev %s", netdev.text));
		return false;
	}

	if (nic->link_trained)
		remedy = phrase("sminfo -C %s -P %u  # start the fabric's subnet manager",
				rdma.text, nic->rdma_port);
	else if (nic->link_layer == LINK_INFINIBAND || nic->netdev[0] == '\0')
		remedy = phrase("ibstat %s %u", rdma.text, nic->rdma_port);
	else if (sysfs_integer(folder.text, "flags", 0) & IFF_UP)
		remedy = phrase("ethtool %s  # it is enabled; check the cable and the far end",
				netdev.text);
	else
		remedy = phrase("ip link set dev %s up", netdev.text);
	report(exam, "link", nic, "any probing",
	       phrase(nic->link_trained ? "no subnet manager" : "down"), remedy);
	return false;
}

static void
check_nic(struct examination *exam, const struct nic *nic)
{
	int phc_index = nic_stamps_offered(nic, TRANSPORT_UDP).phc_index;
	bool works;

	if (nic->verdict == RAIL_AWAITS_DRIVER) {
		report(exam, "driver", nic, "any probing", phrase("not loaded"),
		       phrase("dmesg | grep %s  # why it has no network or RDMA device", nic->pci));
		exam->ready = false;
	} else if (nic->netdev[0] == '\0' && nic->rdma_port == 0)
		check_vfio_access(exam, nic);
	if (!nic->expected)
		return;
	works = check_link(exam, nic);
	if (nic->rdma_port > 0 &&
	    !check_device_file(exam, nic, "verbs", nic_verbs_file(exam->root, nic).text,
			       R_OK | W_OK, "ib_uverbs"))
		works &= nic_best_transport(nic) != TRANSPORT_VERBS;
	check_verbs_clock(exam, nic);
	if (phc_index >= 0)
		check_device_file(exam, nic, "nic stamps over udp",
				  sysfs_path(NULL, "/dev/ptp%d", phc_index).text, R_OK, "ptp");
	exam->ready &= works || !nic->fabric;
}

static json_t *
port_text(const struct nic *nic, enum transport transport)
{
	struct port_spec spec;

	port_spec_use_nic(&spec, nic, transport);
	return phrase("%s:%s", transport_names[transport], spec.device);
}

static json_t *
describe_nic(const struct nic *nic)
{
	json_t *transports = json_object();
	enum transport best = nic_best_transport(nic);

	for (enum transport transport = 0; transport_names[transport] != NULL; transport++) {
		struct nic_stamps stamps = nic_stamps_offered(nic, transport);

		if (stamps.rx != STAMP_NONE)
			json_object_set_new(transports, transport_names[transport],
					    json_pack("{so s[ss]}", "port",
						      port_text(nic, transport), "stamps",
						      stamp_source_names[stamps.tx],
						      stamp_source_names[stamps.rx]));
	}
	if (nic_stamps_offered(nic, best).rx == STAMP_NONE)
		best = TRANSPORT_DPDK;
	return OBJECT({"nic", text_or_null(nic->name)},
		      {"rdma_port", integer_if(nic->rdma_port > 0, nic->rdma_port)},
		      {"pci", text_or_null(nic->pci)}, {"netdev", text_or_null(nic->netdev)},
		      {"rdma", text_or_null(nic->rdma)}, {"driver", text_or_null(nic->driver)},
		      {"link_layer", json_string(link_layer_names[nic->link_layer])},
		      {"link_up", json_boolean(nic->link_up)},
		      {"rate_gbps", real_if(nic->rate_gbps > 0, nic->rate_gbps)},
		      {"numa_node", integer_if(nic->numa_node >= 0, nic->numa_node)},
		      {"address", text_or_null(nic->address)},
		      {"fabric", json_boolean(nic->fabric)},
		      {"left_out", text_or_null(rail_verdict_reason(nic->verdict))},
		      {"port", nic_stamps_offered(nic, best).rx != STAMP_NONE ? port_text(nic, best)
									      : json_null()},
		      {"transports", transports});
}

json_t *
doctor_examine(const char *root)
{
	struct examination exam = {.root = root, .ready = true};
	g_autofree char *status = NULL;
	struct port_list ports = {0};
	json_t *nics, *auto_ports;
	const char *capabilities;
	struct nic_list list;
	struct error err;

	if (nic_list_read(root, &list, &err) < 0)
		return reply_error("no_inventory", "%s", err.text);
	if (g_file_get_contents(sysfs_path(root, "/proc/self/status").text, &status, NULL, NULL) &&
	    (capabilities = g_strrstr(status, "CapEff:")) != NULL)
		exam.capabilities = strtoull(capabilities + strlen("CapEff:"), NULL, 16);

	exam.checks = json_array();
	check_hugepages(&exam);
	check_iommu(&exam);
	check_memlock(&exam);
	check_clock_source(&exam);
	check_isolated_cores(&exam);
	check_capability(&exam, "cap_net_raw", CAP_NET_RAW, "dpdk on mlx5 or af_packet");
	check_capability(&exam, "cap_net_admin", CAP_NET_ADMIN, "switching on nic stamps for udp");
	nics = json_array();
	for (size_t i = 0; i < list.count; i++) {
		check_nic(&exam, &list.nics[i]);
		json_array_append_new(nics, describe_nic(&list.nics[i]));
	}

	/* With neither a fabric nor a default route, the node's own address will decide. */
	port_list_add_auto(&ports, &list, &(struct port_spec){0}, NULL, &err);
	auto_ports = json_array();
	for (size_t i = 0; i < ports.count; i++)
		json_array_append_new(auto_ports, text_or_null(ports.specs[i].name));
	nic_list_free(&list);
	return OBJECT({"status", json_string("success")}, {"ready", json_boolean(exam.ready)},
		      {"auto_ports", auto_ports}, {"nics", nics}, {"checks", exam.checks});
}
