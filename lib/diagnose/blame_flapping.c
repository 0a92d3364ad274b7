/* SPDX-License-Identifier: BSD-3-Clause */
/* A flapping port works most of the time, so only its host's memory can name it. */
#include "diagnose/blame.h"

void
blame_flapping_ports(struct findings *findings)
{
	const struct inquiry *inquiry = findings->flows->inquiry;

	for (uint32_t number = 0; number < inquiry->evidence->port_count; number++) {
		const struct evidence_port *port = &inquiry->evidence->ports[number];
		struct finding *finding;

		if (port->flapping[0] == '\0')
			continue;
		finding = finding_add(findings,
				      (struct place){AT_PORT, number, .direction = FAULT_BOTH},
				      MEASURE_LOSS, FAULT_FLAPPING);
		finding->fault.report = port->flapping;
		/* Where only the probes told, their losses may yet lead to a switch. */
		if (port->flaps_by_probes)
			continue;
		FOR_EACH_SIDE(side, inquiry, number) {
			fault_count_edge(&finding->fault, side->edge);
			explain_wholly(side->edge);
		}
	}
}
