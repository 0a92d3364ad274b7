/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/sent_frames.h"

#include <linux/errqueue.h>
#include <linux/net_tstamp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "port/clock/correlator.h"

#define REPORTS (2 * PACKET_BURST) /* each device of a stack reports again */
#define HEADERS_MAX 64

/* A packet socket does not number its reports, so each is told by the frame that it holds. */
struct sent_frames {
	int fd;
	bool stamping;
	struct correlator *wall;
	unsigned int count;
	struct mmsghdr messages[REPORTS];
	struct iovec buffers[REPORTS];
	_Alignas(struct cmsghdr) char control[REPORTS][128];
	uint8_t bytes[];
};

struct sent_frames *
sent_frames_create(int fd, const struct port_settings *settings)
{
	size_t frame_bytes = HEADERS_MAX + settings->payload_bytes;
	struct sent_frames *frames = calloc(1, sizeof(*frames) + REPORTS * frame_bytes);

	if (frames == NULL ||
	    correlator_create(&correlator_wall, &settings->clock, 0, &frames->wall) != 0) {
		free(frames);
		return NULL;
	}
	frames->fd = fd;
	for (unsigned int i = 0; i < REPORTS; i++) {
		frames->buffers[i] = (struct iovec){frames->bytes + i * frame_bytes, frame_bytes};
		frames->messages[i].msg_hdr = (struct msghdr){
			.msg_iov = &frames->buffers[i],
			.msg_iovlen = 1,
			.msg_control = frames->control[i],
			.msg_controllen = sizeof(frames->control[i]),
		};
	}
	return frames;
}

void
sent_frames_destroy(struct sent_frames *frames)
{
	if (frames != NULL)
		correlator_destroy(frames->wall);
	free(frames);
}

void
sent_frames_fetch(struct sent_frames *frames)
{
	if (!frames->stamping)
		return;
	for (unsigned int i = 0; i < frames->count; i++)
		frames->messages[i].msg_hdr.msg_controllen = sizeof(frames->control[i]);

	int count = recvmmsg(frames->fd, frames->messages, REPORTS, MSG_ERRQUEUE, NULL);

	frames->count = MAX(count, 0);
	if (count > 0)
		correlator_read(frames->wall);
}

int
sent_frames_find(struct sent_frames *frames, const struct packet_out *packet, struct stamp *stamp)
{
	/* With the second, arrivals are stamped at the device, and not as late as the socket. */
	const int flags = SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_RX_SOFTWARE |
			  SOF_TIMESTAMPING_SOFTWARE;

	/* Not sooner, since it slows every frame, and a flood wants no stamps. */
	if (!frames->stamping)
		setsockopt(frames->fd, SOL_SOCKET, SO_TIMESTAMPING, &flags, sizeof(flags));
	frames->stamping = true;
	for (unsigned int i = 0; i < frames->count; i++) {
		const struct cmsghdr *item = CMSG_FIRSTHDR(&frames->messages[i].msg_hdr);
		const uint8_t *frame = frames->buffers[i].iov_base;
		unsigned int bytes = frames->messages[i].msg_len;

		if (item == NULL || item->cmsg_level != SOL_SOCKET ||
		    item->cmsg_type != SCM_TIMESTAMPING || bytes < packet->length ||
		    memcmp(frame + bytes - packet->length, packet->payload, packet->length) != 0)
			continue;

		const struct scm_timestamping *stamps = (const void *)CMSG_DATA(item);

		return correlator_convert(frames->wall, timespec_ns(&stamps->ts[0]), stamp);
	}
	return -ENODATA;
}
