/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon_parts.h"

/*
 * A daemon in this process: node a of a, b and c, with the real node and every real service. Its
 * channel, workers and edges are stand-ins, so no input can make it send a packet. Its local clock
 * starts at 1,000 s and moves only with stage_wait(), and every random id is 7, so that a seed can
 * hold a conversation with it.
 */

/*
 * If `mirrored`, b and c answer queries as a does. Otherwise only stage_deliver() speaks for them.
 */
struct daemon *stage_open(bool mirrored);
void stage_close(void);

/* Takes over a control message. An `answer` has for its `serial` the place of the ask, from 0. */
void stage_deliver(json_t *message);

/* Does all that is due now; or lets time pass. */
void stage_settle(void);
void stage_wait(int64_t duration_ms);

/* A client that checks each reply, and counts those still due. */
struct stage_client {
	struct query_client client;
	int unanswered;
};

struct stage_client stage_client(uid_t uid);
void stage_ask(struct stage_client *client, const char *text, size_t bytes);

/* Calls `play` for each of the input's first lines. */
void stage_play(const uint8_t *data, size_t size, void (*play)(const char *line, size_t bytes));
