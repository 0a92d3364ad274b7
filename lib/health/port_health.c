/* SPDX-License-Identifier: BSD-3-Clause */
#include "port_health.h"

#include <string.h>

#include "phrase.h"
#include "sysfs.h"

const char *const port_state_names[] = {"unknown", "healthy", "degraded", "down"};

static size_t
count_edges(const struct evidence *evidence, uint32_t port)
{
	size_t count = 0;

	for (size_t i = 0; i < evidence->edge_count; i++)
		count += evidence->edges[i].senders[FORWARD] == port ||
			 evidence->edges[i].senders[BACKWARD] == port;
	return count;
}

static enum port_state
state_under(const struct evidence *evidence, const struct fault *fault, uint32_t port)
{
	bool own = fault->port == port ||
		   (fault->scope == SCOPE_HOST && fault->host == evidence->ports[port].host);

	if (fault->kind < FAULT_SLOW || fault->kind > FAULT_DEAD)
		return PORT_HEALTHY;
	if (fault->peer_port != EVIDENCE_NONE)
		return (own || fault->peer_port == port) && count_edges(evidence, port) == 1
			       ? PORT_DEGRADED
			       : PORT_HEALTHY;
	if (!own)
		return PORT_HEALTHY;
	return fault->kind == FAULT_DEAD && fault->scope != SCOPE_PATH ? PORT_DOWN : PORT_DEGRADED;
}

struct port_verdict
port_verdict_of(const struct evidence *evidence, const struct diagnosis *diagnosis, uint32_t port)
{
	struct port_verdict verdict = {.state = PORT_HEALTHY};

	if (evidence->ports[port].outage[0] != '\0') {
		verdict = (struct port_verdict){.state = PORT_DOWN, .first_hand = true};
		TEXT_COPY(verdict.reason, evidence->ports[port].outage);
	}
	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		const struct fault *fault = &diagnosis->faults[i];
		enum port_state state = state_under(evidence, fault, port);
		json_t *told;

		if (state <= verdict.state)
			continue;
		told = fault_to_json(evidence, fault);
		verdict.state = state;
		snprintf(verdict.reason, sizeof(verdict.reason), "%s: %s: %.*s",
			 text_of(told, "kind"), text_of(told, "summary"),
			 (int)strcspn(text_of(told, "evidence"), ";"), text_of(told, "evidence"));
		json_decref(told);
	}
	return verdict;
}

/* Whether the port now counts as at least this bad. */
static bool
holds(struct port_health *health, enum port_state level, const struct port_verdict *verdict,
      int64_t now_ns)
{
	struct verdict_run *run = &health->runs[level];
	bool bad = verdict->state >= level;

	if (bad != run->bad || health->state == PORT_UNKNOWN)
		*run = (struct verdict_run){bad, now_ns};
	if ((bad && verdict->first_hand) ||
	    now_ns - run->since_ns >= (bad ? HEALTH_WORSEN_NS : HEALTH_RECOVER_NS))
		return bad;
	return health->state >= level;
}

bool
port_health_update(struct port_health *health, const struct port_verdict *verdict, int64_t now_ns)
{
	enum port_state state = PORT_HEALTHY;

	for (enum port_state level = PORT_DEGRADED; level <= PORT_DOWN; level++)
		if (holds(health, level, verdict, now_ns))
			state = level;
	if (verdict->state > PORT_HEALTHY)
		TEXT_COPY(health->last_complaint, verdict->reason);
	if (state == health->state)
		return false;
	if (health->state <= PORT_HEALTHY)
		health->unhealthy_since_ns = now_ns;
	health->state = state;
	health->since_ns = now_ns;
	TEXT_COPY(health->reason, state == PORT_HEALTHY ? "" : health->last_complaint);
	return true;
}
