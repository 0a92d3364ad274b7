/* SPDX-License-Identifier: BSD-3-Clause */
#include "ports.h"

#include <assert.h>
#include <netdb.h>
#include <string.h>

#include "log.h"
#include "port_places.h"

#define RETRY_NS NS_PER_S
#define OPENING_PER_TURN_NS (10 * NS_PER_MS)
/* A port that lacks the stamps demanded will hardly gain them soon. */
#define RETRY_STAMPS_NS (60 * NS_PER_S)
/* An exchange has two stamped sends at each end; the rest is margin. */
#define STAMP_INTERVALS_PER_EXCHANGE 3

static_assert(PORT_ADDRESS_BYTES == GREETING_ADDRESS_BYTES && PORTS_MAX == GREETING_PORTS_MAX,
	      "a greeting holds every port");

static int
add_auto(struct daemon *daemon, const struct port_spec *model, struct port_list *list,
	 struct error *err)
{
	const struct member *self = &daemon->plan.members.list[daemon->plan.self];
	struct addrinfo *control = NULL, hints = {.ai_flags = AI_NUMERICHOST};
	int rc;

	/* A name would often resolve to loopback here, so it stands for the default route. */
	if (getaddrinfo(strcmp(self->host, "localhost") == 0 ? "127.0.0.1" : self->host, NULL,
			&hints, &control) != 0)
		control = NULL;
	rc = port_list_add_auto(list, &daemon->nics, model,
				control != NULL ? control->ai_addr : NULL, err);
	if (control != NULL)
		freeaddrinfo(control);
	return rc;
}

int
ports_find(struct daemon *daemon, struct error *err)
{
	const struct config *config = &daemon->config;
	struct port_list list = {0};
	int rc = nic_list_read(NULL, &daemon->nics, err);

	for (size_t i = 0; rc == 0 && i < json_array_size(config->ports); i++) {
		struct port_spec spec;

		rc = port_spec_parse(json_array_get(config->ports, i), &config->port, &spec, err);
		if (rc == 0)
			rc = strcmp(spec.name, "auto") == 0
				     ? add_auto(daemon, &spec, &list, err)
				     : port_list_add(&list, &daemon->nics, &spec, err);
		if (rc == -ENODEV) {
			log_warning("%s", err->text);
			rc = 0;
		}
	}
	if (rc == 0 && list.count == 0)
		rc = error_set(err, EINVAL,
			       "no usable port: `sonde doctor` lists what to give --port");
	for (; rc == 0 && daemon->port_count < list.count; daemon->port_count++)
		daemon->ports[daemon->port_count].spec = list.specs[daemon->port_count];
	return rc;
}

static void
name_rails(struct daemon *daemon)
{
	struct port_list list = {.count = daemon->port_count};

	for (size_t i = 0; i < list.count; i++)
		list.specs[i] = daemon->ports[i].spec;
	port_places_name_rails(&list, &daemon->nics, daemon->config.ports,
			       daemon->config.state_dir);
	for (size_t i = 0; i < list.count; i++)
		daemon->ports[i].spec = list.specs[i];
}

static bool
is_open(const struct daemon_port *port)
{
	return port->polled.port != NULL && !port->closing;
}

static void
tell_node(struct daemon *daemon, const struct daemon_port *port)
{
	struct greeting_port told = {.open = is_open(port)};

	memccpy(told.name, port->spec.name, '\0', sizeof(told.name));
	memccpy(told.rail, port->spec.rail, '\0', sizeof(told.rail));
	if (told.open) {
		memcpy(told.address, port->status.address.bytes, sizeof(told.address));
		told.paths = port->status.paths;
		told.least_cadence_ns =
			STAMP_INTERVALS_PER_EXCHANGE * port->status.stamp_interval_ns;
	}
	node_set_port(daemon->node, port - daemon->ports, &told);
}

static void
note_failure(struct daemon *daemon, struct daemon_port *port, int rc, const struct error *err)
{
	if (port->failure == 0 || strcmp(port->trouble.text, err->text) != 0)
		log_warning("%s", err->text);
	port->failure = rc;
	port->trouble = *err;
	port->retry_ns = daemon_now(daemon) + (rc == -ENOTSUP ? RETRY_STAMPS_NS : RETRY_NS);
}

static void
close_port(struct daemon_port *port)
{
	if (port->polled.port != NULL)
		port_close(port->polled.port);
	engine_destroy(port->polled.engine);
	port->polled = (struct polled_port){0};
	port->closing = false;
}

static void
take_status(struct daemon *daemon, struct daemon_port *port, const struct port_status *status)
{
	struct order order = {ORDER_STAMP_INTERVAL, &port->polled,
			      .duration_ns = status->stamp_interval_ns};
	const struct port_status before = port->status;

	port->status = *status;
	if (status->stamp_interval_ns != before.stamp_interval_ns &&
	    !poller_order(daemon->cores[port->core].poller, &order))
		port->status.stamp_interval_ns = before.stamp_interval_ns;
	if (status->note[0] != '\0' && strcmp(status->note, before.note) != 0)
		log_info("port %s: %s", port->spec.name, status->note);
	if (status->link_up != before.link_up)
		log_info("port %s: the link is %s", port->spec.name,
			 status->link_up ? "up" : "down");
}

static void
open_port(struct daemon *daemon, struct daemon_port *port)
{
	const struct config *config = &daemon->config;
	const struct daemon_core *core = &daemon->cores[port->core];
	struct port_settings settings = {
		.spec = port->spec,
		.clock = config->clock,
		.max_wander_ppb_per_s = config->fit.max_wander_ppb_per_s,
		.paths = config->paths,
		.payload_bytes = config->probe_bytes,
		.sleeps = core->settings.sleeps,
		.eal_arguments = config->eal_arguments,
	};
	struct polled_port *polled = &port->polled;
	struct port_status status;
	struct error err;
	int rc = port_open(&settings, &polled->port, &err);

	if (rc == 0 && (rc = port_check(polled->port, &status, &err)) == 0) {
		polled->fd_count = port_wait_fds(polled->port, polled->fds);
		polled->engine = engine_create(config->probe_bytes);
		if (polled->engine == NULL ||
		    !poller_order(core->poller, &(struct order){ORDER_ADD_PORT, .port = polled}))
			rc = error_no_memory(&err);
	}
	if (rc != 0) {
		close_port(port);
		note_failure(daemon, port, rc, &err);
		return;
	}
	if (port->failure != 0) {
		log_info("port %s is open", port->spec.name);
		port->reopenings++;
	}
	port->failure = 0;
	port->status = (struct port_status){.link_up = true};
	take_status(daemon, port, &status);
}

static void
check_port(struct daemon *daemon, struct daemon_port *port)
{
	struct port_status status;
	struct error err;
	int rc = port_check(port->polled.port, &status, &err);

	if (rc == 0) {
		take_status(daemon, port, &status);
		return;
	}
	note_failure(daemon, port, rc, &err);
	port->closing = true;
	/* Its edges must be detached first. */
	tell_node(daemon, port);
	poller_order(daemon->cores[port->core].poller,
		     &(struct order){ORDER_REMOVE_PORT, .port = &port->polled});
}

int
ports_open(struct daemon *daemon, struct error *err)
{
	bool any_open = false;

	name_rails(daemon);
	for (unsigned int i = 0; i < daemon->port_count; i++)
		port_library_plan(&daemon->ports[i].spec);
	for (struct daemon_port *port = daemon->ports; port < daemon->ports + daemon->port_count;
	     port++) {
		open_port(daemon, port);
		if (port->failure == -EINVAL)
			return error_set(err, EINVAL,
					 "port %s cannot be used as it is written: see above",
					 port->spec.name);
		any_open |= is_open(port);
		tell_node(daemon, port);
	}
	if (any_open)
		return 0;
	return error_set(err, EINVAL,
			 "no usable port: see above; `sonde doctor` lists what to give --port");
}

/* Opening holds up the control core, so many ports that are due take turns, oldest first. */
static void
reopen_due_ports(struct daemon *daemon, int64_t now_ns)
{
	int64_t start_ns = daemon_now(daemon);

	do {
		struct daemon_port *due = NULL;

		for (unsigned int i = 0; i < daemon->port_count; i++) {
			struct daemon_port *port = &daemon->ports[i];

			if (port->polled.port == NULL && port->retry_ns <= now_ns &&
			    (due == NULL || port->retry_ns < due->retry_ns))
				due = port;
		}
		if (due == NULL)
			return;
		open_port(daemon, due);
	} while (daemon_now(daemon) - start_ns < OPENING_PER_TURN_NS);
}

int
ports_tend(struct daemon *daemon, int64_t now_ns, struct error *err)
{
	unsigned int hopeless = 0;

	reopen_due_ports(daemon, now_ns);
	for (struct daemon_port *port = daemon->ports; port < daemon->ports + daemon->port_count;
	     port++) {
		if (is_open(port))
			check_port(daemon, port);
		else if (port->closing && atomic_load(&port->polled.released) &&
			 port->circuit_count == 0)
			close_port(port);
		tell_node(daemon, port);
		hopeless += port->failure == -ENOTSUP;
	}
	if (hopeless < daemon->port_count)
		return 0;
	return error_set(err, ENOTSUP, "no usable port: %s", daemon->ports[0].trouble.text);
}

void
ports_close(struct daemon *daemon)
{
	for (unsigned int i = 0; i < daemon->port_count; i++)
		close_port(&daemon->ports[i]);
	port_library_close();
	nic_list_free(&daemon->nics);
}

static const char *
proven_source(enum stamp_source source)
{
	return source != STAMP_NONE ? stamp_source_names[source] : NULL;
}

static void
describe_open_port(const struct daemon_port *port, json_t *description)
{
	const struct port_status *status = &port->status;
	json_t *counters = json_object(), *drops = json_object();

	for (int i = 0; i < PORT_COUNTERS; i++)
		json_object_set_new(counters, port_counter_names[i],
				    json_integer(port_count(port->polled.port, i)));
	for (int i = DROP_NONE + 1; i < PROBE_DROPS; i++)
		json_object_set_new(drops, probe_drop_names[i],
				    json_integer(engine_drops(port->polled.engine, i)));
	json_object_update_new(
		description,
		json_pack("{s{ss? ss?} si so* so* ss* so so}", "stamps", "tx",
			  proven_source(status->tx_stamps), "rx", proven_source(status->rx_stamps),
			  "paths", status->paths, "stamp_interval_ns",
			  status->stamp_interval_ns > 0 ? json_integer(status->stamp_interval_ns)
							: NULL,
			  "nic_clock_doubt_ns",
			  status->nic_clock_doubt_ns >= 0 ? json_integer(status->nic_clock_doubt_ns)
							  : NULL,
			  "note", status->note[0] != '\0' ? status->note : NULL, "counters",
			  counters, "drops", drops));
}

json_t *
ports_describe(const struct daemon *daemon)
{
	json_t *ports = json_array();

	for (unsigned int i = 0; i < daemon->port_count; i++) {
		const struct daemon_port *port = &daemon->ports[i];
		const char *state = !is_open(port)         ? "down"
				    : port->status.link_up ? "up"
							   : "no_link";
		json_t *description = json_pack("{ss ss ss si sI}", "port", port->spec.name, "rail",
						port->spec.rail, "state", state, "cpu",
						daemon->cores[port->core].settings.cpu,
						"reopenings", (json_int_t)port->reopenings);

		if (is_open(port))
			describe_open_port(port, description);
		else
			json_object_set_new(description, "note", json_string(port->trouble.text));
		json_array_append_new(ports, description);
	}
	return ports;
}
