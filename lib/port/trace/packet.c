/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/trace/packet.h"

#include "base/util.h"

static const char magic[8] = {'S', 'O', 'N', 'D', 'E', 'T', 'R', 'C'};

void
trace_payload_write(uint8_t payload[TRACE_PAYLOAD_BYTES], uint64_t token)
{
	memcpy(mempcpy(payload, magic, sizeof(magic)), &token, sizeof(token));
}

bool
trace_payload_read(const uint8_t *quoted, size_t bytes, uint64_t *token)
{
	*token = 0;
	if (bytes >= TRACE_PAYLOAD_BYTES)
		memcpy(token, quoted + sizeof(magic), sizeof(*token));
	/* RFC 4884 pads a short quotation with zeroes. */
	return bytes == 0 || quoted[0] == 0 ||
	       memcmp(quoted, magic, MIN(bytes, sizeof(magic))) == 0;
}
