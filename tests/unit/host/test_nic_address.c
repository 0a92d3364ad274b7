/* SPDX-License-Identifier: BSD-3-Clause */
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "host/nic.h"

Test(nic_address, an_alias_gives_its_address_to_its_interface)
{
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = inet_addr("10.9.8.7")};
	struct ifreq alias = {.ifr_name = "lo:1"};
	struct nic_list list;
	struct error err;
	int fd;

	/* There the loopback interface has no other address. */
	if (unshare(CLONE_NEWNET) != 0)
		cr_skip_test("network namespaces need root");
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	memcpy(&alias.ifr_addr, &address, sizeof(address));
	cr_assert_eq(ioctl(fd, SIOCSIFADDR, &alias), 0);
	close(fd);

	cr_assert_eq(nic_list_read(NULL, &list, &err), 0, "%s", err.text);
	cr_expect_str_eq(nic_find_netdev(&list, "lo")->address, "10.9.8.7");
	nic_list_free(&list);
}
