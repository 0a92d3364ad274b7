/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/port_spec.h"

#include <arpa/inet.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "base/nanotime.h"
#include "host/nic.h"

#define WRITTEN_SIZE 512

const char *const transport_names[] = {"dpdk", "verbs", "udp", NULL};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct port_options, field)

const struct field port_option_table[] = {
	{FIELD("address", TEXT, address), "IP/PREFIX", "a port's address, if not the kernel's"},
	{FIELD("gateway", TEXT, gateway), "IP", "a port's next hop to other subnets"},
	{FIELD("rail", NAMES, rail), "NAME", "a port's rail, if not its position"},
	{FIELD("udp-port", INTEGER, udp_port), "N", "UDP port for probes; 0: any", .most = 65535},
	{FIELD("vlan", INTEGER, vlan), "ID", "VLAN tag of DPDK probes", .most = 4094},
	{FIELD("traffic-class", INTEGER, traffic_class), "N", "DSCP * 4 + ECN, as NCCL_IB_TC",
	 .most = 255},
	{FIELD("service-level", INTEGER, service_level), "N", "as NCCL_IB_SL; or VLAN priority",
	 .most = 15},
	{FIELD("pkey", INTEGER, pkey), "N", "InfiniBand partition key", .most = 0xffff},
	{FIELD("gid-index", INTEGER, gid_index), "N", "RDMA GID to use; -1: find it", .least = -1,
	 .most = 255},
	{FIELD("tx-allowance", DURATION, tx_allowance_ns), "D",
	 "most that a send completion trails the wire", .least = -1, .most = NS_PER_S},
	{FIELD("stamps", CHOICE, stamps), NULL, "the least source of stamps that is acceptable",
	 .choices = stamp_source_names + STAMP_USER},
	{0},
};

void
port_spec_set_device(struct port_spec *spec, enum transport transport, const char *device)
{
	spec->transport = transport;
	snprintf(spec->device, sizeof(spec->device), "%s", device);
	snprintf(spec->name, sizeof(spec->name), "%s:%.*s", transport_names[transport],
		 (int)strcspn(device, ","), device);
}

static bool
is_own_setting(const char *key)
{
	for (const struct field *field = port_option_table; !field_ends_table(field); field++) {
		char name[PORT_TEXT_SIZE];

		g_strlcpy(name, field->name, sizeof(name));
		if (strcmp(g_strdelimit(name, "-", '_'), key) == 0)
			return true;
	}
	return false;
}

static char *
trim(char *text)
{
	size_t length = strlen(text);

	while (length > 0 && text[length - 1] == ' ')
		text[--length] = '\0';
	return text + strspn(text, " ");
}

/* Moves Sonde's own KEY=VALUE words to `settings`. The others are DPDK's and stay in `device`. */
static void
split_settings(char *words, bool keep_foreign, char *device, json_t *settings)
{
	char *end = stpcpy(device, trim(strsep(&words, ","))), *word;

	while ((word = strsep(&words, ",")) != NULL) {
		char key[WRITTEN_SIZE], *equals = strchr(word, '=');

		word = trim(word);
		snprintf(key, sizeof(key), "%.*s", (int)strcspn(word, "="), word);
		if (equals != NULL && (!keep_foreign || is_own_setting(trim(key))))
			json_object_set_new(settings, trim(key),
					    json_string_nocheck(trim(equals + 1)));
		else if (*word != '\0')
			end = stpcpy(stpcpy(end, ","), word);
	}
}

static int
refuse_several(const char *device, struct error *err)
{
	if (strchr(device, ',') != NULL)
		return error_set(err, EINVAL, "it names several devices: give a port for each");
	return 0;
}

/* Whether the text before the first colon or comma is this word, in any case. */
static bool
starts_with_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	return strncasecmp(text, word, length) == 0 &&
	       length + strspn(text + length, " ") == strcspn(text, ":,");
}

static int
read_device(const char *text, struct port_spec *spec, json_t *settings, struct error *err)
{
	char words[WRITTEN_SIZE], device[WRITTEN_SIZE];
	size_t length = strcspn(text, ":,");

	if (snprintf(words, sizeof(words), "%s", text) >= (int)sizeof(words))
		return error_set(err, EINVAL, "it is longer than %d bytes", WRITTEN_SIZE - 1);
	if (text[length] != ':' && starts_with_word(text, "auto")) {
		split_settings(words, false, device, settings);
		*spec = (struct port_spec){.device = "auto", .name = "auto"};
		return refuse_several(device, err);
	}
	for (enum transport transport = 0; transport_names[transport] != NULL; transport++) {
		if (text[length] != ':' || !starts_with_word(text, transport_names[transport]))
			continue;
		split_settings(words + length + 1, transport == TRANSPORT_DPDK, device, settings);
		if (device[0] == '\0' || device[0] == ',')
			return error_set(err, EINVAL,
					 "it names no device; `sonde doctor` lists them");
		if (strlen(device) >= sizeof(spec->device))
			return error_set(err, EINVAL, "its device is longer than %d bytes",
					 PORT_DEVICE_SIZE - 1);
		if (transport != TRANSPORT_DPDK && refuse_several(device, err) < 0)
			return -EINVAL;
		if (strlen(transport_names[transport]) + 1 + strcspn(device, ",") >=
		    sizeof(spec->name))
			return error_set(err, EINVAL, "its name is longer than %d bytes",
					 PORT_NAME_SIZE - 1);
		port_spec_set_device(spec, transport, device);
		return 0;
	}
	return error_set(err, EINVAL,
			 "it names no transport: write dpdk:DEVICE, verbs:DEVICE:PORT, "
			 "udp:INTERFACE or auto");
}

static bool
is_ip_address(const char *text, bool prefix_allowed)
{
	char address[PORT_TEXT_SIZE], *prefix = address, *end;
	struct in6_addr binary;

	snprintf(address, sizeof(address), "%s", text);
	strsep(&prefix, "/");

	bool ipv6 = strchr(address, ':') != NULL;

	if (inet_pton(ipv6 ? AF_INET6 : AF_INET, address, &binary) != 1)
		return false;
	return prefix == NULL ||
	       (prefix_allowed && strtoul(prefix, &end, 10) <= (ipv6 ? 128U : 32U) &&
		end != prefix && *end == '\0');
}

static int
copy_options(const struct port_options *options, struct port_spec *spec, struct error *err)
{
	if (options->address != NULL && !is_ip_address(options->address, true))
		return error_set(err, EINVAL, "address \"%.60s\" is not like 10.0.0.1/24",
				 options->address);
	if (options->gateway != NULL && !is_ip_address(options->gateway, false))
		return error_set(err, EINVAL, "gateway \"%.60s\" is not like 10.0.0.254",
				 options->gateway);
	if (options->rail != NULL && strlen(options->rail) >= sizeof(spec->rail))
		return error_set(err, EINVAL, "its rail is longer than %d bytes",
				 PORT_TEXT_SIZE - 1);
	snprintf(spec->address, sizeof(spec->address), "%s", options->address ?: "");
	snprintf(spec->gateway, sizeof(spec->gateway), "%s", options->gateway ?: "");
	snprintf(spec->rail, sizeof(spec->rail), "%s", options->rail ?: "");
	spec->udp_port = options->udp_port;
	spec->vlan = options->vlan;
	spec->traffic_class = options->traffic_class;
	spec->service_level = options->service_level;
	spec->pkey = options->pkey;
	spec->gid_index = options->gid_index;
	spec->tx_allowance_ns = options->tx_allowance_ns;
	spec->stamps = STAMP_USER + options->stamps;
	return 0;
}

int
port_spec_parse(const json_t *written, const struct port_options *common, struct port_spec *spec,
		struct error *err)
{
	const char *text = json_string_value(json_object_get(written, "port") ?: written);
	struct port_options options = *common;
	json_auto_t *settings = NULL;
	int rc;

	if (text == NULL)
		return error_set(err, EINVAL,
				 "a port is a string such as \"udp:eth0\", or an object that holds "
				 "one under \"port\"");
	*spec = (struct port_spec){0};
	settings = json_is_object(written) ? json_deep_copy(written) : json_object();
	json_object_del(settings, "port");
	rc = read_device(text + strspn(text, " "), spec, settings, err);
	if (rc == 0 && spec->transport != TRANSPORT_DPDK)
		rc = device_pattern_check(spec->device, err);
	if (rc == 0)
		rc = options_apply(port_option_table, settings, "its settings", &options, err);
	if (rc == 0)
		rc = copy_options(&options, spec, err);
	return rc < 0 ? error_set(err, -rc, "port \"%.100s\": %s", text, err->text) : 0;
}
