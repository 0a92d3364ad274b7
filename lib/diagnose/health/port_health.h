/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A port's health as its own node sees it, steadied so that allocation follows no flicker. */

#define HEALTH_WORSEN_NS INT64_C(2000000000)
/* Verdicts themselves remember a fault for two or three seconds. */
#define HEALTH_RECOVER_NS INT64_C(3000000000)
#define HEALTH_REASON_SIZE 256

/* From better to worse. */
enum port_state {
	PORT_UNKNOWN, /* nothing shows it to be sound, or faulty */
	PORT_HEALTHY,
	PORT_DEGRADED,
	PORT_DOWN,
};

/* "unknown", "healthy", "degraded" and "down". */
extern const char *const port_state_names[];

struct port_verdict {
	enum port_state state;
	bool first_hand; /* the device says so itself, which needs no confirming */
	bool mute;       /* no exchange has completed lately */
	char reason[HEALTH_REASON_SIZE];
};

/* Start from all zeroes. */
struct port_health {
	enum port_state state;
	char reason[HEALTH_REASON_SIZE]; /* empty while it is healthy */
	int64_t since_ns;
	int64_t unhealthy_since_ns; /* unlike since_ns, it holds between degraded and down */
	struct port_verdict last_complaint;
	/* By state: since when the verdicts have all been at least that bad, or all been better. */
	struct verdict_run {
		bool bad;
		int64_t since_ns;
	} runs[PORT_DOWN + 1];
};

/*
 * The state follows once the verdicts have been worse for HEALTH_WORSEN_NS, or better for
 * HEALTH_RECOVER_NS, without a break. A mute port stops being healthy at once, and one that the
 * probes found down stays so until an exchange gets through. Returns whether the state changed.
 */
bool port_health_update(struct port_health *health, const struct port_verdict *verdict,
			int64_t now_ns);
