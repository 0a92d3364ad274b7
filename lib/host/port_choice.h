/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/socket.h>

#include "host/nic.h"
#include "host/port_spec.h"

enum port_origin {
	PORT_NAMED,    /* outright */
	PORT_MATCHED,  /* by a glob or a range */
	PORT_AUTO,     /* a rail */
	PORT_FALLBACK, /* what `auto` takes on a host without rails */
};

/*
 * The ports of this host that the --port values stand for. Hosts of one model get them in the same
 * order, so that each one's k-th port is on the same rail. A port that is down keeps its place.
 */
struct port_list {
	struct port_spec specs[PORTS_MAX];
	enum port_origin origins[PORTS_MAX];
	size_t places[PORTS_MAX]; /* each one's rail, unless its spec names one */
	size_t count;
	size_t awaited;      /* places kept for rails that lack their driver or address */
	bool placed_by_name; /* the places are the numbers in the devices' names */
	bool has_unmatched;  /* one of the values written found nothing */
	bool open_ended;     /* `auto` or a glob was written, so more ports may come */
};

/*
 * Fills the list from an array of --port values. -ENODEV means that one of them found nothing, and
 * leaves the others' ports in the list. `control` is as for port_list_add_auto().
 *
 * Where a lone glob matches names that the site has numbered, as rail* does rail0 and rail3, those
 * numbers are the places. They hold whichever devices are there yet.
 */
int port_list_expand(struct port_list *ports, const struct nic_list *nics, const json_t *written,
		     const struct port_options *common, const struct sockaddr *control,
		     struct error *err);

/*
 * Appends `spec`. If its device is a glob ("mlx5_*", "mlx5_[0-3]:1", "eth[1-4]") it appends a copy
 * for each match, in natural order, and fails with -ENODEV if there is none. A range of digits
 * names each of its devices, present or not. Naming a port twice is -EINVAL.
 */
int port_list_add(struct port_list *ports, const struct nic_list *nics,
		  const struct port_spec *spec, struct error *err);

/*
 * Appends what `auto` means: each rail, in PCI order, or if none is there or awaited the interface
 * that holds the `control` address (the default route's, if that is NULL or a wildcard). Every
 * setting but the transport, device and name is taken from `model`.
 */
int port_list_add_auto(struct port_list *ports, const struct nic_list *nics,
		       const struct port_spec *model, const struct sockaddr *control,
		       struct error *err);

/* The NIC under a port. NULL if it is missing, or if there is none, as for memif. */
const struct nic *port_spec_nic(const struct nic_list *nics, const struct port_spec *spec);

/* Survives a renaming: "0000:3b:00.0 port 1". Without a PCI address, it is the port's name. */
struct port_identity {
	char text[PORT_NAME_SIZE + NIC_TEXT_SIZE];
};

struct port_identity port_identify(const struct nic_list *nics, const struct port_spec *spec);
struct port_identity nic_identify(const struct nic *nic);

/* A PCI function whose RDMA driver has not loaded yet equals that function's first port. */
bool port_identity_equal(const struct port_identity *a, const struct port_identity *b);

/* Sets the transport, device and name with which `spec` would use this NIC. */
void port_spec_use_nic(struct port_spec *spec, const struct nic *nic, enum transport transport);
