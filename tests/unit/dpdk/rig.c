/* SPDX-License-Identifier: BSD-3-Clause */
#include "rig.h"

#include <criterion/criterion.h>
#include <sched.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_NS (30 * NS_PER_S)
#define EAGER_NS NS_PER_MS

struct port_settings
rig_settings(const char *written, ...)
{
	struct port_settings settings = {
		.max_wander_ppb_per_s = 100, .paths = 4, .payload_bytes = RIG_PAYLOAD_BYTES};
	json_t *text;
	struct error err;
	va_list values;

	va_start(values, written);
	text = json_vsprintf(written, values);
	va_end(values);
	cr_assert_eq(port_spec_parse(text, &PORT_OPTIONS_UNSET, &settings.spec, &err), 0, "%s",
		     err.text);
	json_decref(text);
	return settings;
}

struct port *
rig_open(struct port_settings settings)
{
	struct port *port;
	struct error err;

	cr_assert_eq(port_open(&settings, &port, &err), 0, "%s", err.text);
	return port;
}

void
rig_expect_refusal(struct port_settings settings, int code, const char *words)
{
	struct error err = {"it opened"};
	struct port *port;
	int rc = port_open(&settings, &port, &err);

	cr_assert_eq(rc, -code, "%d: %s", rc, err.text);
	cr_assert_not_null(strstr(err.text, words), "%s", err.text);
	cr_assert_not_null(strstr(err.text, settings.spec.name), "%s", err.text);
}

struct port_status
rig_status(struct port *port)
{
	struct port_status status;
	struct error err;

	if (port_check(port, &status, &err) != 0)
		cr_assert_fail("%s", err.text);
	return status;
}

void
rig_keep_waiting(int64_t since_ns, const char *what)
{
	int64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - since_ns;

	if (waited_ns > PATIENCE_NS)
		cr_assert_fail("it never came to %s", what);
	if (waited_ns > EAGER_NS)
		usleep(100);
}

void
rig_await_link(struct port *port, bool up)
{
	RIG_AWAIT(rig_status(port).link_up == up);
}

struct route *
rig_route(struct port *from, struct port *to)
{
	struct port_status peer = rig_status(to);
	struct route *route;
	struct error err;

	cr_assert_eq(port_route_open(from, &peer.address, &route, &err), 0, "%s", err.text);
	return route;
}

void
rig_fill(uint8_t *payload, uint64_t cookie)
{
	for (size_t at = 0; at < RIG_PAYLOAD_BYTES; at += sizeof(cookie))
		memcpy(payload + at, &cookie, sizeof(cookie));
}

bool
rig_send(struct port *port, struct route *route, uint64_t cookie)
{
	uint8_t payload[RIG_PAYLOAD_BYTES];
	const struct packet_out packet = {route, payload, cookie, sizeof(payload), cookie % 4};

	rig_fill(payload, cookie);
	return port_send(port, &packet, 1) == 0;
}

static bool
arrived(struct port *port, const uint8_t *payload, struct stamp *stamp)
{
	struct packet_in packets[PACKET_BURST];
	unsigned int count = port_receive(port, packets);

	for (unsigned int i = 0; i < count; i++) {
		if (packets[i].length == RIG_PAYLOAD_BYTES &&
		    memcmp(packets[i].payload, payload, RIG_PAYLOAD_BYTES) == 0) {
			*stamp = packets[i].stamp;
			return true;
		}
	}
	return false;
}

struct stamp
rig_receive(struct port *port, uint64_t cookie)
{
	uint8_t payload[RIG_PAYLOAD_BYTES];
	struct stamp stamp;

	rig_fill(payload, cookie);
	RIG_AWAIT(arrived(port, payload, &stamp));
	return stamp;
}

void
rig_enter_namespace(void)
{
	if (unshare(CLONE_NEWNET) != 0)
		cr_skip_test("network namespaces need root");
}

bool
rig_shell(const char *command)
{
	return system(command) == 0;
}
