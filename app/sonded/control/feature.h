/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon.h"

/*
 * A part of the daemon that builds on the node: it adds queries, messages or timers of its own.
 * Features start in the order of the table in feature.c once the node runs, and stop in reverse,
 * after the node has stopped and every measurement has been answered. Only `start` is required.
 */
struct feature {
	int (*start)(struct daemon *daemon, void **state, struct error *err);
	void (*stop)(void *state);
	void (*tick)(void *state, int64_t now_ns); /* four times a second */
	void (*ports_changed)(
		void *state); /* one was added or replaced, or has its NIC or link at last */
	void (*on_record)(void *state, json_t *record); /* it may keep but not change the record */
	enum message_outcome (*on_message)(void *state, const json_t *message);
	void (*describe)(void *state, json_t *telemetry);
};

int features_start(struct daemon *daemon, struct error *err);
void features_stop(struct daemon *daemon);
void features_tick(struct daemon *daemon, int64_t now_ns);
void features_ports_changed(struct daemon *daemon);
void features_on_record(struct daemon *daemon, json_t *record);
enum message_outcome features_on_message(struct daemon *daemon, const json_t *message);
void features_describe(struct daemon *daemon, json_t *telemetry);
