/* SPDX-License-Identifier: BSD-3-Clause */
#include "fake_kernel.h"

#include <fcntl.h>
#include <linux/errqueue.h>
#include <linux/ethtool.h>
#include <linux/ptp_clock.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>

#define PHC_INDEX 4000
#define FDS 256
#define IDS 1024
#define REGISTER_READ_NS 400

/* Pairs the real call with its wrapper, which the linker puts in its place. */
#define WRAP(type, name, ...)                                                                      \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__)

struct fake_kernel fake_kernel;

struct times {
	int64_t wall_ns, nic_ns; /* 0: absent */
};

static struct {
	uint32_t next_id;
	struct times departures[IDS];
} senders[FDS];
static struct times arrivals[IDS];
static int64_t latched_ns;

static int
fail(int code)
{
	errno = code;
	return -1;
}

WRAP(int, clock_gettime, clockid_t clock, struct timespec *time)
{
	if (clock == CLOCK_REALTIME) {
		*time = ns_timespec(fake_clock_at(&fake_kernel.wall, fake_spend(0)));
		return 0;
	}

	int rc = __real_clock_gettime(clock, time);

	if (clock == CLOCK_MONOTONIC_RAW && fake_kernel.on_raw_read != NULL)
		fake_kernel.on_raw_read(timespec_ns(time));
	return rc;
}

WRAP(int, open64, const char *path, int flags, mode_t mode)
{
	fake_kernel.calls++;
	if (strcmp(path, "/dev/ptp4000") != 0)
		return __real_open64(path, flags, mode);
	return fake_kernel.phc_forbidden ? fail(EACCES) : __real_open64("/dev/null", flags, 0);
}

static struct ptp_clock_time
ptp_time(const struct fake_clock *clock, int64_t raw_ns)
{
	int64_t ns = fake_clock_at(clock, raw_ns);

	return (struct ptp_clock_time){.sec = ns / NS_PER_S, .nsec = ns % NS_PER_S};
}

static void
read_triple(struct ptp_clock_time triple[3])
{
	triple[0] = ptp_time(&fake_kernel.wall, fake_spend(0));
	triple[1] = ptp_time(&fake_kernel.phc, fake_spend(REGISTER_READ_NS));
	triple[2] = ptp_time(&fake_kernel.wall, fake_spend(REGISTER_READ_NS / 4));
}

static int
read_phc(enum phc_ioctl kind, void *argument)
{
	struct ptp_sys_offset_precise *precise = argument;
	struct ptp_sys_offset_extended *extended = argument;
	struct ptp_sys_offset *basic = argument;
	int64_t now_ns = fake_spend(0);

	if (kind > fake_kernel.best_ioctl)
		return fail(EOPNOTSUPP);
	fake_kernel.phc_reads[kind]++;
	if (fake_kernel.on_phc_read != NULL)
		fake_kernel.on_phc_read();
	if (kind == PHC_PRECISE) {
		fake_spend(fake_kernel.precise_cost_ns);
		precise->device = ptp_time(&fake_kernel.phc, now_ns + fake_kernel.precise_error_ns);
		precise->sys_realtime = ptp_time(&fake_kernel.wall, now_ns);
		/* As a process in a time namespace sees it. */
		precise->sys_monoraw =
			ptp_time(&(struct fake_clock){.ns = 1000 * NS_PER_S}, now_ns);
		return 0;
	}
	for (unsigned int i = 0; i < basic->n_samples; i++)
		read_triple(kind == PHC_EXTENDED ? extended->ts[i] : &basic->ts[2 * i]);
	return 0;
}

static int
answer_ethtool(void *request)
{
	struct ethtool_ts_info *info = request;
	struct ethtool_drvinfo *driver = request;

	if (info->cmd == ETHTOOL_GDRVINFO) {
		snprintf(driver->driver, sizeof(driver->driver), "%s", fake_kernel.driver);
		return 0;
	}
	info->phc_index = PHC_INDEX;
	info->so_timestamping = SOF_TIMESTAMPING_TX_HARDWARE | SOF_TIMESTAMPING_RX_HARDWARE |
				SOF_TIMESTAMPING_RAW_HARDWARE;
	info->tx_types = 1 << HWTSTAMP_TX_ON | 1 << HWTSTAMP_TX_ONESTEP_SYNC;
	info->rx_filters = 1 << HWTSTAMP_FILTER_ALL | 1 << HWTSTAMP_FILTER_PTP_V2_EVENT;
	return 0;
}

WRAP(int, ioctl, int fd, unsigned long request, void *argument)
{
	const struct ifreq *interface = argument;

	fake_kernel.calls++;
	switch (fake_kernel.driver != NULL ? request : 0) {
	case PTP_SYS_OFFSET_PRECISE:
		return read_phc(PHC_PRECISE, argument);
	case PTP_SYS_OFFSET_EXTENDED:
		return read_phc(PHC_EXTENDED, argument);
	case PTP_SYS_OFFSET:
		return read_phc(PHC_BASIC, argument);
	case SIOCOUTQ:
		*(int *)argument = fake_kernel.held_bytes;
		return 0;
	case SIOCETHTOOL:
		return answer_ethtool(interface->ifr_data);
	case SIOCGHWTSTAMP:
		memcpy(interface->ifr_data, &fake_kernel.config, sizeof(fake_kernel.config));
		return 0;
	case SIOCSHWTSTAMP:
		if (fake_kernel.unprivileged)
			return fail(EPERM);
		memcpy(&fake_kernel.config, interface->ifr_data, sizeof(fake_kernel.config));
		return 0;
	default:
		return __real_ioctl(fd, request, argument);
	}
}

WRAP(int, setsockopt, int fd, int level, int name, const void *value, socklen_t length)
{
	if (level == SOL_SOCKET && name == SO_TIMESTAMPING)
		senders[fd % FDS].next_id = 0;
	return __real_setsockopt(fd, level, name, value, length);
}

static struct times
depart(const struct msghdr *message, int64_t left_ns)
{
	uint32_t flags = *(const uint32_t *)CMSG_DATA((struct cmsghdr *)message->msg_control);
	struct times times = {0};

	fake_kernel.hardware_stamps += (flags & SOF_TIMESTAMPING_TX_HARDWARE) != 0;
	if (!fake_kernel.no_software_tx)
		times.wall_ns = fake_clock_at(&fake_kernel.wall, left_ns);
	if (fake_kernel.config.tx_type != HWTSTAMP_TX_OFF &&
	    (flags & SOF_TIMESTAMPING_TX_HARDWARE) &&
	    left_ns - latched_ns >= fake_kernel.latch_ns) {
		times.nic_ns = fake_clock_at(&fake_kernel.phc, left_ns + fake_kernel.tx_late_ns);
		latched_ns = left_ns;
	}
	return times;
}

static ssize_t
send_message(int fd, const struct msghdr *message, int flags)
{
	uint64_t serial = *(const uint64_t *)message->msg_iov->iov_base;
	struct truth *truth = fake_truth(serial);
	struct msghdr copy = *message;
	struct sockaddr_in self;

	truth->left_ns = fake_spend(200);
	truth->arrived_ns = fake_spend(500);
	truth->nic_left_ns = fake_clock_at(&fake_kernel.phc, truth->left_ns);
	truth->nic_arrived_ns = fake_clock_at(&fake_kernel.phc, truth->arrived_ns);
	arrivals[serial % IDS] =
		(struct times){.wall_ns = fake_clock_at(&fake_kernel.wall, truth->arrived_ns)};
	if (fake_kernel.config.rx_filter == HWTSTAMP_FILTER_ALL && !fake_kernel.no_hardware_rx)
		arrivals[serial % IDS].nic_ns = truth->nic_arrived_ns;

	if (message->msg_controllen == 0) /* it wants no stamp, and so takes no number */
		return sendmsg(fd, message, flags);

	struct times *departure = &senders[fd % FDS].departures[senders[fd % FDS].next_id++ % IDS];

	*departure = depart(message, truth->left_ns);
	fake_spend(fake_kernel.tx_late_ns);
	if (fake_kernel.sends_to_fail == 0)
		return sendmsg(fd, message, flags);

	/* The sender's own filter drops it. */
	fake_kernel.sends_to_fail--;
	*departure = (struct times){0};
	getsockname(fd, (struct sockaddr *)&self, &(socklen_t){sizeof(self)});
	copy.msg_name = &self;
	copy.msg_namelen = sizeof(self);
	sendmsg(fd, &copy, flags);
	return fail(EPERM);
}

WRAP(int, sendmmsg, int fd, struct mmsghdr *messages, unsigned int count, int flags)
{
	unsigned int sent = 0;

	fake_kernel.calls++;
	while (sent < count && send_message(fd, &messages[sent].msg_hdr, flags) >= 0)
		sent++;
	return sent > 0 ? (int)sent : -1;
}

static void *
attachment(struct msghdr *message, int level, int type)
{
	struct cmsghdr *item = CMSG_FIRSTHDR(message);

	while (item != NULL && (item->cmsg_level != level || item->cmsg_type != type))
		item = CMSG_NXTHDR(message, item);
	return item != NULL ? CMSG_DATA(item) : NULL;
}

static void
set_times(struct msghdr *message, struct times times)
{
	struct scm_timestamping *stamps = attachment(message, SOL_SOCKET, SCM_TIMESTAMPING);

	if (stamps != NULL)
		*stamps = (struct scm_timestamping){
			{ns_timespec(times.wall_ns), {0}, ns_timespec(times.nic_ns)}};
}

/* Turns each real report into none, one or two: the software stamp's, then the hardware's. */
static int
receive_reports(int fd, struct mmsghdr *messages, unsigned int room)
{
	unsigned int count = 0;

	while (count + 2 <= room) {
		struct msghdr *real = &messages[count].msg_hdr,
			      *second = &messages[count + 1].msg_hdr;
		size_t control_bytes = real->msg_controllen;

		if (recvmsg(fd, real, MSG_ERRQUEUE) < 0)
			break;

		const struct sock_extended_err *report = attachment(real, SOL_IP, IP_RECVERR);
		struct times times = senders[fd % FDS].departures[report->ee_data % IDS];

		if (times.wall_ns != 0 && times.nic_ns != 0) {
			memcpy(second->msg_control, real->msg_control, real->msg_controllen);
			second->msg_controllen = real->msg_controllen;
			set_times(second, (struct times){.nic_ns = times.nic_ns});
			times.nic_ns = 0;
			count++;
		}
		set_times(real, times);
		if (times.wall_ns != 0 || times.nic_ns != 0)
			count++;
		else
			real->msg_controllen = control_bytes;
	}
	return count > 0 ? (int)count : fail(EAGAIN);
}

WRAP(int, recvmmsg, int fd, struct mmsghdr *messages, unsigned int room, int flags, void *timeout)
{
	fake_kernel.calls++;
	if (flags & MSG_ERRQUEUE)
		return receive_reports(fd, messages, room);

	int count = __real_recvmmsg(fd, messages, room, flags, timeout);

	for (int i = 0; i < count; i++) {
		uint64_t serial;

		memcpy(&serial, messages[i].msg_hdr.msg_iov->iov_base, sizeof(serial));
		set_times(&messages[i].msg_hdr, arrivals[serial % IDS]);
	}
	return count;
}
