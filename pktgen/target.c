/* SPDX-License-Identifier: BSD-3-Clause */
#include "pktgen/target.h"

#include <arpa/inet.h>
#include <glib.h>
#include <netinet/ether.h>
#include <sodium.h>
#include <string.h>

#include "base/vector.h"
#include "channel/channel.h"
#include "fleet/greeting.h"
#include "fleet/member_list.h"
#include "port/port_address.h"

#define DISCARD_PORT 9

struct target {
	const struct settings *settings;
	struct contact contact;
	/* The rest is for a node. */
	struct members members;
	struct keyring keys;
	struct channel *channel;
	int64_t greet_ns;
	uint64_t first_nonce; /* the offers have consecutive ones */
	struct greeting ours, theirs;
};

static int
parse_address(const struct settings *settings, struct port_address *address, struct error *err)
{
	struct address inside = {.kind = ADDRESS_UDP4};
	const char *colon = strchrnul(settings->to, ':');
	char ip[INET_ADDRSTRLEN + 1], *end = (char *)colon;
	long udp_port = *colon == ':' ? strtol(colon + 1, &end, 10) : DISCARD_PORT;
	struct ether_addr mac = {0};

	snprintf(ip, sizeof(ip), "%.*s", (int)(colon - settings->to), settings->to);
	if (inet_pton(AF_INET, ip, inside.ip) != 1 || *end != '\0' || udp_port < 1 ||
	    udp_port > UINT16_MAX)
		return error_set(err, EINVAL, "--to \"%s\" is not like 10.0.0.2 or 10.0.0.2:9",
				 settings->to);
	if (settings->to_mac != NULL && ether_aton_r(settings->to_mac, &mac) == NULL)
		return error_set(err, EINVAL, "--to-mac \"%s\" is not like 02:00:00:00:00:01",
				 settings->to_mac);
	inside.udp_port = htons(udp_port);
	memcpy(inside.mac, &mac, sizeof(inside.mac));
	*address = port_address_from(&inside);
	return 0;
}

static int
check_member(const struct target *target, const char *flag, const char *name, struct error *err)
{
	uint32_t number = members_find(&target->members, name);

	if (number == MEMBER_NONE)
		return error_set(err, EINVAL, "%s \"%s\" is not in --nodes: add it there", flag,
				 name);
	if (target->settings->key_file == NULL &&
	    !endpoint_on_loopback(&target->members.list[number].address))
		return error_set(err, EINVAL, "node %s is not on loopback: give --key-file", name);
	return 0;
}

static uint64_t
draw_id(void)
{
	uint64_t id;

	randombytes_buf(&id, sizeof(id));
	return id | 1;
}

int
target_open(const struct settings *settings, struct target **opened, struct error *err)
{
	struct target *target = *opened = g_new0(struct target, 1);
	int rc;

	target->settings = settings;
	if (settings->to != NULL)
		return parse_address(settings, &target->contact.address, err);

	rc = members_parse(settings->nodes, CONTROL_PORT_DEFAULT, &target->members, err);
	if (rc == 0)
		rc = check_member(target, "--name", settings->name, err);
	if (rc == 0)
		rc = check_member(target, "--target", settings->target, err);
	if (rc == 0)
		rc = keyring_load(settings->key_file, NULL, &target->keys, err);
	if (rc < 0)
		return rc;
	target->contact.awaited =
		"the node does not answer: check that it runs at that address, with the same "
		"--key-file";
	target->ours.run_id = draw_id();
	target->ours.probes = true;
	target->ours.probe_bytes = settings->size_bytes;
	target->first_nonce = draw_id() >> 1 | 1;
	return channel_open(&target->members, settings->name, &target->keys, -1, &target->channel,
			    err);
}

static bool
greet(struct target *target)
{
	target->ours.serial++;
	return channel_send(target->channel, target->settings->target,
			    greeting_to_json(&target->ours));
}

void
target_close(struct target *target)
{
	if (target == NULL)
		return;
	if (target->channel != NULL) {
		target->ours.offer_count = 0;
		greet(target);
		channel_close(target->channel);
	}
	members_free(&target->members);
	g_free(target);
}

static void
take_hello(struct target *target)
{
	const struct greeting *theirs = &target->theirs;
	const struct settings *settings = target->settings;
	struct greeting *ours = &target->ours;
	const struct greeting_port *far = NULL;
	unsigned int answered = 0;
	bool offered = ours->offer_count > 0 && ours->heard_run == theirs->run_id;

	ours->heard_run = theirs->run_id;
	ours->offer_count = 0;
	for (unsigned int i = 0; i < theirs->port_count && far == NULL; i++) {
		const struct greeting_port *port = &theirs->ports[i];

		if (port->open && (settings->target_port == NULL ||
				   strcmp(port->name, settings->target_port) == 0))
			far = port;
	}
	if (far == NULL) {
		target->contact.awaited =
			"the node has no such open port: see `sonde status` there";
		return;
	}
	if (theirs->probe_bytes < ours->probe_bytes) {
		target->contact.awaited =
			"the node takes no probes this large: raise its --probe-size";
		return;
	}
	while (ours->offer_count < settings->peers) {
		ours->offers[ours->offer_count] =
			(struct greeting_offer){.nonce = target->first_nonce + ours->offer_count,
						.answer_port = far - theirs->ports,
						.probe_bytes = settings->size_bytes};
		ours->offer_count++;
	}
	if (!offered)
		target->greet_ns = 0;

	FOR_EACH(answer, theirs->answers, theirs->answer_count) {
		uint64_t peer = answer->offer_nonce - target->first_nonce;

		if (peer < ours->offer_count) {
			target->contact.sessions[peer] = greeting_session_key(answer);
			answered++;
		}
	}
	memcpy(&target->contact.address, far->address, sizeof(target->contact.address));
	target->contact.awaited = answered < ours->offer_count
					  ? "the node does not take up every edge: see its log"
					  : NULL;
}

struct envelope {
	const char *type, *from;
};

static bool
is_hello_from(const json_t *message, const char *node)
{
	static const struct field fields[] = {
		{FIELD_OF("type", TEXT, struct envelope, type)},
		{FIELD_OF("from", TEXT, struct envelope, from)},
		{0},
	};
	struct envelope envelope = {0};
	struct error ignored;

	return fields_read(message, fields, &envelope, &ignored) == 0 &&
	       g_strcmp0(envelope.type, "hello") == 0 && g_strcmp0(envelope.from, node) == 0;
}

const struct contact *
target_tend(struct target *target, const char *port_name, const struct port_status *port)
{
	struct greeting_port *own = &target->ours.ports[0];
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	json_t *message;

	if (target->channel == NULL)
		return &target->contact;
	/* On a rail of its own, so that the node starts no edges to it. */
	*own = (struct greeting_port){.rail = "pktgen", .open = true, .paths = port->paths};
	snprintf(own->name, sizeof(own->name), "%s", port_name);
	memcpy(own->address, &port->address, sizeof(own->address));
	target->ours.port_count = 1;
	while ((message = channel_receive(target->channel)) != NULL) {
		if (target->contact.awaited != NULL &&
		    is_hello_from(message, target->settings->target) &&
		    greeting_from_json(message, &target->theirs))
			take_hello(target);
		json_decref(message);
	}
	if (now_ns >= target->greet_ns && greet(target)) {
		target->greet_ns = now_ns + GREETING_PERIOD_NS;
		channel_tidy(target->channel);
	}
	return &target->contact;
}
