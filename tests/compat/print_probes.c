/* SPDX-License-Identifier: BSD-3-Clause */
/* print_probes KEY_FILE prints a probe of each kind in hex, and then what it reads from those
 * bytes. */
#include <inttypes.h>
#include <stdio.h>

#include "cluster_key.h"
#include "log.h"

static const struct probe samples[] = {
	{.part = PART_FIRST, .path = 7, .seq = 0x010203040506},
	{.reply = true, .part = PART_SECOND, .path = 15, .seq = PROBE_SEQ_END - 1},
	{
		.part = PART_THIRD,
		.counts = {1, 2, 3},
		.tx = {{.ns = -11, .slack_ns = 12, .source = STAMP_USER}},
	},
	{
		.reply = true,
		.part = PART_THIRD,
		.arrived = ALL_PARTS,
		.counts = {4, 5, 6},
		.tx = {{21, 22, 23, 24, STAMP_NIC, 25}, {31, 32, 33, 34, STAMP_NIC, 35}},
		.rx = {{41, 42, 43, 44, STAMP_NIC, 45},
		       {.ns = INT64_C(1790000000000000051),
			.slack_ns = 53,
			.source = STAMP_KERNEL}},
	},
};

static void
print_fields(const struct probe *probe)
{
	printf("reply %d part %u path %u arrived %u seq %" PRIu64 " counts %u %u %u", probe->reply,
	       probe->part, probe->path, probe->arrived, probe->seq, probe->counts.sent,
	       probe->counts.received, probe->counts.overflowed);
	for (int i = 0; probe->part == PART_THIRD && i < (probe->reply ? 4 : 2); i++) {
		const struct stamp *stamp = i < 2 ? &probe->tx[i] : &probe->rx[i - 2];

		if (stamp_taken(stamp))
			printf(", %s %" PRId64 " %u", stamp_source_names[stamp->source], stamp->ns,
			       stamp->slack_ns);
		if (stamp->source == STAMP_NIC)
			printf(" %" PRId64 " %u %u", stamp->nic_ns, stamp->nic_slack_ns,
			       stamp->nic_epoch);
	}
	putchar('\n');
}

int
main(int argc UNUSED, char **argv)
{
	struct cluster_key key;
	struct session session;
	struct error err;
	int rc = cluster_key_load(argv[1], &key, &err);

	if (rc < 0)
		return log_failure(rc, &err);
	session = session_derive(&key, &(struct session_end){"gpu01", "udp:eth0", 1},
				 &(struct session_end){"gpu02", "verbs:mlx5_0:1", UINT64_MAX - 1});
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		uint8_t payload[PROBE_BYTES_MIN] = {0};
		const struct wire_seal seal = {payload, &session};
		struct probe probe = {0};

		wire_write(&samples[i], &session, payload);
		wire_sign(&seal, 1);
		for (size_t at = 0; at < sizeof(payload); at++)
			printf("%02x", payload[at]);
		putchar('\n');
		if (wire_find_forged(&seal, 1) != 0 ||
		    wire_read_head(payload, &probe) != DROP_NONE ||
		    (probe.part == PART_THIRD && wire_read_third(payload, &probe) != DROP_NONE))
			return EXIT_FAILED;
		print_fields(&probe);
	}
	return EXIT_FINE;
}
