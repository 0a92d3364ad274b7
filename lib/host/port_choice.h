/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/socket.h>

#include "nic.h"
#include "port_spec.h"

/*
 * From what the user wrote to this host's ports. Like hosts get them in a like order, so that each
 * one's k-th port is on the same rail; for that, a port whose link is down keeps its place.
 */
struct port_list {
	struct port_spec specs[PORTS_MAX];
	size_t count;
};

/*
 * Appends `spec`. If its device is a glob ("mlx5_*", "mlx5_[0-3]:1", "eth[1-4]") it appends a copy
 * for each match, in natural order, and fails with -ENODEV if there is none. A range of digits
 * names each of its devices, present or not. Naming a port twice is -EINVAL.
 */
int port_list_add(struct port_list *ports, const struct nic_list *nics,
		  const struct port_spec *spec, struct error *err);

/*
 * Appends what `auto` means: each fabric NIC, in PCI order, or if there is none the interface that
 * holds the `control` address (the default route's, if that is NULL or a wildcard).
 * Every setting but the transport, device and name is taken from `model`.
 */
int port_list_add_auto(struct port_list *ports, const struct nic_list *nics,
		       const struct port_spec *model, const struct sockaddr *control,
		       struct error *err);

/* The NIC under a port. NULL if it is missing, or if there is none, as for memif. */
const struct nic *port_spec_nic(const struct nic_list *nics, const struct port_spec *spec);

/* Sets the transport, device and name with which `spec` would use this NIC. */
void port_spec_use_nic(struct port_spec *spec, const struct nic *nic, enum transport transport);
