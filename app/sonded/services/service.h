/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "node/node.h"
#include "sonded/services/query.h"

/*
 * A part of the daemon that adds queries, messages or timers of its own. Its start function takes
 * what it needs, and adds it to the others before any step that can fail. Services stop in reverse
 * order, after the node has stopped and every measurement has been answered.
 */
struct service {
	void *state;
	void (*stop)(void *state); /* also undoes a start that failed; the rest are optional */
	void (*tick)(void *state, int64_t now_ns); /* four times a second */
	void (*ports_changed)(void *state);
	void (*on_record)(void *state, json_t *record); /* it may keep but not change the record */
	enum message_outcome (*on_message)(void *state, const json_t *message);
	void (*describe)(void *state, json_t *telemetry);
	void (*on_hang_up)(void *state); /* SIGHUP, which reload.c waits for */
};

struct services {
	const struct setup *setup;
	struct queries queries;
	struct service *all; /* a vector */
	size_t count;
};

void services_add(struct services *services, const struct service *service);
void services_stop(struct services *services);

void services_tick(struct services *services, int64_t now_ns);
void services_ports_changed(void *context);
void services_on_record(void *context, json_t *record);
enum message_outcome services_on_message(struct services *services, const json_t *message);
void services_on_hang_up(const struct services *services);
void services_describe(const struct services *services, json_t *telemetry);
