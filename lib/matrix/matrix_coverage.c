/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_coverage.h"

struct coverage {
	bool sampled;
	size_t pairs_possible, hosts_left_out;
	size_t ports, ports_answered;
	uint32_t peers_min, peers_max; /* of the ports that were not out from the start */
	const char *summary;
};

#define FIELD(member, kind) FIELD_OF(#member, kind, struct coverage, member)

static const struct field coverage_fields[] = {
	{FIELD(sampled, FLAG)},
	{FIELD(pairs_possible, INTEGER)},
	{FIELD(hosts_left_out, INTEGER)},
	{FIELD(ports, INTEGER)},
	{FIELD(ports_answered, INTEGER)},
	{FIELD(peers_min, INTEGER)},
	{FIELD(peers_max, INTEGER)},
	{FIELD(summary, TEXT)},
	{0},
};

json_t *
matrix_coverage(const struct matrix_grid *grid)
{
	const struct matrix_plan *plan = &grid->plan;
	struct coverage coverage = {plan->count < plan->possible, plan->possible,
				    grid->hosts_left_out, .peers_min = UINT32_MAX};
	g_autoptr(GString) summary = g_string_new(NULL);

	for (size_t i = 0; i < grid->port_count; i++) {
		const struct matrix_port *port = &grid->ports[i];
		uint32_t peers = MAX(port->probes, port->answers);

		coverage.ports += port->name[0] != '\0';
		coverage.ports_answered += port->answered > 0;
		if (grid->seats[i].out)
			continue;
		coverage.peers_min = MIN(coverage.peers_min, peers);
		coverage.peers_max = MAX(coverage.peers_max, peers);
	}
	coverage.peers_min = MIN(coverage.peers_min, coverage.peers_max);

	if (coverage.sampled)
		g_string_printf(summary, "a sample of %zu out of ", plan->count);
	else
		g_string_printf(summary, "all ");
	g_string_append_printf(summary, "%zu pairs, with %u", plan->possible, coverage.peers_min);
	if (coverage.peers_max > coverage.peers_min)
		g_string_append_printf(summary, " to %u", coverage.peers_max);
	g_string_append_printf(summary, " peer%s a port; %zu of %zu ports completed an exchange",
			       coverage.peers_min == 1 && coverage.peers_max == 1 ? "" : "s",
			       coverage.ports_answered, coverage.ports);
	if (grid->hosts_left_out > 0)
		g_string_append_printf(summary, "; %zu of %zu members took no part",
				       grid->hosts_left_out,
				       grid->hosts_left_out + grid->host_count);
	coverage.summary = summary->str;
	return fields_to_json(coverage_fields, &coverage);
}
