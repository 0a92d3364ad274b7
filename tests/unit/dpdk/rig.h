/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port.h"

/* Drives ports as a daemon would, but from one thread. A step that fails ends the test. */

#define RIG_PAYLOAD_BYTES 144

/* `written` is a port as users write it, with printf's conversions. */
struct port_settings rig_settings(const char *written, ...) PRINTF_LIKE(1);

struct port *rig_open(struct port_settings settings);

/* Opening must fail with this errno, and a message that has these words. */
void rig_expect_refusal(struct port_settings settings, int code, const char *words);

struct port_status rig_status(struct port *port);
void rig_await_link(struct port *port, bool up);
struct route *rig_route(struct port *from, struct port *to);

/* The payload that stands for this cookie. */
void rig_fill(uint8_t *payload, uint64_t cookie);

/* Fails the test once `since_ns`, on CLOCK_MONOTONIC, is too long ago. */
void rig_keep_waiting(int64_t since_ns, const char *what);

#define RIG_AWAIT(condition)                                                                       \
	for (int64_t since_ns = clock_ns(CLOCK_MONOTONIC); !(condition);)                          \
	rig_keep_waiting(since_ns, #condition)

/* Sends a payload that is filled from the cookie. Returns false if it was refused. */
bool rig_send(struct port *port, struct route *route, uint64_t cookie);

/* Waits for that payload, and passes over others. */
struct stamp rig_receive(struct port *port, uint64_t cookie);

/* Moves the test into a network namespace of its own, or skips it. */
void rig_enter_namespace(void);

/* Runs a shell command there, and says whether it succeeded. */
bool rig_shell(const char *command);
