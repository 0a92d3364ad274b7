/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/port_health.h"

#include "host/sysfs.h"

const char *const port_state_names[] = {"unknown", "healthy", "degraded", "down", NULL};

/* Whether the port now counts as at least this bad. */
static bool
holds(struct port_health *health, enum port_state level, const struct port_verdict *verdict,
      int64_t now_ns)
{
	struct verdict_run *run = &health->runs[level];
	bool bad = verdict->state >= level;

	if (bad != run->bad)
		*run = (struct verdict_run){bad, now_ns};
	/* A mute port has had no exchange for seconds, so a second bad verdict is enough. */
	if (bad && (verdict->first_hand || (verdict->mute && now_ns > run->since_ns)))
		return true;
	if (now_ns - run->since_ns >= (bad ? HEALTH_WORSEN_NS : HEALTH_RECOVER_NS))
		return bad;
	return health->state >= level;
}

bool
port_health_update(struct port_health *health, const struct port_verdict *verdict, int64_t now_ns)
{
	enum port_state state = PORT_HEALTHY, before = health->state;

	/* A port that the probes found down stays down until an exchange gets through. */
	if (verdict->mute && verdict->state < PORT_DOWN && before == PORT_DOWN &&
	    !health->last_complaint.first_hand) {
		health->runs[PORT_DOWN].bad = health->runs[PORT_DEGRADED].bad = true;
		return false;
	}
	if (verdict->mute || verdict->state == PORT_UNKNOWN ||
	    (before == PORT_UNKNOWN && verdict->state != PORT_HEALTHY))
		state = PORT_UNKNOWN;
	for (enum port_state level = PORT_DEGRADED; level <= PORT_DOWN; level++)
		if (holds(health, level, verdict, now_ns))
			state = level;
	if (verdict->state > PORT_HEALTHY)
		health->last_complaint = *verdict;
	if (state == PORT_UNKNOWN)
		TEXT_COPY(health->reason, verdict->reason);
	if (state == before)
		return false;
	if (before <= PORT_HEALTHY)
		health->unhealthy_since_ns = now_ns;
	health->state = state;
	health->since_ns = now_ns;
	if (state != PORT_UNKNOWN)
		TEXT_COPY(health->reason,
			  state == PORT_HEALTHY ? "" : health->last_complaint.reason);
	return true;
}
