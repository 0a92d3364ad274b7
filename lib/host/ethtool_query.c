/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/ethtool_query.h"

#include <errno.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

int
ethtool_open(void)
{
	return socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

int
ethtool_query(int fd, const char *netdev, void *request)
{
	struct ifreq interface = {.ifr_data = request};
	size_t length = strlen(netdev);

	if (length == 0 || length >= sizeof(interface.ifr_name))
		return -ENODEV;
	memcpy(interface.ifr_name, netdev, length + 1);
	return ioctl(fd, SIOCETHTOOL, &interface) < 0 ? -errno : 0;
}

int
ethtool_query_once(const char *netdev, void *request)
{
	int fd = ethtool_open(), rc;

	if (fd < 0)
		return -errno;
	rc = ethtool_query(fd, netdev, request);
	close(fd);
	return rc;
}
