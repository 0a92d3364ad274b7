/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/trace/arrivals.h"

#include "base/packet.h"

#define GAP_NS NS_PER_S
#define REPEAT_NS (30 * NS_PER_S) /* a message may be lost */

#define MESSAGE(key, kind, member) FIELD_OF(key, kind, struct arrivals_message, member)

static const struct field hop_limit_fields[] = {{ELEMENT_OF(INTEGER, uint8_t)}, {0}};

static const struct field message_fields[] = {
	{MESSAGE("port", TEXT, port), .required = true},
	{MESSAGE("sender_port", TEXT, sender_port), .required = true},
	{ARRAY_OF("hop_limits", hop_limit_fields, struct arrivals_message, arrivals.hop_limits,
		  path_count)},
	{MESSAGE("lossy_paths", INTEGER, arrivals.lossy_paths), .unset = UNSET_OMITTED},
	{0},
};

static unsigned int
paths_heard(const struct arrivals *arrivals)
{
	unsigned int count = PATHS_MAX;

	while (count > 0 && arrivals->hop_limits[count - 1] == 0)
		count--;
	return count;
}

bool
arrivals_are_due(struct arrivals_teller *teller, const struct arrivals *seen, int64_t now_ns)
{
	struct arrivals *latest = &teller->latest;

	teller->has_news |= seen->lossy_paths != 0 ||
			    memcmp(latest->hop_limits, seen->hop_limits, PATHS_MAX) != 0;
	memcpy(latest->hop_limits, seen->hop_limits, PATHS_MAX);
	latest->lossy_paths |= seen->lossy_paths;
	if (!teller->has_told)
		return teller->has_news;
	return now_ns - teller->told_ns >= (teller->has_news ? GAP_NS : REPEAT_NS);
}

json_t *
arrivals_message(const struct arrivals_teller *teller, const char *port, const char *sender_port)
{
	const struct arrivals_message message = {port, sender_port, teller->latest,
						 paths_heard(&teller->latest)};

	return fields_write(json_pack("{ss}", "type", ARRIVALS_MESSAGE_TYPE), message_fields,
			    &message);
}

void
arrivals_note_told(struct arrivals_teller *teller, int64_t now_ns)
{
	teller->latest.lossy_paths = 0;
	teller->has_news = false;
	teller->has_told = true;
	teller->told_ns = now_ns;
}

bool
arrivals_message_read(const json_t *json, struct arrivals_message *message)
{
	struct error err;

	*message = (struct arrivals_message){0};
	return fields_read(json, message_fields, message, &err) == 0;
}

void
arrivals_apply(const struct arrivals *arrivals, struct trace_peer *peer, int64_t now_ns)
{
	for (unsigned int path = 0; path < PATHS_MAX; path++) {
		unsigned int left = arrivals->hop_limits[path];

		/* More than was sent: the kernel or a tunnel has set its own. */
		if (left > 0 && left <= PROBE_HOP_LIMIT)
			tracer_take_length(peer, path, PROBE_HOP_LIMIT - left, now_ns);
		if (arrivals->lossy_paths >> path & 1)
			tracer_take_loss(peer, path, now_ns);
	}
}
