/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"

/* The columns of a stamp recording, in the order that the recorder writes them. */

#define RECORDING_VERSION 2

enum recording_column {
	/* Of a packet. Any tool may write these. */
	COLUMN_SRC,
	COLUMN_DST,
	COLUMN_SEQ,
	COLUMN_PART,
	COLUMN_TX_NS,
	COLUMN_RX_NS,
	COLUMN_PATH,
	COLUMN_TX_SOURCE,
	COLUMN_TX_SLACK_NS,
	COLUMN_TX_NIC_NS,
	COLUMN_TX_NIC_SLACK_NS,
	COLUMN_TX_NIC_EPOCH,
	COLUMN_RX_SOURCE,
	COLUMN_RX_SLACK_NS,
	COLUMN_RX_NIC_NS,
	COLUMN_RX_NIC_SLACK_NS,
	COLUMN_RX_NIC_EPOCH,
	/* Sonde's own. A file with edge_session and sent_ns is read as one of its recordings. */
	COLUMN_EDGE_SESSION,
	COLUMN_FROM_PROBER,
	/* Of an exchange, in its first row */
	COLUMN_SENT_NS,
	COLUMN_COMPLETED,
	COLUMN_LOST_FORWARD,
	COLUMN_LOST_BACKWARD,
	COLUMN_DROPPED_FORWARD,
	COLUMN_DROPPED_BACKWARD,
	COLUMN_UNRECORDED,
	/* Of a session, in its first row */
	COLUMN_SESSION_INFO,
	COLUMN_COUNT,
	/* In place of a packet's columns, PTP and NTP data have an exchange's stamps in one row. */
	COLUMN_T1 = COLUMN_COUNT,
	COLUMN_T2,
	COLUMN_T3,
	COLUMN_T4,
	COLUMN_NAMES,
};

/* A stamp's further columns, counted from COLUMN_TX_SOURCE or COLUMN_RX_SOURCE. */
enum stamp_column {
	STAMP_COLUMN_SOURCE,
	STAMP_COLUMN_SLACK_NS,
	STAMP_COLUMN_NIC_NS,
	STAMP_COLUMN_NIC_SLACK_NS,
	STAMP_COLUMN_NIC_EPOCH,
};

/* Ends with NULL. */
extern const char *const recording_column_names[COLUMN_NAMES + 1];

/* The JSON in COLUMN_SESSION_INFO has "v", and then these of a struct recorded_session. */
extern const struct field session_info_fields[];
