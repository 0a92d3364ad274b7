/* SPDX-License-Identifier: BSD-3-Clause */
/* The ways to mlx5's clocks that lie outside DPDK. */

#include <criterion/criterion.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/ethtool.h>
#include <linux/ptp_clock.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>

#include "fake_nic.h"
#include "scratch.h"

#define PHC_INDEX 77

static struct ibv_device verbs_device;
static struct verbs_context verbs;

static uint64_t
raw_ticks_at(int64_t raw_ns)
{
	return (unsigned __int128)fake_clock_at(&fake_nic.oscillator, raw_ns) * FAKE_RAW_HZ /
	       NS_PER_S;
}

uint64_t
fake_nic_ticks_at(int64_t raw_ns)
{
	if (fake_nic.model != FAKE_MLX5)
		return fake_clock_at(&fake_nic.oscillator, raw_ns);
	return fake_nic.real_time ? (uint64_t)fake_clock_at(&fake_nic.phc, raw_ns)
				  : raw_ticks_at(raw_ns);
}

int64_t
fake_nic_sample(void)
{
	int64_t raw_ns = fake_spend(600);

	fake_spend(300);
	return raw_ns;
}

static int
query_clock(UNUSED struct ibv_context *context, struct ibv_values_ex *values)
{
	fake_nic.verbs_reads++;
	values->raw_clock = (struct timespec){.tv_nsec = raw_ticks_at(fake_nic_sample())};
	return 0;
}

static int
query_device(UNUSED struct ibv_context *context, UNUSED const struct ibv_query_device_ex_input *in,
	     struct ibv_device_attr_ex *attributes, UNUSED size_t bytes)
{
	*attributes = (struct ibv_device_attr_ex){.completion_timestamp_mask = UINT64_MAX >> 1};
	return 0;
}

struct ibv_device **(ibv_get_device_list)(UNUSED int *num_devices)
{
	static struct ibv_device another = {.ibdev_path = "/nonexistent"};
	static struct ibv_device *devices[] = {&another, &verbs_device, NULL};

	scratch_write("mlx5_0/device/net/" FAKE_INTERFACE, "");
	cr_assert_not_null(memccpy(verbs_device.ibdev_path, scratch_path("mlx5_0").text, '\0',
				   sizeof(verbs_device.ibdev_path)));
	return devices;
}

void
ibv_free_device_list(UNUSED struct ibv_device **list)
{
}

struct ibv_context *
ibv_open_device(struct ibv_device *device)
{
	cr_assert_eq(device, &verbs_device);
	verbs.sz = sizeof(verbs);
	verbs.query_rt_values = query_clock;
	verbs.query_device_ex = query_device;
	verbs.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	return &verbs.context;
}

int
ibv_close_device(UNUSED struct ibv_context *context)
{
	return 0;
}

int __real_open64(const char *path, int flags, mode_t mode);
int __wrap_open64(const char *path, int flags, mode_t mode);
int __real_ioctl(int fd, unsigned long call, void *data);
int __wrap_ioctl(int fd, unsigned long call, void *data);

int
__wrap_open64(const char *path, int flags, mode_t mode)
{
	if (strncmp(path, "/dev/vfio/", strlen("/dev/vfio/")) == 0) {
		errno = fake_nic.forbidden ? EACCES : ENOENT;
		return -1;
	}
	return __real_open64(strcmp(path, "/dev/ptp77") == 0 ? "/dev/null" : path, flags, mode);
}

static struct ptp_clock_time
ptp_time(int64_t ns)
{
	return (struct ptp_clock_time){.sec = ns / NS_PER_S, .nsec = ns % NS_PER_S};
}

static int
read_phc(struct ptp_sys_offset_extended *request)
{
	fake_nic.phc_reads++;
	for (unsigned int i = 0; i < request->n_samples; i++) {
		request->ts[i][0] = ptp_time(clock_ns(CLOCK_REALTIME));
		request->ts[i][1] = ptp_time(fake_clock_at(&fake_nic.phc, fake_nic_sample()));
		request->ts[i][2] = ptp_time(clock_ns(CLOCK_REALTIME));
	}
	return 0;
}

int
__wrap_ioctl(int fd, unsigned long call, void *data)
{
	struct ethtool_ts_info *offer =
		call == SIOCETHTOOL ? (void *)((struct ifreq *)data)->ifr_data : NULL;

	if (call == PTP_SYS_OFFSET_EXTENDED)
		return read_phc(data);
	if (offer == NULL || offer->cmd != ETHTOOL_GET_TS_INFO)
		return __real_ioctl(fd, call, data);
	offer->phc_index = PHC_INDEX;
	return 0;
}
