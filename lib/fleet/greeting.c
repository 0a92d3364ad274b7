/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/greeting.h"

#include <sodium.h>
#include <string.h>

#include "base/nanotime.h"
#include "probe/engine.h"

#define CADENCE_MAX_NS (3600 * NS_PER_S)

/* Ids and nonces travel as signed integers with the same bits, since jansson keeps those exact. */

static json_t *
port_to_json(const struct greeting_port *port)
{
	char address[2 * sizeof(port->address) + 1];
	size_t bytes = sizeof(port->address);

	while (bytes > 0 && port->address[bytes - 1] == 0)
		bytes--;
	sodium_bin2hex(address, sizeof(address), port->address, bytes);
	return json_pack("[ssbsiIbib]", port->name, port->rail, port->open, address, port->paths,
			 (json_int_t)port->least_cadence_ns, port->condition.link_down,
			 port->condition.reach_percent, port->sleeps);
}

json_t *
greeting_to_json(const struct greeting *greeting)
{
	json_t *ports = json_array(), *offers = json_array(), *answers = json_array();

	for (unsigned int i = 0; i < greeting->port_count; i++)
		json_array_append_new(ports, port_to_json(&greeting->ports[i]));
	for (unsigned int i = 0; i < greeting->offer_count; i++) {
		const struct greeting_offer *offer = &greeting->offers[i];

		json_array_append_new(offers,
				      json_pack("[IiiiII]", (json_int_t)offer->nonce, offer->port,
						offer->answer_port, offer->probe_bytes,
						(json_int_t)offer->gap_ns,
						(json_int_t)offer->cadence_ns));
	}
	for (unsigned int i = 0; i < greeting->answer_count; i++) {
		const struct greeting_answer *answer = &greeting->answers[i];

		json_array_append_new(answers, json_pack("[II]", (json_int_t)answer->offer_nonce,
							 (json_int_t)answer->nonce));
	}
	return json_pack("{ss sI sI sI sI sI sb sI si si so so so}", "type", "hello", "run",
			 (json_int_t)greeting->run_id, "serial", (json_int_t)greeting->serial,
			 "boot", (json_int_t)greeting->boot_id, "plan",
			 (json_int_t)greeting->plan_id, "heard_run",
			 (json_int_t)greeting->heard_run, "probes", greeting->probes, "budget",
			 (json_int_t)greeting->budget_cadence_ns, "stalled",
			 greeting->stalled_percent, "probe_bytes", greeting->probe_bytes, "ports",
			 ports, "offers", offers, "answers", answers);
}

static bool
valid_probe_bytes(unsigned int bytes)
{
	return bytes >= PROBE_BYTES_MIN && bytes <= PROBE_BYTES_MAX;
}

static bool
port_from_json(json_t *json, struct greeting_port *port)
{
	const char *name, *rail, *address;
	json_int_t least_cadence_ns;
	int open, paths, link_down, reach_percent, sleeps;

	if (json_unpack(json, "[ssbsiIbib]", &name, &rail, &open, &address, &paths,
			&least_cadence_ns, &link_down, &reach_percent, &sleeps))
		return false;
	*port = (struct greeting_port){.open = open,
				       .sleeps = sleeps,
				       .paths = paths,
				       .least_cadence_ns = least_cadence_ns,
				       .condition = {link_down, reach_percent}};
	return memccpy(port->name, name, '\0', sizeof(port->name)) != NULL &&
	       memccpy(port->rail, rail, '\0', sizeof(port->rail)) != NULL &&
	       sodium_hex2bin(port->address, sizeof(port->address), address, strlen(address), NULL,
			      NULL, NULL) == 0 &&
	       port->paths <= PATHS_MAX && least_cadence_ns >= 0 &&
	       least_cadence_ns <= 60 * NS_PER_S;
}

static bool
offer_from_json(json_t *json, unsigned int port_count, struct greeting_offer *offer)
{
	json_int_t nonce, gap_ns, cadence_ns;
	int port, answer_port, probe_bytes;

	if (json_unpack(json, "[IiiiII]", &nonce, &port, &answer_port, &probe_bytes, &gap_ns,
			&cadence_ns))
		return false;
	*offer = (struct greeting_offer){nonce, port, answer_port, probe_bytes, gap_ns, cadence_ns};
	return nonce != 0 && offer->port < port_count && offer->answer_port < GREETING_PORTS_MAX &&
	       valid_probe_bytes(probe_bytes) && gap_ns >= 0 && gap_ns <= GAP_MAX_NS &&
	       cadence_ns >= 0 && cadence_ns <= CADENCE_MAX_NS;
}

static bool
answer_from_json(json_t *json, struct greeting_answer *answer)
{
	json_int_t offer_nonce, nonce;

	if (json_unpack(json, "[II]", &offer_nonce, &nonce))
		return false;
	*answer = (struct greeting_answer){offer_nonce, nonce};
	return nonce != 0;
}

bool
greeting_from_json(const json_t *message, struct greeting *greeting)
{
	json_int_t run_id, serial, boot_id, plan_id, heard_run, budget_cadence_ns;
	json_t *ports, *offers, *answers;
	int probes, probe_bytes;
	bool valid;

	if (json_unpack((json_t *)message, "{sI sI sI sI sI sb sI si si so so so}", "run", &run_id,
			"serial", &serial, "boot", &boot_id, "plan", &plan_id, "heard_run",
			&heard_run, "probes", &probes, "budget", &budget_cadence_ns, "stalled",
			&greeting->stalled_percent, "probe_bytes", &probe_bytes, "ports", &ports,
			"offers", &offers, "answers", &answers) < 0)
		return false;
	greeting->run_id = run_id;
	greeting->serial = serial;
	greeting->boot_id = boot_id;
	greeting->plan_id = plan_id;
	greeting->heard_run = heard_run;
	greeting->probes = probes;
	greeting->budget_cadence_ns = CLAMPED(budget_cadence_ns, 0, BUDGET_CADENCE_MAX_NS);
	greeting->probe_bytes = probe_bytes;
	greeting->port_count = json_array_size(ports);
	greeting->offer_count = json_array_size(offers);
	greeting->answer_count = json_array_size(answers);
	valid = run_id != 0 && valid_probe_bytes(probe_bytes) &&
		greeting->port_count <= GREETING_PORTS_MAX &&
		greeting->offer_count <= GREETING_EDGES_MAX &&
		greeting->answer_count <= GREETING_EDGES_MAX;
	for (unsigned int i = 0; valid && i < greeting->port_count; i++)
		valid = port_from_json(json_array_get(ports, i), &greeting->ports[i]);
	for (unsigned int i = 0; valid && i < greeting->offer_count; i++)
		valid = offer_from_json(json_array_get(offers, i), greeting->port_count,
					&greeting->offers[i]);
	for (unsigned int i = 0; valid && i < greeting->answer_count; i++)
		valid = answer_from_json(json_array_get(answers, i), &greeting->answers[i]);
	return valid;
}
