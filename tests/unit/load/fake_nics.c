/* SPDX-License-Identifier: BSD-3-Clause */
#include "fake_nics.h"

#include <fcntl.h>
#include <linux/ethtool.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/sysfs.h"

#define BYTES_PER_NS 50.0
#define REGISTER_READ_NS 1000
#define FDS_MAX 4096
/* The kernel keeps an RDMA device's hw_counters for this long. */
#define LIFESPAN_NS (10 * NS_PER_MS)
#define NICS_MAX 32

enum content {
	NOT_FAKED,
	ZERO,
	RDMA_BYTES,
	RDMA_WORDS,
	KERNEL_BYTES,
	PORT_BYTES,
};

struct count {
	const char *name;
	enum content content;
};

struct charge {
	int commands, register_reads;
};

static const struct count mlx5_files[] = {
	{"counters/port_xmit_data", RDMA_WORDS}, {"counters/port_rcv_data", ZERO},
	{"counters/port_xmit_wait", ZERO},       {"hw_counters/np_cnp_sent", ZERO},
	{"hw_counters/rp_cnp_handled", ZERO},    {0},
};

static const struct model {
	const struct count *rdma_files, *stats;
	struct charge list_stats, read_stats, read_speed, refresh_hw_counters;
} connectx =
	{
		mlx5_files,
		(const struct count[]){{"tx_vport_unicast_bytes", KERNEL_BYTES},
				       {"tx_vport_rdma_unicast_bytes", RDMA_BYTES},
				       {"rx_vport_unicast_bytes", ZERO},
				       {"tx_bytes_phy", PORT_BYTES},
				       {"rx_bytes_phy", ZERO},
				       {"rx_prio3_pause_duration", ZERO},
				       {0}},
		{2},
		{37},
		{4},
		{4},
},
  e810 =
	  {
		  (const struct count[]){{"hw_counters/ip4OutOctets", ZERO},
					 {"hw_counters/ip6OutOctets", RDMA_BYTES},
					 {"hw_counters/ip4InOctets", ZERO},
					 {0}},
		  (const struct count[]){{"tx_bytes", KERNEL_BYTES},
					 {"tx_bytes.nic", PORT_BYTES},
					 {"rx_bytes.nic", ZERO},
					 {0}},
		  {0},
		  {0, 120},
		  {1},
		  {1},
},
  efa = {
	  (const struct count[]){
		  {"hw_counters/tx_bytes", RDMA_BYTES}, {"hw_counters/rx_bytes", ZERO}, {0}},
	  .refresh_hw_counters = {5},
};

static struct {
	struct fake_host_settings settings;
	const struct model *model;
	struct fake_host host;

	struct open_file {
		enum content content;
		bool is_command, is_hw_counter;
		size_t nic;
	} files[FDS_MAX];
	int64_t refreshed_ns[NICS_MAX];

	_Atomic int64_t simulated_ns, pause_at_ns;
	sem_t paused, resumed;

	pthread_mutex_t lock; /* of the rest */
	struct fake_costs costs;
	struct fake_load load, bytes;
	int64_t counted_ns;
} fake = {.simulated_ns = 1000 * NS_PER_S, .lock = PTHREAD_MUTEX_INITIALIZER};

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names. */
int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __real_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
		 const sigset_t *mask);
int __real_open64(const char *path, int flags, mode_t mode);
ssize_t __real_pread64(int fd, void *buffer, size_t size, off_t offset);
__typeof__(__real_clock_gettime) __wrap_clock_gettime;
__typeof__(__real_ppoll) __wrap_ppoll;
__typeof__(__real_open64) __wrap_open64;
__typeof__(__real_pread64) __wrap_pread64;
int __wrap_ioctl(int fd, unsigned long request, struct ifreq *interface);

int
__wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!fake.settings.simulates_time)
		return __real_clock_gettime(clock, time);
	*time = ns_timespec(fake.simulated_ns++);
	return 0;
}

int
__wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
	pthread_mutex_lock(&fake.lock);
	fake.costs.wakeups++;
	pthread_mutex_unlock(&fake.lock);
	if (!fake.settings.simulates_time)
		return __real_ppoll(fds, count, timeout, mask);

	int64_t due_ns = fake.simulated_ns + timeout->tv_sec * NS_PER_S + timeout->tv_nsec;

	while (due_ns >= fake.pause_at_ns) {
		fake.simulated_ns = MAX(fake.simulated_ns, fake.pause_at_ns);
		sem_post(&fake.paused);
		sem_wait(&fake.resumed);
		if (poll(fds, count, 0) > 0)
			return 1;
	}
	fake.simulated_ns = MAX(fake.simulated_ns, due_ns);
	return 0;
}

static void
pay(struct charge charge, bool holds_rtnl)
{
	int64_t cost_ns = charge.commands * fake.settings.command_ns +
			  charge.register_reads * (int64_t)REGISTER_READ_NS;
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	/* A sleep would overshoot by much of a command. */
	fake.simulated_ns += cost_ns;
	while (clock_ns(CLOCK_MONOTONIC) < start_ns + cost_ns)
		continue;
	cost_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;

	pthread_mutex_lock(&fake.lock);
	fake.costs.commands += charge.commands;
	fake.costs.register_reads += charge.register_reads;
	fake.costs.reading_ns += cost_ns;
	fake.costs.rtnl_ns += holds_rtnl ? cost_ns : 0;
	pthread_mutex_unlock(&fake.lock);
}

static struct fake_load
bytes_at(int64_t t_ns)
{
	double full = BYTES_PER_NS * (double)MAX(t_ns - fake.counted_ns, 0);

	return (struct fake_load){fake.bytes.rdma + fake.load.rdma * full,
				  fake.bytes.kernel + fake.load.kernel * full,
				  fake.bytes.other_functions + fake.load.other_functions * full};
}

static uint64_t
value_of(enum content content, int64_t t_ns)
{
	pthread_mutex_lock(&fake.lock);

	struct fake_load bytes = bytes_at(t_ns);

	pthread_mutex_unlock(&fake.lock);
	if (content == PORT_BYTES && fake.settings.model != FAKE_CONNECTX_VF)
		return (uint64_t)(bytes.rdma + bytes.kernel + bytes.other_functions);
	if (content == RDMA_BYTES || content == RDMA_WORDS)
		return (uint64_t)bytes.rdma / (content == RDMA_WORDS ? 4 : 1);
	return content == KERNEL_BYTES ? (uint64_t)bytes.kernel : 0;
}

int
__wrap_open64(const char *path, int flags, mode_t mode)
{
	int fd = __real_open64(path, flags, mode);
	const char *nic = strstr(path, "/fake");
	struct open_file file = {0};

	if (fd < 0 || fd >= FDS_MAX)
		return fd;
	if (nic != NULL && (flags & O_ACCMODE) == O_RDONLY) {
		file = (struct open_file){.is_command = strstr(nic, "/counters/") != NULL,
					  .is_hw_counter = strstr(nic, "/hw_counters/") != NULL,
					  .nic = strtoul(nic + strlen("/fake"), NULL, 10)};
		for (const struct count *each = fake.model->rdma_files; each->name != NULL; each++)
			if (strstr(nic, each->name) != NULL)
				file.content = each->content;
		if (strstr(nic, "statistics/tx_bytes") != NULL)
			file.content = fake.settings.model == FAKE_CONNECTX_SWITCHDEV
					       ? PORT_BYTES
					       : KERNEL_BYTES;
		if (strstr(nic, "/speed") != NULL)
			pay(fake.model->read_speed, true);
	}
	fake.files[fd] = file;
	return fd;
}

ssize_t
__wrap_pread64(int fd, void *buffer, size_t size, off_t offset)
{
	if (fd < 0 || fd >= FDS_MAX || fake.files[fd].content == NOT_FAKED)
		return __real_pread64(fd, buffer, size, offset);

	const struct open_file *file = &fake.files[fd];
	int64_t *refreshed_ns = &fake.refreshed_ns[file->nic];

	if (file->is_command)
		pay((struct charge){1}, false);
	if (file->is_hw_counter && clock_ns(CLOCK_MONOTONIC) > *refreshed_ns + LIFESPAN_NS) {
		pay(fake.model->refresh_hw_counters, false);
		*refreshed_ns = clock_ns(CLOCK_MONOTONIC);
	}
	return snprintf(buffer, size, "%ju\n",
			(uintmax_t)value_of(file->content, file->is_hw_counter
								   ? *refreshed_ns
								   : clock_ns(CLOCK_MONOTONIC)));
}

int
__wrap_ioctl(UNUSED int fd, UNUSED unsigned long request, struct ifreq *interface)
{
	void *answer = interface->ifr_data;
	struct ethtool_gstrings *names = answer;
	struct ethtool_stats *values = answer;
	uint32_t command = *(uint32_t *)answer, count = 0;

	pay(command == ETHTOOL_GSTATS ? fake.model->read_stats : fake.model->list_stats, true);
	for (const struct count *stat = fake.model->stats; stat->name != NULL; stat++, count++)
		if (command == ETHTOOL_GSTRINGS)
			snprintf((char *)names->data + (size_t)count * ETH_GSTRING_LEN,
				 ETH_GSTRING_LEN, "%s", stat->name);
		else if (command == ETHTOOL_GSTATS)
			values->data[count] = value_of(stat->content, clock_ns(CLOCK_MONOTONIC));
	if (command == ETHTOOL_GDRVINFO)
		((struct ethtool_drvinfo *)answer)->n_stats = count;
	else if (command == ETHTOOL_GSTRINGS)
		names->len = count;
	else
		values->n_stats = count;
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
require(bool holds)
{
	if (!holds)
		abort();
}

static void
write_file(struct sysfs_path path, const char *text)
{
	for (char *slash = path.text; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
		*slash = '\0';
		mkdir(path.text, 0755);
	}

	FILE *file = fopen(path.text, "w");

	require(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static struct nic
make_nic(size_t number)
{
	const char *root = fake.settings.root;
	struct nic nic = {.rdma_port = 1};

	snprintf(nic.name, sizeof(nic.name), "fake%zu", number);
	snprintf(nic.pci, sizeof(nic.pci), "0000:%02zx:00.0", number);
	TEXT_COPY(nic.rdma, nic.name);
	write_file(sysfs_path(root, "/sys/class/infiniband/%s/ports/1/rate", nic.rdma),
		   "400 Gb/sec (4X NDR)\n");
	for (const struct count *each = fake.model->rdma_files; each->name != NULL; each++)
		write_file(sysfs_path(root, "/sys/class/infiniband/%s/ports/1/%s", nic.rdma,
				      each->name),
			   "0\n");
	if (fake.model == &efa)
		return nic;
	nic.link_layer = LINK_ETHERNET;
	TEXT_COPY(nic.netdev, nic.name);
	write_file(sysfs_path(root, "/sys/class/net/%s/speed", nic.netdev), "400000\n");
	write_file(sysfs_path(root, "/sys/class/net/%s/statistics/tx_bytes", nic.netdev), "0\n");
	write_file(sysfs_path(root, "/sys/class/net/%s/statistics/rx_bytes", nic.netdev), "0\n");
	return nic;
}

static bool
is_in_lockstep(void)
{
	return fake.settings.simulates_time &&
	       (fake.settings.sampling == NULL || strcmp(fake.settings.sampling, "off") != 0);
}

struct fake_host
fake_host_start(const struct fake_host_settings *settings)
{
	static struct throttle_settings throttle_settings;
	static struct resource_list list;
	json_auto_t *given = NULL;
	struct error err;

	fake.settings = *settings;
	fake.model = settings->model == FAKE_EFA    ? &efa
		     : settings->model == FAKE_E810 ? &e810
						    : &connectx;
	sem_init(&fake.paused, 0, 0);
	sem_init(&fake.resumed, 0, 0);
	given = json_pack("{ss*}", "load_sampling", settings->sampling);
	require(settings->nic_count <= NICS_MAX &&
		options_apply(throttle_options, given, NULL, &throttle_settings, &err) == 0 &&
		resource_list_init(&list, settings->root, &throttle_settings, &err) == 0);
	for (size_t i = 0; i < settings->nic_count; i++) {
		struct nic nic = make_nic(i);

		require(resource_list_add_port(&list, nic.name, &nic, &err) == 0);
	}
	fake.host.throttle = throttle_create(&throttle_settings, &list);
	require(load_sampler_start(&list, &fake.host.sampler, &err) == 0);
	if (is_in_lockstep())
		sem_wait(&fake.paused);
	return fake.host;
}

void
fake_host_set_load(struct fake_load load)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	pthread_mutex_lock(&fake.lock);
	fake.bytes = bytes_at(now_ns);
	fake.counted_ns = now_ns;
	fake.load = load;
	pthread_mutex_unlock(&fake.lock);
}

static void
pass_time(int64_t span_ns)
{
	struct timespec span = ns_timespec(span_ns);

	if (is_in_lockstep()) {
		fake.pause_at_ns = fake.simulated_ns + span_ns;
		sem_post(&fake.resumed);
		sem_wait(&fake.paused);
	} else if (fake.settings.simulates_time) {
		fake.simulated_ns += span_ns;
	} else {
		nanosleep(&span, NULL);
	}
}

struct fake_costs
fake_host_run(int64_t span_ns)
{
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC), left_ns;
	struct load_sample sample;
	struct fake_costs costs;

	while ((left_ns = start_ns + span_ns - clock_ns(CLOCK_MONOTONIC)) > 0) {
		pass_time(MIN(left_ns, 250 * NS_PER_MS));
		while (load_sampler_take(fake.host.sampler, &sample))
			throttle_add_sample(fake.host.throttle, &sample);
		throttle_judge(fake.host.throttle, clock_ns(CLOCK_MONOTONIC));
	}
	pthread_mutex_lock(&fake.lock);
	costs = fake.costs;
	fake.costs = (struct fake_costs){0};
	pthread_mutex_unlock(&fake.lock);
	costs.elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	return costs;
}
