/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/metrics_summary.h"

#include <stdlib.h>

#include "base/compare.h"
#include "base/exchange.h"
#include "base/phrase.h"
#include "base/vector.h"

static void
sum_up_port(json_t *port, const json_t *edges)
{
	g_autofree double *medians_ns = NULL;
	double tail_ns = 0, packets = 0, lost_in = 0, lost_out = 0;
	const json_t *edge;
	size_t i, count = 0;

	json_array_foreach(edges, i, edge) {
		const json_t *rtt = json_object_get(edge, "rtt_ns");
		bool probes = text_is(edge, "role", "probes");

		if (!text_is(edge, probes ? "src_port" : "dst_port", text_of(port, "port")))
			continue;
		packets += PACKETS_PER_TRIPLET *
			   (number_of(edge, "sent") - number_of(edge, "unconfirmed"));
		lost_out += number_of(edge, probes ? "lost_forward" : "lost_backward");
		lost_in += number_of(edge, probes ? "lost_backward" : "lost_forward");
		if (json_is_number(json_object_get(rtt, "p50")))
			*APPEND(medians_ns, count) = number_of(rtt, "p50");
		tail_ns = MAX(tail_ns, number_of(rtt, "p99"));
	}
	if (packets > 0)
		json_object_set_new(port, "loss_ratio",
				    json_real(MAX(lost_in, lost_out) / packets));
	if (count == 0)
		return;
	qsort(medians_ns, count, sizeof(*medians_ns), compare_doubles);
	json_object_set_new(port, "rtt_p50_ns", json_real(medians_ns[(count - 1) / 2]));
	json_object_set_new(port, "rtt_p99_ns", json_real(tail_ns));
}

void
metrics_sum_up_ports(json_t *telemetry)
{
	json_t *port;
	size_t i;

	json_array_foreach(json_object_get(telemetry, "ports"), i, port)
		sum_up_port(port, json_object_get(telemetry, "edges"));
}

static char *
end_of(const json_t *fault, const char *switch_key, const char *node_key, const char *port_key)
{
	return g_strstrip(g_strconcat(text_of(fault, switch_key), text_of(fault, node_key), " ",
				      text_of(fault, port_key), NULL));
}

/* Unlike the summary, it stays the same when the direction changes, and so does an alert. */
static json_t *
place_of(const json_t *fault)
{
	g_autofree char *near = end_of(fault, "from", "node", "port");
	g_autofree char *far = end_of(fault, "to", "peer", "peer_port");

	if (far[0] != '\0')
		return strcmp(near, far) < 0 ? phrase("%s - %s", near, far)
					     : phrase("%s - %s", far, near);
	if (near[0] != '\0')
		return phrase("%s", near);
	if (!text_is(fault, "switch", ""))
		return phrase("%s", text_of(fault, "switch"));
	return phrase("rail %s", text_of(fault, "rail"));
}

void
metrics_add_faults(json_t *telemetry, const json_t *faults)
{
	json_auto_t *seen = json_object();
	const json_t *fault;
	json_t *rows;
	size_t i;

	if (faults == NULL)
		return;
	rows = json_array();
	json_array_foreach(faults, i, fault) {
		g_autofree char *key =
			g_strconcat(text_of(fault, "id"), text_of(fault, "kind"), NULL);
		json_t *row;

		/* node_exporter would refuse a series that comes twice. */
		if (json_object_get(seen, key) != NULL)
			continue;
		json_object_set_new(seen, key, json_true());
		row = OBJECT(
			{"open", json_integer(1)}, {"place", place_of(fault)},
			{"certainty", json_string(flag_of(fault, "certain") ? "true" : "false")});
		for (const char *const *name =
			     (const char *const[]){"id", "kind", "scope", "node", "port", NULL};
		     *name != NULL; name++)
			json_object_set_new(row, *name, json_string(text_of(fault, *name)));
		json_array_append_new(rows, row);
	}
	json_object_set_new(telemetry, "fault_count", json_integer(json_array_size(rows)));
	json_object_set_new(telemetry, "faults", rows);
}
