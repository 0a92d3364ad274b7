/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/port_choice.h"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "host/nic_stamps.h"
#include "host/rails.h"
#include "host/sysfs.h"

void
port_spec_use_nic(struct port_spec *spec, const struct nic *nic, enum transport transport)
{
	char device[PORT_DEVICE_SIZE];
	/* Other drivers would have to give up the device, so DPDK shares it through the kernel. */
	bool has_own_driver = nic->netdev[0] == '\0' || strcmp(nic->driver, "mlx5_core") == 0;

	if (transport == TRANSPORT_VERBS)
		snprintf(device, sizeof(device), "%s:%u", nic->rdma, nic->rdma_port);
	else if (transport == TRANSPORT_UDP)
		TEXT_COPY(device, nic->upper[0] != '\0' ? nic->upper : nic->netdev);
	else if (has_own_driver)
		TEXT_COPY(device, nic->pci);
	else
		snprintf(device, sizeof(device), "net_af_packet0,iface=%s", nic->netdev);
	port_spec_set_device(spec, transport, device);
}

const struct nic *
port_spec_nic(const struct nic_list *nics, const struct port_spec *spec)
{
	const char *interface = strstr(spec->device, ",iface=");
	const char *start = interface != NULL ? interface + strlen(",iface=") : spec->device;
	char name[PORT_DEVICE_SIZE];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(start, ","), start);
	return nic_find(nics, name);
}

struct port_identity
nic_identify(const struct nic *nic)
{
	struct port_identity identity;

	if (nic->rdma_port > 0)
		snprintf(identity.text, sizeof(identity.text), "%s port %u", nic->pci,
			 nic->rdma_port);
	else
		TEXT_COPY(identity.text, nic->pci);
	return identity;
}

struct port_identity
port_identify(const struct nic_list *nics, const struct port_spec *spec)
{
	const struct nic *nic = port_spec_nic(nics, spec);
	struct port_identity identity;

	if (nic != NULL && nic->pci[0] != '\0')
		return nic_identify(nic);
	TEXT_COPY(identity.text, spec->name);
	return identity;
}

bool
port_identity_equal(const struct port_identity *a, const struct port_identity *b)
{
	size_t length = strcspn(a->text, " ");

	return length == strcspn(b->text, " ") && strncmp(a->text, b->text, length) == 0 &&
	       strcmp(a->text[length] != '\0' ? a->text + length : " port 1",
		      b->text[length] != '\0' ? b->text + length : " port 1") == 0;
}

static int
append(struct port_list *ports, const struct port_spec *spec, enum port_origin origin,
       struct error *err)
{
	for (size_t i = 0; i < ports->count; i++)
		if (strcmp(ports->specs[i].name, spec->name) == 0)
			return error_set(err, EINVAL, "the port %s is named twice; remove one",
					 spec->name);
	if (ports->count == PORTS_MAX)
		return error_set(err, EINVAL, "%s is one too many: a node has at most %d ports",
				 spec->name, PORTS_MAX);
	ports->origins[ports->count] = origin;
	ports->places[ports->count] = ports->count + ports->awaited;
	ports->specs[ports->count++] = *spec;
	return 0;
}

static int
compare_devices(const void *a, const void *b)
{
	return strverscmp(((const struct port_spec *)a)->device,
			  ((const struct port_spec *)b)->device);
}

/* Puts `digit` in place of a glob's only wildcard, if that is a [set] that has the digit. */
static bool
range_member(const struct port_spec *glob, char digit, struct port_spec *member)
{
	const char *open = strchr(glob->device, '['), *close = strchr(glob->device, ']');
	char device[PORT_DEVICE_SIZE];

	if (open == NULL || close == NULL || close < open)
		return false;
	snprintf(device, sizeof(device), "%.*s%c%s", (int)(open - glob->device), glob->device,
		 digit, close + 1);
	if (strpbrk(device, "*?[") != NULL || fnmatch(glob->device, device, 0) != 0)
		return false;
	if (glob->transport == TRANSPORT_VERBS && strchr(device, ':') == NULL)
		strncat(device, ":1", sizeof(device) - strlen(device) - 1);
	*member = *glob;
	port_spec_set_device(member, glob->transport, device);
	return true;
}

int
port_list_add(struct port_list *ports, const struct nic_list *nics, const struct port_spec *spec,
	      struct error *err)
{
	struct port_spec match;
	size_t first = ports->count;
	int rc = 0;

	if (spec->transport == TRANSPORT_DPDK || strpbrk(spec->device, "*?[") == NULL)
		return append(ports, spec, PORT_NAMED, err);
	ports->open_ended = true;
	/* A missing device keeps its place, or every port after it would move to the wrong rail. */
	for (char digit = '0'; digit <= '9' && rc == 0; digit++)
		if (range_member(spec, digit, &match) && port_spec_nic(nics, &match) == NULL)
			rc = append(ports, &match, PORT_MATCHED, err);

	for (size_t i = 0; i < nics->count && rc == 0; i++) {
		const struct nic *nic = &nics->nics[i];
		const char *name = spec->transport == TRANSPORT_VERBS ? nic->rdma : nic->netdev;

		if (name[0] == '\0')
			continue;
		match = *spec;
		if (spec->transport == TRANSPORT_VERBS)
			port_spec_use_nic(&match, nic, spec->transport);
		else
			port_spec_set_device(&match, spec->transport, name);
		if (fnmatch(spec->device, name, 0) == 0 ||
		    fnmatch(spec->device, match.device, 0) == 0)
			rc = append(ports, &match, PORT_MATCHED, err);
	}
	if (rc == 0 && ports->count == first)
		return error_set(err, ENODEV,
				 "no device matches %s; sonde doctor lists this host's",
				 spec->name);
	qsort(ports->specs + first, ports->count - first, sizeof(match), compare_devices);
	return rc;
}

/* All of 127/8 belongs to the loopback interface, though it lists only one address. */
static bool
holds_address(const struct ifaddrs *held, const struct sockaddr *address)
{
	const struct sockaddr_in *ipv4 = (const void *)address, *held4 = (void *)held->ifa_addr;
	const struct sockaddr_in6 *ipv6 = (const void *)address, *held6 = (void *)held->ifa_addr;

	if (held->ifa_addr == NULL || held->ifa_addr->sa_family != address->sa_family)
		return false;
	if (address->sa_family == AF_INET6)
		return IN6_ARE_ADDR_EQUAL(&ipv6->sin6_addr, &held6->sin6_addr);
	return ipv4->sin_addr.s_addr == held4->sin_addr.s_addr ||
	       (ntohl(ipv4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET &&
		ntohl(held4->sin_addr.s_addr) == INADDR_LOOPBACK);
}

static bool
is_wildcard(const struct sockaddr *address)
{
	if (address == NULL)
		return true;
	if (address->sa_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return ((const struct sockaddr_in *)address)->sin_addr.s_addr == htonl(INADDR_ANY);
}

static const struct nic *
find_control_nic(const struct nic_list *nics, const struct sockaddr *control)
{
	const struct nic *nic = NULL;
	struct ifaddrs *all;

	if (is_wildcard(control)) {
		for (size_t i = 0; i < nics->count; i++)
			if (nics->nics[i].default_route && nics->nics[i].upper[0] == '\0')
				return &nics->nics[i];
		return NULL;
	}
	if (getifaddrs(&all) < 0)
		return NULL;
	for (const struct ifaddrs *held = all; held != NULL && nic == NULL; held = held->ifa_next)
		if (holds_address(held, control))
			nic = nic_find_label(nics, held->ifa_name);
	freeifaddrs(all);
	return nic;
}

static int
add_nic(struct port_list *ports, const struct nic *nic, const struct port_spec *model,
	struct error *err)
{
	struct port_spec spec = *model;

	port_spec_use_nic(&spec, nic, nic_best_transport(nic));
	return append(ports, &spec, nic->fabric ? PORT_AUTO : PORT_FALLBACK, err);
}

int
port_list_add_auto(struct port_list *ports, const struct nic_list *nics,
		   const struct port_spec *model, const struct sockaddr *control, struct error *err)
{
	const struct nic *fallback;
	bool has_rails = false;
	int rc = 0;

	ports->open_ended = true;
	for (size_t i = 0; i < nics->count && rc == 0; i++) {
		has_rails |= rail_has_place(&nics->nics[i]);
		if (nics->nics[i].fabric)
			rc = add_nic(ports, &nics->nics[i], model, err);
		else
			ports->awaited += rail_has_place(&nics->nics[i]);
	}
	if (has_rails)
		return rc;
	fallback = find_control_nic(nics, control);
	if (fallback == NULL && is_wildcard(control))
		return error_set(
			err, ENODEV,
			"--port auto found no rail and no default route, so it waits until "
			"this node's address is known; or name a port, as sonde doctor "
			"suggests");
	if (fallback == NULL)
		return error_set(err, ENODEV,
				 "--port auto found no rail, and no interface that holds this "
				 "node's address; name a port, as sonde doctor suggests");
	return add_nic(ports, fallback, model, err);
}

static void
place_by_numbers(struct port_list *ports, const struct port_spec *glob)
{
	/* The kernel and systemd number by slot or by order of discovery, not by rail. */
	static const char system_stems[] = "@(eth|en*|em|p[0-9]*|ib*|mlx*|irdma|bnxt*|efa*|rxe|siw|"
					   "roce[opsP]*|rdma[opsP]*|bond|veth*|vlan*|*.*)";
	size_t stem_length = strcspn(glob->device, "*?["), numbers[PORTS_MAX];
	const char *wildcard = glob->device + stem_length;
	char stem[PORT_DEVICE_SIZE];

	snprintf(stem, sizeof(stem), "%.*s", (int)stem_length, glob->device);
	if (stem_length == 0 || (strcmp(wildcard, "*") != 0 && strcmp(wildcard, "?") != 0) ||
	    glob->transport == TRANSPORT_DPDK || fnmatch(system_stems, stem, FNM_EXTMATCH) == 0)
		return;
	for (size_t i = 0; i < ports->count; i++) {
		const char *digits = ports->specs[i].device + stem_length;
		const char *rest = digits + strspn(digits, "0123456789");

		numbers[i] = strtoul(digits, NULL, 10);
		if (rest == digits || (rest[0] != '\0' && strcmp(rest, ":1") != 0) ||
		    numbers[i] >= PORTS_MAX || (i > 0 && numbers[i] <= numbers[i - 1]))
			return;
	}
	memcpy(ports->places, numbers, ports->count * sizeof(numbers[0]));
	ports->placed_by_name = true;
}

int
port_list_expand(struct port_list *ports, const struct nic_list *nics, const json_t *written,
		 const struct port_options *common, const struct sockaddr *control,
		 struct error *err)
{
	*ports = (struct port_list){0};
	for (size_t i = 0; i < json_array_size(written); i++) {
		struct port_spec spec;
		int rc = port_spec_parse(json_array_get(written, i), common, &spec, err);

		if (rc == 0)
			rc = strcmp(spec.name, "auto") == 0
				     ? port_list_add_auto(ports, nics, &spec, control, err)
				     : port_list_add(ports, nics, &spec, err);
		if (rc == 0 && json_array_size(written) == 1)
			place_by_numbers(ports, &spec);
		if (rc < 0 && rc != -ENODEV)
			return rc;
		ports->has_unmatched |= rc < 0;
	}
	return ports->has_unmatched ? -ENODEV : 0;
}
