/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/port_choice.h"

#define PORT_PLACES_NAME "ports.json"

/*
 * Gives each port without a rail its place as one. A NIC that has vanished would move the later
 * ports up, so positions are kept in a file of `folder`, by PCI address. They hold for as long as
 * the ports as `written` are the same and no new NIC appears. Trouble with the file is only logged,
 * and so, if it `warns`, are the NICs that are missing.
 */
void port_places_name_rails(struct port_list *ports, const struct nic_list *nics, json_t *written,
			    const char *folder, bool warns);
