/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port.h"

/*
 * The kernel's transmit stamps for frames that a driver sends through a packet socket. They leave
 * the system call out of a packet's delay, which is most of it, and differs from core to core.
 * Only stamps that are there when the send returns are used. All but the first two calls belong to
 * the packet path.
 */
struct sent_frames;

/* NULL if memory is short. The socket is left as it is until a stamp is wanted. */
struct sent_frames *sent_frames_create(int fd, const struct port_settings *settings);
void sent_frames_destroy(struct sent_frames *frames);

/*
 * Call it after every send, and before sleeping: stamps that are left make the socket ready for
 * ever. It forgets those that it fetched before.
 */
void sent_frames_fetch(struct sent_frames *frames);

/* The stamp of the fetched frame that ends in this packet; errors as from correlator_convert(). */
int sent_frames_find(struct sent_frames *frames, const struct packet_out *packet,
		     struct stamp *stamp);
