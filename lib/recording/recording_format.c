/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recording_format.h"

#include "recording/edge_session.h"

#define SESSION(key, kind, member) FIELD_OF(key, kind, struct recorded_session, member)

const struct field session_info_fields[] = {
	{SESSION("src", TEXT, edge.src)},
	{SESSION("dst", TEXT, edge.dst)},
	{SESSION("src_port", TEXT, edge.src_port)},
	{SESSION("dst_port", TEXT, edge.dst_port)},
	{SESSION("boot_id", ID, edge.boot_id), .unset = UNSET_NULL},
	{SESSION("dst_boot_id", ID, edge.dst_boot_id), .unset = UNSET_NULL},
	{SESSION("simulated_clock", FLAG, edge.simulated)},
	{SESSION("settings", JSON, settings), .unset = UNSET_OMITTED},
	{0},
};

const char *const recording_column_names[COLUMN_NAMES + 1] = {
	[COLUMN_SRC] = "src",
	[COLUMN_DST] = "dst",
	[COLUMN_SEQ] = "seq",
	[COLUMN_PART] = "part",
	[COLUMN_TX_NS] = "tx_ns",
	[COLUMN_RX_NS] = "rx_ns",
	[COLUMN_PATH] = "ecmp_path",
	[COLUMN_TX_SOURCE] = "tx_source",
	[COLUMN_TX_SLACK_NS] = "tx_slack_ns",
	[COLUMN_TX_NIC_NS] = "tx_nic_ns",
	[COLUMN_TX_NIC_SLACK_NS] = "tx_nic_slack_ns",
	[COLUMN_TX_NIC_EPOCH] = "tx_nic_epoch",
	[COLUMN_RX_SOURCE] = "rx_source",
	[COLUMN_RX_SLACK_NS] = "rx_slack_ns",
	[COLUMN_RX_NIC_NS] = "rx_nic_ns",
	[COLUMN_RX_NIC_SLACK_NS] = "rx_nic_slack_ns",
	[COLUMN_RX_NIC_EPOCH] = "rx_nic_epoch",
	[COLUMN_EDGE_SESSION] = "edge_session",
	[COLUMN_FROM_PROBER] = "from_prober",
	[COLUMN_SENT_NS] = "sent_ns",
	[COLUMN_COMPLETED] = "completed",
	[COLUMN_LOST_FORWARD] = "lost_forward",
	[COLUMN_LOST_BACKWARD] = "lost_backward",
	[COLUMN_DROPPED_FORWARD] = "dropped_forward",
	[COLUMN_DROPPED_BACKWARD] = "dropped_backward",
	[COLUMN_UNRECORDED] = "unrecorded",
	[COLUMN_SESSION_INFO] = "session_info",
	[COLUMN_T1] = "t1",
	[COLUMN_T2] = "t2",
	[COLUMN_T3] = "t3",
	[COLUMN_T4] = "t4",
};
