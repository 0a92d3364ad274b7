/* SPDX-License-Identifier: BSD-3-Clause */
#include "link.h"

#include <sodium.h>
#include <unistd.h>

#define PATHS 4
#define LINK_CHECKS_MAX 3000

void
require_success(int rc, const struct error *err)
{
	if (rc < 0) {
		fprintf(stderr, "%s\n", err->text);
		exit(EXIT_FAILED);
	}
}

static struct port_status
status_of(struct port *port)
{
	struct port_status status;
	struct error err;

	require_success(port_check(port, &status, &err), &err);
	return status;
}

void
link_open(struct port *ports[DIRECTIONS])
{
	struct error err;

	for (int way = 0; way < DIRECTIONS; way++) {
		struct port_settings settings = {.paths = PATHS, .payload_bytes = PROBE_BYTES_MIN};
		json_auto_t *spec =
			json_sprintf("dpdk:net_memif%d,role=%s,socket=sonde-bench-%d", way,
				     way == FORWARD ? "client" : "server", getpid());

		require_success(port_spec_parse(spec, &PORT_OPTIONS_UNSET, &settings.spec, &err),
				&err);
		require_success(port_open(&settings, &ports[way], &err), &err);
	}
	for (int i = 0; !status_of(ports[FORWARD]).link_up || !status_of(ports[BACKWARD]).link_up;
	     i++) {
		if (i == LINK_CHECKS_MAX)
			require_success(-1, &(struct error){"the link does not come up"});
		usleep(10000);
	}
}

struct session_settings
link_edge(struct port *const ports[DIRECTIONS], enum direction way, unsigned int edge)
{
	struct session_settings settings = {.paths = PATHS, .probe_bytes = PROBE_BYTES_MIN};
	struct port_status peer = status_of(ports[!way]);
	const uint8_t seed[randombytes_SEEDBYTES] = {edge, edge >> 8};
	struct error err;

	randombytes_buf_deterministic(&settings.key, sizeof(settings.key), seed);
	require_success(port_route_open(ports[way], &peer.address, &settings.route, &err), &err);
	return settings;
}
