/* SPDX-License-Identifier: BSD-3-Clause */
#include "pktgen/malformed.h"

#include <glib.h>

#include "port/dpdk/frame.h"
#include "port/dpdk/raw.h"

#define SOUND_SEQ 1000000 /* so far on that 0 is behind any reflector's window */
#define VERSION_OFFSET 3  /* it follows the magic */

const char *const defect_names[DEFECTS + 1] = {
	[DEFECT_NOT_OURS] = "not_ours",
	[DEFECT_TRUNCATED] = "truncated",
	[DEFECT_BAD_HEADER] = "bad_header",
	[DEFECT_BAD_CHECKSUM] = "bad_checksum",
	[DEFECT_FRAGMENT] = "fragment",
	[DEFECT_TOO_SHORT] = "too_short",
	[DEFECT_NOT_A_PROBE] = "not_a_probe",
	[DEFECT_OTHER_VERSION] = "other_version",
	[DEFECT_UNKNOWN_SESSION] = "unknown_session",
	[DEFECT_BAD_MAC] = "bad_mac",
	[DEFECT_BAD_FIELD] = "bad_field",
	[DEFECT_DUPLICATE] = "duplicate",
	[DEFECT_LATE] = "late",
};

int
defects_parse(const char *list, bool in_session, unsigned int *defects, struct error *err)
{
	enum defect possible = in_session ? DEFECTS : DEFECT_BAD_MAC;

	*defects = list == NULL ? (1U << possible) - 1 : 0;
	for (const char *word = list; word != NULL;) {
		size_t length = strcspn(word += strspn(word, " "), ", ");
		enum defect defect = 0;

		while (defect < DEFECTS && (strlen(defect_names[defect]) != length ||
					    strncmp(defect_names[defect], word, length) != 0))
			defect++;
		if (defect == DEFECTS) {
			g_autofree char *known = g_strjoinv(", ", (char **)defect_names);

			return error_set(err, EINVAL, "--kinds: \"%.*s\" is not one of %s",
					 (int)MIN(length, 40), word, known);
		}
		if (defect >= possible)
			return error_set(err, EINVAL, "--kinds %s needs a session: use --target",
					 defect_names[defect]);
		*defects |= 1U << defect;
		word += length + strspn(word + length, ", ");
		if (*word == '\0')
			break;
	}
	return 0;
}

struct rte_mbuf *
malformed_frame(struct port *port, struct packet_out shape, const struct session_key *session,
		enum defect defect)
{
	static uint8_t payload[PROBE_BYTES_MAX];
	struct session_key signer = *session;
	struct probe probe = {.seq = defect == DEFECT_LATE ? 0 : SOUND_SEQ,
			      .part = defect == DEFECT_BAD_FIELD ? PARTS : PART_FIRST};

	/* Defects of the probe. */
	signer.id += defect == DEFECT_UNKNOWN_SESSION;
	signer.key[0] += defect == DEFECT_BAD_MAC;
	wire_write(&(struct wire_draft){&probe, &signer, payload, probe.part}, 1);
	payload[0] += defect == DEFECT_NOT_A_PROBE;
	payload[VERSION_OFFSET] += defect == DEFECT_OTHER_VERSION;
	shape.payload = payload;
	if (defect == DEFECT_TOO_SHORT)
		shape.length = PROBE_BYTES_MIN - 1;

	struct rte_mbuf *frame = dpdk_raw_frame(port, &shape);

	if (frame == NULL)
		return NULL;

	/* Defects of the frame around it. */
	struct rte_udp_hdr *udp = rte_pktmbuf_mtod_offset(
		frame, struct rte_udp_hdr *, frame->data_len - shape.length - sizeof(*udp));
	struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)udp - 1;

	switch (defect) {
	case DEFECT_NOT_OURS:
		udp->dst_port ^= RTE_BE16(1);
		udp->dgram_cksum = 0;
		break;
	case DEFECT_TRUNCATED:
		rte_pktmbuf_trim(frame, shape.length / 2);
		break;
	case DEFECT_BAD_HEADER:
		udp->dgram_len = RTE_BE16(sizeof(*udp) - 1);
		break;
	case DEFECT_BAD_CHECKSUM:
		((uint8_t *)(udp + 1))[shape.length - 1]++;
		break;
	case DEFECT_FRAGMENT:
		ip->fragment_offset = RTE_BE16(RTE_IPV4_HDR_MF_FLAG);
		ip->hdr_checksum = 0;
		ip->hdr_checksum = frame_checksum(ip, sizeof(*ip));
		break;
	default:
		break;
	}
	return frame;
}

bool
malformed_prime(struct port *port, struct packet_out shape, const struct session_key *session,
		unsigned int defects)
{
	struct rte_mbuf *frame;

	if ((defects & (1U << DEFECT_DUPLICATE | 1U << DEFECT_LATE)) == 0)
		return true;
	frame = malformed_frame(port, shape, session, DEFECT_DUPLICATE);
	if (frame != NULL && dpdk_raw_send(port, &frame, 1) == 1)
		return true;
	rte_pktmbuf_free(frame);
	return false;
}
