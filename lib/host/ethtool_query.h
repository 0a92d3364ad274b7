/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <linux/ethtool.h>

/* A socket on which to ask, or -1, on which every query fails. */
int ethtool_open(void);

/* `request` is one of the kernel's ethtool structs, with its `cmd` set. */
int ethtool_query(int fd, const char *netdev, void *request);

/* The same, with a socket of its own. */
int ethtool_query_once(const char *netdev, void *request);
