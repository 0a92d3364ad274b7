/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <signal.h>

#include "base/histogram.h"
#include "pktgen/malformed.h"
#include "port/port.h"

enum mode {
	MODE_PROBES,
	MODE_FLOOD,
	MODE_CROSS,
	MODE_MALFORMED,
};

extern const char *const mode_names[];

struct settings {
	enum mode mode;
	const char *port, *eal_arguments;
	struct port_options port_options;
	const char *name, *nodes, *key_file, *target, *target_port;
	const char *to, *to_mac;
	int64_t rate_pps; /* 0: as fast as the queue takes them */
	int64_t count;    /* 0: no limit */
	int64_t duration_ns, timeout_ns;
	int64_t size_bytes, paths, peers, core;
	const char *kinds;
	bool json;
};

struct tally {
	int64_t elapsed_ns; /* while it was sending */
	uint64_t sent, returned;
	uint64_t returned_in_time;   /* within elapsed_ns */
	uint64_t bursts, bursts_cut; /* those cut found the queue full */
	uint64_t exchanges, completed;
	uint64_t refused; /* triplets that the port did not take whole, which are no exchanges */
	struct histogram rtt_ns;
	uint64_t sent_of_kind[DEFECTS];
};

/* One run of the generator, on one thread. Its times are on CLOCK_MONOTONIC_RAW. */
struct run {
	const struct settings *settings;
	struct port *port;
	struct target *target;
	struct route *route;
	const struct session_key *sessions; /* one for each peer that it plays */
	char port_name[PORT_NAME_SIZE];
	int64_t start_ns, upkeep_ns;
	int64_t progress_ns; /* when tally.sent was first seen at sent_at_progress */
	uint64_t sent_at_progress;
	int rc; /* once negative, the run is over and `err` says why */
	struct error err;
	struct tally tally;
};

/* Set by a signal: stop sending, and report. */
extern volatile sig_atomic_t interrupted;

/* Opens the port, and waits until a frame can reach the target. Close it even after a failure. */
int run_open(struct run *run, const struct settings *settings);
void run_close(struct run *run);

/* Starts the clock. */
void run_begin(struct run *run);

/* Looks after the port and the target when that is due. False once sending must stop. */
bool run_continues(struct run *run, int64_t now_ns);

/* The modes. Each fills in the tally, and leaves any failure in `rc`. */
void send_probes(struct run *run);
void send_flood(struct run *run);
void send_cross_traffic(struct run *run);
void send_malformed(struct run *run, unsigned int defects);

void report_print(const struct run *run);
